// What an observer's native library sees of the CPU back end.
#pragma once

#include "softwave.h"

// Watches one dispatch. Workers call the two for groups at the same time, without any lock.
// The other two are called under the scheduler's lock, in the order in which dispatches run.
struct watcher {
  void (*begin_dispatch)(struct watcher *, const struct command *);
  // False runs the launch's `run_unwatched` for this group, if the observer samples.
  bool (*begin_group)(struct watcher *, struct group *);
  // Also after a fault. A group that spins keeps its `struct group` until then.
  void (*end_group)(struct watcher *, struct group *);
  void (*end_dispatch)(struct watcher *, const struct command *);
  bool skips;       // a group that `begin_group` declines does not run at all
  bool one_thread;  // so that its atomics always fall in the same order
  struct watcher *next;  // of the same dispatch
};

// Each observer's library has a slot of its own, which Python assigns before its first launch.
__attribute__((weak, visibility("protected"))) uint32_t sw_watcher_slot;

// Where this library keeps its state for a running group.
INLINE void **watcher_state(struct group *group) { return &group->watcher_states[sw_watcher_slot]; }

// An affine address (see affine.py): equal runs of lanes, each with its base in the group's
// `spare`. A lane's address is its run's base plus its offset, cut to the address's width.
struct pattern {
  uint32_t runs;
  int32_t least, most;  // of the offsets
  int32_t step;         // the stride within each run, or IRREGULAR
  int32_t offsets[];
};
enum { IRREGULAR = INT32_MIN };

// Where `pattern` is NULL, the addresses are in the group's `addresses`, narrow or wide as the
// probe's operand is. Each further operand fills a row of the group's `data`: a dword for each lane
// (two rows, low then high, for 64 bits), or only the row's first dword if it is uniform. A varying
// Boolean is a lane mask in the row's first two dwords. `Probe.whole_rows` offers a simpler way.
typedef uint64_t probe(struct group *, uint64_t lanes, uint32_t site, uint32_t wave,
                       const struct pattern *);

// A memoised probe compares a hash of its site, wave, lanes and addresses with `*group->expected`.
// If they are equal it only advances that pointer, and its results are 0. Otherwise it leaves the hash
// in `group->unexpected`, and calls this function of the observer's in place of its own. Its
// addresses fill so many words of the group's, where there is no pattern.
uint64_t sw_unexpected_probe(struct group *, uint64_t lanes, uint32_t site, uint32_t wave,
                             const struct pattern *, probe *, uint32_t address_words);
enum { NO_KEY, END_OF_TRACE };  // the hash of operands that cannot be hashed, and that of none
