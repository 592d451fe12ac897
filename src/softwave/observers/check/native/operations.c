// Dispatches and transfers, and the order between them.
#include "guards.h"

#include <stdlib.h>

static struct summary summaries[REMEMBERED_OPERATIONS];
static atomic_uint oldest, newest;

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

static void begin_dispatch(struct watcher *watcher, const struct command *command) {}
static void end_dispatch(struct watcher *watcher, const struct command *command) { free(watcher); }

struct operation *copy_of(const struct operation *given, const struct frontier *frontiers) {
  size_t bytes = given->frontier_count * sizeof *frontiers;
  struct operation *operation = malloc(sizeof *operation + bytes);
  if (!operation) return NULL;
  *operation = *given;
  memcpy(operation->frontiers, frontiers, bytes);
  return operation;
}

// Takes a copy, which a dispatch or `check_transfer` frees. Calls come one at a time, in the order
// of their serials.
EXPORT struct operation *check_announce(const struct operation *given,
                                        const struct frontier *frontiers) {
  struct operation *operation = copy_of(given, frontiers);
  if (!operation) return NULL;
  check_signals[given->summary.number % REMEMBERED_OPERATIONS] = 0;
  operation->watcher = (struct watcher){begin_dispatch, begin_group, end_group, end_dispatch};
  if (newest - oldest == REMEMBERED_OPERATIONS) oldest++;
  summaries[newest % REMEMBERED_OPERATIONS] = operation->summary;
  newest++;
  return operation;
}

// Finds a write, or else a read, that does not happen before a place in the order.
EXPORT bool check_find_unordered(const struct operation *place, const struct frontier *frontiers,
                                 const struct region *region, uint64_t address, uint64_t size,
                                 bool writes, struct party *party) {
  struct operation *operation = copy_of(place, frontiers);
  uint64_t where;
  bool is_found = operation && unordered_bytes(region, address, size, operation, writes, party, &where);
  free(operation);
  return is_found;
}

// When the serials have run out, and nothing is running.
EXPORT void check_forget_operations(void) {
  oldest = newest;
  forget_flags();
}
