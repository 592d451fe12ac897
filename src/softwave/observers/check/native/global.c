// Finds races in global memory by happens-before detection over shadow memory. As in FastTrack, an
// access is remembered as one epoch, and not as a vector clock.
//
// Each workgroup and each transfer of the process has a serial number, and each workgroup a logical
// clock that ticks at its barriers and fences. Each dword has two 64-bit shadow words, for its last
// write and for one read. From the top, a word holds the serial (28 bits), epoch (12), wave (5),
// site (14), the bytes touched (4), and the flag SHARED (1). A third byte says which bytes are
// defined. A remembered access happens before the present one if
//   - its operation does, by the vector clocks of the queues (ordering.py). They arrive as a horizon,
//     below which all serials are ordered, and a frontier for each queue that is not;
//   - it is the same wave's, or the same workgroup's from before a barrier; or
//   - its workgroup has released it with a fence and a flag, and this one has acquired that flag.
//     Flags carry vector clocks of 64 slots (ordering.c).
// Otherwise the two race, if one writes and `conflicts` agrees. Stores of one value are let pass.
//
// It can miss a race with a read that is not the one remembered, with an access whose word a narrow
// access to other bytes has replaced, with an operation more than 65,536 back, and within a
// workgroup after its 4,095th epoch. Serials or flags that share a slot count as one. Shadow words
// are updated without a lock, so two accesses in the same instant may not see each other.
#include "check.h"

#include <stdlib.h>
#include <time.h>

// The flag of a record. On a read: other workgroups of the dispatch have read these bytes too.
// On a write: others have written the same value, so any of them may read it back.
enum { SHARED = 1 };
enum { LANDING_MILLISECONDS = 2000 };
#define SERIAL_FIELD (UINT64_MAX << SERIAL_SHIFT)

// Which records happen before an access, as far as comparisons alone can tell.
struct view {
  uint64_t own, horizon;
  struct extent earlier, group, dispatch;
};

INLINE uint64_t first_record(uint32_t serial) { return (uint64_t)serial << SERIAL_SHIFT; }
INLINE bool is_in(uint64_t record, struct extent extent) {
  return record - extent.start < extent.end - extent.start;
}

INLINE struct extent records_of(const struct summary *summary) {
  return (struct extent){first_record(summary->first_serial),
                         first_record(summary->first_serial + summary->serials)};
}

INLINE struct view view_of(const struct access *access) {
  const struct state *state = access->state;
  uint64_t group = first_record(state->serial);
  uint64_t ordered = state->now < LAST_EPOCH ? state->waves[access->wave].order.ordered : LAST_EPOCH + 1;
  return (struct view){group | smaller(state->now, LAST_EPOCH) << EPOCH_SHIFT | record_of(access),
                       first_record(state->operation->horizon),
                       state->ordered_records,
                       {group, group + (ordered << EPOCH_SHIFT)},
                       records_of(&state->operation->summary)};
}

INLINE bool is_past(uint64_t record, const struct view *view) {
  return (record < view->horizon) | is_in(record, view->earlier);
}

INLINE bool is_own(uint64_t record, const struct view *view) {
  return is_in(record, view->group) | !((record ^ view->own) & (SERIAL_FIELD | WAVE_FIELD));
}

// The operation of a record that no queue or barrier orders before the access, or NULL.
static const struct summary *unordered_with(const struct access *access, uint64_t record,
                                            struct view *view) {
  struct state *state = access->state;
  if (is_past(record, view) || is_own(record, view)) return NULL;
  uint32_t serial = record >> SERIAL_SHIFT;
  const struct summary *summary = &state->operation->summary;
  if (is_in(record, view->dispatch)) return summary;
  if (!(summary = summary_of(serial)) || !happens_before(summary, state->operation)) return summary;
  view->earlier = state->ordered_records = records_of(summary);
  return NULL;
}

static bool concurrent_with(const struct access *access, uint64_t record, struct view *view) {
  return unordered_with(access, record, view) &&
         !is_acquired(access, record >> SERIAL_SHIFT, record >> EPOCH_SHIFT & LAST_EPOCH);
}

static struct party party_in(uint64_t record, const struct summary *summary) {
  return (struct party){summary->number, site_in(record),
                        (record >> SERIAL_SHIFT) - summary->first_serial, wave_in(record), NOBODY};
}

// Has no summary if the two do not race.
static struct earlier racing_with(const struct access *access, uint64_t address, uint64_t record,
                                  bool wrote, uint32_t bytes, struct view *view) {
  struct earlier earlier = {record & bytes ? unordered_with(access, record, view) : NULL,
                            record >> SERIAL_SHIFT, record >> EPOCH_SHIFT & LAST_EPOCH,
                            wave_in(record), site_in(record), wrote};
  if (earlier.summary && !races_with(access, &earlier, address)) earlier.summary = NULL;
  return earlier;
}

static void report_race(const struct access *access, uint32_t lane, uint64_t address,
                        struct party party, const struct summary *other) {
  const struct state *state = access->state;
  report(GLOBAL_RACE, party_of(state, access->number, access->wave, lane),
         state->operation->summary.program, party, other->program, address);
}

static bool is_storing(uint32_t serial, const struct state *except) {
  for (const struct state *state = all_states; state; state = state->next)
    if (state != except && state->serial == serial && state->storing) return true;
  return false;
}

// The other store is recorded before it is made, perhaps by a thread that has since lost its core.
static bool writes_same_value(const struct access *access, uint32_t lane, uint64_t address,
                              uint64_t dword, uint64_t record, const struct summary *other) {
  if (access->site->flags & UPDATES || !other->sites) return false;
  uint32_t first = 4 * dword > address ? 4 * dword - address : 0;
  uint32_t end = smaller(4 * dword + 4 - address, access->site->size);
  for (int waited = 0;; waited++) {
    if (holds_value(access, lane, (uint8_t *)address, first, end)) return true;
    if (waited == LANDING_MILLISECONDS ||
        was_reported(GLOBAL_RACE, access->state->operation->summary.program, access->number,
                     other->program, site_in(record)))
      return false;
    if (!is_storing(record >> SERIAL_SHIFT, access->state))
      return holds_value(access, lane, (uint8_t *)address, first, end);
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  }
}

// Narrow accesses of one instruction add up.
INLINE uint64_t merged(uint64_t record, uint64_t own) {
  return (record ^ own) >> SITE_SHIFT ? own : own | (record & (ALL_BYTES | SHARED));
}

static void check_reader(const struct access *access, uint32_t lane, uint64_t address,
                         uint64_t read, uint32_t bytes, struct view *view) {
  const struct state *state = access->state;
  struct earlier other = racing_with(access, address, read, false, bytes, view);
  if (other.summary) {
    report_global_race(access, lane, address, &other);
  } else if (read & SHARED && read & bytes && is_own(read, view) && !state->order.has_observed &&
             conflicts(access->site->flags, 0, 0)) {
    report_race(access, lane, address, (struct party){state->operation_number, site_in(read),
                                                      NOBODY, NOBODY, NOBODY},
                &state->operation->summary);
  }
}

static void write_dword(const struct access *access, uint32_t lane, uint64_t address,
                        uint64_t dword, uint64_t *written, uint64_t *reader, uint32_t bytes,
                        struct view *view) {
  uint64_t record = *written, read = *reader, next;
  // A store that prepares for atomics must be remembered for the other workgroups' atomics to see.
  if (access->site->flags & UPDATES && is_own(record, view) && is_past(read, view) &&
      !(flags_of(access->state->sites, site_in(record), true) & SYNCHRONISES))
    __atomic_store_n(reader, record & ~SHARED, __ATOMIC_SEQ_CST);
  struct earlier other;
  bool agrees;
  do {
    other = racing_with(access, address, record, true, bytes, view);
    agrees = other.summary && writes_same_value(access, lane, address, dword, record, other.summary);
    next = merged(record, view->own | bytes) | agrees;
    // Of many updates the first is kept, so that the last one's wave is seen to race with it.
    if (access->site->flags & UPDATES && concurrent_with(access, record, view)) next = record;
    if (next == record) break;
    // Where nobody else has written, a missed race is better than the price of a locked cycle.
    if (!access->may_collide) {
      *written = next;
      break;
    }
  } while (!__atomic_compare_exchange_n(written, &record, next, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST));
  if (other.summary && !agrees) report_global_race(access, lane, address, &other);
  if (!other.summary && !(next & SHARED)) check_reader(access, lane, address, read, bytes, view);
}

static void read_dword(const struct access *access, uint32_t lane, uint64_t address,
                       uint64_t written, uint64_t *read, uint32_t bytes, struct view *view) {
  struct earlier other = racing_with(access, address, written, true, bytes, view);
  if (other.summary && !(written & SHARED)) report_global_race(access, lane, address, &other);

  struct state *state = access->state;
  uint64_t record = *read, own = view->own | bytes;
  if (!concurrent_with(access, record, view)) {
    if (!(record & SHARED && is_own(record, view)) && record != own) *read = merged(record, own);
  } else if (is_in(record, view->dispatch) && (record ^ own) & SERIAL_FIELD &&
             (record & (ALL_BYTES | SHARED)) == bytes &&
             !((access->site->flags | flags_of(state->sites, site_in(record), false)) &
               SYNCHRONISES)) {
    *read = own | SHARED;
  }
}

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

// Before a write to these dwords.
INLINE void forget_readers(struct region *region, uint64_t at, uint64_t dwords) {
  for (uint64_t line = at / LINE_DWORDS; line * LINE_DWORDS < at + dwords; line++)
    if (region->widely_read[line]) region->widely_read[line] = 0;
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

void check_global_lane(const struct access *access, uint32_t lane, uint64_t address) {
  const struct site *site = access->site;
  struct region *region = check_global_bounds(access, lane, address);
  if (!region || !region->writes) return;
  if (region->guard && site->flags & WRITES && (access->may_collide || site->flags & SYNCHRONISES))
    note_flag_store(access, region, address);

  struct view view = view_of(access);
  uint64_t end = address + site->size, at = index_in(region, address);
  for (uint64_t dword = address / 4; 4 * dword < end; dword++, at++) {
    uint32_t bytes = bytes_in(dword, address, end);
    if (site->flags & WRITES) {
      forget_readers(region, at, 1);
      write_dword(access, lane, address, dword, &region->writes[at], &region->reads[at], bytes,
                  &view);
    } else {
      read_dword(access, lane, address, region->writes[at], &region->reads[at], bytes, &view);
    }
  }
}

INLINE bool write_span(uint64_t *restrict writes, const uint64_t *restrict reads, uint32_t count,
                       const struct view view) {
  uint64_t trouble = 0;
  for (uint32_t at = 0; at < count; at++)
    trouble |= !(is_past(writes[at], &view) | (is_own(writes[at], &view) & ~writes[at] & SHARED)) |
               !(is_past(reads[at], &view) | (is_own(reads[at], &view) & ~reads[at] & SHARED));
  if (trouble) return false;
  for (uint32_t at = 0; at < count; at++) writes[at] = view.own | ALL_BYTES;
  return true;
}

enum verdict { DOUBTFUL, CLEAN, WIDELY_READ };

INLINE enum verdict read_span(const uint64_t *restrict writes, uint64_t *restrict reads,
                              uint32_t count, const struct view view) {
  uint64_t own = view.own | ALL_BYTES, newest_write = 0, newest_read = 0, common = UINT64_MAX;
  uint64_t oldest_read = UINT64_MAX;
  for (uint32_t at = 0; at < count; at++) {
    newest_write = writes[at] > newest_write ? writes[at] : newest_write;
    newest_read = reads[at] > newest_read ? reads[at] : newest_read;
    oldest_read = smaller(oldest_read, reads[at]);
    common &= reads[at];
  }
  uint64_t trouble = 0;
  if (newest_write >= view.horizon)
    for (uint32_t at = 0; at < count; at++)
      trouble |= !(is_past(writes[at], &view) | is_own(writes[at], &view));
  if (trouble) return DOUBTFUL;
  if (newest_read < view.horizon) {
    for (uint32_t at = 0; at < count; at++) reads[at] = own;
    return CLEAN;
  }
  if (common & SHARED && oldest_read >= view.dispatch.start && newest_read < view.dispatch.end)
    return newest_write < view.horizon ? WIDELY_READ : CLEAN;
  for (uint32_t at = 0; at < count; at++)
    trouble |= !(is_past(reads[at], &view) |
                 (is_in(reads[at], view.dispatch) & ((reads[at] & ALL_BYTES) == ALL_BYTES)));
  if (trouble) return DOUBTFUL;
  for (uint32_t at = 0; at < count; at++) {
    uint64_t record = reads[at];
    uint64_t next = (record ^ own) & SERIAL_FIELD ? own | SHARED : is_own(record, &view) ? own : record;
    reads[at] = is_past(record, &view) ? own : record & SHARED ? record : next;
  }
  return CLEAN;
}

// False leaves the span to be checked lane by lane.
bool check_global_span(const struct access *access, struct span span) {
  struct region *region = region_for(access, span.address, 4 * span.dwords);
  if (!region) return false;
  if (!region->writes) return !region->is_heap;
  uint64_t at = index_in(region, span.address), *writes = region->writes + at;
#define DWORDS(step, count) step(writes, region->reads + at, count, view_of(access))
#define SPAN(step) \
  (span.dwords == 32 ? DWORDS(step, 32) : span.dwords == 16 ? DWORDS(step, 16) : DWORDS(step, span.dwords))
  if (access->site->flags & WRITES) {
    forget_readers(region, at, span.dwords);
    define_span(region, span.address, 4 * span.dwords);
    return SPAN(write_span);
  }
  uint32_t dispatch = access->state->operation->summary.first_serial + 1;
  uint64_t line = at / LINE_DWORDS, end = at + span.dwords;
  while (line * LINE_DWORDS < end && region->widely_read[line] == dispatch) line++;
  if (line * LINE_DWORDS >= end) return true;
  if (!is_span_defined(region, span.address, 4 * span.dwords)) return false;
  enum verdict verdict = SPAN(read_span);
  if (verdict == WIDELY_READ)
    for (line = divide_up(at, LINE_DWORDS); line < end / LINE_DWORDS; line++)
      region->widely_read[line] = dispatch;
  return verdict != DOUBTFUL;
#undef SPAN
#undef DWORDS
}

static void check_against_transfer(const struct operation *operation, uint64_t record,
                                   uint32_t site, uint64_t address, struct extent *ordered) {
  const struct summary *other = summary_of(record >> SERIAL_SHIFT), *own = &operation->summary;
  if (!other || other->number == own->number) return;
  if (happens_before(other, operation))
    *ordered = records_of(other);
  else
    report(GLOBAL_RACE, (struct party){own->number, site, 0, 0, NOBODY}, own->program,
           party_in(record, other), other->program, address);
}

uint64_t unordered_bytes(const struct region *region, uint64_t address, uint64_t size,
                         const struct operation *operation, bool writes, struct party *first,
                         uint64_t *where) {
  uint64_t count = 0;
  for (uint64_t at = address; region->writes && at < address + size; at++) {
    uint64_t record = (writes ? region->writes : region->reads)[index_in(region, at)];
    if (record < first_record(operation->horizon) || !(record >> (BYTES_SHIFT + at % 4) & 1)) continue;
    const struct summary *other = summary_of(record >> SERIAL_SHIFT);
    if (other && !happens_before(other, operation) && !count++)
      *first = party_in(record, other), *where = at;
  }
  return count;
}

void record_transfer(const struct operation *operation, struct region *region,
                     uint64_t address, uint64_t width, bool writing) {
  uint64_t own = first_record(operation->summary.first_serial) | writing << SITE_SHIFT;
  uint64_t horizon = first_record(operation->horizon), end = address + width;
  struct extent ordered = {0, 0};
  for (uint64_t dword = address / 4, at = index_in(region, address); 4 * dword < end; dword++, at++) {
    uint32_t bytes = bytes_in(dword, address, end);
    uint64_t written = region->writes[at], read = writing ? region->reads[at] : 0;
    if (written >= horizon && written & bytes && !is_in(written, ordered))
      check_against_transfer(operation, written, writing, 4 * dword, &ordered);
    if (read >= horizon && read & bytes && !is_in(read, ordered))
      check_against_transfer(operation, read, writing, 4 * dword, &ordered);
    if (writing) forget_readers(region, at, 1);
    if (writing) region->writes[at] = own | bytes;
    else if (region->reads[at] < horizon) region->reads[at] = own | bytes;
  }
}
