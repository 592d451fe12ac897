// What orders the accesses within a dispatch: barriers, and flags that are set after a fence.
#include "lds.h"

// Flags that share an entry count as one.
enum { FLAG_BITS = 12, FLAGS = 1 << FLAG_BITS };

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

static void tick(struct state *state) {
  state->lds_version++;
  if (++state->now - state->lds_base > LAST_LDS_EPOCH) forget_lds_accesses(state);
}

// A fence stands for the whole group: waves that have not got so far make their accesses later.
static void fence(struct state *state, bool of_device) {
  tick(state);
  state->fenced = state->now;
  if (of_device)
    state->published = ((uint64_t)state->serial << (SERIAL_SHIFT - EPOCH_SHIFT)) +
                       smaller(state->now, LAST_EPOCH + 1);
}

void signal_flag(const struct access *access, uint64_t address, bool global) {
  struct state *state = access->state;
  if (access->site->flags & ALWAYS_FENCED) fence(state, false);
  state->signalled = state->fenced;
  if (!global || !(state->published || state->has_acquired)) return;
  uint32_t entry = entry_of(address);
  while (atomic_exchange(&flag_is_locked[entry], true)) sched_yield();
  if (state->has_acquired) join(&flag_clocks[entry], &state->known);
  uint64_t *own = &flag_clocks[entry].slots[state->serial % CLOCK_SLOTS];
  if (state->published > *own) *own = state->published;
  flag_is_used[entry] = true;
  flag_is_locked[entry] = false;
}

void observe_flag(struct state *state, uint32_t wave, uint64_t address, bool global) {
  uint32_t *ordered = &state->waves[wave].ordered;
  if (state->signalled > *ordered) *ordered = state->signalled;
  if (!global || !flag_is_used[entry_of(address)]) return;
  join(&state->known, &flag_clocks[entry_of(address)]);
  state->has_acquired = true;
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

static __attribute__((noinline, cold)) void report_barrier(struct state *state, enum finding_kind kind,
                                                           uint32_t wave, uint32_t lane,
                                                           struct party other) {
  uint32_t program = state->operation->summary.program;
  report(kind, party_of(state, state->waves[wave].barrier_site, wave, lane), program, other,
         program, 0);
}

static __attribute__((noinline)) void open_barrier(struct state *state) {
  tick(state);
  uint32_t first = __builtin_ctz(state->arrived);
  for (uint32_t number = 0; number < state->wave_count; number++) {
    struct wave *wave = &state->waves[number];
    wave->ordered = state->now;
    if (state->arrived >> number & 1 && wave->barrier_site != state->waves[first].barrier_site)
      report_barrier(state, DIFFERENT_BARRIERS, first, 0,
                     party_of(state, wave->barrier_site, number, 0));
  }
  if (state->ended)
    report_barrier(state, SKIPPED_BARRIER, first, 0,
                   party_of(state, NOBODY, __builtin_ctz(state->ended), 0));
  state->arrived = 0;
}

INLINE void open_barrier_if_due(struct state *state) {
  if (state->arrived && (state->arrived | state->ended) == UINT32_MAX >> (32 - state->wave_count))
    open_barrier(state);
}

EXPORT uint64_t check_barrier(struct group *group, uint64_t lanes, uint32_t site, uint32_t wave,
                              const struct pattern *unused) {
  struct state *state = enter(group);
  state->waves[wave].barrier_site = site;
  state->waves[wave].barriers++;
  uint64_t absent = state->waves[wave].lanes & ~lanes;
  if (absent) report_barrier(state, PARTIAL_BARRIER, wave, __builtin_ctzll(absent), NO_PARTY);
  state->arrived |= 1u << wave;
  open_barrier_if_due(state);
  return 0;
}

EXPORT uint64_t check_end(struct group *group, uint64_t lanes, uint32_t site, uint32_t wave,
                          const struct pattern *unused) {
  struct state *state = enter(group);
  state->ended |= 1u << wave;
  state->waves[wave].changes++;
  open_barrier_if_due(state);
  return 0;
}
