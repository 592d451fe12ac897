// The allocations, in order of address, and their shadows.
#include "shadow.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { SMALLEST_MAPPED_SHADOW = 256 << 10, SMALLEST_HUGE_SHADOW = 4 << 20 };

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

struct extent extent_around(const struct region *region, uint64_t address) {
  if (!region->extents) return (struct extent){region->start, region->start + region->size};
  uint32_t low = 0, high = region->extent_count - 1;
  while (low < high) {
    uint32_t middle = (low + high) / 2;
    if (address >= region->extents[middle].end) low = middle + 1;
    else high = middle;
  }
  struct extent extent = region->extents[low];
  extent.end = smaller(extent.end, region->start + region->size);
  return extent;
}

// It is zero, and takes no memory until it is written.
void *map_shadow(size_t bytes) {
  if (bytes < SMALLEST_MAPPED_SHADOW) {
    void *block = aligned_alloc(LINE_BYTES, divide_up(bytes, LINE_BYTES) * LINE_BYTES);
    return block ? memset(block, 0, bytes) : NULL;
  }
  void *block =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (block == MAP_FAILED) return NULL;
  if (bytes >= SMALLEST_HUGE_SHADOW) madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

static void unmap_shadow(void *block, size_t bytes) {
  if (bytes < SMALLEST_MAPPED_SHADOW) free(block);
  else if (block) munmap(block, bytes);
}

static void zero_shadow(void *block, size_t bytes) {
  if (block && bytes < SMALLEST_MAPPED_SHADOW) memset(block, 0, bytes);
  else if (block) madvise(block, bytes, MADV_DONTNEED);
}

static size_t defined_bytes(const struct region *region) { return region->size / 4 + 16; }

// The marks of spills follow the lines.
static size_t line_bytes(const struct shadow *shadow) {
  return shadow->line_count * sizeof(struct line) +
         divide_up(shadow->line_count, LINES_PER_SPILL_MARK);
}

static void release_accesses(struct shadow *shadow, void (*release)(void *, size_t)) {
  if (shadow->lines) free_spills(shadow);
  release(shadow->lines, line_bytes(shadow));
  release(shadow->dword_stamps, shadow->line_count * SHADOWED_LINE / 4 * sizeof(uint16_t));
  release(shadow->byte_stamps, shadow->line_count * SHADOWED_LINE * sizeof(uint16_t));
  shadow->stamp_count = shadow->last_writer = shadow->stray_writer = shadow->unforeseen_writer = 0;
}

EXPORT void check_drop_shadow(struct region *region) {
  struct shadow *shadow = region->shadow;
  region->usable = 0;
  forget_targets();
  if (region->is_view || !shadow) return;
  release_accesses(shadow, unmap_shadow);
  unmap_shadow(region->defined, defined_bytes(region));
  free(shadow->readers);
  free(shadow);
  region->shadow = NULL;
  region->defined = NULL;
}

static bool add_shadow(struct region *region) {
  struct shadow *shadow = region->shadow = calloc(1, sizeof *shadow);
  if (!shadow) return false;
  shadow->line_count = divide_up(region->start + region->size - base_of(region), SHADOWED_LINE);
  shadow->lines = map_shadow(line_bytes(shadow));
  shadow->has_spills = shadow->lines ? (bool *)(shadow->lines + shadow->line_count) : NULL;
  region->defined = map_shadow(defined_bytes(region));
  if (!shadow->lines || !region->defined) check_drop_shadow(region);
  return region->shadow;
}

EXPORT void check_clear_shadow(struct region *region, bool definedness_too) {
  if (definedness_too) region->defined_dwords = 0;
  if (!region->shadow || region->is_view) return;
  forget_targets();
  release_accesses(region->shadow, zero_shadow);
  if (definedness_too) zero_shadow(region->defined, defined_bytes(region));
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
  struct region contents = {.start = start,
                            .size = size,
                            .number = number,
                            .all_defined = all_defined,
                            .on_host = on_host};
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
