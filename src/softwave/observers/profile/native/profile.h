// What the native parts of the profiler share. library.py mirrors the structures that Python fills,
// and measurement.py reads the results.
//
// The first workgroups of a grid are all counted, and of the rest one in every SAMPLE_WEIGHT. The
// very first also leave a trace of the cache lines that they touch, which the cache model replays
// in an order that no thread timing affects.
#pragma once

#include "../../../backends/cpu/native/probes.h"

enum { SECTOR_BYTES = 32, MOST_LANE_GROUPS = 8, MOST_CHANNELS = 128, SAMPLE_WEIGHT = 16 };
// Places in a table of traffic: the vector path's caches, memory, and the scalar cache.
enum { MOST_LEVELS = 4, MEMORY = 4, SCALAR_CACHE = 5, PLACES = 6 };
enum use { LOAD, STORE, ATOMIC, SCALAR_LOAD };
enum sharing { BY_CU, BY_WGP, BY_ARRAY, BY_DIE, BY_DEVICE };

struct cache {
  uint32_t line_bytes, fill_bytes, sets, ways, sharing, instances;
  uint32_t keeps_writes;  // or else stores, atomics and coherent loads pass it by
  uint64_t *lines;
};

struct chip {
  struct cache caches[PLACES];
  uint32_t levels, dies, compute_units, arrays, banks, channels, channel_bytes, write_bytes;
  int file;  // for the results
  uint64_t epoch;
  pthread_mutex_t lock;  // zeroed by Python; guards the caches, the file and `last_result`
};

// A place in the code that accesses memory.
struct site {
  uint32_t space, use, size, coherent;
  uint32_t ends_turn;  // the wave waits or branches before its next access
  uint32_t lane_groups;
  uint64_t lane_group[MOST_LANE_GROUPS];  // of LDS, served in one cycle each
};

// One translation of a kernel.
struct code {
  struct chip *chip;
  const struct site *sites;
  uint32_t stretch_count, site_count;
  uint64_t results_written, *last_result;
};

struct range {
  uint64_t start, end;
};

struct allocation {
  uint64_t start, end;
  atomic_ullong *_Atomic uses;  // two bits for each line, once a kernel has touched one
};

struct request {
  struct code *code;
  uint64_t number;
  uint64_t first_groups;
  uint64_t trace_limit;  // in cache lines
  uint32_t groups_per_pool, cus_per_pool;
  const struct range *allocations;  // in order
  uint64_t allocation_count;
};

// Instructions that run one after another with the same EXEC.
struct stretch_counts {
  uint64_t executions, lanes, splits;
};

struct site_counts {
  uint64_t requests, lines, ideal_lines, sectors, bytes_used, scratch_requests, scratch_bytes;
  uint64_t lds_requests, lds_cycles, lds_conflicts, lds_bytes, atomic_conflicts;
};

struct traffic {
  uint64_t hits, misses, read_bytes, write_bytes;
};

// The worst access of a site. Of equals, it is that of the lowest workgroup and wave.
struct example {
  uint64_t weight, order, lanes, space;
  int64_t addresses[MAX_LANES];
};

struct result {
  uint64_t complete, counted_groups, traced_groups, traced_lines, footprint, channel_peaks;
  int64_t lines_only_read;
  uint64_t channels[MOST_CHANNELS];
  // Then, for the code: stretch_counts, site_counts, traffic[PLACES] and example of each.
  uint64_t rest[];
};

// A line of the first cache. In scratch, its address counts from the start of the wave's own.
struct event {
  uint64_t sectors : 4, is_scratch : 1, is_last : 1, site : 16, line_by_64 : 42;
};
enum { MOST_TRACED_SITES = 1 << 16, RECENT_ALLOCATIONS = 64 };

struct trace {
  uint64_t cost;  // against the limit
  uint32_t waves, ends[MAX_WAVES];
  struct event events[];
};

struct wave_trace {
  struct event *events;
  uint32_t count, room;
  uint64_t sites_seen[16];
};

// What the workgroups of one weight that ran in one `struct group` have added up to.
struct tally {
  const struct group *owner;
  uint64_t weight, groups;
  struct tally *next;
  struct watch *watch;
  const struct site *sites;
  const struct chip *chip;
  struct workspace *workspace;
  struct stretch_counts *stretches;
  struct site_counts *counts;
  struct example *examples;
  int64_t lines_only_read;
  struct allocation *recent[RECENT_ALLOCATIONS];  // by site
  uint64_t group;  // the running one
  bool tracing;
  uint64_t last_lanes[MAX_WAVES];
  struct wave_trace traces[MAX_WAVES];
};

struct watch {
  struct watcher watcher;
  struct request request;
  uint64_t groups;
  uint32_t grid[2], wave_size, scratch_bytes;
  uint32_t wave_limit;  // past this many lines, a wave traces only sites that are new to it
  struct tally *_Atomic tallies;
  atomic_bool failed;
  // The window is the longest run of groups, from the first, whose traces fit the limit.
  atomic_ullong window;
  _Alignas(64) atomic_ullong ended;
  pthread_mutex_t lock;
  struct trace **traces;
  uint64_t traced_cost;
  struct allocation allocations[];
};

struct workspace *this_threads_workspace(void);
struct allocation *allocation_at(struct watch *, uint64_t address);
void note_lines(struct tally *, uint32_t site, uint64_t origin, const int64_t *lines, uint32_t count);
// Needs the chip's lock. `traffic` has PLACES entries for each site.
bool model_caches(struct watch *, struct result *, const struct site_counts *, struct traffic *);

INLINE uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

#define EACH_BIT(bit, mask) \
  for (uint64_t left_ = (mask), bit; left_ && (bit = __builtin_ctzll(left_), 1); left_ &= left_ - 1)
