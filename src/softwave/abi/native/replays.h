// Replays: calls that C serves by repeating what Python decided for the same call before.
//
// Each thread has a hash table of them, which only that thread reads or changes. A key is a kind of
// call, the current device and those arguments that the decision depends on. A call that finds no
// replay leaves its key behind and goes to Python, which may then `softwave_remember` one. C knows
// none of the rules: a replay holds while its guards do (backends/leases.py), and whatever is
// unusual, every failure included, is left to Python. abi/replays.py mirrors this.
#pragma once

#include <stdarg.h>
#include <stdatomic.h>

#include "bridge.h"
#include "operations.h"

enum { MOST_KEY_WORDS = 8, MOST_FAULT_FLAGS = 16 };

struct lease {
  atomic_ullong ticket, users;
};

struct guard {
  struct lease *lease;
  uint64_t ticket;
};

struct stream {
  struct lease life;  // until it is closed
  // While `permit` is this lease's ticket, a command needs only to be queued and counted.
  struct lease order;
  atomic_ullong permit;
  atomic_ullong submitted, replayed;  // commands so far, by Python and by C
  atomic_ullong awaited;              // how many of them all are known to have run
  const struct operations *operations;
  void *queue;
  uint64_t identity, device;
};

struct event_record {
  void *marker;
  uint64_t stream;    // its identity
  uint64_t position;  // in commands before the marker
};

struct event {
  struct lease life;  // until it is destroyed
  const struct operations *operations;
  uint64_t device, has_timing;
  struct event_record latest;  // without a marker if Python has the latest record
};

// An array that follows a `struct replay`, from whose start the offset counts.
struct slice {
  uint32_t offset, count;
};
#define ITEMS(type, replay, member) ((type *)((char *)(replay) + (replay)->member.offset))

// Where a launch's block takes an argument.
struct parameter {
  uint32_t offset, bytes;
};

// Where a launch's block takes a multiple of the number of workgroups along an axis.
struct grid_dword {
  uint32_t offset, axis, factor;
};

enum course { QUEUE, QUEUE_AND_WAIT, WAIT_UNNOTICED, STAGE };

struct linear_transfer {
  uint64_t to, source, bytes;  // the source is 0 for a fill
  uint64_t pageable[2];        // those of the two that are the program's, which it may unmap
  uint32_t pattern, unit;
  uint32_t if_idle, if_busy;  // each an `enum course`, by the state of `streams`
};

struct replay {
  struct slice guards;   // the first is for the life of its event, or of its stream, if it has one
  struct slice streams;  // guards for the lives of those that it waits for or looks at
  struct slice plan, block, parameters, grid_dwords;
  uint32_t most_groups[3];
  uint64_t stream;  // the identity of the only one that a launch serves, or 0
  struct linear_transfer transfer;
};

// Keys that several entry points share, or that Python can make ahead of a call, with their words.
enum kind {
  EVENT,          // its handle; the device is 0
  STREAM,         // its handle, and whether the entry point's default stream is the thread's own
  STUB_LAUNCH,    // the library's version, the stub, the block and the dynamic LDS
  HANDLE_LAUNCH,  // as above, and then whether there is an `extra`, and its size
  DEVICE_WAIT,
  EVENT_WAIT,
};

struct key {
  uint64_t kind;  // or the address of a `struct entry`, whose arguments are the words
  uint64_t device, words[MOST_KEY_WORDS];
};

// What a thread's calls share, whether C or Python serves them.
struct caller {
  int64_t returned_at;  // by CLOCK_MONOTONIC, from the latest call that succeeded
  int32_t last_error, last_status;
  uint32_t device;
  struct handover {      // of the call that Python is serving
    bool has_missed;     // it has left its key
    bool lacks_stream;   // it has left `stream_key` too, or instead
    bool has_submitted;  // C has queued its command, and only what follows is left
  } handover;
  struct key key, stream_key;
  struct guard enrolment;  // for all of its replays
  const atomic_int *fault_flags[MOST_FAULT_FLAGS];
};

EXPORT struct caller *softwave_caller(void);
EXPORT bool softwave_sees_fault(const struct caller *);

// Returns the next replay for the key whose guards hold, or the first if `previous` is NULL.
// The caller uses its leases until it calls `softwave_leave`.
EXPORT struct replay *softwave_enter(const struct key *, struct replay *previous);
EXPORT void softwave_leave(struct replay *);

EXPORT void softwave_set_record(struct event *, struct event_record);
// Returns a reference to the marker of the latest record, or NULL.
EXPORT void *softwave_recorded_marker(struct event *);

static inline bool enter_guard(struct guard guard) {
  guard.lease->users++;
  if (guard.lease->ticket == guard.ticket) return true;
  guard.lease->users--;
  return false;
}

static inline void leave_guard(struct guard guard) { guard.lease->users--; }

// For calls.c.
bool is_enrolled(void);
bool replay_call(const struct entry *, va_list values);
bool is_outermost_call(void);
