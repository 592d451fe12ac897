// Finds races in LDS by happens-before detection with scalar epochs.
//
// A workgroup runs on one thread and has one logical clock, which ticks at each barrier and fence.
// Each wave knows the time before which the group's accesses happen before its own: a barrier
// raises that for all waves, and reading a flag raises it for the reader (ordering.c). So an access
// races with an earlier one if that came from another wave, at or after this time, and one of them
// writes.
//
// Each granule has two 32-bit records, for its last write and for one read. From the top, a record
// holds the epoch (8 bits), wave (5), site (14) and the bytes touched (4). A granule is a dword
// until a narrow access would displace the record of other bytes that could still race, and a byte
// from then on. Waves take turns, so of two readers only the first can race with a later write.
//
// It can miss a race across a fence at which the 255 epochs run out and the records are cleared.
// A fence counts for the whole group, and any flag for every other, which also hides races.
#include "lds.h"

#include <stdlib.h>

enum { SITE_SHIFT = 5, WAVE_SHIFT = 19, EPOCH_SHIFT = 24, WAVE_FIELD = 31 << WAVE_SHIFT };
// Of the addresses of a gather, whose definedness is then tested all at once.
enum { WIDEST_HULL = 4096 };

static uint32_t granules(const struct state *state) {
  return divide_up(state->operation->lds_bytes, 4) << state->lds_split;
}

void forget_lds_accesses(struct state *state) {
  state->lds_split = 0;
  if (granules(state)) {
    memset(state->lds_writes, 0, 4 * granules(state));
    memset(state->lds_reads, 0, 4 * granules(state));
  }
  state->lds_base = state->now - 1;
}

void reset_lds(struct state *state) {
  uint32_t capacity = divide_up(state->operation->lds_bytes, 64) * 64;
  if (capacity > state->lds_capacity) {
    free(state->lds_writes);
    if (!(state->lds_writes = aligned_alloc(64, 2 * capacity * sizeof(uint32_t)))) abort();
    state->lds_reads = state->lds_writes + capacity;
    state->lds_capacity = capacity;
  }
  forget_lds_accesses(state);
}

static void split_records(uint32_t *records, uint32_t dwords) {
  for (uint32_t byte = 4 * dwords; byte--;) {
    uint32_t record = records[byte / 4];
    records[byte] = record >> (BYTES_SHIFT + byte % 4) & 1 ? record | ALL_BYTES : 0;
  }
}

static __attribute__((noinline, cold)) void split_granules(struct state *state) {
  split_records(state->lds_writes, granules(state));
  split_records(state->lds_reads, granules(state));
  state->lds_split = 2;
}

// An access's record without its bytes, and the one below which records happen before it.
struct view {
  uint32_t own, horizon;
};

INLINE struct view view_of(const struct access *access) {
  const struct state *state = access->state;
  uint32_t ordered = state->waves[access->wave].order.ordered, base = state->lds_base;
  return (struct view){(state->now - base) << EPOCH_SHIFT | access->wave << WAVE_SHIFT |
                           smaller(access->number, UNKNOWN_SITE) << SITE_SHIFT,
                       (ordered > base ? ordered - base : 1) << EPOCH_SHIFT};
}

INLINE uint32_t site_in(uint32_t record) { return record >> SITE_SHIFT & UNKNOWN_SITE; }

INLINE bool is_concurrent(uint32_t record, struct view view) {
  return (record >= view.horizon) & (((record ^ view.own) & WAVE_FIELD) != 0);
}

INLINE uint32_t in_lds(uint32_t flags) {
  return flags & PLAIN_IN_LDS ? flags & ~SYNCHRONISES : flags;
}

INLINE uint32_t flags_in(const struct access *access, uint32_t record) {
  return in_lds(flags_of(access->state->sites, site_in(record), false));
}

static bool races(const struct access *access, uint32_t record, struct view view) {
  return is_concurrent(record, view) && record & view.own & ALL_BYTES &&
         conflicts(in_lds(access->site->flags), flags_in(access, record), WITHIN_WAVE);
}

static void report_race(const struct access *access, uint32_t lane, uint32_t address,
                        uint32_t record) {
  const struct state *state = access->state;
  uint32_t program = state->operation->summary.program, wave = (record & WAVE_FIELD) >> WAVE_SHIFT;
  report(LDS_RACE, party_of(state, access->number, access->wave, lane), program,
         party_of(state, site_in(record), wave, NOBODY), program, address);
}

// Narrow accesses of one instruction add up.
INLINE uint32_t merged(uint32_t record, uint32_t own) {
  return (record ^ own) >> SITE_SHIFT ? own : own | (record & ALL_BYTES);
}

// For the lane's bytes from `first` to `end`, which are the granule's.
static void write_granule(const struct access *access, uint32_t lane, uint32_t address,
                          uint32_t first, uint32_t end, uint32_t granule, struct view view) {
  struct state *state = access->state;
  uint32_t flags = access->site->flags;
  uint32_t written = state->lds_writes[granule], read = state->lds_reads[granule];
  bool agrees = false;
  if (races(access, written, view)) {
    state->trace.is_spoilt = true;
    agrees =
        !(flags & UPDATES) && holds_value(access, lane, state->group->lds + address, first, end);
    if (!agrees) report_race(access, lane, address + first, written);
  }
  if (!agrees && races(access, read, view)) report_race(access, lane, address + first, read);

  // A store that prepares for atomics must be remembered for the other waves' atomics to see.
  if (flags & UPDATES && written >= view.horizon && !is_concurrent(read, view) &&
      !(flags_in(access, written) & SYNCHRONISES))
    state->lds_reads[granule] = written;
  if (!(flags & UPDATES && is_concurrent(written, view)))
    state->lds_writes[granule] = merged(written, view.own);
}

// Whether a record and the access would each lose bytes of the dword to the other.
INLINE bool would_displace(uint32_t record, struct view view) {
  return record >= view.horizon && (record ^ view.own) >> SITE_SHIFT &&
         (record ^ view.own) & ALL_BYTES;
}

static __attribute__((noinline)) void check_lane(const struct access *access, uint32_t lane,
                                                 uint32_t address, const struct view given) {
  struct state *state = access->state;
  uint32_t size = access->site->size, end = address + size;
  bool writing = access->site->flags & WRITES;
  for (uint32_t at = address, next; at < end; at = next) {
    struct view view = {given.own | bytes_in(at / 4, address, end), given.horizon};
    if (!state->lds_split &&
        would_displace((writing ? state->lds_writes : state->lds_reads)[at / 4], view))
      split_granules(state);
    uint32_t granule = state->lds_split ? at : at / 4;
    next = state->lds_split ? at + 1 : smaller((at | 3) + 1, end);
    if (state->lds_split) view.own |= ALL_BYTES;
    if (writing) {
      write_granule(access, lane, address, at - address, next - address, granule, view);
      continue;
    }
    if (races(access, state->lds_writes[granule], view))
      report_race(access, lane, address, state->lds_writes[granule]);
    uint32_t *read = &state->lds_reads[granule];
    if (!is_concurrent(*read, view)) *read = merged(*read, view.own);
  }
}

// Storing back what was loaded, LLVM would make a masked store, which is slow on AMD's CPUs.
INLINE uint32_t hidden_zero(void) {
  uint32_t zero = 0;
  __asm__("" : "+r"(zero));
  return zero;
}

// These two take whole granules with nothing concurrent to judge, and otherwise return false.
INLINE bool read_granules(const uint32_t *restrict writes, uint32_t *restrict reads, uint32_t count,
                          struct view view) {
  uint32_t trouble = 0, zero = hidden_zero();
  for (uint32_t at = 0; at < count; at++)
    trouble |= is_concurrent(writes[at], view) |
               ((reads[at] >= view.horizon) & ((~reads[at] & ALL_BYTES) != 0));
  if (trouble) return false;
  for (uint32_t at = 0; at < count; at++)
    reads[at] = is_concurrent(reads[at], view) ? reads[at] | zero : view.own | ALL_BYTES;
  return true;
}

INLINE bool write_granules(uint32_t *restrict writes, const uint32_t *restrict reads,
                           uint32_t count, struct view view) {
  uint32_t trouble = 0;
  for (uint32_t at = 0; at < count; at++)
    trouble |= is_concurrent(writes[at], view) | is_concurrent(reads[at], view);
  if (trouble) return false;
  for (uint32_t at = 0; at < count; at++) writes[at] = view.own | ALL_BYTES;
  return true;
}

INLINE bool check_dwords(const struct state *state, uint32_t address, uint32_t size,
                         struct view view, bool writing) {
  if ((address | size) & 3) return false;
  uint32_t first = address / 4 << state->lds_split, count = size / 4 << state->lds_split;
  uint32_t *writes = state->lds_writes + first, *reads = state->lds_reads + first;
#define GRANULES(count) \
  (writing ? write_granules(writes, reads, count, view) : read_granules(writes, reads, count, view))
  return count == 1    ? GRANULES(1)
         : count == 4  ? GRANULES(4)
         : count == 32 ? GRANULES(32)
                       : GRANULES(count);
#undef GRANULES
}

// An atomic on a dword that was last written before the horizon, or by the same instruction.
INLINE bool update_dword(const struct state *state, uint32_t address, struct view view) {
  uint32_t *written = &state->lds_writes[address / 4], record = *written,
           own = view.own | ALL_BYTES;
  if (is_concurrent(state->lds_reads[address / 4], view) |
      ((record >= view.horizon) & (site_in(record) != site_in(own))))
    return false;
  *written = __builtin_unpredictable(is_concurrent(record, view)) ? record | hidden_zero() : own;
  return true;
}

// Returns the lanes for which that has anything to do. Idle ones look at the given address instead.
INLINE uint64_t changing_lanes(const struct state *state, const uint32_t *addresses, uint64_t lanes,
                               uint32_t any_address, struct view view) {
  const uint32_t *writes = state->lds_writes, *reads = state->lds_reads;
  uint32_t own = view.own | ALL_BYTES;
  uint64_t found = 0;
  for (uint32_t half = 0; half < state->group->wave_size; half += 32) {
    uint32_t active = lanes >> half, changing = 0;
    for (uint32_t lane = 0; lane < 32; lane++) {
      uint32_t address = active >> lane & 1 ? addresses[half + lane] : any_address;
      uint32_t record = writes[address / 4];
      bool stays =
          (site_in(record) == site_in(own)) & (is_concurrent(record, view) | (record == own));
      changing |= (uint32_t)(!stays | ((address & 3) != 0) | (reads[address / 4] >= view.horizon))
                  << lane;
    }
    found |= (uint64_t)changing << half;
  }
  return found & lanes;
}

// Returns the lanes that are left.
INLINE uint64_t check_runs(const struct access *access, uint64_t lanes, struct view view,
                           bool writing, uint64_t *doubtful, bool *may_overlap) {
  struct state *state = access->state;
  uint32_t reach = 0;
  for (uint64_t left = lanes; left;) {
    struct span span = take_span(state->group, access->pattern, access->site->size, &left);
    uint32_t address = span.address;
    *may_overlap |= address < reach || span.has_overlaps;
    reach = address + span.size;
    if (!is_within_lds(access, address, span.size) ||
        !check_dwords(state, address, span.size, view, writing))
      continue;
    if (writing) define_lds_span(&state->values, address, span.size);
    else if (!is_lds_span_defined(&state->values, address, span.size)) *doubtful |= span.lanes;
    lanes &= ~span.lanes;
  }
  return lanes;
}

enum { WINDOW_DWORDS = 64 };

// For lanes that each take an aligned dword within a window, as in a butterfly or under a ragged
// mask. Returns false, having done nothing, if there is anything to judge. The records have room
// for a byte each, so reading up to 31 beyond the last dword is safe.
INLINE bool check_window(const struct state *state, const uint32_t *addresses, uint64_t lanes,
                         uint32_t least, struct view view, bool writing) {
  uint64_t taken = 0;
  uint32_t low_bits = 0, trouble = 0, zero = hidden_zero(), own = view.own | ALL_BYTES;
  for (uint32_t half = 0; half < state->group->wave_size; half += 32)
    for (uint64_t lane = 0; lane < 32; lane++) {
      uint64_t active = lanes >> half >> lane & 1;
      taken |= active << (addresses[half + lane] - least) / 4 % WINDOW_DWORDS;
      low_bits |= addresses[half + lane] & -(uint32_t)active;
    }
  if (low_bits & 3 || (writing && __builtin_popcountll(taken) != __builtin_popcountll(lanes)))
    return false;
  uint32_t *writes = state->lds_writes + least / 4, *reads = state->lds_reads + least / 4;
  uint32_t end = taken >> 32 ? 64 : 32;
  for (uint32_t first = 0; first < end; first += 32)
    for (uint32_t at = 0, mask = taken >> first; at < 32; at++) {
      uint32_t read = reads[first + at];
      bool is_partial = (read >= view.horizon) & ((~read & ALL_BYTES) != 0);
      trouble |= mask >> at & (is_concurrent(writes[first + at], view) |
                               (writing ? is_concurrent(read, view) : is_partial));
    }
  if (trouble) return false;
  uint32_t *records = writing ? writes : reads;
  for (uint32_t first = 0; first < end; first += 32)
    for (uint32_t at = 0, mask = taken >> first; at < 32; at++) {
      uint32_t record = records[first + at];
      bool is_replaced = mask >> at & !is_concurrent(record, view);
      records[first + at] = is_replaced ? own : record | zero;
    }
  return true;
}

// Returns the lanes that are out of bounds.
INLINE uint64_t check_lanes(const struct access *access, uint64_t lanes, struct view view,
                            bool writing, uint64_t *doubtful, bool *may_overlap) {
  struct state *state = access->state;
  uint32_t size = access->site->size, flags = access->site->flags, least = UINT32_MAX, most = 0;
  uint32_t expanded[MAX_LANES], previous = 0;
  const uint32_t *addresses = narrow_addresses_of(access, expanded);
  for (uint32_t lane = 0; lane < state->group->wave_size; lane++) {
    uint32_t idle = (lanes >> lane & 1) - 1;
    least = (addresses[lane] | idle) < least ? addresses[lane] | idle : least;
    most = (addresses[lane] & ~idle) > most ? addresses[lane] & ~idle : most;
  }
  uint64_t hull = (uint64_t)most - least + size, outside = 0;
  bool is_within = is_within_lds(access, least, hull), updates = flags & UPDATES;
  if (size == 4 && hull <= 4 * WINDOW_DWORDS && is_within && !updates && !state->lds_split &&
      is_lds_span_defined(&state->values, least, hull) &&
      check_window(state, addresses, lanes, least, view, writing))
    return 0;
  bool is_simple_update = updates && size == 4 && !conflicts(flags, flags, WITHIN_WAVE);
  uint64_t unsettled = lanes;
  if (is_simple_update && is_within && !state->lds_split)
    unsettled = changing_lanes(state, addresses, lanes, least, view);
  for (uint64_t left = unsettled; left; left &= left - 1) {
    uint32_t lane = __builtin_ctzll(left), address = addresses[lane];
    if (!is_within && !is_within_lds(access, address, size)) {
      if (left == lanes || address != previous) report_lane(access, OUTSIDE_LDS, lane, address);
      outside |= 1ull << lane;
    } else if (updates) {
      if (address & (size - 1)) report_lane(access, MISALIGNED, lane, address);
      if (!is_simple_update || address & 3 || state->lds_split ||
          !update_dword(state, address, view))
        check_lane(access, lane, address, view);
    } else if (left == lanes || address != previous) {
      if (!check_dwords(state, address, size, view, writing))
        check_lane(access, lane, address, view);
      if (writing) define_lds_span(&state->values, address, size);
    }
    *may_overlap |= left != lanes && address <= previous;
    previous = address;
  }
  if ((!writing || updates) &&
      !(is_within && hull <= WIDEST_HULL && is_lds_span_defined(&state->values, least, hull)))
    *doubtful |= lanes & ~outside;
  return outside;
}

INLINE uint64_t check_in_lds(const struct access *access, uint64_t lanes, uint64_t *doubtful,
                             bool writing) {
  struct view view = view_of(access);
  uint32_t flags = access->site->flags;
  bool may_overlap = false;
  uint64_t left = lanes;
  if (has_spans(access->pattern, access->site->size) && !(flags & UPDATES))
    left = check_runs(access, lanes, view, writing, doubtful, &may_overlap);
  if (left) lanes &= ~check_lanes(access, left, view, writing, doubtful, &may_overlap);
  if (writing && may_overlap && !(flags & SYNCHRONISES)) compare_lanes(access, lanes);
  return lanes;
}

uint64_t check_lds(const struct access *access, uint64_t lanes, uint64_t *doubtful) {
  return access->site->flags & WRITES ? check_in_lds(access, lanes, doubtful, true)
                                      : check_in_lds(access, lanes, doubtful, false);
}

// Takes a plain access that is one faultless span, and otherwise returns false.
INLINE bool check_one_span(PROBE_PARAMETERS, bool writing) {
  struct access access = access_of(group, lanes, site, wave, pattern, LDS);
  struct state *state = access.state;
  if (!lanes || !has_spans(pattern, access.site->size) || state->waves[wave].repeats ||
      access.site->flags & (SYNCHRONISES | POLLS | MAY_SIGNAL) ||
      (state->trace.mode != APART && !state->trace.is_in_probe))
    return false;
  struct span span = take_span(group, pattern, access.site->size, &lanes);
  uint32_t address = span.address;
  if (lanes || !is_within_lds(&access, address, span.size) ||
      (writing ? span.has_overlaps : !is_lds_span_defined(&state->values, address, span.size)) ||
      !check_dwords(state, address, span.size, view_of(&access), writing))
    return false;
  if (writing) define_lds_span(&state->values, address, span.size);
  return true;
}

EXPORT uint64_t check_read_lds(PROBE_PARAMETERS) {
  if (check_one_span(group, lanes, site, wave, pattern, false)) return 0;
  return read_lds(group, lanes, site, wave, pattern);
}

EXPORT uint64_t check_write_lds(PROBE_PARAMETERS) {
  if (check_one_span(group, lanes, site, wave, pattern, true)) return 0;
  return write_lds(group, lanes, site, wave, pattern);
}
