// What a back end does for a call that is replayed in C (abi/native/replays.h).
//
// An operation that returns false or NULL has queued nothing, and Python then makes the call.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A longer wait is Python's, where signal handlers run and a few microseconds do not count.
enum { LONGEST_WAIT_NANOSECONDS = 10000000 };

struct operations {
  // The plan and the block are a `LaunchTemplate`'s, with this launch's values in the block.
  bool (*launch)(void *queue, const void *plan, const uint32_t groups[3], uint8_t *block,
                 size_t block_bytes);
  bool (*copy)(void *queue, uint64_t to, uint64_t source, uint64_t bytes);
  // The pattern has `unit` bytes, repeated over the dword.
  bool (*fill)(void *queue, uint64_t to, uint32_t pattern, uint32_t unit, uint64_t bytes);
  bool (*is_idle)(void *queue);
  bool (*await_queue)(void *queue);
  // Markers count their references, and the caller of `mark` has one.
  void *(*mark)(void *queue);
  void (*retain)(void *marker), (*release)(void *marker);
  bool (*await_marker)(void *marker);
  bool (*time_between)(void *earlier, void *later, int64_t *nanoseconds);  // if both are reached
};
