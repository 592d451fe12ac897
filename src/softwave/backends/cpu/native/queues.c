// In-order queues of commands, and the markers that tie them to each other and to the host.
//
// `schedule_lock` orders one command's accesses before the next's. What is read without the lock
// (`reached`, `completed`, `stop`) is a sequentially consistent atomic, stored after its data.
//
// A cache line can take longer to change cores than a launch takes, so the host does not take that
// lock for a busy queue. It pushes onto the queue's inbox, a stack that is emptied, under the lock,
// when the commands before have run. The inbox is `DRY` exactly while the queue has no `first`.
#include "probes.h"
#include "queues.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

// Below this size, handing a transfer to a worker costs more than doing it.
enum { INLINE_TRANSFER_BYTES = 256 << 10 };
enum { SPIN_NANOSECONDS = 50000, SUCCESSOR_NANOSECONDS = 2000 };
enum { LONGEST_BACKLOG = 16384 };  // each queued launch holds a page
#define DRY ((struct command *)1)

// It is held very briefly, so a thread spins for it before it sleeps.
pthread_mutex_t schedule_lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static struct queue *released;  // the markers that they waited for have been reached

static void lock(void) { pthread_mutex_lock(&schedule_lock); }
static void unlock(void) { pthread_mutex_unlock(&schedule_lock); }

static void reset_in_child(void) {
  progress = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  unlock();
}

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(lock, unlock, reset_in_child);
}

EXPORT uint64_t sw_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

void retain_marker(struct marker *marker) {
  __atomic_add_fetch(&marker->references, 1, __ATOMIC_RELAXED);
}

EXPORT void sw_drop_marker(struct marker *marker) {
  if (!__atomic_sub_fetch(&marker->references, 1, __ATOMIC_ACQ_REL)) free(marker);
}

static void reach_marker(struct marker *marker) {
  marker->nanoseconds = sw_clock();
  marker->reached = 1;
  pthread_cond_broadcast(&progress);
  for (struct queue *queue; (queue = marker->waiting);) {
    marker->waiting = queue->next;
    queue->next = released;
    released = queue;
  }
}

// Returns what has been sent, oldest first, or else marks the queue as dry.
static struct command *empty_inbox(struct queue *queue) {
  struct command *newest = NULL, *oldest = NULL;
  if (!queue->inbox && atomic_compare_exchange_strong(&queue->inbox, &newest, DRY)) return NULL;
  for (newest = atomic_exchange(&queue->inbox, NULL); newest;) {
    struct command *older = newest->next;
    newest->next = oldest;
    oldest = newest;
    newest = older;
  }
  return oldest;
}

static void remove_first(struct queue *queue) {
  struct command *command = queue->first;
  queue->first = command->next ?: empty_inbox(queue);
  if (command->marker) sw_drop_marker(command->marker);
  if (command->launch_block)
    free_launch_command(command);
  else
    free(command);
  queue->completed++;
}

// A worker that is about to finish a queue's last command gives the host a moment to send another.
// One that kept ahead of the host would let the queue run dry each time.
void await_successor(const struct command *command) {
  const struct queue *queue = command->queue;
  if (command->next || queue->inbox) return;
  uint64_t deadline = sw_clock() + SUCCESSOR_NANOSECONDS;
  while (!queue->inbox && sw_clock() < deadline) {}
}

// Called when a command has come to the front. It frees a closed queue that has run dry.
static void advance(struct queue *queue) {
  for (struct command *command; (command = queue->first);) {
    if (command->kind == WAIT && !command->marker->reached) {
      queue->next = command->marker->waiting;
      command->marker->waiting = queue;
      return;
    }
    if (command->kind == MARK) reach_marker(command->marker);
    if (command->pieces) {
      for (struct watcher *each = command->launch.watcher; each; each = each->next)
        each->begin_dispatch(each, command);
      activate(command);
      return;
    }
    remove_first(queue);
  }
  if (queue->closed) free(queue);
}

// A marker may release any queue, which may in turn reach more markers.
static void release_waiting_queues(void) {
  for (struct queue *queue; (queue = released);) {
    released = queue->next;
    advance(queue);
  }
}

void finish_command(struct command *command) {
  struct queue *queue = command->queue;
  for (struct watcher *each = command->launch.watcher, *next; each; each = next) {
    next = each->next;  // it may free itself
    each->end_dispatch(each, command);
  }
  remove_first(queue);
  advance(queue);
  release_waiting_queues();
}

static bool send_unless_dry(struct queue *queue, struct command *command) {
  for (command->next = queue->inbox; command->next != DRY;)
    if (atomic_compare_exchange_weak(&queue->inbox, &command->next, command)) return true;
  return false;
}

static void submit(struct queue *queue, struct command *command) {
  command->queue = queue;
  if (command->marker) retain_marker(command->marker);
  queue->submitted++;
  if (send_unless_dry(queue, command)) return;
  lock();
  if (!send_unless_dry(queue, command)) {
    queue->inbox = command->next = NULL;
    queue->first = command;
    advance(queue);
    release_waiting_queues();
  }
  unlock();
}

static bool submit_copy(struct queue *queue, const struct command *contents) {
  struct command *command = malloc(sizeof *command);
  if (!command) return false;
  *command = *contents;
  submit(queue, command);
  return true;
}

EXPORT struct queue *sw_open_queue(struct device *device) {
  struct queue *queue = aligned_alloc(LINE_BYTES, sizeof *queue);
  if (queue) *queue = (struct queue){.device = device, .inbox = DRY};
  return queue;
}

EXPORT void sw_close_queue(struct queue *queue) {
  lock();
  queue->closed = true;
  if (!queue->first) free(queue);
  unlock();
}

EXPORT bool sw_launch(struct queue *queue, const struct launch *launch, const void *block,
                      size_t bytes) {
  struct command *command = new_launch_command(bytes, queue->device->index);
  if (!command) return false;
  *command = (struct command){.kind = KERNEL, .launch = *launch, .pieces = 1,
                              .launch_block = command->launch_block,
                              .launch_block_bytes = command->launch_block_bytes};
  for (int axis = 0; axis < 3; axis++)
    command->pieces *= divide_up(launch->grid[axis], launch->block[axis]);
  memcpy(command->launch_block, block, bytes);
  submit(queue, command);
  return true;
}

EXPORT uint64_t sw_backlog(const struct queue *queue) {
  uint64_t completed = queue->completed;
  return queue->submitted - completed;
}

// Whoever fills a queue is to wait for it.
EXPORT int sw_is_full(struct queue *queue) {
  uint64_t completed = queue->completed_seen;
  if (queue->submitted - completed <= LONGEST_BACKLOG) return false;
  queue->completed_seen = queue->completed;
  return sw_backlog(queue) > LONGEST_BACKLOG;
}

EXPORT bool sw_transfer(struct queue *queue, uint8_t *to, uint64_t to_pitch, const uint8_t *source,
                        uint64_t source_pitch, uint64_t width, uint64_t rows, uint32_t pattern) {
  if (!width || !rows) return true;
  struct command command = {.kind = TRANSFER,
                            .transfer = {to, source, to_pitch, source_pitch, width, rows, pattern}};
  command.pieces = transfer_pieces(&command.transfer);
  if (width * rows > INLINE_TRANSFER_BYTES || sw_backlog(queue))
    return submit_copy(queue, &command);
  run_transfer(&command.transfer, 0, command.pieces);
  return true;
}

EXPORT struct marker *sw_new_marker(void) {
  struct marker *marker = calloc(1, sizeof *marker);
  if (marker) marker->references = 1;
  return marker;
}

EXPORT bool sw_mark(struct queue *queue, struct marker *marker) {
  return submit_copy(queue, &(struct command){.kind = MARK, .marker = marker});
}

EXPORT bool sw_hold(struct queue *queue, struct marker *marker) {
  return submit_copy(queue, &(struct command){.kind = WAIT, .marker = marker});
}

// For a marker that is in no queue.
EXPORT void sw_reach_marker(struct marker *marker) {
  lock();
  reach_marker(marker);
  release_waiting_queues();
  unlock();
}

EXPORT bool sw_await(const struct marker *marker, uint64_t timeout_nanoseconds) {
  uint64_t start = sw_clock();
  while (!marker->reached && sw_clock() < start + SPIN_NANOSECONDS) sched_yield();
  if (marker->reached) return true;
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  uint64_t nanoseconds = deadline.tv_nsec + timeout_nanoseconds;
  deadline.tv_sec += nanoseconds / 1000000000;
  deadline.tv_nsec = nanoseconds % 1000000000;
  lock();
  while (!marker->reached && !pthread_cond_timedwait(&progress, &schedule_lock, &deadline)) {}
  unlock();
  return marker->reached;
}

void record_fault(struct device *device, const struct fault *fault) {
  if (device->stop) return;
  device->fault = *fault;
  atomic_store(&device->stop, 1);
}

EXPORT void sw_set_stop(struct device *device, int stop) {
  lock();
  if (!stop) device->fault.kind = NO_FAULT;
  device->stop = stop;
  unlock();
}
