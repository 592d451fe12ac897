// Sleeps until a word of memory changes.
//
// A change that the runtime makes is announced through a futex, and ends the sleep at once. A
// kernel or the program may also change the word with a plain store, which nothing announces, so a
// sleeper also looks again after each pause.
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "bridge.h"

static atomic_uint announcements, sleepers;

// Each word is three numbers: its address, its size in bytes, and the value last seen there.
EXPORT int softwave_has_changed(const uint64_t *words, size_t count) {
  for (; count--; words += 3) {
    const volatile uint8_t *bytes = (const volatile uint8_t *)words[0];
    for (size_t index = 0; index < words[1]; index++)
      if (bytes[index] != (uint8_t)(words[2] >> 8 * index)) return true;
  }
  return false;
}

EXPORT void softwave_announce_change(void) {
  announcements++;
  if (sleepers) syscall(SYS_futex, &announcements, FUTEX_WAKE_PRIVATE, INT_MAX);
}

// The kernel's own clock, as `--clock model` replaces the C library's.
static int64_t now(void) {
  struct timespec time;
  syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Also returns after the timeout, unless that is INT64_MAX, or once a signal handler has run on
// this thread. A pause is under a second.
EXPORT void softwave_await_change(const uint64_t *words, size_t count, int64_t pause_ns,
                                  int64_t timeout_ns) {
  int64_t start = timeout_ns == INT64_MAX ? 0 : now();
  sleepers++;
  for (int64_t left = timeout_ns; left > 0; left = start ? timeout_ns - (now() - start) : left) {
    unsigned heard = announcements;
    if (softwave_has_changed(words, count)) break;
    struct timespec pause = {.tv_nsec = pause_ns < left ? pause_ns : left};
    if (syscall(SYS_futex, &announcements, FUTEX_WAIT_PRIVATE, heard, &pause) && errno == EINTR) break;
  }
  sleepers--;
}
