// The tables of pages that each device's kernels may touch. One byte per page of the address space
// says how many reachable pages start there (255 at most), so that one lookup clears a whole wave's
// access.
#include "softwave.h"

#include <string.h>
#include <sys/mman.h>

uint8_t *page_tables[MAX_DEVICES];
atomic_ullong page_withdrawals = 1;
static atomic_int table_count;
static atomic_bool reach_all;

// A table is address space only, until a part of it is written.
EXPORT bool sw_open_page_tables(int count) {
  while (table_count < count && table_count < MAX_DEVICES) {
    void *table = mmap(NULL, PAGE_COUNT + PAGE_BYTES, PROT_READ,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (table == MAP_FAILED) return false;
    madvise(table, PAGE_COUNT, MADV_DONTDUMP);
    page_tables[table_count] = table;
    table_count++;
  }
  return table_count >= count;
}

static void withdraw(uint8_t *table, uint64_t first, uint64_t end) {
  page_withdrawals++;
  for (uint64_t page = first; page < end; page++)
    if (table[page]) table[page] = 0;
  for (uint64_t back = 1; back < UINT8_MAX && back <= first; back++)
    if (table[first - back] > back) table[first - back] = back;
}

static bool set_pages(uint8_t *table, uint64_t address, uint64_t size, bool reachable) {
  uint64_t first = address >> PAGE_BITS, end = divide_up(address + size, PAGE_BYTES);
  if (end > PAGE_COUNT || end < first) return false;
  if (!reachable) {
    withdraw(table, first, end);
    return true;
  }
  uint64_t table_page = first & -(uint64_t)PAGE_BYTES;
  if (mprotect(table + table_page, end - table_page, PROT_READ | PROT_WRITE)) return false;
  for (uint64_t page = first; page < end; page++) {
    uint8_t ahead = smaller(end - page, UINT8_MAX);
    if (ahead > table[page]) table[page] = ahead;  // ranges may share pages
  }
  return true;
}

// For every device.
EXPORT bool sw_set_pages(uint64_t address, uint64_t size, bool reachable) {
  for (int device = 0; device < table_count; device++)
    if (!set_pages(page_tables[device], address, size, reachable)) return false;
  return true;
}

EXPORT bool sw_map_for_device(int device, uint64_t address, uint64_t size) {
  return set_pages(page_tables[device], address, size, true);
}

EXPORT void sw_reach_all_host_memory(void) { reach_all = true; }

bool page_reachable_on_demand(uint64_t address) {
  uint64_t page = address & -(uint64_t)PAGE_BYTES;
  unsigned char resident[2];
  if (!reach_all || mincore((void *)page, PAGE_BYTES, resident)) return false;
  bool has_next = !mincore((void *)page, 2 * PAGE_BYTES, resident);
  return sw_set_pages(page, has_next ? 2 * PAGE_BYTES : PAGE_BYTES, true);
}
