// The memory model: what orders two accesses, and which unordered pairs are errors.
// memory_model.py mirrors the enumerations.
#pragma once

#include "probes.h"
#include "sites.h"

struct access;
struct state;
struct summary;

// The upper bits of a site's flags.
enum coherence {
  CACHED = 1 << 16,          // a load that a cache of its CU may answer
  WRITES_THROUGH = 1 << 17,  // a store that no cache keeps to itself
  // The scope of an atomic. Each implies the next.
  WITHIN_WAVE = 1 << 18,
  WITHIN_GROUP = 1 << 19,
  WITHIN_DEVICE = 1 << 20,
  REWRITES = 1 << 21,        // the load or the store of `*p += x`
  MAY_BE_HOISTED = 1 << 22,  // an LDS load that the compiler can tell apart from a later store
  FEEDS_STORE = 1 << 23,     // an LDS load on whose value a store to LDS depends
  IS_AWAITED = 1 << 24,      // a volatile store, after which the wave waits for all its stores
  MAY_DUMP = 1 << 25,        // a store whose surplus lanes may be sent to one spare place
  COUNTS = 1 << 26,          // the store of `bins[data[i]]++`
  STAYS_ON_DEVICE = 1 << 27,  // a plain store in a kernel with flags, but no release to the system
  // A write in a kernel that has such a release somewhere.
  BESIDE_DEVICE_FENCE = 1 << 28,
  BESIDE_SYSTEM_FENCE = 1 << 29,
  AMONG_FLAGS = 1 << 30,  // a store with no note, through a pointer by which the kernel polls
};

enum fence_effects {
  RELEASES_TO_GROUP = 1,
  DRAINS = 2,  // earlier accesses have completed, but plain stores may still lie in a cache
  RELEASES_TO_DEVICE = 4,
  RELEASES_TO_SYSTEM = 8,
  INVALIDATES = 16,  // the CU's caches, which is what an acquire of device scope does
};

// What a party to a race has left out, where a flag was meant to order the two.
enum lack {
  LACKS_NOTHING,
  LACKS_RELEASE,
  LACKS_SYSTEM_RELEASE,
  LACKS_BARRIER_BEFORE_FLAG,  // another wave of its workgroup set the flag
  LACKS_BARRIER_AFTER_FLAG,   // another wave of its workgroup read the flag
  LACKS_ACQUIRE,
};

// What is known of other workgroups: in a slot for each, its serial above 32 bits of value.
// Serials that share a slot count as one, which can hide a race but never invent one.
enum { CLOCK_SLOTS = 64 };
struct clock {
  uint64_t slots[CLOCK_SLOTS];
};

// The values that a workgroup publishes with a flag. None of them ever falls.
enum published {
  DRAINED_AT,   // the time of its last fence that drains
  RELEASED_AT,  // the time of its last release to the device
  GATHERED_AT,  // the time before which all its waves' accesses precede the setting of a flag
  SETTERS,      // the waves that have set a flag, as a mask
  PUBLISHED_VALUES,
};

struct knowledge {
  struct clock clocks[PUBLISHED_VALUES];
  bool crosses_devices;  // some of it was released to the system
};

struct flag_use {
  uint64_t address;
  uint32_t site, wave;
  uint32_t time, ordered;  // the group's and the wave's, then
};

enum { REMEMBERED_FLAGS = 4 };

// What the lanes of each wave have done in LDS: see exchanges.c.
struct exchanges {
  struct exchange *places;
  uint32_t capacity, budget;
  uint64_t last_interval;
};

struct wave_order {
  uint32_t ordered;   // the group's accesses before this time happen before the wave's next
  uint64_t interval;  // between its wave barriers, or 0 once that has had a finding
};

struct group_order {
  struct exchanges exchanges;
  uint32_t fenced, signalled;  // times: of the last fence, and of the last one followed by a flag
  uint32_t own[PUBLISHED_VALUES];
  uint32_t observers;  // the waves that have read a flag since the last barrier
  uint32_t invalidations;
  bool has_released_to_system;
  bool has_arrived;    // it has set a flag after invalidating
  bool has_observed;   // until then, nothing from `observed` on is meaningful
  struct flag_use flags_read[REMEMBERED_FLAGS];
  struct knowledge observed;
  uint64_t last_joined;  // which version of which flag
  // The clock of DRAINED_AT as it was at the last barrier, and at the last invalidation.
  struct clock at_barrier, acquired;
  bool is_barrier_behind;
};

// An access to global memory that the shadow remembers.
struct earlier {
  const struct summary *summary;
  uint32_t serial, epoch, wave, site;
  bool wrote;
  enum lack lack;  // as `races_with` finds it
};

// ordering.c
void reset_order(struct state *);
void order_at_barrier(struct state *);
// After the race check of a store or an atomic that has SYNCHRONISES or MAY_SIGNAL.
void signal_flags(const struct access *, uint64_t lanes);

// flags.c
void publish(const struct access *, uint64_t flag);
void learn(const struct access *, uint64_t flag);
void invalidate(struct group_order *);
void share_knowledge(struct group_order *);
void forget_flags(void);
// Whether a flag has told of another workgroup's access. It serves to choose what to remember.
bool is_acquired(const struct access *, uint32_t serial, uint32_t epoch);
// For two accesses to the same bytes, of which one writes, and which no queue or barrier orders.
bool races_with(const struct access *, struct earlier *, uint64_t address);
void report_global_race(const struct access *, uint32_t lane, uint64_t address,
                        const struct earlier *);

// exchanges.c
void reset_exchanges(struct state *);

// Whether two unordered accesses, of which one writes, are an error. `too_narrow` has the scopes
// that do not hold both.
INLINE bool conflicts(uint32_t a, uint32_t b, uint32_t too_narrow) {
  if (!((a | b) & SYNCHRONISES)) return !(a & b & MAY_DUMP);
  if (a & b & SYNCHRONISES)
    return (a | b) & too_narrow || (a & b & (REWRITES | WRITES)) == (REWRITES | WRITES);
  uint32_t special = a & SYNCHRONISES ? a : b, plain = a & SYNCHRONISES ? b : a;
  if (special & TOLERANT) return false;
  // Reading first is how compare-and-swap loops begin, and how needless updates are skipped.
  return !(special & UPDATES) || special & ACCUMULATES || plain & WRITES;
}

// Whether it is an error that two lanes of a plain store have one address.
INLINE bool lanes_conflict(uint32_t flags, bool values_differ) {
  return flags & COUNTS || (values_differ && !(flags & MAY_DUMP));
}
