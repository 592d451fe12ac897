// Finds races in global memory by happens-before detection over shadow memory. As in FastTrack, an
// access is remembered as one epoch, and not as a vector clock.
//
// Each workgroup and each transfer of the process has a serial number, and each workgroup a logical
// clock that ticks at its barriers and fences. A remembered access happens before the present one
// if
//   - its operation does, by the vector clocks of the queues (ordering.py). They arrive as a
//   horizon,
//     below which all serials are ordered, and a frontier for each queue that is not;
//   - it is the same wave's, or the same workgroup's from before a barrier; or
//   - flags order the two, which `races_with` judges.
// Otherwise the two race if one writes. Stores of one value are let pass.
//
// Each line of 128 bytes has a lock and a list of cells. A cell holds a record, a mask of the
// line's dwords, and a kind: which bytes of those, and whether they were written. So a wave that
// moves a whole line leaves one cell. Four cells lie in the line's own shadow, and more spill to
// the heap.
//
// An access takes its dwords out of the cells that it supersedes: those that happen before it, and
// that nothing could race with and not with it too. It leaves no cell where two other workgroups of
// its dispatch have one like it, as whatever races with it then races with one of those, flags
// apart.
//
// It can miss a race with an operation more than 65,536 back, and within a workgroup after its
// 131,071st epoch. In a line with 24 cells, a narrow access displaces those to the dword's other
// bytes, and of more than 128 the oldest goes.
#include "shadow.h"

#include <stdlib.h>
#include <time.h>

// Of a kind. SHARED: others have written the same value, so any of them may read it back.
enum { SHARED = 1, WROTE = 32 };
enum { CELL_BYTES = 13, CELLS_AT_ONCE = 8, CROWDED_CELLS = 24, MOST_CELLS = 128, MOST_RACES = 8 };
enum { LANDING_MILLISECONDS = 2000 };

struct cells {
  uint64_t *records;
  uint32_t *dwords;
  uint8_t *kinds;
};

INLINE struct cells spilled_to(uint64_t *spill, uint32_t capacity) {
  return (struct cells){spill, (uint32_t *)(spill + capacity), (uint8_t *)spill + 12 * capacity};
}

INLINE struct cells cells_of(struct line *line) {
  return line->capacity ? spilled_to(line->spill, line->capacity)
                        : (struct cells){line->records, line->dwords, line->kinds};
}

INLINE void copy_cell(struct cells to, uint32_t at, struct cells from, uint32_t index) {
  to.records[at] = from.records[index];
  to.dwords[at] = from.dwords[index];
  to.kinds[at] = from.kinds[index];
}

// A capacity of 0 moves the cells back into the line.
static __attribute__((noinline)) void move_cells(struct line *line, uint32_t capacity) {
  struct cells from = cells_of(line), to = {line->records, line->dwords, line->kinds};
  uint64_t *spill = NULL;
  if (capacity && !(spill = malloc(capacity * CELL_BYTES))) abort();
  if (spill) to = spilled_to(spill, capacity);
  for (uint32_t at = 0; at < line->count; at++) copy_cell(to, at, from, at);
  if (line->capacity) free(from.records);
  if ((line->capacity = capacity)) line->spill = spill;
}

void free_spills(struct shadow *shadow) {
  for (uint64_t first = 0; first < shadow->line_count; first += LINES_PER_SPILL_MARK) {
    if (!shadow->has_spills[first / LINES_PER_SPILL_MARK]) continue;
    for (uint64_t at = first; at < smaller(first + LINES_PER_SPILL_MARK, shadow->line_count);
         at++) {
      struct line *line = &shadow->lines[at];
      if (!line->capacity) continue;
      lock(&line->is_locked);
      line->count = 0;
      move_cells(line, 0);
      unlock(&line->is_locked);
    }
  }
}

static __attribute__((noinline)) void make_room(struct shadow *shadow, struct line *line) {
  if (line->count < MOST_CELLS) {
    bool *mark = &shadow->has_spills[(line - shadow->lines) / LINES_PER_SPILL_MARK];
    if (!*mark) *mark = true;
    move_cells(line, (line->count + CELLS_AT_ONCE) & -CELLS_AT_ONCE);
    return;
  }
  struct cells cells = cells_of(line);
  uint32_t oldest = 0;
  for (uint32_t at = 1; at < line->count; at++)
    if (cells.records[at] < cells.records[oldest]) oldest = at;
  copy_cell(cells, oldest, cells, --line->count);
}

// The cells that an access concerns, in order, and the dwords that each is to lose.
struct selection {
  uint32_t count;
  uint8_t cells[MOST_CELLS];
  uint32_t lost[MOST_CELLS];
};

// Selects those that overlap the bytes or have the record.
INLINE void select_cells(struct selection *selection, struct line *line, uint32_t dwords,
                         uint8_t bytes, uint64_t record) {
  typedef uint64_t records __attribute__((ext_vector_type(CELLS_AT_ONCE), aligned(8)));
  typedef uint32_t masks __attribute__((ext_vector_type(CELLS_AT_ONCE), aligned(4)));
  typedef uint8_t kinds __attribute__((ext_vector_type(CELLS_AT_ONCE), aligned(1)));
  typedef bool flags __attribute__((ext_vector_type(CELLS_AT_ONCE)));
  uint32_t count = 0, total = line->count;
  if (!line->capacity) {
    for (uint32_t at = 0; at < total; at++) {
      selection->cells[count] = at;
      count += ((line->dwords[at] & dwords) != 0) | (line->records[at] == record);
    }
    total = 0;
  }
  struct cells cells = cells_of(line);
  for (uint32_t first = 0; first < total; first += 64) {
    uint64_t found = 0;
    for (uint32_t at = first; at < smaller(total, first + 64); at += CELLS_AT_ONCE) {
      flags wanted =
          (__builtin_convertvector((*(masks *)(cells.dwords + at) & dwords) != 0, flags) |
           __builtin_convertvector(*(records *)(cells.records + at) == record, flags)) &
          __builtin_convertvector((*(kinds *)(cells.kinds + at) & bytes) != 0, flags);
      found |= (uint64_t)__builtin_bit_cast(uint8_t, wanted) << at % 64;
    }
    if (total < first + 64) found &= (1ull << total % 64) - 1;
    for (; found; found &= found - 1) selection->cells[count++] = first + __builtin_ctzll(found);
  }
  selection->count = count;
}

INLINE void append_cell(struct shadow *shadow, struct line *line, uint64_t record, uint32_t dwords,
                        uint8_t kind) {
  if (line->count == (line->capacity ? line->capacity : INLINE_CELLS)) make_room(shadow, line);
  copy_cell(cells_of(line), line->count, (struct cells){&record, &dwords, &kind}, 0);
  line->count++;
}

// Takes what is lost from the selected cells, and adds the access's own, in part as SHARED.
INLINE void update_cells(struct shadow *shadow, struct line *line,
                         const struct selection *selection, uint64_t record, uint8_t kind,
                         uint32_t dwords, uint32_t shared) {
  struct cells cells = cells_of(line);
  for (uint32_t index = selection->count; index--;) {
    uint32_t at = selection->cells[index], left = cells.dwords[at] & ~selection->lost[index];
    if (cells.records[at] == record && cells.kinds[at] == kind) left |= dwords, dwords = 0;
    if (cells.records[at] == record && cells.kinds[at] == (kind | SHARED))
      left |= shared, shared = 0;
    if (left) cells.dwords[at] = left;
    else copy_cell(cells, at, cells, --line->count);
  }
  if (dwords) append_cell(shadow, line, record, dwords, kind);
  if (shared) append_cell(shadow, line, record, shared, kind | SHARED);
  if (line->capacity && line->count <= INLINE_CELLS / 2) move_cells(line, 0);
}

INLINE bool is_in(uint64_t record, struct extent extent) {
  return record - extent.start < extent.end - extent.start;
}

INLINE struct extent records_of(const struct summary *summary) {
  return (struct extent){first_record(summary->first_serial),
                         first_record(summary->first_serial + summary->serials)};
}

INLINE uint64_t own_record(const struct access *access) {
  const struct state *state = access->state;
  return first_record(state->serial) | smaller(state->now, LAST_EPOCH) << RECORD_EPOCH_SHIFT |
         access->wave << RECORD_WAVE_SHIFT | smaller(access->number, UNKNOWN_SITE);
}

INLINE struct earlier as_earlier(const struct summary *summary, uint64_t record, uint8_t kind) {
  return (struct earlier){summary, serial_in(record), record >> RECORD_EPOCH_SHIFT & LAST_EPOCH,
                          record >> RECORD_WAVE_SHIFT & 31, record & UNKNOWN_SITE, kind & WROTE};
}

// Gives it no operation if a queue, a barrier or its wave orders it before the access.
INLINE struct earlier earlier_than(const struct access *access, uint64_t record, uint8_t kind) {
  struct state *state = access->state;
  const struct operation *operation = state->operation;
  struct earlier earlier = as_earlier(NULL, record, kind);
  if (earlier.serial == state->serial) {
    if (earlier.wave != access->wave && state->now < LAST_EPOCH &&
        earlier.epoch >= state->waves[access->wave].order.ordered)
      earlier.summary = &operation->summary;
  } else if (is_in(record, records_of(&operation->summary))) {
    earlier.summary = &operation->summary;
  } else if (earlier.serial >= operation->horizon && !is_in(record, state->ordered_records)) {
    const struct summary *summary = summary_of(earlier.serial);
    if (summary && happens_before(summary, operation)) state->ordered_records = records_of(summary);
    else earlier.summary = summary;
  }
  return earlier;
}

// A cell's dwords in which the access races with it.
struct race {
  struct earlier earlier;
  uint32_t dwords, bytes, index;
};

// Calls for each lane and each dword in which it races. The bytes are counted from the lane's
// first.
typedef bool visitor(const struct access *, const struct race *, uint32_t lane, uint32_t first,
                     uint32_t end);

// Returns the dwords for which some call has returned true.
static uint32_t visit_lanes(const struct access *access, const struct touch *touch,
                            const struct race *race, visitor *visit) {
  uint32_t found = 0;
  for (uint64_t lanes = touch->lanes, previous = 0; lanes; lanes &= lanes - 1) {
    uint64_t lane = __builtin_ctzll(lanes), address = address_of(access, lane);
    uint64_t end = address + access->site->size;
    for (uint64_t dword = address / 4; address != previous && 4 * dword < end; dword++) {
      uint64_t at = dword - touch->address / 4;
      if (at < 32 && race->dwords >> at & 1 && bytes_in(dword, address, end) & race->bytes &&
          visit(access, race, lane, 4 * dword > address ? 4 * dword - address : 0,
                smaller(4 * dword + 4, end) - address))
        found |= 1u << at;
    }
    previous = address;
  }
  return found;
}

static bool changes_value(const struct access *access, const struct race *race, uint32_t lane,
                          uint32_t first, uint32_t end) {
  return !holds_value(access, lane, (uint8_t *)address_of(access, lane), first, end);
}

static bool report_race(const struct access *access, const struct race *race, uint32_t lane,
                        uint32_t first, uint32_t end) {
  report_global_race(access, lane, address_of(access, lane), &race->earlier);
  return true;
}

static const struct state *still_storing(uint32_t serial, const struct state *except) {
  for (const struct state *state = all_states; state; state = state->next)
    if (state != except && state->serial == serial && state->storing) return state;
  return NULL;
}

// Finds the dwords in which a store repeats the other's value. That is recorded before it is made,
// perhaps by a thread that has since lost its core, so false asks to try again later.
static __attribute__((noinline)) bool compare_values(const struct access *access,
                                                     const struct touch *touch,
                                                     const struct race *race, bool may_wait,
                                                     uint32_t *agreed) {
  const struct earlier *earlier = &race->earlier;
  const struct state *other = still_storing(earlier->serial, access->state);
  uint32_t changed = visit_lanes(access, touch, race, changes_value);
  if (changed && other && other->awaits_store) changed = 0;  // perhaps for this one
  *agreed = race->dwords & ~changed;
  return !changed || !other || !may_wait ||
         was_reported(GLOBAL_RACE, access->state->operation->summary.program, access->number,
                      earlier->summary->program, earlier->site);
}

// Returns false if it has done nothing, as another store must land first.
INLINE bool try_touch(const struct access *access, const struct touch *touch, bool writing,
                      bool may_wait) {
  struct state *state = access->state;
  struct line *line = touch->line;
  const struct summary *dispatch = &state->operation->summary;
  uint64_t own = own_record(access);
  uint32_t flags = access->site->flags, race_count = 0;
  uint32_t once = 0, twice = 0, by_group = 0, written = 0, agreed = 0;  // dwords
  struct race races[MOST_RACES];
  struct selection selection;
  struct cells cells = cells_of(line);
  bool is_crowded = line->count >= CROWDED_CELLS;
  select_cells(&selection, line, touch->dwords, is_crowded ? ALL_BYTES : touch->bytes, own);

  for (uint32_t index = 0; index < selection.count; index++) {
    uint32_t at = selection.cells[index], kind = cells.kinds[at];
    uint32_t overlap = kind & touch->bytes ? cells.dwords[at] & touch->dwords : 0;
    selection.lost[index] = 0;
    if (!overlap) {
      bool gives_way = is_crowded && !(kind & touch->bytes) && !(kind & WROTE) != writing;
      selection.lost[index] = gives_way ? touch->dwords : 0;
      continue;
    }
    struct earlier earlier = earlier_than(access, cells.records[at], kind);
    bool is_own = earlier.serial == state->serial;
    if (earlier.wrote && (earlier.summary || is_own)) written |= overlap;
    if (cells.records[at] == own && kind & SHARED) agreed |= overlap;
    if (earlier.summary && (writing || (kind & (WROTE | SHARED)) == WROTE) &&
        races_with(access, &earlier, touch->address + 4 * __builtin_ctz(overlap))) {
      if (race_count < MOST_RACES)
        races[race_count++] = (struct race){earlier, overlap, kind & touch->bytes, index};
    } else if (earlier.summary && !is_acquired(access, earlier.serial, earlier.epoch)) {
      bool is_alike = earlier.summary == dispatch && earlier.wrote == writing &&
                      !(touch->bytes & ~kind) &&
                      (earlier.site == access->number ||
                       (!writing && !(flags_of(state->sites, earlier.site, false) & SYNCHRONISES)));
      if (is_alike && is_own) by_group |= overlap;
      else if (is_alike) twice |= once & overlap, once |= overlap;
    } else if ((writing || !earlier.wrote) && !(kind & ALL_BYTES & ~touch->bytes)) {
      // A store that prepares for atomics must stay, for the other workgroups' atomics to see.
      if (!(flags & SYNCHRONISES) || !is_own ||
          flags_of(state->sites, earlier.site, earlier.wrote) & SYNCHRONISES)
        selection.lost[index] = overlap;
    }
  }

  for (struct race *race = races; writing && race < races + race_count; race++) {
    uint32_t same = 0;
    if (!race->earlier.wrote) continue;
    if (!(flags & UPDATES) && race->earlier.summary->sites &&
        !compare_values(access, touch, race, may_wait, &same))
      return false;
    if (!(cells.kinds[selection.cells[race->index]] & ALL_BYTES & ~touch->bytes))
      selection.lost[race->index] = race->earlier.site == access->number ? race->dwords : same;
    agreed |= same;
    race->dwords &= ~same;
  }

  uint32_t recorded = touch->dwords & ~(twice | by_group);
  update_cells(state->targets[access->number].region->shadow, line, &selection, own,
               touch->bytes | (writing ? WROTE : 0), recorded & ~agreed, recorded & agreed);
  if (writing) {
    line->widely_read = 0;
  } else if (once & ~written && touch->bytes == ALL_BYTES && !(flags & SYNCHRONISES)) {
    uint64_t tag = (uint64_t)dispatch->first_serial << 32, known = line->widely_read;
    line->widely_read = (known >> 32 == dispatch->first_serial ? known : tag) | (once & ~written);
  }
  unlock(&line->is_locked);

  for (struct race *race = races; race < races + race_count; race++) {
    if (!race->earlier.wrote) race->dwords &= ~agreed;  // the reader sees no difference
    visit_lanes(access, touch, race, report_race);
  }
  return true;
}

// These two are given the line's lock.
static __attribute__((noinline)) void read_line(const struct access *access,
                                                const struct touch *touch) {
  try_touch(access, touch, false, false);
}

static __attribute__((noinline)) void write_line(const struct access *access,
                                                 const struct touch *touch) {
  for (int waited = 0; !try_touch(access, touch, true, waited < LANDING_MILLISECONDS); waited++) {
    unlock(&touch->line->is_locked);
    access->state->awaits_store = true;
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    access->state->awaits_store = false;
    lock(&touch->line->is_locked);
  }
}

// The usual case, in which every cell that the access overlaps lies before the horizon.
INLINE bool touch_past(struct line *line, uint64_t record, uint32_t dwords, uint8_t kind,
                       uint64_t horizon) {
  if (line->capacity || (kind & ALL_BYTES) != ALL_BYTES || line->count == INLINE_CELLS)
    return false;
  uint32_t count = line->count, kept = 0;
  if (count == 1 && kind & WROTE && line->records[0] < horizon && !(line->dwords[0] & ~dwords))
    count = 0;
  for (uint32_t at = 0; at < count; at++)
    if (line->dwords[at] & dwords && line->records[at] >= horizon) return false;
  struct cells cells = cells_of(line);
  for (uint32_t at = 0; at < count; at++) {
    if (cells.records[at] == record && cells.kinds[at] == kind) dwords |= cells.dwords[at];
    if (kind & WROTE || !(cells.kinds[at] & WROTE)) cells.dwords[at] &= ~dwords;
    copy_cell(cells, kept, cells, at);
    kept += cells.dwords[kept] != 0;
  }
  copy_cell(cells, kept, (struct cells){&record, &dwords, &kind}, 0);
  line->count = kept + 1;
  if (kind & WROTE) line->widely_read = 0;
  unlock(&line->is_locked);
  return true;
}

void check_touch(const struct access *access, const struct touch *touch) {
  const struct operation *operation = access->state->operation;
  struct line *line = touch->line;
  bool writing = access->site->flags & WRITES;
  __builtin_prefetch(line + PREFETCHED_BYTES / SHADOWED_LINE);
  if (!writing && is_widely_read(line, touch->dwords, operation->summary.first_serial)) return;
  lock(&line->is_locked);
  if (!touch_past(line, own_record(access), touch->dwords, touch->bytes | (writing ? WROTE : 0),
                  first_record(operation->horizon)))
    (writing ? write_line : read_line)(access, touch);
}

void check_transfer_touch(const struct operation *operation, struct shadow *shadow,
                          const struct touch *touch, bool writing) {
  const struct summary *own = &operation->summary;
  struct line *line = touch->line;
  uint64_t record = first_record(own->first_serial) | writing;
  uint8_t own_kind = touch->bytes | (writing ? WROTE : 0);
  lock(&line->is_locked);
  if (touch_past(line, record, touch->dwords, own_kind, first_record(operation->horizon))) return;

  struct race races[MOST_RACES], *end = races;
  struct selection selection;
  struct cells cells = cells_of(line);
  select_cells(&selection, line, touch->dwords, touch->bytes, record);
  for (uint32_t index = 0; index < selection.count; index++) {
    uint32_t at = selection.cells[index], kind = cells.kinds[at];
    uint32_t overlap = kind & touch->bytes ? cells.dwords[at] & touch->dwords : 0;
    const struct summary *other = unordered_before(serial_in(cells.records[at]), operation);
    bool supersedes = (writing || !(kind & WROTE)) && !(kind & ALL_BYTES & ~touch->bytes);
    selection.lost[index] = supersedes && (writing || !other) ? overlap : 0;
    if (other && overlap && (writing || kind & WROTE) && end < races + MOST_RACES)
      *end++ = (struct race){as_earlier(other, cells.records[at], kind), overlap};
  }
  update_cells(shadow, line, &selection, record, own_kind, touch->dwords, 0);
  if (writing) line->widely_read = 0;
  unlock(&line->is_locked);

  for (const struct race *race = races; race < end; race++) {
    const struct earlier *earlier = &race->earlier;
    struct party other = {earlier->summary->number,
                          earlier->site,
                          earlier->serial - earlier->summary->first_serial,
                          earlier->wave,
                          NOBODY,
                          NOBODY};
    for (uint32_t left = race->dwords; left; left &= left - 1)
      report(GLOBAL_RACE, transfer_party(operation, writing), own->program, other,
             earlier->summary->program, touch->address + 4 * __builtin_ctz(left));
  }
}

bool list_unordered(struct line *line, const struct operation *operation, bool writes,
                    uint64_t records[SHADOWED_LINE]) {
  bool found = false;
  if (!line->count) return false;
  lock(&line->is_locked);
  struct cells cells = cells_of(line);
  for (uint32_t at = 0; at < line->count; at++) {
    uint32_t kind = cells.kinds[at];
    if (!(kind & WROTE) == writes || !unordered_before(serial_in(cells.records[at]), operation))
      continue;
    if (!found) memset(records, 0, SHADOWED_LINE * sizeof *records);
    found = true;
    for (uint32_t byte = 0; byte < SHADOWED_LINE; byte++)
      if (cells.dwords[at] >> byte / 4 & kind >> (BYTES_SHIFT + byte % 4) & 1)
        records[byte] = cells.records[at];
  }
  unlock(&line->is_locked);
  return found;
}
