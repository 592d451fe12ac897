// What orders the accesses within a dispatch: barriers, and flags that are set after a fence.
#include "lds.h"

// Flags that share an entry count as one.
enum { FLAG_BITS = 12, FLAGS = 1 << FLAG_BITS };

// A plain store by more lanes than this is data, not a flag.
enum { MOST_SIGNALLING_LANES = 4 };

static struct clock flag_clocks[FLAGS];
static atomic_bool flag_is_used[FLAGS], flag_is_locked[FLAGS];

static uint32_t entry_of(uint64_t address) {
  return (address >> 3) * 0x9e3779b97f4a7c15ull >> (64 - FLAG_BITS);
}

static void join(struct clock *into, const struct clock *other) {
  for (int slot = 0; slot < CLOCK_SLOTS; slot++)
    if (other->slots[slot] > into->slots[slot]) into->slots[slot] = other->slots[slot];
}

void forget_flags(void) { memset(flag_clocks, 0, sizeof flag_clocks); }

void reset_order(struct state *state) {
  struct group_order *order = &state->order;
  order->fenced = order->signalled = order->published = 0;
  if (order->has_acquired) memset(&order->known, 0, sizeof order->known);
  order->has_acquired = false;
  for (uint32_t wave = 0; wave < state->wave_count; wave++) state->waves[wave].order.ordered = 1;
}

void order_at_barrier(struct state *state) {
  tick(state);
  for (uint32_t wave = 0; wave < state->wave_count; wave++)
    state->waves[wave].order.ordered = state->now;
}

// A fence stands for the whole group: waves that have not got so far make their accesses later.
static void fence(struct state *state, bool of_device) {
  tick(state);
  state->order.fenced = state->now;
  if (of_device)
    state->order.published = ((uint64_t)state->serial << (SERIAL_SHIFT - EPOCH_SHIFT)) +
                       smaller(state->now, LAST_EPOCH + 1);
}

static bool holds_flags(const struct access *access, enum space space) {
  return space == GLOBAL || (space == LDS && !(access->site->flags & PLAIN_IN_LDS));
}

static void signal_flag(const struct access *access, uint64_t address, bool global) {
  struct state *state = access->state;
  if (access->site->flags & ALWAYS_FENCED) fence(state, false);
  state->order.signalled = state->order.fenced;
  if (!global || !(state->order.published || state->order.has_acquired)) return;
  uint32_t entry = entry_of(address);
  while (atomic_exchange(&flag_is_locked[entry], true)) sched_yield();
  if (state->order.has_acquired) join(&flag_clocks[entry], &state->order.known);
  uint64_t *own = &flag_clocks[entry].slots[state->serial % CLOCK_SLOTS];
  if (state->order.published > *own) *own = state->order.published;
  flag_is_used[entry] = true;
  flag_is_locked[entry] = false;
}

void signal_flags(const struct access *access, uint64_t lanes) {
  uint32_t flags = access->site->flags;
  if (!(flags & SYNCHRONISES) && __builtin_popcountll(lanes) > MOST_SIGNALLING_LANES &&
      !is_uniform(access))
    return;
  for (uint64_t previous = UINT64_MAX; lanes; lanes &= lanes - 1) {
    uint64_t address = address_of(access, __builtin_ctzll(lanes));
    enum space space = resolve(access->space, &address);
    if (address != previous && holds_flags(access, space))
      signal_flag(access, address, space == GLOBAL);
    previous = address;
  }
}

static void observe_flag(struct state *state, uint32_t wave, uint64_t address, bool global) {
  uint32_t *ordered = &state->waves[wave].order.ordered;
  if (state->order.signalled > *ordered) *ordered = state->order.signalled;
  if (!global || !flag_is_used[entry_of(address)]) return;
  join(&state->order.known, &flag_clocks[entry_of(address)]);
  state->order.has_acquired = true;
}

// After the access, so that whoever set the flag has published by then.
static uint64_t acquire(struct access access, uint64_t lanes) {
  for (uint64_t previous = UINT64_MAX; lanes; lanes &= lanes - 1) {
    uint64_t address = address_of(&access, __builtin_ctzll(lanes));
    enum space space = resolve(access.space, &address);
    if (address != previous && holds_flags(&access, space))
      observe_flag(access.state, access.wave, address, space == GLOBAL);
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

bool is_acquired(const struct access *access, uint32_t serial, uint32_t epoch, uint32_t wave) {
  const struct state *state = access->state;
  return serial != state->serial && ((uint64_t)serial << (SERIAL_SHIFT - EPOCH_SHIFT)) + epoch <
                                        state->order.known.slots[serial % CLOCK_SLOTS];
}

EXPORT uint64_t check_group_fence(struct group *group, uint64_t lanes, uint32_t site, uint32_t wave,
                                  const struct pattern *unused) {
  fence(enter(group), false);
  return 0;
}

EXPORT uint64_t check_device_fence(struct group *group, uint64_t lanes, uint32_t site,
                                   uint32_t wave, const struct pattern *unused) {
  fence(enter(group), true);
  return 0;
}
