// Follows which waves have reached a barrier or ended, and finds barriers that some miss.
#include "check.h"

static __attribute__((noinline, cold)) void report_barrier(struct state *state, enum finding_kind kind,
                                                           uint32_t wave, uint32_t lane,
                                                           struct party other) {
  uint32_t program = state->operation->summary.program;
  report(kind, party_of(state, state->waves[wave].barrier_site, wave, lane), program, other,
         program, 0);
}

static __attribute__((noinline)) void open_barrier(struct state *state) {
  order_at_barrier(state);
  uint32_t first = __builtin_ctz(state->arrived);
  for (uint32_t number = 0; number < state->wave_count; number++) {
    struct wave *wave = &state->waves[number];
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
