// In-order queues of commands, and the markers that tie them to each other and to the host.
//
// `schedule_lock` orders one command's accesses before the next's. What is read without the lock
// (`reached`, `completed`, `stop`) is a sequentially consistent atomic, stored after its data.
#include "probes.h"
#include "queues.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

// Below this size, handing a transfer to a worker costs more than doing it.
enum { INLINE_TRANSFER_BYTES = 256 << 10 };
enum { SPIN_NANOSECONDS = 50000 };
enum { LONGEST_BACKLOG = 16384 };  // each queued launch holds a page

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

// Launch blocks are pages that kernels can reach. Those of one page are kept for reuse.
static void *free_blocks;

// A long queue needs many, and a call and a page fault for each would cost more than its launch.
static void add_free_blocks(void) {
  enum { COUNT = 16 };
  uint8_t *pages = mmap(NULL, COUNT * PAGE_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  for (int index = 0; pages != MAP_FAILED && index < COUNT; index++) {
    *(void **)(pages + index * PAGE_BYTES) = free_blocks;
    free_blocks = pages + index * PAGE_BYTES;
  }
}

static uint8_t *take_block(size_t bytes, int device) {
  if (!free_blocks) add_free_blocks();
  void *block = free_blocks;
  if (block && bytes == PAGE_BYTES) {
    bool is_mapped = page_tables[device][(uint64_t)block >> PAGE_BITS];
    if (!is_mapped && !sw_map_for_device(device, (uint64_t)block, bytes)) return NULL;
    free_blocks = *(void **)block;
    return block;
  }
  block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return NULL;
  if (sw_map_for_device(device, (uint64_t)block, bytes)) return block;
  munmap(block, bytes);
  return NULL;
}

static void return_block(uint8_t *block, size_t bytes) {
  if (bytes == PAGE_BYTES) {
    *(void **)block = free_blocks;
    free_blocks = block;
  } else {
    sw_set_pages((uint64_t)block, bytes, false);
    munmap(block, bytes);
  }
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

static void remove_first(struct queue *queue) {
  struct command *command = queue->first;
  queue->first = command->next;
  if (command->marker) sw_drop_marker(command->marker);
  if (command->launch_block) return_block(command->launch_block, command->launch_block_bytes);
  free(command);
  queue->completed++;
  if (!queue->first) pthread_cond_broadcast(&progress);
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

static bool submit(struct queue *queue, const struct command *contents, const void *launch_block,
                   size_t bytes) {
  struct command *command = malloc(sizeof *command);
  if (!command) return false;
  *command = *contents;
  command->queue = queue;
  lock();
  if (launch_block) {
    // A scalar load may run 64 bytes past the last argument.
    command->launch_block_bytes = divide_up(bytes + 64, PAGE_BYTES) * PAGE_BYTES;
    if (!(command->launch_block = take_block(command->launch_block_bytes, queue->device->index))) {
      unlock();
      free(command);
      return false;
    }
    memcpy(command->launch_block, launch_block, bytes);
  }
  if (command->marker) retain_marker(command->marker);
  *(queue->first ? &queue->last->next : &queue->first) = command;
  queue->last = command;
  queue->submitted++;
  if (queue->first == command) advance(queue);
  release_waiting_queues();
  unlock();
  return true;
}

EXPORT struct queue *sw_open_queue(struct device *device) {
  struct queue *queue = calloc(1, sizeof *queue);
  if (!queue) return NULL;
  queue->device = device;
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
  struct command command = {.kind = KERNEL, .launch = *launch, .pieces = 1};
  for (int axis = 0; axis < 3; axis++)
    command.pieces *= divide_up(launch->grid[axis], launch->block[axis]);
  return submit(queue, &command, block, bytes);
}

EXPORT uint64_t sw_backlog(const struct queue *queue) {
  uint64_t completed = queue->completed;
  return queue->submitted - completed;
}

// Whoever fills a queue is to wait for it.
EXPORT int sw_is_full(const struct queue *queue) { return sw_backlog(queue) > LONGEST_BACKLOG; }

EXPORT bool sw_transfer(struct queue *queue, uint8_t *to, uint64_t to_pitch, const uint8_t *source,
                        uint64_t source_pitch, uint64_t width, uint64_t rows, uint32_t pattern) {
  if (!width || !rows) return true;
  struct command command = {.kind = TRANSFER,
                            .transfer = {to, source, to_pitch, source_pitch, width, rows, pattern}};
  command.pieces = transfer_pieces(&command.transfer);
  if (width * rows > INLINE_TRANSFER_BYTES || sw_backlog(queue))
    return submit(queue, &command, NULL, 0);
  run_transfer(&command.transfer, 0, command.pieces);
  return true;
}

EXPORT struct marker *sw_new_marker(void) {
  struct marker *marker = calloc(1, sizeof *marker);
  if (marker) marker->references = 1;
  return marker;
}

EXPORT bool sw_mark(struct queue *queue, struct marker *marker) {
  return submit(queue, &(struct command){.kind = MARK, .marker = marker}, NULL, 0);
}

EXPORT bool sw_hold(struct queue *queue, struct marker *marker) {
  return submit(queue, &(struct command){.kind = WAIT, .marker = marker}, NULL, 0);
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
