// What the native parts of the checker share. library.py mirrors the structures that Python sees.
#pragma once

#include "definedness.h"
#include "ordering.h"
#include "probes.h"
#include "sites.h"
#include "trace.h"

#include <sched.h>
#include <string.h>

enum finding_kind {
  OUTSIDE_GLOBAL,
  OUTSIDE_LDS,
  OUTSIDE_PRIVATE,
  MISALIGNED,
  LDS_RACE,
  GLOBAL_RACE,
  LDS_LANES_RACE,
  GLOBAL_LANES_RACE,
  UNDEFINED,
  REACHED,  // a site that translation found fault with
  PARTIAL_BARRIER,
  SKIPPED_BARRIER,
  DIFFERENT_BARRIERS,
  OVERRUN,
  OUTSIDE_HEAP,
  LANE_EXCHANGE,
  LOST_ATOMIC,
  HOST_ADDRESS,  // of registered memory, in place of the device's
  UNDEFINED_COPY,  // its address is in the memory that a transfer took the value from
};

enum { NOBODY = UINT32_MAX };

struct party {
  uint32_t operation, site, group, wave, lane;
  uint32_t flag_site;  // of the flag that was meant to order a race
  uint32_t lack;       // why it does not
};

struct finding {
  uint32_t kind, program, other_program;
  struct party party, other;
  uint32_t region;  // the nearest, or NOBODY
  uint64_t address;
  atomic_ullong count;
  atomic_bool is_stale;  // the program has seen it, so a repeat brings its own details
};

// A dispatch or a transfer. Each workgroup of the process, and each transfer, has a serial number.
struct summary {
  uint32_t number, program, queue, first_serial, serials, device;
  const struct site *sites;
};

struct frontier {
  uint32_t queue, serial;  // that queue's work from this serial on does not happen before ours
};

struct operation {
  struct watcher watcher;
  struct summary summary;
  uint32_t horizon;  // all serials below it happen before this operation
  uint32_t lds_bytes, scratch_bytes, reaches_host, value_use, frontier_count;
  struct frontier frontiers[];
};

struct extent {
  uint64_t start, end;
};

// An allocation or a mapping.
struct region {
  uint64_t start, size;
  uint64_t usable;  // the size, or 0 once it is freed
  struct shadow *shadow;  // NULL for the runtime's own memory
  uint8_t *defined;
  uint32_t number, extent_count;
  bool all_defined, on_host;
  bool is_reused;  // so that what is undefined need not be zero
  bool is_shared;  // another process may write to it
  bool is_view;    // a mapping, whose shadow is that of its physical memory
  bool is_fine_grained;
  bool is_heap;    // of `malloc` in kernels
  const struct extent *extents;  // where there are any, the only parts that may be touched
  struct guard *guard;           // if the host's own accesses are watched
  uint64_t defined_dwords;       // so many from the start are known to be defined
  struct region *next_unused;
};

// The shadows hold the bytes of a dword as four bits, and the site of an access as fourteen.
enum { BYTES_SHIFT = 1, ALL_BYTES = 15 << BYTES_SHIFT, UNKNOWN_SITE = (1 << 14) - 1 };

// Hashing stores is slow, so it starts only once a wave seems to repeat itself.
enum { REPEATS_BEFORE_HASHING = 16 };

struct wave {
  uint64_t lanes;    // that exist
  struct wave_order order;
  struct wave_values values;
  uint32_t barrier_site;
  // Hashes of what this lap of a waiting loop and the last have polled, and have stored.
  uint64_t signature, last_signature, stored, last_stored;
  uint64_t lap_start;  // a hash of the loop's variables then
  uint32_t iterations, longest_lap;
  uint32_t repeats;  // how many laps in a row were alike
  // Read by the watchdog while the wave runs.
  uint64_t polled_address, laps, changes, barriers, seen_laps, seen_changes, seen_barriers;
  uint64_t laps_when_asked;
  uint32_t polled_site;
  bool polls_global;
};

// The memory that a dispatch's stores point into. With more than fit, it may write anywhere.
enum { MOST_WRITTEN = 32 };
struct written {
  bool is_known;
  uint32_t count;
  struct written_part {
    const struct region *region;
    const struct shadow *shadow;
    struct extent extent;
  } parts[MOST_WRITTEN];
};

// One running workgroup. Its time advances at each barrier and fence.
struct state {
  struct group *group;
  const struct operation *operation;
  const struct site *sites;
  uint32_t operation_number, serial, index, wave_count;
  uint32_t now, lds_base;
  uint32_t arrived, ended;     // sets of waves
  volatile bool storing;       // a global store has been recorded, and may not have landed
  volatile bool awaits_store;  // of another workgroup
  volatile bool live, deadlocked;
  struct extent ordered_records;  // of an operation that was found to happen before this one
  struct region *regions[8];      // by site
  struct target *targets;         // by site
  uint32_t target_count, target_capacity;
  struct trace trace;
  struct written written;
  struct wave waves[MAX_WAVES];
  struct group_order order;
  struct group_values values;
  struct in_flight *in_flight;  // NULL at first, then kept as the state is reused
  struct state *next, *next_spare;
  // The shadow of LDS. See lds.c.
  uint32_t *lds_writes, *lds_reads;
  uint32_t lds_capacity;  // in granules
  uint32_t lds_split;     // the binary logarithm of the granules in a dword
};

// One instruction's access. Row n of the group's data holds dword n of a store.
struct access {
  struct state *state;
  const struct site *site;
  uint32_t number, wave;
  const struct pattern *pattern;
  enum space space;  // as written, so perhaps FLAT
};

extern _Atomic(struct state *) all_states;

// findings.c
extern _Thread_local uint64_t reports_by_thread;
void report(enum finding_kind, struct party, uint32_t program, struct party other,
            uint32_t other_program, uint64_t address);
bool was_reported(enum finding_kind, uint32_t program, uint32_t site, uint32_t other_program,
                  uint32_t other_site);
void report_lane(const struct access *, enum finding_kind, uint32_t lane, uint64_t address);

// operations.c
const struct summary *summary_of(uint32_t serial);
bool happens_before(const struct summary *, const struct operation *);

// groups.c
bool begin_group(struct watcher *, struct group *);
void end_group(struct watcher *, struct group *);

// regions.c
struct region *nearest_region(uint64_t address);
// Returns the part that may be touched, at or after an address.
struct extent extent_around(const struct region *, uint64_t address);
bool is_within_extents(const struct region *, uint64_t address, uint32_t size, bool widened);

// accesses.c
probe read_global, write_global, read_flat, write_flat, read_lds, write_lds;
// For a plain store, some of whose lanes may have the same address.
void compare_lanes(const struct access *, uint64_t lanes);

// global.c
// Returns the region that holds these bytes, if the access may touch them.
struct region *region_for(const struct access *, uint64_t address, uint32_t size);
// Reports a lane that is out of bounds. Returns its region, if it has one.
struct region *check_global_bounds(const struct access *, uint32_t lane, uint64_t address);
// Returns the lanes that `follow_lanes` must see.
uint64_t check_global(const struct access *, uint64_t lanes);
// Checks and remembers an access that no kernel makes. Its site is 1 if it writes, and else 0.
void record_transfer(const struct operation *, struct region *, uint64_t address, uint64_t size,
                     bool writing);

// Counts the bytes whose write, or else read, does not happen before an operation, and tells of the
// first. It waits for no lock of this thread's, so a signal handler may call it.
uint64_t unordered_bytes(const struct region *, uint64_t address, uint64_t size,
                         const struct operation *, bool writes, struct party *first,
                         uint64_t *where);

// guards.c
void enrol_worker(void);
// At least once for each dispatch and region with a guard, before its memory is touched.
void reach_guarded(const struct access *, struct region *, uint64_t address);
// Before an atomic or volatile store there, or one of a few lanes.
void note_flag_store(const struct access *, struct region *, uint64_t address);

// heap.c
void check_heap_lane(const struct access *, uint32_t lane, uint64_t address);

// deadlock.c
void note_polls(const struct access *, uint64_t lanes);
void hash_store(const struct access *, uint64_t lanes);

static const struct party NO_PARTY = {NOBODY, NOBODY, NOBODY, NOBODY, NOBODY, NOBODY};

INLINE struct state *enter(struct group *group) {
  struct state *state = *watcher_state(group);
  state->storing = false;
  return state;
}

INLINE struct party party_of(const struct state *state, uint32_t site, uint32_t wave,
                             uint32_t lane) {
  return (struct party){state->operation_number, site, state->index, wave, lane, NOBODY};
}

INLINE uint32_t dwords_of(const struct site *site) { return (site->size + 3) / 4; }

// The part of an access that falls in one dword, as the bytes of a record.
INLINE uint32_t bytes_in(uint64_t dword, uint64_t address, uint64_t end) {
  uint32_t first = address > 4 * dword ? address & 3 : 0, last = smaller(end - 4 * dword, 4);
  return ((1u << last) - (1u << first)) << BYTES_SHIFT;
}

INLINE uint64_t *mask_row(struct group *group, uint32_t row) {
  return (uint64_t *)group->data[row];
}

INLINE bool holds_value(const struct access *access, uint32_t lane, const volatile uint8_t *memory,
                        uint32_t first, uint32_t end) {
  for (uint32_t at = first; at < end; at++)
    if (memory[at] != (uint8_t)(access->state->group->data[at / 4][lane] >> at % 4 * 8))
      return false;
  return true;
}

INLINE uint32_t flags_of(const struct site *sites, uint32_t site, bool writes) {
  if (!sites) return writes ? WRITES : 0;
  return site == UNKNOWN_SITE ? SYNCHRONISES | TOLERANT : sites[site].flags;
}

INLINE uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ull;
  return hash ^ hash >> 32;
}

enum { SHARED_APERTURE = 0x10000000, PRIVATE_APERTURE = 0x20000000 };  // see ir/launch.py

INLINE uint64_t address_of(const struct access *access, uint32_t lane) {
  const struct group *group = access->state->group;
  const struct pattern *pattern = access->pattern;
  bool narrow = access->space == LDS || access->space == SCRATCH;
  if (!pattern) return narrow ? group->addresses.narrow[lane] : group->addresses.wide[lane];
  uint32_t run = lane * pattern->runs >> __builtin_ctz(group->wave_size);
  uint64_t address = group->spare[run] + pattern->offsets[lane];
  return narrow ? (uint32_t)address : address;
}

// These two return every lane's address, which they may have to work out in the given place.
INLINE const uint64_t *addresses_of(const struct access *access, uint64_t *restrict addresses) {
  const struct group *group = access->state->group;
  const struct pattern *pattern = access->pattern;
  if (!pattern) return group->addresses.wide;
  if (pattern->runs == 1)
    for (uint32_t half = 0; half < group->wave_size; half += 32)
      for (uint32_t lane = 0; lane < 32; lane++)
        addresses[half + lane] = group->spare[0] + pattern->offsets[half + lane];
  else
    for (uint32_t lane = 0; lane < group->wave_size; lane++)
      addresses[lane] = address_of(access, lane);
  return addresses;
}

INLINE const uint32_t *narrow_addresses_of(const struct access *access,
                                           uint32_t *restrict addresses) {
  const struct group *group = access->state->group;
  if (!access->pattern && access->space != FLAT) return group->addresses.narrow;
  uint64_t expanded[MAX_LANES];
  const uint64_t *wide = addresses_of(access, expanded);
  for (uint32_t lane = 0; lane < group->wave_size; lane++) addresses[lane] = wide[lane];
  return addresses;
}

// Neighbouring lanes, and the hull of their accesses. With `has_spans`, that has no gap.
struct span {
  uint64_t address, size, lanes;
  bool has_overlaps;
};

INLINE bool has_spans(const struct pattern *pattern, uint32_t size) {
  return pattern && (uint32_t)pattern->step <= size;
}

// Takes the first span's lanes out of a mask.
INLINE struct span take_span(const struct group *group, const struct pattern *pattern,
                             uint32_t size, uint64_t *lanes) {
  uint32_t first = __builtin_ctzll(*lanes), run = 0;
  uint64_t own = *lanes;
  if (pattern->runs > 1) {
    uint32_t length = group->wave_size >> __builtin_ctz(pattern->runs);
    run = first >> __builtin_ctz(length);
    own &= ((1ull << length) - 1) << run * length;
  }
  own &= ~(own + (own & -own));  // up to the first idle lane
  *lanes &= ~own;
  uint32_t others = __builtin_popcountll(own) - 1;
  return (struct span){group->spare[run] + pattern->offsets[first], size + others * pattern->step,
                       own, others && (uint32_t)pattern->step < size};
}

INLINE bool is_uniform(const struct access *access) {
  const struct pattern *pattern = access->pattern;
  return pattern && pattern->runs == 1 && pattern->least == pattern->most;
}

// Returns the space of an address, and makes a flat one an address in that space.
INLINE enum space resolve(enum space space, uint64_t *address) {
  if (space != FLAT) return space;
  uint32_t aperture = *address >> 32;
  if (aperture != SHARED_APERTURE && aperture != PRIVATE_APERTURE) return GLOBAL;
  *address = (uint32_t)*address;
  return aperture == SHARED_APERTURE ? LDS : SCRATCH;
}

INLINE bool holds(const struct region *region, uint64_t address, uint64_t size) {
  return region && address - region->start < region->usable &&
         address - region->start + size <= region->usable;
}

#define PROBE_PARAMETERS \
  struct group *group, uint64_t lanes, uint32_t site, uint32_t wave, const struct pattern *pattern

INLINE struct access access_of(PROBE_PARAMETERS, enum space space) {
  struct state *state = enter(group);
  return (struct access){state, &state->sites[site], site, wave, pattern, space};
}

INLINE uint32_t events_followed(const struct state *state) {
  return state->trace.count ? state->group->expected - state->trace.keys : 0;
}

// Gives a wave its time, which stands still while its workgroup follows the trace.
INLINE void catch_up(struct state *state, uint32_t wave) {
  uint32_t followed = state->trace.mode == FOLLOWING ? events_followed(state) : 0;
  if (!followed) return;
  state->now = state->trace.times[followed - 1].now;
  state->waves[wave].order.ordered = state->trace.times[followed - 1].ordered;
}
