// The dense form of a line that scattered stores have crowded: for each byte, its last plain store.
//
// Each byte has the number of an entry, which holds a record and counts its bytes. Entry 0 has no
// record, and is for the bytes that the table says nothing of. An entry with no bytes is free.
//
// The table stands for cells. A store that cannot race goes straight into it. Before any other
// access, what that might race with is turned back into cells. All of this needs the line's lock.
#include "lines.h"

#include <stdlib.h>

enum { ENTRIES_AT_ONCE = 8, FEWEST_SCATTERED_CELLS = 8 };

struct writers {
  uint8_t entries[SHADOWED_LINE];
  uint32_t latest;  // no record has a later serial
  uint8_t capacity, last_used;
  uint64_t records[];  // followed by the counts
};

INLINE uint8_t *counts_of(struct writers *writers) {
  return (uint8_t *)(writers->records + writers->capacity);
}

// From NULL, it makes a table.
static __attribute__((noinline)) struct writers *grown_writers(struct writers *old) {
  uint32_t capacity = (old ? old->capacity : ENTRIES_AT_ONCE) + ENTRIES_AT_ONCE;
  struct writers *writers = calloc(1, sizeof *writers + capacity * (sizeof(uint64_t) + 1));
  if (!writers) abort();
  if (old) memcpy(writers, old, sizeof *old + old->capacity * sizeof(uint64_t));
  writers->capacity = capacity;
  if (old) memcpy(counts_of(writers), counts_of(old), old->capacity);
  else counts_of(writers)[0] = SHADOWED_LINE;
  free(old);
  return writers;
}

INLINE bool is_blank(struct writers *writers) { return counts_of(writers)[0] == SHADOWED_LINE; }

INLINE uint64_t writer_of(const struct writers *writers, uint32_t byte) {
  return writers->records[writers->entries[byte]];
}

INLINE void forget_writer(struct writers *writers, uint32_t byte) {
  counts_of(writers)[writers->entries[byte]]--;
  counts_of(writers)[writers->entries[byte] = 0]++;
}

// Returns the capacity if there is none.
INLINE uint32_t free_entry(struct writers *writers) {
  const uint64_t ones = 0x0101010101010101;
  const uint64_t *counts = (const uint64_t *)counts_of(writers);
  for (uint32_t at = 0; at < writers->capacity; at += 8) {
    uint64_t eight = counts[at / 8] | !at, zeros = (eight - ones) & ~eight & ones << 7;
    if (zeros) return at + __builtin_ctzll(zeros) / 8;
  }
  return writers->capacity;
}

// The bytes must all have the same entry.
INLINE void set_writer(struct line *line, uint32_t first, uint32_t size, uint64_t record) {
  struct writers *writers = line->writers;
  uint32_t entry = writers->last_used;
  counts_of(writers)[writers->entries[first]] -= size;
  if (writers->records[entry] != record) {
    if ((entry = free_entry(writers)) == writers->capacity)
      writers = line->writers = grown_writers(writers);
    writers->records[writers->last_used = entry] = record;
    if (serial_in(record) > writers->latest) writers->latest = serial_in(record);
  }
  counts_of(writers)[entry] += size;
  memset(writers->entries + first, entry, size);
}

uint64_t tabulated_writer(const struct line *line, uint32_t byte) {
  return line->has_writers ? writer_of(line->writers, byte) : 0;
}

void drop_writers(struct line *line) {
  free(line->writers);
  line->has_writers = false;
}

// Enters a cell's bytes of one dword in the table. A byte has one entry, so the earlier of two
// stores goes, if it lies before the horizon. Otherwise this returns false.
static bool tabulate(struct line *line, uint64_t record, uint32_t dword, uint8_t kind,
                     uint64_t horizon) {
  for (uint32_t byte = 4 * dword; byte < 4 * dword + 4; byte++)
    if (has_byte(UINT32_MAX, kind, byte) &&
        smaller(record, writer_of(line->writers, byte)) >= horizon)
      return false;
  for (uint32_t byte = 4 * dword; byte < 4 * dword + 4; byte++)
    if (has_byte(UINT32_MAX, kind, byte) && record > writer_of(line->writers, byte))
      set_writer(line, byte, 1, record);
  return true;
}

INLINE bool is_plain_store(uint8_t kind) { return (kind & ~ALL_BYTES) == (WROTE | PLAIN); }

// Moves the cells of plain stores into the table, if most are such. The line has spilled.
static __attribute__((noinline)) void tabulate_writers(struct line *line, uint64_t horizon) {
  struct cells cells = cells_of(line);
  uint32_t stores = 0, kept = 0;
  for (uint32_t at = 0; at < line->count; at++) stores += is_plain_store(cells.kinds[at]);
  if (2 * stores <= line->count) return;
  if (!line->has_writers) line->writers = grown_writers(NULL);
  line->has_writers = true;
  for (uint32_t at = 0; at < line->count; at++) {
    uint8_t kind = cells.kinds[at];
    for (uint32_t left = is_plain_store(kind) ? cells.dwords[at] : 0; left; left &= left - 1)
      if (tabulate(line, cells.records[at], __builtin_ctz(left), kind, horizon))
        cells.dwords[at] ^= left & -left;
    copy_cell(cells, kept, cells, at);
    kept += cells.dwords[kept] != 0;
  }
  line->count = kept;
  if (kept < INLINE_CELLS) move_cells(line, 0);
}

// Turns what the table has of one store to a dword into a cell.
static void untabulate(struct shadow *shadow, struct line *line, uint32_t byte) {
  uint64_t record = writer_of(line->writers, byte);
  uint8_t kind = WROTE | PLAIN;
  for (uint32_t each = byte & ~3; each <= (byte | 3); each++) {
    if (writer_of(line->writers, each) != record) continue;
    kind |= 1 << (BYTES_SHIFT + each % 4);
    forget_writer(line->writers, each);
  }
  struct cells cells = cells_of(line);
  uint32_t at = 0;
  while (at < line->count && (cells.records[at] != record || cells.kinds[at] != kind)) at++;
  if (at < line->count) cells.dwords[at] |= 1u << byte / 4;
  else append_cell(shadow, line, record, 1u << byte / 4, kind);
}

void clear_writers(struct shadow *shadow, struct line *line, uint32_t dwords, uint8_t kind,
                   uint32_t horizon) {
  bool supersedes = !(outlasting(kind) & ~ALL_BYTES);
  if (!supersedes && line->writers->latest < horizon) return;
  for (uint32_t left = dwords; left; left &= left - 1)
    for (uint32_t first = 4 * __builtin_ctz(left), byte = first; byte < first + 4; byte++) {
      if (!has_byte(dwords, kind, byte) || !line->writers->entries[byte]) continue;
      if (serial_in(writer_of(line->writers, byte)) >= horizon) untabulate(shadow, line, byte);
      else if (supersedes) forget_writer(line->writers, byte);
    }
  if (is_blank(line->writers)) drop_writers(line);
}

// The records that happen before an access by the horizon, a barrier or its own wave's order.
struct past {
  uint64_t horizon, own;
  struct extent before_barrier;
};

INLINE bool is_past(uint64_t record, const struct past *past) {
  return (record < past->horizon) | is_in(record, past->before_barrier) |
         is_of_same_wave(record, past->own);
}

// Enters an aligned store in the line's table, unless there is something to judge.
INLINE bool try_scatter(struct line *line, uint32_t first, uint32_t size, const struct past *past,
                        bool *may_overlap) {
  if (!line->has_writers || line->count > FEWEST_SCATTERED_CELLS) return false;
  uint64_t entries = 0, record = writer_of(line->writers, first);
  memcpy(&entries, line->writers->entries + first, size);
  if (entries != (uint8_t)entries * (0x0101010101010101ull >> (64 - 8 * size)) ||
      !is_past(record, past))
    return false;
  struct cells cells = cells_of(line);
  uint32_t dwords = (size == 8 ? 3u : 1u) << first / 4;
  uint8_t kind = kind_of(bytes_in(first / 4, first, first + size), WRITES);
  for (uint32_t at = 0; at < line->count; at++)
    if (((cells.dwords[at] & dwords) != 0) & ((cells.kinds[at] & kind & ALL_BYTES) != 0) &
        (cells.records[at] >= past->horizon))
      return false;
  for (uint32_t at = line->count; at--;)
    if (!(cells.dwords[at] &= ~(dwords & -!(cells.kinds[at] & outlasting(kind)))))
      copy_cell(cells, at, cells, --line->count);
  *may_overlap |= record == past->own;
  set_writer(line, first, size, past->own);
  note_written(line, dwords);
  return true;
}

INLINE uint64_t lanes_with(const uint32_t *values, uint32_t count, uint32_t wanted) {
  typedef uint32_t half __attribute__((ext_vector_type(32), aligned(4)));
  typedef bool flags __attribute__((ext_vector_type(32)));
  uint64_t lanes = 0;
  for (uint32_t at = 0; at < count; at += 32) {
    flags found = __builtin_convertvector(*(const half *)(values + at) == wanted, flags);
    lanes |= (uint64_t)__builtin_bit_cast(uint32_t, found) << at;
  }
  return lanes;
}

// Locks each line once for all of its lanes.
INLINE uint64_t scatter_each(const struct target *target, const uint64_t *addresses, uint64_t lanes,
                             uint32_t size, const struct past *past, bool *may_overlap) {
  struct line *lines = target->region->shadow->lines;
  uint32_t numbers[MAX_LANES], count = lanes >> 32 ? 64 : 32;
  uint64_t start = target->start, room = target->size - size, base = target->base, strays = 0;
  for (uint32_t lane = 0; lane < count; lane++) {
    numbers[lane] = (addresses[lane] - base) / SHADOWED_LINE;
    strays |= ((addresses[lane] - start > room) | addresses[lane] % size) & -(lanes >> lane & 1);
  }
  if (strays || target->region->shadow->line_count > UINT32_MAX) return lanes;
  for (uint64_t left = lanes, these; left; left &= ~these) {
    uint32_t number = numbers[__builtin_ctzll(left)];
    struct line *line = &lines[number];
    these = left & lanes_with(numbers, count, number);
    if (!line->has_writers && line->count < FEWEST_SCATTERED_CELLS) continue;
    lock(&line->is_locked);
    if (line->count >= FEWEST_SCATTERED_CELLS) tabulate_writers(line, past->horizon);
    for (uint64_t each = these; each; each &= each - 1)
      if (try_scatter(line, addresses[__builtin_ctzll(each)] % SHADOWED_LINE, size, past,
                      may_overlap))
        lanes ^= each & -each;
    unlock(&line->is_locked);
  }
  return lanes;
}

uint64_t check_scatter(const struct access *access, const struct target *target,
                       const uint64_t *addresses, uint64_t lanes, bool *may_overlap) {
  const struct state *state = access->state;
  uint64_t group = first_record(state->serial);
  uint64_t ordered = smaller(state->waves[access->wave].order.ordered, LAST_EPOCH);
  struct past past = {first_record(state->operation->horizon), own_record(access),
                      {group, group | ordered << RECORD_EPOCH_SHIFT}};
  switch (access->site->size) {
#define CASE(size) \
  case size: return scatter_each(target, addresses, lanes, size, &past, may_overlap)
    CASE(1); CASE(2); CASE(4); CASE(8);
#undef CASE
    default: return lanes;
  }
}
