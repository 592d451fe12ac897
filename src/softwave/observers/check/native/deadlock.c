// Finds the moment when every running wave goes round a loop in which nothing changes.
#include "check.h"

typedef void fault_function(struct group *, uint32_t kind, uint32_t pc, uint32_t wave,
                            uint32_t lane, uint64_t address);

EXPORT fault_function *check_fault;  // the back end's `sw_fault`

enum progress { MOVING, STALLED, WAITING_FOR_HOST };

struct waiter {
  struct party party;  // the site is a barrier or a polling access
  uint32_t at_barrier;
  uint64_t address;
};

// The site is the loop's offset in the image. The operand says whether its own variables changed.
EXPORT uint64_t check_lap(struct group *group, uint64_t lanes, uint32_t pc, uint32_t number,
                          const struct pattern *unused) {
  struct state *state = enter(group);
  struct wave *wave = &state->waves[number];
  wave->laps++;
  wave->changes += *mask_row(group, 0) || wave->signature != wave->last_signature;
  wave->last_signature = wave->signature;
  wave->signature = 0;
  if (state->deadlocked) check_fault(group, DEADLOCKED, pc, number, 0, 0);
  return 0;
}

// Compares with the previous call.
EXPORT enum progress check_progress(void) {
  bool moving = false, any = false, waits_for_host = false;
  for (struct state *state = all_states; state; state = state->next) {
    if (!state->live) continue;
    bool polls = false;
    for (uint32_t number = 0; number < state->wave_count; number++) {
      struct wave *wave = &state->waves[number];
      bool lapped = wave->laps != wave->seen_laps;
      bool rests = (state->arrived | state->ended) >> number & 1;
      moving |= wave->changes != wave->seen_changes || !(lapped || rests);
      polls |= lapped;
      waits_for_host |= lapped && wave->polls_host;
      wave->seen_laps = wave->laps;
      wave->seen_changes = wave->changes;
    }
    moving |= !polls;
    any = true;
  }
  return moving || !any ? MOVING : waits_for_host ? WAITING_FOR_HOST : STALLED;
}

// Lists the waves that wait, as far as there is room, and returns how many there are.
EXPORT uint32_t check_list_waiters(struct waiter *waiters, uint32_t room) {
  uint32_t count = 0;
  for (struct state *state = all_states; state; state = state->next) {
    for (uint32_t number = 0; state->live && number < state->wave_count; number++) {
      const struct wave *wave = &state->waves[number];
      if (state->ended >> number & 1 || count++ >= room) continue;
      bool at_barrier = state->arrived >> number & 1;
      uint32_t site = at_barrier ? wave->barrier_site : wave->polled_site;
      waiters[count - 1] = (struct waiter){
          {state->operation_number, site, state->index, number, 0}, at_barrier, wave->polled_address};
    }
  }
  return count;
}

EXPORT void check_stop_waiters(void) {
  for (struct state *state = all_states; state; state = state->next) state->deadlocked = true;
}
