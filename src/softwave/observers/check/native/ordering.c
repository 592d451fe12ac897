// What orders the accesses within a workgroup: barriers, and flags that are set after a fence.
// Fences and flags that reach further go on to flags.c.
#include "lds.h"

// A plain store by more lanes than this is data, not a flag.
enum { MOST_SIGNALLING_LANES = 4 };

void reset_order(struct state *state) {
  struct group_order *order = &state->order;
  memset(&order->fenced, 0, (char *)&order->observed - (char *)&order->fenced);
  for (uint32_t wave = 0; wave < state->wave_count; wave++) state->waves[wave].order.ordered = 1;
  reset_exchanges(state);
}

void order_at_barrier(struct state *state) {
  tick(state);
  for (uint32_t wave = 0; wave < state->wave_count; wave++)
    state->waves[wave].order.ordered = state->now;
  if (state->order.observers) share_knowledge(&state->order);
}

// A fence stands for the whole group: waves that have not got so far make their accesses later.
static void fence(struct state *state, enum fence_effects effects) {
  struct group_order *order = &state->order;
  if (effects & INVALIDATES) invalidate(order);
  if (!(effects & RELEASES_TO_GROUP)) return;
  tick(state);
  order->fenced = state->now;
  if (effects & DRAINS) order->own[DRAINED_AT] = state->now;
  if (effects & RELEASES_TO_DEVICE) order->own[RELEASED_AT] = state->now;
  if (effects & RELEASES_TO_SYSTEM) order->has_released_to_system = true;
}

EXPORT uint64_t check_fence(struct group *group, uint64_t lanes, uint32_t effects, uint32_t wave,
                            const struct pattern *unused) {
  fence(enter(group), effects);
  return 0;
}

// Before what may be a flag: see elided_releases.py.
EXPORT uint64_t check_elided_release(struct group *group, uint64_t lanes, uint32_t effects,
                                     uint32_t wave, const struct pattern *unused) {
  if (lanes && __builtin_popcountll(lanes) <= MOST_SIGNALLING_LANES) fence(enter(group), effects);
  return 0;
}

static bool holds_flags(const struct access *access, enum space space) {
  return space == GLOBAL || (space == LDS && !(access->site->flags & PLAIN_IN_LDS));
}

static void signal_flag(const struct access *access, uint64_t address, bool global) {
  struct state *state = access->state;
  if (access->site->flags & ALWAYS_FENCED) fence(state, RELEASES_TO_GROUP);
  state->order.signalled = state->order.fenced;
  if (global) publish(access, address);
}

void signal_flags(const struct access *access, uint64_t lanes) {
  uint32_t flags = access->site->flags;
  if (!(flags & (SYNCHRONISES | AMONG_FLAGS)) &&
      __builtin_popcountll(lanes) > MOST_SIGNALLING_LANES && !is_uniform(access))
    return;
  for (uint64_t previous = UINT64_MAX; lanes; lanes &= lanes - 1) {
    uint64_t address = address_of(access, __builtin_ctzll(lanes));
    enum space space = resolve(access->space, &address);
    if (address != previous && holds_flags(access, space))
      signal_flag(access, address, space == GLOBAL);
    previous = address;
  }
  if (flags & IS_AWAITED) fence(access->state, RELEASES_TO_GROUP | DRAINS);
}

static void observe_flag(const struct access *access, uint64_t address, bool global) {
  struct state *state = access->state;
  uint32_t *ordered = &state->waves[access->wave].order.ordered;
  if (state->order.signalled > *ordered) *ordered = state->order.signalled;
  state->order.observers |= 1u << access->wave;
  if (global) learn(access, address);
}

// After the access, so that whoever set the flag has published by then.
static uint64_t acquire(struct access access, uint64_t lanes) {
  leave_trace(access.state);
  for (uint64_t previous = UINT64_MAX; lanes; lanes &= lanes - 1) {
    uint64_t address = address_of(&access, __builtin_ctzll(lanes));
    enum space space = resolve(access.space, &address);
    if (address != previous && holds_flags(&access, space))
      observe_flag(&access, address, space == GLOBAL);
    previous = address;
  }
  return 0;
}

#define ACQUIRE(name, space)                                                   \
  EXPORT uint64_t check_acquire_##name(PROBE_PARAMETERS) {                     \
    return acquire(access_of(group, lanes, site, wave, pattern, space), lanes); \
  }
ACQUIRE(global, GLOBAL)
ACQUIRE(lds, LDS)
ACQUIRE(flat, FLAT)
