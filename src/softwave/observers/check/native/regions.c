// The allocations, in order of address, and their shadows.
#include "check.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { SMALLEST_MAPPED_SHADOW = 256 << 10, SMALLEST_HUGE_SHADOW = 16 << 20 };

static struct region **regions;
static size_t count, capacity;
// Workgroups keep pointers to regions, so a structure is only ever reused for another region.
static struct region *unused;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;

static size_t first_after(uint64_t address) {
  size_t low = 0, high = count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (regions[middle]->start <= address) low = middle + 1;
    else high = middle;
  }
  return low;
}

struct region *nearest_region(uint64_t address) {
  pthread_rwlock_rdlock(&table_lock);
  size_t after = first_after(address);
  struct region *found = after ? regions[after - 1] : NULL;
  if (after < count && (!found || (address - found->start >= found->size &&
                                   regions[after]->start - address <
                                       address - found->start - found->size)))
    found = regions[after];
  pthread_rwlock_unlock(&table_lock);
  return found;
}

bool is_within_extents(const struct region *region, uint64_t address, uint32_t size, bool widened) {
  uint32_t low = 0, high = region->extent_count;
  while (low < high) {
    uint32_t middle = (low + high) / 2;
    const struct extent *extent = &region->extents[middle];
    if (address >= extent->end) low = middle + 1;
    else if (address < (widened ? extent->start & -4ull : extent->start)) high = middle;
    else return address + size <= (widened ? (extent->end + 3) & -4ull : extent->end);
  }
  return false;
}

// Whole lines, so that the arrays of records are aligned alike.
static size_t lines_in(const struct region *region) {
  return divide_up(region->size / 4 + 2, LINE_DWORDS);
}
static size_t dwords_in(const struct region *region) { return lines_in(region) * LINE_DWORDS; }
static size_t record_bytes(const struct region *region) {
  return 16 * dwords_in(region) + 4 * lines_in(region);
}
static size_t shadow_bytes(const struct region *region) {
  return record_bytes(region) + dwords_in(region);
}

static bool add_shadow(struct region *region) {
  size_t bytes = shadow_bytes(region);
  void *shadow = bytes < SMALLEST_MAPPED_SHADOW
                     ? calloc(1, bytes)
                     : mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (!shadow || shadow == MAP_FAILED) return false;
  if (bytes >= SMALLEST_HUGE_SHADOW) madvise(shadow, bytes, MADV_HUGEPAGE);
  region->writes = shadow;
  region->reads = region->writes + dwords_in(region);
  region->widely_read = (uint32_t *)(region->reads + dwords_in(region));
  region->defined = (uint8_t *)(region->widely_read + lines_in(region));
  return true;
}

EXPORT void check_drop_shadow(struct region *region) {
  region->usable = 0;
  if (region->is_view) return;
  if (region->writes && shadow_bytes(region) >= SMALLEST_MAPPED_SHADOW)
    munmap(region->writes, shadow_bytes(region));
  else
    free(region->writes);
  region->writes = NULL;
}

EXPORT void check_clear_shadow(struct region *region, bool definedness_too) {
  if (definedness_too) region->defined_dwords = 0;
  if (!region->writes || region->is_view) return;
  size_t bytes = definedness_too ? shadow_bytes(region) : record_bytes(region);
  size_t whole_pages = bytes < SMALLEST_MAPPED_SHADOW ? 0 : bytes & -(size_t)PAGE_BYTES;
  if (whole_pages) madvise(region->writes, whole_pages, MADV_DONTNEED);
  memset((uint8_t *)region->writes + whole_pages, 0, bytes - whole_pages);
}

static struct region *insert(const struct region *contents) {
  if (count == capacity) {
    struct region **larger = realloc(regions, (2 * capacity + 64) * sizeof *regions);
    if (!larger) return NULL;
    regions = larger;
    capacity = 2 * capacity + 64;
  }
  struct region *region = unused ? unused : calloc(1, sizeof *region);
  if (!region) return NULL;
  unused = region->next_unused;
  *region = *contents;
  atomic_thread_fence(memory_order_release);
  region->usable = region->size;
  size_t place = first_after(region->start);
  memmove(regions + place + 1, regions + place, (count++ - place) * sizeof *regions);
  return regions[place] = region;
}

// It must overlap no other. NULL if there is no memory for it.
EXPORT struct region *check_add_region(uint64_t start, uint64_t size, uint32_t number,
                                       bool has_shadow, bool all_defined, bool on_host) {
  struct region contents = {
      .start = start, .size = size, .number = number, .all_defined = all_defined, .on_host = on_host};
  if (has_shadow && !add_shadow(&contents)) return NULL;
  pthread_rwlock_wrlock(&table_lock);
  struct region *region = insert(&contents);
  pthread_rwlock_unlock(&table_lock);
  if (!region) check_drop_shadow(&contents);
  return region;
}

// The shadow of physical memory, which is in no table. NULL if there is no memory for it.
EXPORT struct region *check_open_shadow(uint64_t size) {
  struct region *shadow = calloc(1, sizeof *shadow);
  if (!shadow) return NULL;
  shadow->size = size;
  if (add_shadow(shadow)) return shadow;
  free(shadow);
  return NULL;
}

EXPORT void check_close_shadow(struct region *shadow) {
  check_drop_shadow(shadow);
  free(shadow);
}

// A mapping of physical memory. All such share its shadow, so accesses through aliases meet.
EXPORT struct region *check_add_view(const struct region *shadow, uint64_t start, uint64_t size,
                                     uint32_t number, bool on_host) {
  struct region contents = *shadow;
  contents.start = start;
  contents.size = size;
  contents.number = number;
  contents.on_host = on_host;
  contents.is_view = true;
  pthread_rwlock_wrlock(&table_lock);
  struct region *region = insert(&contents);
  pthread_rwlock_unlock(&table_lock);
  return region;
}

// Running kernels may go on using it, until `check_recycle_region`.
EXPORT void check_hide_region(struct region *region) {
  pthread_rwlock_wrlock(&table_lock);
  size_t place = first_after(region->start) - 1;
  while (regions[place] != region) place--;
  memmove(regions + place, regions + place + 1, (--count - place) * sizeof *regions);
  pthread_rwlock_unlock(&table_lock);
}

EXPORT void check_recycle_region(struct region *region) {
  check_drop_shadow(region);
  pthread_rwlock_wrlock(&table_lock);
  region->next_unused = unused;
  unused = region;
  pthread_rwlock_unlock(&table_lock);
}

EXPORT uint32_t check_nearest_region(uint64_t address) {
  const struct region *region = nearest_region(address);
  return region ? region->number : NOBODY;
}
