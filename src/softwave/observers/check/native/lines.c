// The cells that have spilled from their lines to the heap.
#include "lines.h"

#include <stdlib.h>

enum { USUAL_WRITERS_BYTES = 512 };

void move_cells(struct line *line, uint32_t capacity) {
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
      if (!line->capacity && !line->has_writers) continue;
      lock(&line->is_locked);
      line->count = 0;
      move_cells(line, 0);
      if (line->has_writers) drop_writers(line);
      unlock(&line->is_locked);
    }
  }
}

void make_room(struct shadow *shadow, struct line *line) {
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

// The lock of each line would keep the next one's cache misses from starting.
void prefetch_lines(const struct target *target, const uint64_t *addresses, uint64_t lanes) {
  const struct line *lines = target->region->shadow->lines, *found[MAX_LANES];
  uint32_t count = 0;
  for (; lanes; lanes &= lanes - 1) {
    uint64_t address = addresses[__builtin_ctzll(lanes)];
    if (!is_inside(target, address, 1)) return;
    __builtin_prefetch(found[count++] = &lines[(address - target->base) / SHADOWED_LINE]);
  }
  // What is read without the lock is only a hint.
  for (uint32_t index = 0; index < count; index++) {
    const volatile struct line *line = found[index];
    bool has_writers = line->has_writers;
    const char *block = has_writers ? (char *)line->writers : (char *)line->spill;
    uint32_t size = has_writers ? USUAL_WRITERS_BYTES : line->capacity * CELL_BYTES;
    for (uint32_t at = 0; at < size; at += LINE_BYTES) __builtin_prefetch(block + at);
  }
}
