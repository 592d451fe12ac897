// The probes. What an access costs depends only on its lanes' distances from an aligned origin, and
// those repeat from wave to wave, so costs are remembered.
#include "profile.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MEMOS = 256, MEMO_LINES = 64, MOST_LINES = 5 * MAX_LANES, HINT_BITS = 11, MOST_BANKS = 64 };
enum { SHARED_APERTURE = 0x10000000, PRIVATE_APERTURE = 0x20000000 };  // as in ir/launch.py

struct cost {
  uint32_t weight;  // orders the accesses of one site, the worst last
  uint32_t bytes, lines, ideal_lines, sectors, cycles, conflicts, atomic_conflicts;
};

struct memo {
  const struct site *site;
  const struct pattern *pattern;
  uint64_t lanes;
  uint32_t space;
  struct cost cost;
  uint64_t distances[MAX_LANES];
  int64_t lines[MEMO_LINES];  // from the origin, each with its sectors in the low bits
};

struct access {
  struct group *group;
  const struct site *site;
  const struct pattern *pattern;
  uint64_t lanes, origin;
  uint32_t space;
};

// The cache lines of the access in progress.
struct lines {
  uint16_t hints[1 << HINT_BITS];  // by hash: the latest such line, or else anything
  uint64_t starts[MOST_LINES];
  uint64_t used[MOST_LINES][2];  // a bit for each byte
};

struct workspace {
  struct memo memos[MEMOS];
  struct lines lines;
};

struct workspace *this_threads_workspace(void) {
  static _Thread_local struct workspace workspace;
  return &workspace;
}

INLINE uint32_t count_bits(uint64_t bits) {
  return bits == UINT32_MAX ? 32 : __builtin_popcountll(bits);
}

EXPORT uint64_t sw_profile_region(struct group *group, uint64_t lanes, uint32_t index,
                                   uint32_t wave, const struct pattern *unused) {
  struct tally *tally = *watcher_state(group);
  struct region_counts *counts = &tally->regions[index];
  uint64_t before = tally->last_lanes[wave];
  tally->last_lanes[wave] = lanes;
  counts->executions++;
  counts->lanes += count_bits(lanes);
  counts->splits += (lanes != 0) & (lanes != before) & !(lanes & ~before);
  tally->instructions[wave] += tally->region_lengths[index];
  if (tally->paths) extend_path(tally->watch, &tally->paths[wave], index);
  return 0;
}

INLINE bool is_narrow(const struct site *site) {
  return site->space == LDS || site->space == SCRATCH;
}

INLINE uint64_t address_of(const struct access *access, uint32_t lane) {
  const struct group *group = access->group;
  const struct pattern *pattern = access->pattern;
  bool narrow = is_narrow(access->site);
  if (!pattern) return narrow ? group->addresses.narrow[lane] : group->addresses.wide[lane];
  uint32_t run = lane * pattern->runs >> (group->wave_size == 64 ? 6 : 5);
  uint64_t address = group->spare[run] + pattern->offsets[lane];
  return narrow ? (uint32_t)address : address;
}

INLINE uint32_t space_of(const struct site *site, uint64_t address) {
  if (site->space != FLAT) return site->space;
  uint32_t aperture = address >> 32;
  return aperture == SHARED_APERTURE ? LDS : aperture == PRIVATE_APERTURE ? SCRATCH : GLOBAL;
}

// Scratch interleaves the lanes dword by dword.
INLINE uint64_t in_wave_scratch(const struct group *group, uint32_t offset, uint32_t lane) {
  return (uint64_t)(offset & -4) * group->wave_size + 4 * lane + offset % 4;
}

INLINE uint32_t line_bytes_for(const struct chip *chip, const struct site *site) {
  return chip->caches[site->use == SCALAR_LOAD ? SCALAR_CACHE : 0].line_bytes;
}

INLINE uint64_t first_line(const struct access *access) {
  if (access->space != SCRATCH) return access->origin;
  return in_wave_scratch(access->group, access->origin, 0);
}

static struct cost cost_in_lds(const struct access *access, uint32_t banks) {
  const struct site *site = access->site;
  struct cost cost = {.bytes = site->size * count_bits(access->lanes)};
  for (uint32_t index = 0; index < site->lane_groups; index++) {
    uint32_t dwords[MOST_BANKS][MAX_LANES], most_distinct = 1, most_asked = 1;
    uint8_t distinct[MOST_BANKS] = {0}, asked[MOST_BANKS] = {0};
    EACH_BIT(lane, access->lanes & site->lane_group[index]) {
      uint64_t address = (uint32_t)address_of(access, lane);
      for (uint64_t dword = address / 4; dword * 4 < address + site->size; dword++) {
        uint32_t bank = dword & (banks - 1), at = 0;
        dwords[bank][distinct[bank]] = dword;
        while (dwords[bank][at] != dword) at++;
        distinct[bank] += at == distinct[bank];
        most_distinct = larger(most_distinct, distinct[bank]);
        most_asked = larger(most_asked, ++asked[bank]);
      }
    }
    // Lanes that share an address share a broadcast, but their atomics take turns.
    uint32_t cycles = site->use == ATOMIC ? most_asked : most_distinct;
    cost.cycles += cycles;
    cost.conflicts += most_distinct - 1;
    cost.atomic_conflicts += cycles - most_distinct;
  }
  cost.weight = cost.conflicts + cost.atomic_conflicts;
  return cost;
}

INLINE uint32_t hash_of(uint64_t start) { return start * 0x9E3779B97F4A7C15 >> (64 - HINT_BITS); }

INLINE uint32_t find_line(struct lines *lines, uint32_t *count, uint64_t start) {
  uint32_t hash = hash_of(start), index = lines->hints[hash];
  if (index < *count && hash_of(lines->starts[index]) == hash) {
    if (lines->starts[index] == start) return index;
    for (index = 0; index < *count; index++)
      if (lines->starts[index] == start) return index;
  }
  lines->starts[*count] = start;
  lines->used[*count][0] = lines->used[*count][1] = 0;
  lines->hints[hash] = *count;
  return (*count)++;
}

// Returns how many of the bytes had not been touched yet.
INLINE uint32_t touch(struct lines *lines, uint32_t *count, uint32_t line_bytes, uint64_t address,
                      uint32_t size) {
  uint32_t added = 0;
  do {
    uint32_t offset = address & (line_bytes - 1), length = smaller(size, 64 - offset % 64);
    uint64_t *used = &lines->used[find_line(lines, count, address - offset)][offset / 64];
    uint64_t wanted = UINT64_MAX >> (64 - length) << offset % 64, new = wanted & ~*used;
    added += new == wanted ? length : 0;
    if ((new != wanted) & (new != 0)) added += __builtin_popcountll(new);
    *used |= new;
    address += length;
    size -= length;
  } while (size);
  return added;
}

static struct cost cost_in_lines(const struct access *access, uint32_t line_bytes, int64_t *found) {
  const struct site *site = access->site;
  struct cost cost = {0};
  struct lines *lines = &((struct tally *)*watcher_state(access->group))->workspace->lines;
  EACH_BIT(lane, access->lanes) {
    uint64_t address = address_of(access, lane);
    if (access->space != SCRATCH) {
      uint32_t added = touch(lines, &cost.lines, line_bytes, address, site->size);
      cost.bytes += added;
      cost.atomic_conflicts += !added & (site->use == ATOMIC);
      continue;
    }
    for (uint32_t offset = address, left = site->size, length; left; left -= length) {
      length = smaller(left, 4 - offset % 4);
      address = in_wave_scratch(access->group, offset, lane);
      cost.bytes += touch(lines, &cost.lines, line_bytes, address, length);
      offset += length;
    }
  }
  for (uint64_t index = 0, origin = first_line(access); index < cost.lines; index++) {
    uint64_t line = lines->starts[index] - origin;
    for (uint32_t sector = 0; sector < 4; sector++) {
      bool used = (uint32_t)(lines->used[index][sector / 2] >> SECTOR_BYTES * (sector % 2));
      line |= used << sector;
      cost.sectors += used;
    }
    found[index] = line;
  }
  cost.ideal_lines = (cost.bytes + line_bytes - 1) >> __builtin_ctz(line_bytes);
  cost.weight = cost.lines - cost.ideal_lines + cost.atomic_conflicts;
  return cost;
}

static void keep_example(const struct access *access, struct example *example) {
  example->lanes = access->lanes;
  example->space = access->space;
  memset(example->addresses, 0, sizeof example->addresses);
  EACH_BIT(lane, access->lanes) {
    uint64_t address = address_of(access, lane);
    example->addresses[lane] = access->space == LDS      ? (uint32_t)address
                               : access->space == GLOBAL ? address - access->origin
                                                 : in_wave_scratch(access->group, address, lane);
  }
}

static void trace_lines(const struct access *access, uint32_t index, uint32_t wave,
                        const int64_t *lines, uint32_t count) {
  struct tally *tally = *watcher_state(access->group);
  struct wave_trace *trace = &tally->traces[wave];
  if (index >= MOST_TRACED_SITES ||
      !trace_admits(trace->sites_seen, index, trace->count, tally->watch->long_wave_limit))
    return;
  if (trace->count + count > trace->room) {
    uint32_t room = 2 * (trace->count + count);
    struct event *events = realloc(trace->events, room * sizeof *events);
    if (!events) {
      tally->watch->failed = true;
      return;
    }
    trace->events = events;
    trace->room = room;
  }
  for (uint32_t at = 0; at < count; at++)
    trace->events[trace->count++] = (struct event){
        .sectors = lines[at] & 15,
        .is_scratch = access->space == SCRATCH,
        .is_last = at + 1 == count && access->site->ends_time_slice,
        .site = index,
        .line_by_64 = (first_line(access) + lines[at]) / 64,
    };
}

static void count_atomics(const struct access *access) {
  uint64_t addresses[MAX_LANES], count = 0;
  EACH_BIT(lane, access->lanes) addresses[count++] = address_of(access, lane);
  note_atomics(*watcher_state(access->group), access->site->swaps, addresses, count);
}

INLINE void count_access(const struct access *access, uint32_t index, uint32_t wave,
                         const struct cost *cost, const int64_t *lines) {
  struct tally *tally = *watcher_state(access->group);
  struct site_counts *counts = &tally->counts[index];
  counts->atomic_conflicts += cost->atomic_conflicts;
  if (access->space == LDS) {
    counts->lds_requests++;
    counts->lds_cycles += cost->cycles;
    counts->lds_conflicts += cost->conflicts;
    counts->lds_bytes += cost->bytes;
  } else {
    counts->requests++;
    counts->lines += cost->lines;
    counts->ideal_lines += cost->ideal_lines;
    counts->sectors += cost->sectors;
    counts->bytes_used += cost->bytes;
    if (access->space == SCRATCH) {
      counts->scratch_requests++;
      counts->scratch_bytes += cost->bytes;
    } else if (access->site->use != SCALAR_LOAD) {
      note_lines(tally, index, access->origin, lines, smaller(cost->lines, MEMO_LINES));
      if (access->site->use == ATOMIC) count_atomics(access);
    }
    if (tally->tracing) trace_lines(access, index, wave, lines, cost->lines);
  }
  struct example *example = &tally->examples[index];
  uint64_t order = tally->group * MAX_WAVES + wave;
  if (cost->weight > example->weight || (cost->weight == example->weight && order < example->order)) {
    example->weight = cost->weight;
    example->order = order;
    keep_example(access, example);
  }
}

// Whether the memo held these distances already. It does afterwards.
INLINE bool update_distances(const struct access *access, uint64_t *distances) {
  const struct group *group = access->group;
  uint64_t changed = 0, width = is_narrow(access->site) ? UINT32_MAX : UINT64_MAX;
#define UPDATE(at, address)                                     \
  {                                                             \
    uint64_t distance = ((address) - access->origin) & width;   \
    changed |= distances[at] ^ distance;                        \
    distances[at] = distance;                                   \
  }
  if (access->pattern) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (uint32_t run = 0; run < access->pattern->runs; run++) UPDATE(run, group->spare[run])
  } else if (is_narrow(access->site)) {
    for (uint32_t n = 0; n < group->wave_size; n++) UPDATE(n, group->addresses.narrow[n])
  } else {
    for (uint32_t n = 0; n < group->wave_size; n++) UPDATE(n, group->addresses.wide[n])
  }
#undef UPDATE
  return !changed;
}

EXPORT probe sw_profile_access;

static __attribute__((noinline)) void measure(struct access access, uint32_t index, uint32_t wave,
                                              struct memo *memo) {
  const struct chip *chip = ((struct tally *)*watcher_state(access.group))->chip;
  uint64_t elsewhere = 0;
  if (memo) memo->site = NULL;
  EACH_BIT(lane, access.site->space == FLAT ? access.lanes : 0)
  elsewhere |= (uint64_t)(space_of(access.site, address_of(&access, lane)) != access.space) << lane;
  if (elsewhere) {
    sw_profile_access(access.group, access.lanes & ~elsewhere, index, wave, access.pattern);
    sw_profile_access(access.group, elsewhere, index, wave, access.pattern);
    return;
  }

  int64_t lines[MOST_LINES];
  struct cost cost = access.space == LDS
                         ? cost_in_lds(&access, chip->banks)
                         : cost_in_lines(&access, line_bytes_for(chip, access.site), lines);
  cost.weight = cost.weight * 2 * MAX_LANES + count_bits(access.lanes);
  count_access(&access, index, wave, &cost, lines);
  if (!memo) return;
  memo->site = access.site;
  memo->pattern = access.pattern;
  memo->lanes = access.lanes;
  memo->space = access.space;
  memo->cost = cost;
  memcpy(memo->lines, lines, smaller(cost.lines, MEMO_LINES) * sizeof *lines);
}

// A wave that has pushed a request would spin until the host answers, and how many laps were
// counted would depend on this machine. Held here, it finds the answer at its first look.
static __attribute__((noinline)) void await_host(const struct hostcall_buffer *buffer,
                                                 const atomic_int *stop) {
  enum { EAGER_LOOKS = 1000, NAP_NANOSECONDS = 50000 };
  const struct hostcall_header *last = &buffer->headers[buffer->ready_stack & buffer->index_mask];
  for (uint64_t looks = 0; last->control && !*stop; looks++)
    if (looks < EAGER_LOOKS) sched_yield();
    else nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

EXPORT uint64_t sw_profile_access(struct group *group, uint64_t lanes, uint32_t index,
                                  uint32_t wave, const struct pattern *pattern) {
  struct tally *tally = *watcher_state(group);
  const struct site *site = &tally->sites[index];
  if (site->use == SCALAR_LOAD) lanes &= 1;
  if (!lanes) return 0;

  struct access access = {group, site, pattern, lanes};
  uint64_t first = address_of(&access, __builtin_ctzll(lanes));
  access.space = space_of(site, first);
  const struct hostcall_buffer *buffer = site->swaps ? tally->watch->request.hostcall_buffer : NULL;
  if (buffer && first == (uint64_t)&buffer->ready_stack) {
    tally->counts[index].host_calls++;
    await_host(buffer, group->stop);
  }
  // Moving every lane by a dword only turns the banks, or takes the next row of scratch.
  access.origin = first & -(uint64_t)(access.space == GLOBAL ? line_bytes_for(tally->chip, site) : 4);

  if (!pattern && lanes != UINT64_MAX >> (64 - group->wave_size)) {  // these seldom repeat
    measure(access, index, wave, NULL);
    return 0;
  }
  uint64_t hash = (lanes * 0x9E3779B97F4A7C15 >> 32) + (first - access.origin) * 0x10001;
  struct memo *memo = &tally->workspace->memos[(index + (hash * 0x9E3779B97F4A7C15 >> 56)) % MEMOS];
  if (update_distances(&access, memo->distances) && memo->site == site &&
      memo->pattern == pattern && memo->lanes == lanes && memo->space == access.space &&
      (memo->cost.lines <= MEMO_LINES || !tally->tracing))
    count_access(&access, index, wave, &memo->cost, memo->lines);
  else
    measure(access, index, wave, memo);
  return 0;
}
