// Refills the cached bounds of an access: see bounds.py.
#include "softwave.h"

enum { EAGER_MISSES = 4, MISSES_PER_REFILL = 64, WIDEST_ACCESS = 16, MOST_PAGES = 1 << 18 };
enum { QUICK_PAGES = 1 << 12 };

// Called when an access's lanes were not all within its bounds, with their addresses in the group.
// The new bounds are the reachable pages around the first active lane's address. An access that
// keeps missing is refilled only now and then, unless the refills are quick and seem to serve a
// whole wave, as when each workgroup has an allocation of its own.
EXPORT void sw_refill_bounds(struct group *group, uint64_t mask, uint32_t pc, uint32_t wave,
                             uint32_t index) {
  const uint8_t *page_table = group->pages;
  struct bounds *bounds = &group->bounds[index];
  if (!mask || (bounds->misses++ >= EAGER_MISSES && bounds->misses % MISSES_PER_REFILL)) return;
  uint64_t page = smaller(group->addresses.wide[__builtin_ctzll(mask)] >> PAGE_BITS, PAGE_COUNT);
  if (!page_table[page]) return;
  uint64_t first = page, end = page;
  while (page_table[end] && end + UINT8_MAX - page < MOST_PAGES) end += page_table[end];
  for (uint64_t back = UINT8_MAX - 1; back && page + back - first < MOST_PAGES;) {
    if (first >= back && page_table[first - back] > back)
      first -= back;
    else
      back /= 2;
  }
  bounds->start = first << PAGE_BITS;
  bounds->room = ((end - first) << PAGE_BITS) - WIDEST_ACCESS;
  uint64_t last = group->addresses.wide[63 - __builtin_clzll(mask)];
  if (mask & (mask - 1) && last - bounds->start < bounds->room && end - first < QUICK_PAGES)
    bounds->misses = 0;
}
