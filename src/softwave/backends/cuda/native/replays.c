// The NVIDIA back end's side of replayed calls, and the markers that it shares with Python.
//
// A queue is a CUstream. A thread's current context is as Python has left it. After any error of
// the driver's, a missing context included, Python makes the call and deals with that.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../../native/operations.h"

#define EXPORT __attribute__((visibility("default")))

enum { NOT_READY = 600 };

#define DRIVER_FUNCTIONS(X)                                                                       \
  X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    void *, void **, void **)                                                                     \
  X(cuMemcpyAsync, uint64_t, uint64_t, size_t, void *)                                            \
  X(cuMemsetD8Async, uint64_t, uint8_t, size_t, void *)                                           \
  X(cuMemsetD16Async, uint64_t, uint16_t, size_t, void *)                                         \
  X(cuMemsetD32Async, uint64_t, uint32_t, size_t, void *)                                         \
  X(cuStreamQuery, void *)                                                                        \
  X(cuEventCreate, void **, unsigned)                                                             \
  X(cuEventRecord, void *, void *)                                                                \
  X(cuEventQuery, void *)                                                                         \
  X(cuEventElapsedTime, float *, void *, void *)

#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
DRIVER_FUNCTIONS(DECLARE)

EXPORT bool sw_find_driver(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
#define FIND(name, ...) &&(name = dlsym(driver, #name))
  return driver DRIVER_FUNCTIONS(FIND);
}

// A translation is specialised for the arguments that look like aligned pointers.
enum word { NARROW, ALIGNED_POINTER, OTHER };

static enum word classify(const uint8_t *arguments, size_t index) {
  uint64_t word;
  memcpy(&word, arguments + 8 * index, sizeof word);
  return word % 16 == 0 && word >> 32 && !(word >> 57) ? ALIGNED_POINTER : OTHER;
}

EXPORT void sw_classify_words(const uint8_t *arguments, size_t count, uint8_t *words) {
  for (size_t index = 0; index < count; index++)
    if (words[index] != NARROW) words[index] = classify(arguments, index);
}

struct plan {
  void *function;
  uint32_t threads, shared_bytes, arguments_offset, count;
  uint8_t words[];  // as they were for the translation
};

static bool launch(void *queue, const void *contents, const uint32_t groups[3], uint8_t *block,
                   size_t block_bytes) {
  const struct plan *plan = contents;
  for (size_t index = 0; index < plan->count; index++) {
    enum word word = plan->words[index];
    if (word != NARROW && word != classify(block + plan->arguments_offset, index)) return false;
  }
  return !cuLaunchKernel(plan->function, groups[0], groups[1], groups[2], plan->threads, 1, 1,
                         plan->shared_bytes, queue, (void *[]){block}, NULL);
}

static bool copy(void *queue, uint64_t to, uint64_t source, uint64_t bytes) {
  return !cuMemcpyAsync(to, source, bytes, queue);
}

static bool fill(void *queue, uint64_t to, uint32_t pattern, uint32_t unit, uint64_t bytes) {
  if (unit == 1) return !cuMemsetD8Async(to, pattern, bytes, queue);
  if (unit == 2) return !cuMemsetD16Async(to, pattern, bytes / 2, queue);
  return !cuMemsetD32Async(to, pattern, bytes / 4, queue);
}

// Events are used again and never destroyed. The driver destroys none during a copy to pageable
// memory, and that copy may wait for a host function, whose thread may be dropping a marker.
struct marker {
  void *event;  // NULL until its first use
  atomic_int references;
  struct marker *next_spare;
};

static pthread_mutex_t spares_lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static struct marker *spares;

static void lock(void) { pthread_mutex_lock(&spares_lock); }
static void unlock(void) { pthread_mutex_unlock(&spares_lock); }

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(lock, unlock, unlock);
}

EXPORT struct marker *sw_new_marker(void) {
  lock();
  struct marker *marker = spares;
  if (marker) spares = marker->next_spare;
  unlock();
  if (marker || (marker = calloc(1, sizeof *marker))) marker->references = 1;
  return marker;
}

static void retain(void *marker) { ((struct marker *)marker)->references++; }

static void release(void *dropped) {
  struct marker *marker = dropped;
  if (--marker->references) return;
  lock();
  marker->next_spare = spares;
  spares = marker;
  unlock();
}

EXPORT void sw_drop_marker(struct marker *marker) { release(marker); }

static void *mark(void *queue) {
  struct marker *marker = sw_new_marker();
  if (!marker) return NULL;
  if ((marker->event || !cuEventCreate(&marker->event, 0)) && !cuEventRecord(marker->event, queue))
    return marker;
  release(marker);
  return NULL;
}

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

// The driver's own waits have no time limit.
static bool poll_driver(int (*query)(void *), void *object) {
  uint64_t deadline = now() + LONGEST_WAIT_NANOSECONDS;
  int status;
  while ((status = query(object)) == NOT_READY && now() < deadline) {}
  return !status;
}

static bool is_idle(void *queue) { return !cuStreamQuery(queue); }
static bool await_queue(void *queue) { return poll_driver(cuStreamQuery, queue); }

static bool await_marker(void *marker) {
  return poll_driver(cuEventQuery, ((struct marker *)marker)->event);
}

static bool time_between(void *earlier, void *later, int64_t *nanoseconds) {
  const struct marker *start = earlier, *stop = later;
  float milliseconds;
  if (cuEventElapsedTime(&milliseconds, start->event, stop->event)) return false;
  *nanoseconds = llround(1e6 * milliseconds);
  return true;
}

EXPORT const struct operations sw_operations = {
    launch, copy, fill, is_idle, await_queue, mark, retain, release, await_marker, time_between,
};
