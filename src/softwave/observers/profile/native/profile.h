// What the native parts of the profiler share. library.py mirrors the structures that Python fills,
// and analysis/measurement.py reads the results.
//
// The first workgroups of a grid are all counted, and a sample of the rest. The very first also
// leave a trace of the cache lines that they touch, which the cache model replays in an order that
// no thread timing affects.
#pragma once

#include "../../../backends/cpu/native/probes.h"

#include <sys/uio.h>

enum { SECTOR_BYTES = 32, MOST_LANE_GROUPS = 8, MOST_CHANNELS = 128 };
enum { MOST_PATH_GROUPS = 16, MOST_SPANS = 8 };
// Places in a table of traffic: the vector path's caches, memory, the scalar cache and the TLB.
enum { MOST_LEVELS = 4, MEMORY = 4, SCALAR_CACHE = 5, TLB = 6, PLACES = 7 };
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
  struct log *results[2];  // the journal's and the model clock's; either may be NULL
  uint64_t epoch;
  pthread_mutex_t lock;  // zeroed by Python; guards the caches, the order of results and `last_result`
};

// A place in the code that accesses memory.
struct site {
  uint32_t space, use, size, coherent;
  uint32_t ends_time_slice;  // the wave waits or branches before its next access
  uint32_t swaps;      // a compare-and-swap, or a float atomic, which is as slow
  uint32_t lane_groups;
  uint64_t lane_group[MOST_LANE_GROUPS];  // of LDS, served in one cycle each
};

// One translation of a kernel.
struct code {
  struct chip *chip;
  const struct site *sites;
  const uint32_t *region_lengths;  // in instructions
  uint32_t region_count, site_count;
  uint64_t results_written, last_bytes, *last_result;
};

struct range {
  uint64_t start, end;
};

struct allocation {
  uint64_t start, end;
  atomic_ullong *_Atomic uses;  // two bits for each line, once a kernel has touched one
  atomic_ullong first_line, last_line;  // that were touched
};

// For a dispatch that reads a clock, under `--clock model`. Times are in cycles.
struct device_time {
  const double *block_cycles;
  double *places;  // when each place for a workgroup falls free
  double *latest;  // reading in the stream, so that the next dispatch's are not earlier
  uint64_t place_count;
  double start, wave_start, group_interval, ticks_per_cycle;
};

struct group_time {
  uint64_t groups_seen;  // by its tally
  double waves[MAX_WAVES], last_arrivals[2];
  uint8_t barriers_passed[MAX_WAVES];
  bool waits[MAX_WAVES];  // at a barrier
};

// As in runtime/hostcall.py.
struct hostcall_buffer {
  const struct hostcall_header {
    uint64_t next, lanes;
    uint32_t service;
    atomic_uint control;  // zero once the host has answered
  } *headers;
  uint64_t payloads, doorbell, free_stack;
  atomic_ullong ready_stack;
  uint64_t index_mask;
};

struct request {
  struct code *code;
  uint64_t number;
  uint64_t first_groups;
  // In cache lines. A dispatch whose waves prove long has more replayed, up to the second.
  uint64_t trace_limit, long_trace_limit;
  uint32_t groups_per_multiprocessor, cus_per_multiprocessor;  // a WGP, or a CU in CU mode
  uint32_t skips, one_thread;  // as in `struct watcher`
  const struct range *allocations;  // in order
  uint64_t allocation_count;
  struct device_time *time;
  const struct hostcall_buffer *hostcall_buffer;  // the kernel's, if it has one
};

// The counts of a region: consecutive instructions of a basic block that run with one EXEC.
struct region_counts {
  uint64_t executions, lanes, splits;
};

struct site_counts {
  uint64_t requests, lines, ideal_lines, sectors, bytes_used, scratch_requests, scratch_bytes;
  uint64_t lds_requests, lds_cycles, lds_conflicts, lds_bytes, atomic_conflicts, host_calls;
};

struct traffic {
  uint64_t hits, misses, read_bytes, write_bytes;
};

// The worst access of a site. Of equals, it is that of the lowest workgroup and wave.
struct example {
  uint64_t weight, order, lanes, space;
  int64_t addresses[MAX_LANES];
};

// The part of an allocation that a dispatch used.
struct span {
  uint64_t start, end, touched_bytes;
};

struct result {
  uint64_t complete, counted_groups, traced_groups, traced_lines, footprint, channel_peaks;
  uint64_t lines_only_read;                     // by the counted workgroups
  uint64_t distinct_read, distinct_written;     // bytes, by all workgroups
  uint64_t busiest_address[2];                  // its plain atomics, and its swaps
  uint64_t longest_wave, executed_all, path_words;
  uint64_t channels[MOST_CHANNELS];
  // Then, for the code: region_counts, site_counts and traffic[PLACES] of each; the paths; examples.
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

struct path {
  uint32_t *regions, count, room, instructions;
  uint8_t repeats[256];
};

struct group_paths {
  struct path *waves;
  uint32_t count;
};

// Each of the runs has one workgroup counted, and the first `spare` stand for one more.
struct plan {
  uint64_t first, runs, run_length, spare;
  bool has_no_gaps;  // the runs' workgroups follow the first ones directly
  uint32_t path_count;
  uint64_t path_groups[MOST_PATH_GROUPS];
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
  struct region_counts *regions;
  struct site_counts *counts;
  struct example *examples;
  const uint32_t *region_lengths;
  struct contention *contention;
  uint64_t longest_wave;
  struct allocation *recent[RECENT_ALLOCATIONS];  // by site
  uint64_t group;  // the running one
  bool tracing;
  struct path *paths;
  uint64_t last_lanes[MAX_WAVES], instructions[MAX_WAVES];
  struct wave_trace traces[MAX_WAVES];
  struct group_time time;
};

struct watch {
  struct watcher watcher;
  struct request request;
  uint64_t groups, resident_groups;
  uint32_t grid[2], wave_size, group_waves, scratch_bytes;
  uint32_t wave_limit, long_wave_limit;  // each wave's share of the request's limits
  struct plan plan;
  atomic_bool planned;
  struct group_paths paths[MOST_PATH_GROUPS];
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
// Returns the number of spans: those with the most bytes.
uint32_t measure_footprint(const struct watch *, struct result *, struct span[MOST_SPANS]);
void note_atomics(struct tally *, bool swaps, const uint64_t *addresses, uint32_t count);
uint64_t busiest_address(const struct watch *, bool swaps);

void begin_sampling(struct watch *, bool may_spin);
// How many workgroups can be afforded depends on the first, and the others wait for it.
void learn_from_first_group(struct watch *, uint64_t instructions);
// How many workgroups this one stands for.
uint64_t weight_of(const struct watch *, uint64_t index, const atomic_int *stop);
int path_place_of(const struct watch *, uint64_t index);  // negative if its paths are not kept

void extend_path(struct watch *, struct path *, uint32_t region);
uint64_t write_paths(const struct watch *, int32_t *out);  // returns the size; `out` may be NULL
void free_paths(struct watch *);

void append_parts(struct log *, const struct iovec *, int count);

// Needs the chip's lock. `traffic` has PLACES entries for each site.
bool model_caches(struct watch *, struct result *, const struct site_counts *, struct traffic *);

INLINE uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

// Past its limit, a wave's trace takes only sites that are new to it.
INLINE bool trace_admits(uint64_t sites_seen[16], uint32_t site, uint32_t count, uint32_t limit) {
  uint64_t *seen = &sites_seen[site / 64 % 16], bit = 1ull << site % 64;
  if (count >= limit * (*seen & bit ? 1 : 2)) return false;
  *seen |= bit;
  return true;
}

#define EACH_BIT(bit, mask) \
  for (uint64_t left_ = (mask), bit; left_ && (bit = __builtin_ctzll(left_), 1); left_ &= left_ - 1)
