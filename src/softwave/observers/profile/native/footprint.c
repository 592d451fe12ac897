// Counts the lines that a dispatch reads and never writes. Each must be fetched at least once,
// which a sample that holds only the start of each wave cannot know.
#include "profile.h"

#include <stdlib.h>

enum { READ = 1, WRITTEN = 2, LINES_PER_WORD = 32 };

struct allocation *allocation_at(struct watch *watch, uint64_t address) {
  uint64_t low = 0, high = watch->request.allocation_count;
  while (low < high) {
    uint64_t middle = (low + high) / 2;
    if (watch->allocations[middle].end <= address)
      low = middle + 1;
    else
      high = middle;
  }
  bool found = low < watch->request.allocation_count && watch->allocations[low].start <= address;
  return found ? &watch->allocations[low] : NULL;
}

static atomic_ullong *uses_of(struct allocation *allocation, uint32_t line_shift) {
  atomic_ullong *uses = allocation->uses;
  if (uses) return uses;
  uint64_t lines = ((allocation->end - allocation->start) >> line_shift) + 1;
  atomic_ullong *fresh = calloc(lines / LINES_PER_WORD + 1, sizeof *fresh);
  if (!fresh || atomic_compare_exchange_strong(&allocation->uses, &uses, fresh)) return fresh;
  free(fresh);
  return uses;
}

void note_lines(struct tally *tally, uint32_t site, uint64_t origin, const int64_t *lines,
                uint32_t count) {
  uint32_t shift = __builtin_ctz(tally->chip->caches[0].line_bytes);
  uint64_t use = tally->sites[site].use == STORE ? WRITTEN : READ;
  struct allocation **recent = &tally->recent[site % RECENT_ALLOCATIONS], *allocation = *recent;
  for (uint32_t at = 0; at < count; at++) {
    uint64_t address = origin + (lines[at] & -16);
    if (!allocation || address < allocation->start || address >= allocation->end) {
      allocation = allocation_at(tally->watch, address);
      if (!allocation || !uses_of(allocation, shift)) return;
      *recent = allocation;
    }
    uint64_t line = (address - allocation->start) >> shift, place = line % LINES_PER_WORD * 2;
    atomic_ullong *word = &allocation->uses[line / LINES_PER_WORD];
    if (*word >> place & use) continue;
    uint64_t before = atomic_fetch_or(word, use << place) >> place & (READ | WRITTEN);
    tally->lines_only_read += ((before | use) == READ) - (before == READ);
  }
}
