// Finds races in global memory by happens-before detection over shadow memory. As in FastTrack, an
// access is remembered as one epoch, and not as a vector clock.
//
// Each workgroup and each transfer of the process has a serial number, and each workgroup a logical
// clock that ticks at its barriers and fences. A remembered access happens before a new one if
//   - its operation does, by the vector clocks of the queues (ordering.py). They arrive as a
//     horizon, below which all serials are ordered, and a frontier for each queue that is not;
//   - it is the same wave's, or the same workgroup's from before a barrier; or
//   - flags order the two, which `races_with` judges.
// Otherwise the two race if one writes. Stores of one value are let pass.
//
// Each line of 128 bytes has a lock and a list of cells. A cell holds a record, a mask of the
// line's dwords, and a kind: which bytes of those, and whether they were written. So a wave that
// moves a whole line leaves one cell. Four cells lie in the line's own shadow, and more spill to
// the heap. Where scattered stores would each leave a cell, they go into a table (writers.c).
//
// An access takes its dwords out of the cells that it supersedes: those that happen before it, and
// that nothing could race with and not with it too. It leaves no cell where two other workgroups of
// its dispatch have one like it, as whatever races with it then races with one of those, flags
// apart.
//
// It can miss a race with an operation more than 65,536 back, and within a workgroup after its
// 131,071st epoch. In a line with 24 cells, a narrow access displaces those to the dword's other
// bytes, and of more than 128 the oldest goes.
#include "lines.h"

#include <time.h>

enum { CROWDED_CELLS = 24, MOST_RACES = 8, LANDING_MILLISECONDS = 2000 };

// The cells that an access concerns, in order, and the dwords that each is to lose.
struct selection {
  uint32_t count;
  uint8_t cells[MOST_CELLS];
  uint32_t lost[MOST_CELLS];
};

typedef unsigned __int128 cell_set;

INLINE uint32_t first_cell(cell_set cells) {
  return (uint64_t)cells ? __builtin_ctzll(cells) : 64 + __builtin_ctzll(cells >> 64);
}

// What is left to do for an access.
struct sweep {
  cell_set present;  // overlap it, and do not lie before the horizon
  cell_set own;      // have its record and kind, SHARED or not
  cell_set empty;
};

// Takes an access's dwords out of the spilled cells that it supersedes by the horizon alone.
INLINE struct sweep sweep_spill(struct line *line, uint64_t record, uint32_t dwords, uint8_t kind,
                                uint64_t horizon) {
  typedef uint64_t records __attribute__((ext_vector_type(CELLS_AT_ONCE), aligned(8)));
  typedef uint32_t masks __attribute__((ext_vector_type(CELLS_AT_ONCE), aligned(4)));
  typedef uint8_t bytes __attribute__((ext_vector_type(CELLS_AT_ONCE), aligned(1)));
  typedef bool flags __attribute__((ext_vector_type(CELLS_AT_ONCE)));
#define WHERE(condition) __builtin_convertvector(condition, flags)
#define ADD_TO(set, found) set = set << CELLS_AT_ONCE | __builtin_bit_cast(uint8_t, found)
  struct cells cells = spilled_to(line->spill, line->capacity);
  struct sweep sweep = {0};
  uint32_t count = line->count, lasting = outlasting(kind);
  // In a crowded line, so do those of its direction that have only the dword's other bytes.
  uint32_t giving_way = count >= CROWDED_CELLS ? kind & WROTE : UINT32_MAX;
  for (uint32_t at = divide_up(count, CELLS_AT_ONCE) * CELLS_AT_ONCE; at;) {
    at -= CELLS_AT_ONCE;
    records their_records = *(records *)(cells.records + at);
    masks *place = (masks *)(cells.dwords + at), left = *place;
    masks kinds = __builtin_convertvector(*(bytes *)(cells.kinds + at), masks);
    masks is_past = __builtin_convertvector(their_records < horizon, masks);
    masks loses = (is_past & (masks)((kinds & lasting) == 0)) |
                  (masks)((kinds & ((kind & ALL_BYTES) | WROTE)) == giving_way);
    *place = left &= ~(loses & dwords);
    ADD_TO(sweep.present,
           WHERE((left & ~is_past & dwords) != 0) & WHERE((kinds & (kind & ALL_BYTES)) != 0));
    ADD_TO(sweep.own, WHERE(their_records == record) & WHERE((kinds & ~SHARED) == (uint32_t)kind));
    ADD_TO(sweep.empty, WHERE(left == 0));
  }
#undef WHERE
#undef ADD_TO
  cell_set all = count ? ~(cell_set)0 >> (MOST_CELLS - count) : 0;
  return (struct sweep){sweep.present & all, sweep.own & all, sweep.empty & all};
}

INLINE struct sweep sweep_line(struct line *line, uint64_t record, uint32_t dwords, uint8_t kind,
                               uint64_t horizon) {
  if (line->capacity) return sweep_spill(line, record, dwords, kind, horizon);
  uint32_t present = 0, own = 0, empty = 0;
  for (uint32_t at = 0; at < line->count; at++) {
    uint32_t theirs = line->kinds[at], is_past = line->records[at] < horizon;
    uint32_t left = line->dwords[at] &= ~(dwords & -(is_past & !(theirs & outlasting(kind))));
    present |= (!is_past & ((left & dwords) != 0) & ((theirs & kind & ALL_BYTES) != 0)) << at;
    own |= ((line->records[at] == record) & ((theirs & ~SHARED) == kind)) << at;
    empty |= !left << at;
  }
  return (struct sweep){present, own, empty};
}

INLINE void select_cells(struct selection *selection, struct sweep sweep) {
  cell_set cells = sweep.present | sweep.own | sweep.empty;
  uint32_t count = 0;
  for (uint64_t low = cells; low; low &= low - 1) selection->cells[count++] = __builtin_ctzll(low);
  for (uint64_t high = cells >> 64; high; high &= high - 1)
    selection->cells[count++] = 64 + __builtin_ctzll(high);
  selection->count = count;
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

// Adds an access that no cell is present for, unless more than one cell has to change or go.
INLINE bool add_alone(struct line *line, struct sweep sweep, uint64_t record, uint32_t dwords,
                      uint8_t kind) {
  struct cells cells = cells_of(line);
  cell_set usable = sweep.own | sweep.empty;
  uint32_t count = line->count, at = usable ? first_cell(usable) : count;
  if (sweep.present || usable & (usable - 1) || at == room_in(line) ||
      (sweep.own && cells.kinds[at] != kind))
    return false;
  dwords |= cells.dwords[at] & -(at < count);
  copy_cell(cells, at, (struct cells){&record, &dwords, &kind}, 0);
  line->count = count + (at == count);
  return true;
}

INLINE struct extent records_of(const struct summary *summary) {
  return (struct extent){first_record(summary->first_serial),
                         first_record(summary->first_serial + summary->serials)};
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

// Of a write. Atomics such as a minimum do not, so that the loads beside them can be widely read.
INLINE bool may_race_with_loads(const struct state *state, const struct earlier *earlier,
                                uint8_t kind) {
  const struct site *sites = earlier->summary ? earlier->summary->sites : state->sites;
  return kind & PLAIN || conflicts(0, flags_of(sites, earlier->site, true), 0);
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
  struct shadow *shadow = state->targets[access->number].region->shadow;
  uint8_t own_kind = kind_of(touch->bytes, flags);
  if (line->has_writers)
    clear_writers(shadow, line, touch->dwords, own_kind, state->operation->horizon);
  struct cells cells = cells_of(line);
  struct sweep sweep =
      sweep_line(line, own, touch->dwords, own_kind, first_record(state->operation->horizon));
  if (add_alone(line, sweep, own, touch->dwords, own_kind)) {
    if (writing) note_written(line, touch->dwords);
    unlock(&line->is_locked);
    return true;
  }
  select_cells(&selection, sweep);

  for (uint32_t index = 0; index < selection.count; index++) {
    uint32_t at = selection.cells[index], kind = cells.kinds[at];
    uint32_t overlap = kind & touch->bytes ? cells.dwords[at] & touch->dwords : 0;
    selection.lost[index] = 0;
    if (!overlap) continue;
    struct earlier earlier = earlier_than(access, cells.records[at], kind);
    bool is_own = earlier.serial == state->serial;
    if (earlier.wrote && (earlier.summary || is_own) && may_race_with_loads(state, &earlier, kind))
      written |= overlap;
    if (cells.records[at] == own && kind & SHARED) agreed |= overlap;
    if (earlier.summary && (writing || (kind & (WROTE | SHARED)) == WROTE) &&
        races_with(access, &earlier, touch->address + 4 * __builtin_ctz(overlap))) {
      if (race_count < MOST_RACES)
        races[race_count++] = (struct race){earlier, overlap, kind & touch->bytes, index};
    } else if (earlier.summary && !is_acquired(access, earlier.serial, earlier.epoch)) {
      bool is_alike = earlier.summary == dispatch && earlier.wrote == writing &&
                      !(touch->bytes & ~kind) &&
                      (earlier.site == access->number ||
                       (!writing && kind & PLAIN));
      if (is_alike && is_own) by_group |= overlap;
      else if (is_alike) twice |= once & overlap, once |= overlap;
    } else if (!(kind & outlasting(earlier.summary ? own_kind | PLAIN : own_kind))) {
      // A store that prepares for atomics stays for the others to see, unless a flag orders it.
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
  update_cells(shadow, line, &selection, own, own_kind, recorded & ~agreed, recorded & agreed);
  if (writing) {
    note_written(line, touch->dwords);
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

// The usual case, in which every cell that the access overlaps lies before the horizon, or is its
// own wave's.
INLINE bool touch_past(struct line *line, uint64_t record, uint32_t dwords, uint8_t kind,
                       uint64_t horizon) {
  if (line->capacity || line->has_writers || outlasting(kind) & ~WROTE ||
      line->count == INLINE_CELLS)
    return false;
  uint32_t count = line->count, kept = 0, merged = dwords;
  if (count == 1 && kind & WROTE && line->records[0] < horizon && !(line->dwords[0] & ~dwords))
    count = 0;
  for (uint32_t at = 0; at < count; at++)
    if (line->dwords[at] & dwords && line->records[at] >= horizon &&
        (!is_of_same_wave(line->records[at], record) || line->kinds[at] & SHARED))
      return false;
  struct cells cells = cells_of(line);
  for (uint32_t at = 0; at < count; at++) {
    if (cells.records[at] == record && cells.kinds[at] == kind)
      merged |= cells.dwords[at], cells.dwords[at] = 0;
    if (!(cells.kinds[at] & outlasting(kind))) cells.dwords[at] &= ~dwords;
    copy_cell(cells, kept, cells, at);
    kept += cells.dwords[kept] != 0;
  }
  copy_cell(cells, kept, (struct cells){&record, &merged, &kind}, 0);
  line->count = kept + 1;
  if (kind & WROTE) note_written(line, dwords);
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
  uint8_t kind = kind_of(touch->bytes, access->site->flags);
  if (!touch_past(line, own_record(access), touch->dwords, kind, first_record(operation->horizon)))
    (writing ? write_line : read_line)(access, touch);
}

void check_transfer_touch(const struct operation *operation, struct shadow *shadow,
                          const struct touch *touch, bool writing) {
  const struct summary *own = &operation->summary;
  struct line *line = touch->line;
  uint64_t record = first_record(own->first_serial) | writing;
  uint8_t own_kind = kind_of(touch->bytes, writing ? WRITES : 0);
  lock(&line->is_locked);
  if (touch_past(line, record, touch->dwords, own_kind, first_record(operation->horizon))) return;

  if (line->has_writers) clear_writers(shadow, line, touch->dwords, own_kind, operation->horizon);
  struct race races[MOST_RACES], *end = races;
  struct selection selection;
  struct cells cells = cells_of(line);
  uint64_t horizon = first_record(operation->horizon);
  select_cells(&selection, sweep_line(line, record, touch->dwords, own_kind, horizon));
  for (uint32_t index = 0; index < selection.count; index++) {
    uint32_t at = selection.cells[index], kind = cells.kinds[at];
    uint32_t overlap = kind & touch->bytes ? cells.dwords[at] & touch->dwords : 0;
    const struct summary *other = unordered_before(serial_in(cells.records[at]), operation);
    bool supersedes = !(kind & outlasting(own_kind));
    selection.lost[index] = supersedes && (writing || !other) ? overlap : 0;
    if (other && overlap && (writing || kind & WROTE) && end < races + MOST_RACES)
      *end++ = (struct race){as_earlier(other, cells.records[at], kind), overlap};
  }
  update_cells(shadow, line, &selection, record, own_kind, touch->dwords, 0);
  if (writing) note_written(line, touch->dwords);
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
  if (!line->count && !line->has_writers) return false;
  lock(&line->is_locked);
  memset(records, 0, SHADOWED_LINE * sizeof *records);
  struct cells cells = cells_of(line);
  for (uint32_t at = 0; at < line->count; at++) {
    uint32_t kind = cells.kinds[at];
    if (!(kind & WROTE) == writes || !unordered_before(serial_in(cells.records[at]), operation))
      continue;
    found = true;
    for (uint32_t byte = 0; byte < SHADOWED_LINE; byte++)
      if (has_byte(cells.dwords[at], kind, byte)) records[byte] = cells.records[at];
  }
  for (uint32_t byte = 0; writes && line->has_writers && byte < SHADOWED_LINE; byte++) {
    uint64_t record = tabulated_writer(line, byte);
    if (record && unordered_before(serial_in(record), operation))
      records[byte] = record, found = true;
  }
  unlock(&line->is_locked);
  return found;
}
