// The tables of pages that each device's kernels may touch. One byte per page of the address space
// says how many reachable pages start there (255 at most), so that one lookup clears a whole wave's
// access. Pages that a device may only read have a table of their own, which only the C helpers test.
#include "softwave.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum access { NO_ACCESS = 0, READ_ONLY = 1, READ_WRITE = 3 };

// Addresses that the program maps for itself, and that XNACK therefore must not open.
struct reservation {
  uint64_t start, end;
  struct reservation *next;
};

uint8_t *page_tables[MAX_DEVICES];
uint8_t *_Atomic read_only_tables[MAX_DEVICES];
atomic_ullong page_withdrawals = 1;
static atomic_int table_count;
static atomic_bool reach_all;
static struct reservation *reservations;  // under `schedule_lock`

// A table is address space only, until a part of it is written.
static uint8_t *new_table(void) {
  void *table = mmap(NULL, PAGE_COUNT + PAGE_BYTES, PROT_READ,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (table == MAP_FAILED) return NULL;
  madvise(table, PAGE_COUNT, MADV_DONTDUMP);
  return table;
}

EXPORT bool sw_open_page_tables(int count) {
  while (table_count < count && table_count < MAX_DEVICES) {
    if (!(page_tables[table_count] = new_table())) return false;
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

// A right is granted before the other is withdrawn, as kernels may be reading.
EXPORT bool sw_set_access(int device, uint64_t address, uint64_t size, enum access access) {
  uint8_t *writable = page_tables[device], *read_only = read_only_tables[device];
  if (access == READ_ONLY && !read_only && !(read_only = read_only_tables[device] = new_table()))
    return false;
  if (access && !set_pages(access == READ_ONLY ? read_only : writable, address, size, true))
    return false;
  if (access != READ_WRITE) set_pages(writable, address, size, false);
  if (access != READ_ONLY && read_only) set_pages(read_only, address, size, false);
  return true;
}

EXPORT bool sw_add_reservation(uint64_t start, uint64_t size) {
  struct reservation *added = malloc(sizeof *added);
  if (!added) return false;
  pthread_mutex_lock(&schedule_lock);
  *added = (struct reservation){start, start + size, reservations};
  reservations = added;
  pthread_mutex_unlock(&schedule_lock);
  return true;
}

EXPORT void sw_remove_reservation(uint64_t start) {
  pthread_mutex_lock(&schedule_lock);
  struct reservation **link = &reservations;
  while ((*link)->start != start) link = &(*link)->next;
  struct reservation *removed = *link;
  *link = removed->next;
  pthread_mutex_unlock(&schedule_lock);
  free(removed);
}

static bool is_reserved(uint64_t address) {
  if (!__atomic_load_n(&reservations, __ATOMIC_RELAXED)) return false;
  pthread_mutex_lock(&schedule_lock);
  const struct reservation *each = reservations;
  while (each && (address < each->start || address >= each->end)) each = each->next;
  pthread_mutex_unlock(&schedule_lock);
  return each;
}

EXPORT void sw_reach_all_host_memory(void) { reach_all = true; }

bool page_reachable_on_demand(uint64_t address) {
  uint64_t page = address & -(uint64_t)PAGE_BYTES;
  unsigned char resident[2];
  if (!reach_all || mincore((void *)page, PAGE_BYTES, resident) || is_reserved(page)) return false;
  bool has_next = !mincore((void *)page, 2 * PAGE_BYTES, resident) && !is_reserved(page + PAGE_BYTES);
  return sw_set_pages(page, has_next ? 2 * PAGE_BYTES : PAGE_BYTES, true);
}
