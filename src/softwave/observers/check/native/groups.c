// The state of each running workgroup.
#include "lds.h"

#include <stdlib.h>

_Atomic(struct state *) all_states;
static _Thread_local struct state *spare_states;

static struct state *take_state(void) {
  struct state *state = spare_states;
  if (state) {
    spare_states = state->next_spare;
    return state;
  }
  if (!(state = calloc(1, sizeof *state))) abort();
  state->next = all_states;
  while (!atomic_compare_exchange_weak(&all_states, &state->next, state)) {}
  return state;
}

static uint32_t index_of(const struct group *group) {
  const struct launch *launch = &group->command->launch;
  uint32_t index = 0;
  for (int axis = 3; axis--;)
    index = index * ((launch->grid[axis] - 1) / launch->block[axis] + 1) + group->id[axis];
  return index;
}

bool begin_group(struct watcher *watcher, struct group *group) {
  const struct operation *operation = (struct operation *)watcher;
  struct state *state = *watcher_state(group) = take_state();
  enrol_worker();
  bool is_new_dispatch = !state->operation || state->operation_number != operation->summary.number;
  if (is_new_dispatch) {
    memset(state->regions, 0, sizeof state->regions);
    state->target_count = state->written.is_known = 0;
    state->ordered_records = (struct extent){0, 0};
  }
  state->group = group;
  state->operation = operation;
  state->sites = operation->summary.sites;
  state->operation_number = operation->summary.number;
  state->index = index_of(group);
  state->serial = operation->summary.first_serial + state->index % operation->summary.serials;
  state->now = 1;
  state->arrived = state->ended = 0;
  state->deadlocked = false;

  uint32_t items = group->size[0] * group->size[1] * group->size[2];
  for (uint32_t number = 0; number < group->waves; number++) {
    struct wave *wave = &state->waves[number];
    wave->lanes = UINT64_MAX >> (64 - smaller(items - number * group->wave_size, group->wave_size));
    wave->changes++;
    wave->repeats = wave->polls_global = 0;
  }
  state->wave_count = group->waves;
  begin_trace(state, items, is_new_dispatch);
  reset_order(state);
  reset_definedness(state);
  state->live = true;
  return true;
}

void end_group(struct watcher *watcher, struct group *group) {
  struct state *state = *watcher_state(group);
  end_trace(state);
  state->live = state->storing = false;
  state->next_spare = spare_states;
  spare_states = state;
}
