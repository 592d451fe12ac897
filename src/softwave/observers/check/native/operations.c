// Dispatches and transfers, the order between them, and the state of each running workgroup.
#include "lds.h"

#include <stdlib.h>

// A race with an operation that is no longer remembered goes unseen.
enum { REMEMBERED_OPERATIONS = 1 << 16 };

static struct summary summaries[REMEMBERED_OPERATIONS];
static atomic_uint oldest, newest;
_Atomic(struct state *) all_states;
static _Thread_local struct state *spare_states;

const struct summary *summary_of(uint32_t serial) {
  uint32_t low = oldest, high = newest;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    const struct summary *summary = &summaries[middle % REMEMBERED_OPERATIONS];
    if (serial < summary->first_serial) high = middle;
    else if (serial - summary->first_serial >= summary->serials) low = middle + 1;
    else return summary;
  }
  return NULL;
}

bool happens_before(const struct summary *earlier, const struct operation *operation) {
  if (earlier->first_serial >= operation->summary.first_serial) return false;
  for (uint32_t index = 0; index < operation->frontier_count; index++)
    if (operation->frontiers[index].queue == earlier->queue)
      return earlier->first_serial < operation->frontiers[index].serial;
  return true;
}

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

static void reset_private(struct state *state, size_t dwords) {
  if (dwords > state->private_capacity) {
    free(state->private_defined);
    if (!(state->private_defined = malloc(dwords * sizeof(uint64_t)))) abort();
    state->private_capacity = dwords;
  }
  if (dwords) memset(state->private_defined, 0, dwords * sizeof(uint64_t));
}

static uint32_t index_of(const struct group *group) {
  const struct launch *launch = &group->command->launch;
  uint32_t index = 0;
  for (int axis = 3; axis--;)
    index = index * ((launch->grid[axis] - 1) / launch->block[axis] + 1) + group->id[axis];
  return index;
}

static bool begin_group(struct watcher *watcher, struct group *group) {
  const struct operation *operation = (struct operation *)watcher;
  struct state *state = *watcher_state(group) = take_state();
  state->group = group;
  state->operation = operation;
  state->sites = operation->summary.sites;
  state->operation_number = operation->summary.number;
  state->index = index_of(group);
  state->serial = operation->summary.first_serial + state->index % operation->summary.serials;
  state->now = 1;
  state->lds_base = state->fenced = state->signalled = state->published = 0;
  state->arrived = state->ended = 0;
  state->ordered_records = (struct extent){0, 0};
  state->deadlocked = false;
  if (state->has_acquired) memset(&state->known, 0, sizeof state->known);
  state->has_acquired = false;

  uint32_t items = group->size[0] * group->size[1] * group->size[2];
  for (uint32_t number = 0; number < group->waves; number++) {
    struct wave *wave = &state->waves[number];
    wave->lanes = UINT64_MAX >> (64 - smaller(items - number * group->wave_size, group->wave_size));
    wave->ordered = 1;
    wave->changes++;
    wave->repeats = wave->polls_global = 0;
    for (int index = 0; index < REMEMBERED_ORIGINS; index++) wave->origins[index].lanes = 0;
  }
  state->wave_count = group->waves;
  reset_lds(state);
  reset_private(state, group->waves * divide_up(operation->scratch_bytes, 4));
  state->live = true;
  return true;
}

static void end_group(struct watcher *watcher, struct group *group) {
  struct state *state = *watcher_state(group);
  state->live = state->storing = false;
  state->next_spare = spare_states;
  spare_states = state;
}

static void begin_dispatch(struct watcher *watcher, const struct command *command) {}
static void end_dispatch(struct watcher *watcher, const struct command *command) { free(watcher); }

// Takes a copy, which a dispatch or `check_transfer` frees. Calls come one at a time, in the order
// of their serials.
EXPORT struct operation *check_announce(const struct operation *given,
                                        const struct frontier *frontiers) {
  size_t bytes = given->frontier_count * sizeof *frontiers;
  struct operation *operation = malloc(sizeof *operation + bytes);
  if (!operation) return NULL;
  *operation = *given;
  memcpy(operation->frontiers, frontiers, bytes);
  operation->watcher = (struct watcher){begin_dispatch, begin_group, end_group, end_dispatch};
  if (newest - oldest == REMEMBERED_OPERATIONS) oldest++;
  summaries[newest % REMEMBERED_OPERATIONS] = operation->summary;
  newest++;
  return operation;
}

// When the serials have run out, and nothing is running.
EXPORT void check_forget_operations(void) {
  oldest = newest;
  forget_flags();
}
