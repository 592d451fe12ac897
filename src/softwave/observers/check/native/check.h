// What the native parts of the checker share. library.py mirrors the structures that Python sees.
#pragma once

#include "probes.h"

#include <sched.h>
#include <string.h>

enum site_flags {
  WRITES = 1,
  UPDATES = 2,        // an atomic read-modify-write
  SYNCHRONISES = 4,   // atomic or volatile
  ACCUMULATES = 8,    // a plain read beside it sees a partial sum
  TOLERANT = 16,      // may be answered by a plain access
  POLLS = 32,         // decides whether a loop goes on
  SCALAR = 64,        // one access for the wave
  OVERWRITES = 128,   // an update that ignores the old value
  MAY_SIGNAL = 256,   // a plain store in a kernel that has tolerant readers
  ALWAYS_FENCED = 512,  // within the workgroup, as far as anyone can tell
  PLAIN_IN_LDS = 1024,  // volatile, in a kernel that waits for no flag there
  HAS_LOCALS = 2048,    // its bounds are those of the kernel's local variables
  WIDENED = 4096,       // may take the whole dword around the byte or short that is wanted
};

// One access of a kernel, or another place that a probe stands for.
struct site {
  uint32_t low, high;  // of the LDS array that it belongs to, or see HAS_LOCALS
  uint32_t size, flags;
};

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
};

enum { NOBODY = UINT32_MAX };

struct party {
  uint32_t operation, site, group, wave, lane;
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
  uint32_t number, program, queue, first_serial, serials;
  const struct site *sites;
};

struct frontier {
  uint32_t queue, serial;  // that queue's work from this serial on does not happen before ours
};

struct operation {
  struct watcher watcher;
  struct summary summary;
  uint32_t horizon;  // all serials below it happen before this operation
  uint32_t lds_bytes, scratch_bytes, reaches_host, frontier_count;
  struct frontier frontiers[];
};

struct extent {
  uint64_t start, end;
};

enum { LINE_DWORDS = 16 };

// An allocation or a mapping, with its shadow: for each dword the last write, a read, and the defined bytes.
struct region {
  uint64_t start, size;
  uint64_t usable;  // the size, or 0 once it is freed
  uint64_t *writes, *reads;  // NULL for the runtime's own memory
  // For each line, a dispatch in which several groups have read it all and nobody has written to it.
  uint32_t *widely_read;
  uint8_t *defined;
  uint32_t number, extent_count;
  bool all_defined, on_host;
  bool is_reused;  // so that what is undefined need not be zero
  bool is_shared;  // another process may write to it
  bool is_view;    // a mapping, whose shadow is that of its physical memory
  const struct extent *extents;  // where there are any, the only parts that may be touched
  struct region *next_unused;
};

// A record of a global access, from the top: serial, epoch, wave, site, bytes, and one flag.
// That of an LDS access has no serial and a shorter epoch.
enum { BYTES_SHIFT = 1, SITE_SHIFT = 5, WAVE_SHIFT = 19, EPOCH_SHIFT = 24, SERIAL_SHIFT = 36 };
enum { ALL_BYTES = 15 << BYTES_SHIFT, WAVE_FIELD = 31 << WAVE_SHIFT };
enum { UNKNOWN_SITE = (1 << 14) - 1, LAST_EPOCH = (1 << 12) - 1, LAST_LDS_EPOCH = 255 };

// What is known of other workgroups: for each, the serial and epoch up to which it has published.
// Serials that share a slot count as one, which can hide a race but never invent one.
enum { CLOCK_SLOTS = 64 };
struct clock {
  uint64_t slots[CLOCK_SLOTS];
};

struct origin {
  uint32_t site;
  uint64_t lanes, address;
};

enum { REMEMBERED_ORIGINS = 4 };
// Hashing stores is slow, so it starts only once a wave seems to repeat itself.
enum { REPEATS_BEFORE_HASHING = 16 };

struct wave {
  uint64_t lanes;    // that exist
  uint32_t ordered;  // the group's accesses before this time happen before the wave's next
  uint32_t barrier_site;
  struct origin origins[REMEMBERED_ORIGINS];  // of undefined values, the latest first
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

// The spans of a pattern whose lanes do not step evenly, such as the rows of a tile.
enum { MOST_PIECES = 8, REMEMBERED_TILINGS = 64 };
struct tiling {
  const struct pattern *pattern;
  uint32_t size, count;
  bool overlaps;  // some lanes share bytes
  struct piece {
    uint64_t lanes;
    int32_t offset;
    uint32_t run, bytes;
  } pieces[MOST_PIECES];
};

// A faultless read of LDS, which need not be checked again while its version holds.
enum { REMEMBERED_READS = 64 };
struct lds_read {
  uint64_t version, lanes, bases;
  const struct pattern *pattern;
  uint32_t site;
};

// One running workgroup. Its time advances at each barrier and fence.
struct state {
  struct group *group;
  const struct operation *operation;
  const struct site *sites;
  uint32_t operation_number, serial, index, wave_count;
  uint32_t now, lds_base;
  uint32_t fenced, signalled;  // times: of the last fence, and of the last one followed by a flag
  uint64_t published;          // a clock's entry for the last fence of device scope
  uint32_t arrived, ended;     // sets of waves
  volatile bool storing;       // a global store has been recorded, and may not have landed
  volatile bool live, deadlocked;
  bool has_acquired;
  struct extent ordered_records;  // of an operation that was found to happen before this one
  struct region *regions[8];      // by site
  struct tiling tilings[REMEMBERED_TILINGS];  // by site
  uint64_t lds_version;     // changes with the time, and with each write to LDS
  uint32_t lds_written_at;  // the time of the last of those
  struct lds_read clean_reads[REMEMBERED_READS];  // by site
  struct wave waves[MAX_WAVES];
  struct clock known;
  uint64_t *private_defined;  // lanes, for each dword of each wave
  size_t private_capacity;
  struct state *next, *next_spare;
  // The shadow of LDS, with an entry for each dword. See lds.c.
  uint32_t *lds_writes, *lds_reads;
  uint8_t *lds_undefined;  // holds only where the write record has its flag
  uint32_t lds_capacity;   // in dwords
};

// One instruction's access. Row n of the group's data holds dword n of a store, and the rows after
// those the lanes in which each is undefined. A load leaves only such rows.
struct access {
  struct state *state;
  const struct site *site;
  uint32_t number, wave;
  bool may_collide;  // other threads may well be writing to the same place just now
};

// A stretch of neighbouring lanes whose accesses together cover whole dwords without a gap.
struct span {
  uint64_t address;
  uint32_t dwords;
};

extern _Atomic(struct state *) all_states;

// findings.c
void report(enum finding_kind, struct party, uint32_t program, struct party other,
            uint32_t other_program, uint64_t address);
bool was_reported(enum finding_kind, uint32_t program, uint32_t site, uint32_t other_program,
                  uint32_t other_site);
void report_lane(const struct access *, enum finding_kind, uint32_t lane, uint64_t address);
void report_undefined(struct state *, uint32_t site, uint32_t wave, uint64_t lanes);

// operations.c
const struct summary *summary_of(uint32_t serial);
bool happens_before(const struct summary *, const struct operation *);

// regions.c
struct region *nearest_region(uint64_t address);
bool is_within_extents(const struct region *, uint64_t address, uint32_t size, bool widened);

// ordering.c
void signal_flag(const struct access *, uint64_t address, bool global);
void observe_flag(struct state *, uint32_t wave, uint64_t address, bool global);
void forget_flags(void);

// The ones for a lane return a bit for each undefined dword of a load.
bool check_global_span(const struct access *, struct span);
uint32_t check_global_lane(const struct access *, uint32_t lane, uint64_t address);
uint32_t check_lds_lane(const struct access *, uint32_t lane, uint32_t address);

static const struct party NO_PARTY = {NOBODY, NOBODY, NOBODY, NOBODY, NOBODY};

// Storing back what was loaded, LLVM would make a masked store, which is slow on AMD's CPUs.
INLINE uint32_t hidden_zero(void) {
  uint32_t zero = 0;
  __asm__("" : "+r"(zero));
  return zero;
}

INLINE struct state *enter(struct group *group) {
  struct state *state = *watcher_state(group);
  state->storing = false;
  return state;
}

INLINE struct party party_of(const struct state *state, uint32_t site, uint32_t wave,
                             uint32_t lane) {
  return (struct party){state->operation_number, site, state->index, wave, lane};
}

INLINE uint32_t dwords_of(const struct site *site) { return (site->size + 3) / 4; }
INLINE uint32_t site_in(uint64_t record) { return record >> SITE_SHIFT & UNKNOWN_SITE; }
INLINE uint32_t wave_in(uint64_t record) { return (record & WAVE_FIELD) >> WAVE_SHIFT; }

INLINE uint32_t record_of(const struct access *access) {
  return access->wave << WAVE_SHIFT | smaller(access->number, UNKNOWN_SITE) << SITE_SHIFT;
}

// The part of an access that falls in one dword, as the bytes of a record.
INLINE uint32_t bytes_in(uint64_t dword, uint64_t address, uint64_t end) {
  uint32_t first = address > 4 * dword ? address & 3 : 0, last = smaller(end - 4 * dword, 4);
  return ((1u << last) - (1u << first)) << BYTES_SHIFT;
}

INLINE uint64_t *mask_row(struct group *group, uint32_t row) { return (uint64_t *)group->data[row]; }

INLINE bool holds_value(const struct access *access, uint32_t lane, const volatile uint8_t *memory,
                        uint32_t first, uint32_t end) {
  for (uint32_t at = first; at < end; at++)
    if (memory[at] != (uint8_t)(access->state->group->data[at / 4][lane] >> at % 4 * 8))
      return false;
  return true;
}

// Whether two unordered accesses, of which one writes, are an error.
INLINE bool conflicts(uint32_t a, uint32_t b) {
  if (!((a | b) & SYNCHRONISES)) return true;
  if (a & b & SYNCHRONISES) return false;
  uint32_t special = a & SYNCHRONISES ? a : b, plain = a & SYNCHRONISES ? b : a;
  if (special & TOLERANT) return false;
  // Reading first is how compare-and-swap loops begin, and how needless updates are skipped.
  return !(special & UPDATES) || special & ACCUMULATES || plain & WRITES;
}

INLINE uint32_t flags_of(const struct site *sites, uint32_t site, bool writes) {
  if (!sites) return writes ? WRITES : 0;
  return site == UNKNOWN_SITE ? SYNCHRONISES | TOLERANT : sites[site].flags;
}

INLINE uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ull;
  return hash ^ hash >> 32;
}

INLINE void note_polled(const struct access *access, uint64_t address, const void *memory) {
  struct wave *wave = &access->state->waves[access->wave];
  for (uint32_t at = 0; at < access->site->size; at++)
    wave->signature = (wave->signature ^ ((const uint8_t *)memory)[at]) * 0x100000001b3ull;
  wave->signature += address;
}

// From the undefined dwords of memory to those of registers, which may each take from two.
INLINE uint32_t straddled(uint32_t undefined, uint64_t address, uint32_t size) {
  return address % 4 + smaller(size, 4) > 4 ? undefined & undefined >> 1 : undefined;
}
