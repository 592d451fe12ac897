// The probes' way into the shadow of global memory: finds each lane's allocation, checks its
// bounds, and gathers the lanes' bytes into spans, and those into stamps or into touches of a line.
#include "stamps.h"

#include <stdlib.h>

// A store by more lanes than this is data, not a flag for the host.
enum { MOST_FLAG_LANES = 4 };

struct region *region_for(const struct access *access, uint64_t address, uint32_t size) {
  struct region **cached = &access->state->regions[access->number % 8];
  struct region *region = *cached;
  if (!holds(region, address, size)) {
    if (!holds(region = nearest_region(address), address, size)) return NULL;
    if (region->guard) reach_guarded(access, region, address);
    *cached = region;
  }
  return !region->extents || is_within_extents(region, address, size, access->site->flags & WIDENED)
             ? region
             : NULL;
}

// An access across two adjacent mappings goes unchecked, so what it has defined is unknown.
static bool straddles_views(const struct access *access, uint64_t address) {
  uint64_t last = address + access->site->size - 1;
  struct region *low = nearest_region(address), *high = nearest_region(last);
  if (!holds(low, address, 1) || !holds(high, last, 1) || !low->is_view || !high->is_view)
    return false;
  if (access->site->flags & WRITES) low->all_defined = high->all_defined = true;
  return true;
}

static bool is_harmless(const struct access *access, uint64_t address) {
  const struct group *group = access->state->group;
  uint32_t size = access->site->size;
  if (address - (uint64_t)group->launch < group->command->launch_block_bytes) return true;
  if (straddles_views(access, address)) return true;
  const struct region *region = nearest_region(address);
  if (region && region->usable && access->site->flags & WIDENED && !region->extents &&
      address >= (region->start & -4ull) &&
      address + size <= ((region->start + region->size + 3) & -4ull))
    return true;
  // With XNACK all of the host's memory is fair, but the pages around an allocation are not that.
  bool is_near = region && !region->on_host && address + PAGE_BYTES >= region->start &&
                 address < region->start + region->size + PAGE_BYTES;
  return access->state->operation->reaches_host && !is_near && address >= PAGE_BYTES;
}

struct region *check_global_bounds(const struct access *access, uint32_t lane, uint64_t address) {
  struct region *region = region_for(access, address, access->site->size);
  if (!region && !is_harmless(access, address)) report_lane(access, OUTSIDE_GLOBAL, lane, address);
  if (region && region->is_heap) check_heap_lane(access, lane, address);
  return region;
}

static struct target *target_of(struct state *state, uint32_t site) {
  if (site >= state->target_capacity) {
    uint32_t capacity = 2 * site + 16;
    if (!(state->targets = realloc(state->targets, capacity * sizeof *state->targets))) abort();
    state->target_capacity = capacity;
  }
  for (; state->target_count <= site; state->target_count++)
    state->targets[state->target_count] = (struct target){0};
  return &state->targets[site];
}

INLINE bool is_aimed_at(const struct target *target, uint64_t address, uint64_t size) {
  return target->version == targets_version && is_inside(target, address, size) &&
         target->region->usable;
}

// Returns whether the access may touch these bytes.
static __attribute__((noinline)) bool aim(const struct access *access, struct target *target,
                                          uint64_t address, uint32_t size) {
  struct state *state = access->state;
  struct region *region = region_for(access, address, size);
  if (!region) return false;
  uint32_t flags = access->site->flags, version = targets_version;
  struct extent extent = extent_around(region, address), bytes = {address, address + size};
  enum use use = region->shadow && flags & STAMPS
                     ? use_of(state, access->site, region, bytes, &extent)
                     : UNKNOWN_USE;
  if (target->region != region || target->version != version || target->use != use) {
    *target =
        (struct target){.base = base_of(region), .region = region, .version = version, .use = use};
    if (region->shadow && flags & WRITES)
      target->unordered_stamp = note_writer(region->shadow, state->operation, use);
    else if (use == ONLY_READ)
      claim_stamp(state, access->number, target);
    if (region->shadow && !region->is_heap && !(flags & (SYNCHRONISES | POLLS | MAY_SIGNAL)) &&
        (flags & WRITES ? !target->unordered_stamp : is_region_defined(region)))
      target->quick_version = version;
  }
  target->start = extent.start;
  target->size = extent.end - extent.start;
  return true;
}

// The reader's own dispatch may have released its loads with a flag.
static bool may_have_acquired(const struct access *access, const struct summary *reader) {
  const struct group_order *order = &access->state->order;
  for (int slot = 0; order->has_observed && slot < CLOCK_SLOTS; slot++)
    if ((order->observed.clocks[DRAINED_AT].slots[slot] >> 32) - reader->first_serial <
        reader->serials)
      return true;
  return false;
}

static __attribute__((noinline, cold)) void check_stamps(const struct access *access,
                                                         const struct target *target,
                                                         uint64_t lanes) {
  const struct state *state = access->state;
  for (; lanes; lanes &= lanes - 1) {
    uint64_t lane = __builtin_ctzll(lanes), address = address_of(access, lane), record = 0;
    for (uint32_t at = 0; at < access->site->size && !record; at++)
      record = stamped_reader(target->region->shadow, address + at - target->base,
                              target->unordered_stamp);
    const struct summary *reader = unordered_before(serial_in(record), state->operation);
    if (reader && conflicts(access->site->flags, 0, 0) && !may_have_acquired(access, reader))
      report(GLOBAL_RACE, party_of(state, access->number, access->wave, lane),
             state->operation->summary.program, stamped_party(record, reader), reader->program,
             address);
  }
}

// One probe's progress through its lanes.
struct walk {
  const struct access *access;
  struct target *target;
  bool is_defined;       // all of the target's region
  struct touch pending;  // to which the next span may add
  uint64_t doubtful;     // lanes that may read what is undefined
  uint64_t reach;        // the highest address so far
  bool may_overlap;
};

INLINE void flush(struct walk *walk) {
  if (walk->pending.dwords) check_touch(walk->access, &walk->pending);
  walk->pending.dwords = 0;
  walk->pending.line = NULL;
}

INLINE void add_span(struct walk *walk, uint64_t address, uint64_t size, uint64_t lanes) {
  const struct target *target = walk->target;
  struct region *region = target->region;
  uint32_t flags = walk->access->site->flags;
  walk->may_overlap |= address < walk->reach;
  if (address + size > walk->reach) walk->reach = address + size;
  if (!region->shadow) return;
  if (!walk->is_defined) {
    if ((flags & (WRITES | UPDATES)) == WRITES) define_span(region, address, size);
    else if (!is_span_defined(region, address, size)) walk->doubtful |= lanes;
  }
  if (target->stamp) {
    stamp_span(target, address, size);
    return;
  }
  if (target->unordered_stamp &&
      has_stamp(region->shadow, address - target->base, size, target->unordered_stamp))
    check_stamps(walk->access, target, lanes);
  for (uint64_t end = address + size; address < end;) {
    struct touch touch = take_touch(region->shadow, target->base, &address, end);
    if (touch.line != walk->pending.line || touch.bytes != walk->pending.bytes) {
      flush(walk);
      walk->pending = touch;
    }
    walk->pending.dwords |= touch.dwords;
    walk->pending.lanes |= lanes;
  }
}

INLINE bool retarget(struct walk *walk, uint64_t address, uint32_t size) {
  flush(walk);
  if (!aim(walk->access, walk->target, address, size)) return false;
  walk->is_defined = is_region_defined(walk->target->region);
  return true;
}

// Whether each address must be shown to other checks.
INLINE bool is_watched(const struct access *access, const struct region *region, uint64_t lanes) {
  uint32_t flags = access->site->flags;
  return region->is_heap ||
         (region->guard && flags & WRITES &&
          (flags & SYNCHRONISES || __builtin_popcountll(lanes) <= MOST_FLAG_LANES ||
           is_uniform(access)));
}

static __attribute__((noinline)) void watch_lane(const struct access *access, struct region *region,
                                                 uint32_t lane, uint64_t address) {
  if (region->is_heap) {
    check_heap_lane(access, lane, address);
  } else if (region->shadow) {
    if (region->on_host) leave_trace(access->state);
    note_flag_store(access, region, address);
  }
}

// Returns the lanes that are left.
INLINE uint64_t add_runs(struct walk *walk, uint64_t lanes) {
  const struct access *access = walk->access;
  const struct pattern *pattern = access->pattern;
  const struct group *group = access->state->group;
  for (uint64_t left = lanes; left;) {
    struct span span = take_span(group, pattern, access->site->size, &left);
    if (!is_aimed_at(walk->target, span.address, span.size) &&
        !retarget(walk, span.address, span.size))
      continue;
    if (is_watched(access, walk->target->region, lanes)) break;
    walk->may_overlap |= span.has_overlaps;
    add_span(walk, span.address, span.size, span.lanes);
    lanes &= ~span.lanes;
  }
  return lanes;
}

// Prepares for lanes that lie apart, and takes those that it can. Returns the others.
INLINE uint64_t add_scattered(struct walk *walk, const uint64_t *addresses, uint64_t lanes) {
  const struct access *access = walk->access;
  const struct target *target = walk->target;
  uint32_t size = access->site->size, first = __builtin_ctzll(lanes);
  uint32_t last = 63 - __builtin_clzll(lanes);
  int64_t distance = addresses[last] - addresses[first];
  if (distance == (last - first) * size || target->stamp ||
      !is_aimed_at(target, addresses[first], size) || !target->region->shadow)
    return lanes;
  if (!access->pattern && llabs(distance) > PAGE_BYTES) prefetch_lines(target, addresses, lanes);
  if ((access->site->flags & (WRITES | SYNCHRONISES)) != WRITES || target->unordered_stamp ||
      is_watched(access, target->region, lanes))
    return lanes;
  uint64_t left = check_scatter(access, target, addresses, lanes, &walk->may_overlap);
  walk->may_overlap |= left && left != lanes;
  for (uint64_t taken = walk->is_defined ? 0 : lanes ^ left; taken; taken &= taken - 1)
    define_span(target->region, addresses[__builtin_ctzll(taken)], size);
  return left;
}

INLINE void add_lanes(struct walk *walk, uint64_t lanes) {
  const struct access *access = walk->access;
  const struct target *target = walk->target;
  uint32_t size = access->site->size, misalignment = access->site->flags & UPDATES ? size - 1 : 0;
  uint64_t addresses[MAX_LANES];
  const uint64_t *each = addresses_of(access, addresses);
  for (uint64_t left = add_scattered(walk, each, lanes); left;) {
    uint64_t lane = __builtin_ctzll(left), address = each[lane], end = address + size,
             before = left;
    left &= left - 1;
    for (; left && each[__builtin_ctzll(left)] == address; left &= left - 1)
      walk->may_overlap = true;
    if (address & misalignment) report_lane(access, MISALIGNED, lane, address);
    if (!is_aimed_at(target, address, size) && !retarget(walk, address, size)) {
      check_global_bounds(access, lane, address);
      continue;
    }
    if (is_watched(access, target->region, lanes))
      watch_lane(access, target->region, lane, address);
    else
      for (;
           left && each[__builtin_ctzll(left)] == end && end + size <= target->start + target->size;
           left &= left - 1)
        end += size;
    add_span(walk, address, end - address, before ^ left);
  }
}

uint64_t check_global(const struct access *access, uint64_t lanes) {
  const struct pattern *pattern = access->pattern;
  struct state *state = access->state;
  uint32_t flags = access->site->flags;
  struct walk walk = {access, target_of(state, access->number)};
  walk.is_defined = walk.target->version == targets_version && walk.target->region->usable &&
                    is_region_defined(walk.target->region);
  catch_up(state, access->wave);
  uint64_t left = lanes;
  if (has_spans(pattern, access->site->size) && !(flags & UPDATES))
    left = add_runs(&walk, lanes);
  if (left) add_lanes(&walk, left);
  flush(&walk);
  if (walk.may_overlap && (flags & (WRITES | SYNCHRONISES)) == WRITES) compare_lanes(access, lanes);
  return walk.doubtful;
}

uint64_t unordered_bytes(const struct region *region, uint64_t address, uint64_t size,
                         const struct operation *operation, bool writes, struct party *first,
                         uint64_t *where) {
  struct shadow *shadow = region->shadow;
  if (!shadow || (writes && !has_unordered_writer(shadow, operation))) return 0;
  uint16_t least = writes ? 0 : first_unordered_stamp(shadow, operation);
  uint64_t count = 0, base = base_of(region);
  for (uint64_t end = address + size, stop; address < end; address = stop) {
    stop = smaller((address | (SHADOWED_LINE - 1)) + 1, end);
    uint64_t records[SHADOWED_LINE];
    bool has_cells = list_unordered(&shadow->lines[(address - base) / SHADOWED_LINE], operation,
                                    writes, records);
    bool has_stamps = least && has_stamp(shadow, address - base, stop - address, least);
    for (uint64_t at = address; (has_cells || has_stamps) && at < stop; at++) {
      uint64_t in_cell = has_cells ? records[at % SHADOWED_LINE] : 0;
      if (!in_cell && !(has_stamps && stamp_at(shadow, at - base) >= least)) continue;
      if (count++) continue;
      uint64_t record = in_cell ? in_cell : stamped_reader(shadow, at - base, least);
      const struct summary *other = summary_of(serial_in(record));
      if (other) *first = (in_cell ? party_in : stamped_party)(record, other), *where = at;
      else count = 0;
    }
  }
  return count;
}

static void check_transfer_stamps(const struct operation *operation, const struct region *region,
                                  uint64_t address, uint64_t end, uint16_t least) {
  for (; address < end; address++) {
    uint64_t record = stamped_reader(region->shadow, address - base_of(region), least);
    const struct summary *reader = unordered_before(serial_in(record), operation);
    if (!reader) continue;
    report(GLOBAL_RACE, transfer_party(operation, true), operation->summary.program,
           stamped_party(record, reader), reader->program, address & -4ull);
    address |= 3;
  }
}

void record_transfer(const struct operation *operation, struct region *region, uint64_t address,
                     uint64_t size, bool writing) {
  struct shadow *shadow = region->shadow;
  uint64_t base = base_of(region), end = address + size;
  uint16_t least = writing ? note_writer(shadow, operation, UNKNOWN_USE) : 0;
  if (least && has_stamp(shadow, address - base, size, least))
    check_transfer_stamps(operation, region, address, end, least);
  while (address < end) {
    struct touch touch = take_touch(shadow, base, &address, end);
    check_transfer_touch(operation, shadow, &touch, writing);
  }
}
