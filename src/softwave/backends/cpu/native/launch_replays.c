// The CPU back end's side of replayed calls.
#include "queues.h"

#include "../../native/operations.h"

static bool launch(void *queue, const void *plan, const uint32_t groups[3], uint8_t *block,
                   size_t block_bytes) {
  struct launch launch = *(const struct launch *)plan;
  if (launch.budget && launch.budget->nanoseconds_left <= 0) return false;  // to change tier
  for (int axis = 0; axis < 3; axis++) launch.grid[axis] = groups[axis] * launch.block[axis];
  return !sw_is_full(queue) && sw_launch(queue, &launch, block, block_bytes);
}

static bool copy(void *queue, uint64_t to, uint64_t source, uint64_t bytes) {
  return sw_transfer(queue, (uint8_t *)to, 0, (uint8_t *)source, 0, bytes, 1, 0);
}

static bool fill(void *queue, uint64_t to, uint32_t pattern, uint32_t unit, uint64_t bytes) {
  return sw_transfer(queue, (uint8_t *)to, 0, NULL, 0, bytes, 1, pattern);
}

static bool is_idle(void *queue) { return !sw_backlog(queue); }

static void *mark(void *queue) {
  struct marker *marker = sw_new_marker();
  if (!marker || sw_mark(queue, marker)) return marker;
  sw_drop_marker(marker);
  return NULL;
}

static void retain(void *marker) { retain_marker(marker); }
static void release(void *marker) { sw_drop_marker(marker); }
static bool await_marker(void *marker) { return sw_await(marker, LONGEST_WAIT_NANOSECONDS); }

static bool await_queue(void *queue) {
  if (is_idle(queue)) return true;
  struct marker *end = mark(queue);
  if (!end) return false;
  bool is_reached = await_marker(end);
  release(end);
  return is_reached;
}

static bool time_between(void *earlier, void *later, int64_t *nanoseconds) {
  const struct marker *start = earlier, *stop = later;
  if (!start->reached || !stop->reached) return false;
  *nanoseconds = stop->nanoseconds - start->nanoseconds;
  return true;
}

EXPORT const struct operations sw_operations = {
    launch, copy, fill, is_idle, await_queue, mark, retain, release, await_marker, time_between,
};
