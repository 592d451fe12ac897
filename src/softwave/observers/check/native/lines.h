// The cells of a line, as storage. cells.c says what they mean. All of this needs the line's lock.
#pragma once

#include "shadow.h"

// Of a kind. SHARED: others have written the same value, so any of them may read it back.
// PLAIN: neither atomic nor volatile.
enum { SHARED = 1, WROTE = 32, PLAIN = 64 };
enum { CELL_BYTES = 13, CELLS_AT_ONCE = 8, MOST_CELLS = 128 };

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

INLINE uint32_t room_in(const struct line *line) {
  return line->capacity ? line->capacity : INLINE_CELLS - line->has_writers;
}

INLINE void copy_cell(struct cells to, uint32_t at, struct cells from, uint32_t index) {
  to.records[at] = from.records[index];
  to.dwords[at] = from.dwords[index];
  to.kinds[at] = from.kinds[index];
}

// lines.c
// A capacity of 0 moves the cells back into the line.
void move_cells(struct line *, uint32_t capacity);
void make_room(struct shadow *, struct line *);

// writers.c
// Leaves nothing in the line's table that an access could race with or supersedes.
void clear_writers(struct shadow *, struct line *, uint32_t dwords, uint8_t kind, uint32_t horizon);
// Returns the record that the table has for a byte, or 0.
uint64_t tabulated_writer(const struct line *, uint32_t byte);
void drop_writers(struct line *);

INLINE void append_cell(struct shadow *shadow, struct line *line, uint64_t record, uint32_t dwords,
                        uint8_t kind) {
  if (line->count == room_in(line)) make_room(shadow, line);
  copy_cell(cells_of(line), line->count, (struct cells){&record, &dwords, &kind}, 0);
  line->count++;
}

// A cell whose kind has any of these bits may race with what an access of this kind does not.
INLINE uint8_t outlasting(uint8_t kind) {
  return ~kind & (ALL_BYTES | WROTE | PLAIN);
}

INLINE void note_written(struct line *line, uint64_t dwords) { line->widely_read &= ~dwords; }

INLINE bool is_of_same_wave(uint64_t record, uint64_t other) {
  return !((record ^ other) & (-first_record(1) | 31 << RECORD_WAVE_SHIFT));
}

INLINE uint8_t kind_of(uint32_t bytes, uint32_t flags) {
  return bytes | (flags & WRITES ? WROTE : 0) | (flags & SYNCHRONISES ? 0 : PLAIN);
}

INLINE bool has_byte(uint32_t dwords, uint32_t kind, uint32_t byte) {
  return dwords >> byte / 4 & kind >> (BYTES_SHIFT + byte % 4) & 1;
}

INLINE bool is_in(uint64_t record, struct extent extent) {
  return record - extent.start < extent.end - extent.start;
}

INLINE uint64_t own_record(const struct access *access) {
  const struct state *state = access->state;
  return first_record(state->serial) | smaller(state->now, LAST_EPOCH) << RECORD_EPOCH_SHIFT |
         access->wave << RECORD_WAVE_SHIFT | smaller(access->number, UNKNOWN_SITE);
}
