// The general probes: they count a site's executions, or record each. counters.py is the other half.
//
// Several observers may use them in one kernel, so each passes its slot in the probe's site.
#include "probes.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

// A probe's site, from the top: the slot, the width of its addresses, and the site's number.
enum { SLOT_SHIFT = 29, WIDE_ADDRESSES = 1 << 28, NARROW_ADDRESSES = 1 << 27 };
enum { NUMBER_MASK = NARROW_ADDRESSES - 1 };

struct site_record {
  uint32_t site, wave, workgroup[3], padding;
  uint64_t exec, addresses[MAX_LANES];
};

struct site_count {
  uint64_t waves, lanes;
};

// The counts of all the workgroups that have used one `struct group`, which therefore need no lock.
struct tally {
  const struct group *owner;
  struct counters *counters;
  struct tally *next;
  struct site_count counts[];
};

struct counters {
  struct watcher watcher;
  uint32_t slot, site_count;
  _Atomic(struct tally *) tallies;
  struct site_record *records;
  uint64_t capacity;
  _Alignas(64) atomic_ullong recorded;  // with those that found no room
};

// Only a dispatch that has begun holds a buffer, however many are queued.
static void begin_dispatch(struct watcher *watcher, const struct command *command) {
  struct counters *counters = (struct counters *)watcher;
  if (!counters->capacity) return;
  void *records = mmap(NULL, counters->capacity * sizeof *counters->records, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (records != MAP_FAILED) counters->records = records;
}

static struct tally *tally_of(struct counters *counters, const struct group *group) {
  for (struct tally *tally = counters->tallies; tally; tally = tally->next)
    if (tally->owner == group) return tally;
  // The extra line keeps two threads' counts apart.
  struct tally *tally = calloc(1, sizeof *tally + counters->site_count * sizeof *tally->counts + 64);
  if (!tally) {  // probes cannot run without one
    fputs("softwave: the host has no memory left for an observer's counters\n", stderr);
    _Exit(1);
  }
  tally->owner = group;
  tally->counters = counters;
  tally->next = counters->tallies;
  while (!atomic_compare_exchange_weak(&counters->tallies, &tally->next, tally)) {}
  return tally;
}

static bool begin_group(struct watcher *watcher, struct group *group) {
  struct counters *counters = (struct counters *)watcher;
  group->watcher_states[counters->slot] = tally_of(counters, group);
  return true;
}

static void end_group(struct watcher *watcher, struct group *group) {}
static void end_dispatch(struct watcher *watcher, const struct command *command) {}

EXPORT uint64_t sw_count(struct group *group, uint64_t lanes, uint32_t site, uint32_t wave,
                         const struct pattern *unused) {
  struct tally *tally = group->watcher_states[site >> SLOT_SHIFT];
  tally->counts[site & NUMBER_MASK].waves++;
  tally->counts[site & NUMBER_MASK].lanes += __builtin_popcountll(lanes);
  return 0;
}

static uint64_t address_of(const struct group *group, const struct pattern *pattern, uint32_t lane,
                           bool wide) {
  if (!pattern) return wide ? group->addresses.wide[lane] : group->addresses.narrow[lane];
  uint64_t address = group->spare[lane * pattern->runs / group->wave_size] + pattern->offsets[lane];
  return wide ? address : (uint32_t)address;
}

EXPORT uint64_t sw_record(struct group *group, uint64_t lanes, uint32_t site, uint32_t wave,
                          const struct pattern *pattern) {
  struct counters *counters = ((struct tally *)group->watcher_states[site >> SLOT_SHIFT])->counters;
  uint64_t index = atomic_fetch_add_explicit(&counters->recorded, 1, memory_order_relaxed);
  if (index >= counters->capacity || !counters->records) return 0;
  struct site_record *record = &counters->records[index];
  record->site = site & NUMBER_MASK;
  record->wave = wave;
  for (int axis = 0; axis < 3; axis++) record->workgroup[axis] = group->id[axis];
  record->exec = lanes;
  if (!(site & (WIDE_ADDRESSES | NARROW_ADDRESSES))) return 0;
  for (; lanes; lanes &= lanes - 1) {
    uint32_t lane = __builtin_ctzll(lanes);
    record->addresses[lane] = address_of(group, pattern, lane, site & WIDE_ADDRESSES);
  }
  return 0;
}

// For one dispatch. NULL if there is no memory.
EXPORT struct counters *sw_open_counters(uint32_t slot, uint32_t site_count, uint64_t capacity) {
  struct counters *counters = aligned_alloc(64, sizeof *counters);
  if (counters)
    *counters = (struct counters){.watcher = {begin_dispatch, begin_group, end_group, end_dispatch},
                                  .slot = slot,
                                  .site_count = site_count,
                                  .capacity = capacity};
  return counters;
}

// Once the dispatch has ended. It adds to `counts`, and returns the records or NULL.
EXPORT struct site_record *sw_read_counters(const struct counters *counters,
                                            struct site_count *counts, uint64_t *recorded) {
  for (const struct tally *tally = counters->tallies; tally; tally = tally->next)
    for (uint32_t site = 0; site < counters->site_count; site++) {
      counts[site].waves += tally->counts[site].waves;
      counts[site].lanes += tally->counts[site].lanes;
    }
  *recorded = counters->recorded;
  return counters->records;
}

EXPORT void sw_close_counters(struct counters *counters) {
  for (struct tally *tally = counters->tallies, *next; tally; tally = next) {
    next = tally->next;
    free(tally);
  }
  if (counters->records) munmap(counters->records, counters->capacity * sizeof *counters->records);
  free(counters);
}
