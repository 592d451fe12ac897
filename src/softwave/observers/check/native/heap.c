// The bounds of blocks from `malloc` in a kernel. heap_probes.py reports them, each with room after.
//
// A search tree holds the blocks, which never overlap. A freed one stays until its memory is handed
// out again. An access is at fault only if it begins within a block or its room, so that the
// allocator's own records, and blocks that no probe has seen, are left alone.
#include "check.h"

#include <search.h>
#include <stdlib.h>

struct block {
  uint64_t start, size, end;  // the end of its room
  bool is_freed;
};

static void *blocks;
// An allocator that the notes do not vouch for has run, and may have handed out any of them again.
static atomic_bool is_outdated;
static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;

static int compare(const void *first, const void *second) {
  const struct block *a = first, *b = second;
  return (a->start >= b->end) - (a->end <= b->start);
}

static struct block *overlapping(uint64_t start, uint64_t end) {
  if (is_outdated) return NULL;
  struct block **found = tfind(&(struct block){.start = start, .end = end}, &blocks, compare);
  return found ? *found : NULL;
}

static uint64_t wide_row(const struct group *group, uint32_t row, uint32_t lane) {
  return (uint64_t)group->data[row + 1][lane] << 32 | group->data[row][lane];
}

// The other party is the block: `site` says whether it is freed, and `group` and `wave` hold its
// size. For a free, `lane` is where in the image it returns to.
static void report_block(const struct access *access, uint32_t lane, struct block block,
                         uint64_t address, uint32_t caller) {
  struct party other = NO_PARTY;
  other.lane = caller;
  other.site = block.is_freed, other.group = block.size, other.wave = block.size >> 32;
  report(OUTSIDE_HEAP, party_of(access->state, access->number, access->wave, lane),
         access->state->operation->summary.program, other, NOBODY, address - block.start);
}

// The rows are the address, the size, and the size with the room.
EXPORT uint64_t check_malloc(PROBE_PARAMETERS) {
  enter(group);
  for (; lanes; lanes &= lanes - 1) {
    uint32_t lane = __builtin_ctzll(lanes);
    uint64_t start = wide_row(group, 0, lane), end = start + wide_row(group, 4, lane);
    struct region *region = start ? nearest_region(start) : NULL;
    if (is_outdated || !region || start - region->start >= region->size) continue;
    region->is_heap = true;
    pthread_rwlock_wrlock(&lock);
    struct block *block;
    while ((block = overlapping(start, end))) {
      tdelete(block, &blocks, compare);
      free(block);
    }
    if ((block = malloc(sizeof *block))) {
      *block = (struct block){start, wide_row(group, 2, lane), end};
      struct block **listed = tsearch(block, &blocks, compare);
      if (!listed || *listed != block) free(block);
    }
    pthread_rwlock_unlock(&lock);
  }
  return 0;
}

EXPORT uint64_t check_unknown_malloc(PROBE_PARAMETERS) {
  is_outdated = true;
  return 0;
}

// The rows are the address and the caller.
EXPORT uint64_t check_free(PROBE_PARAMETERS) {
  struct access access = access_of(group, lanes, site, wave, pattern, GLOBAL);
  for (; lanes; lanes &= lanes - 1) {
    uint32_t lane = __builtin_ctzll(lanes);
    uint64_t address = wide_row(group, 0, lane);
    pthread_rwlock_wrlock(&lock);
    struct block *block = overlapping(address, address + 1), was = {address};
    if (block) was = *block, block->is_freed = true;
    pthread_rwlock_unlock(&lock);
    if (was.is_freed || was.start != address)
      report_block(&access, lane, was, address, group->data[2][lane]);
  }
  return 0;
}

void check_heap_lane(const struct access *access, uint32_t lane, uint64_t address) {
  pthread_rwlock_rdlock(&lock);
  const struct block *found = overlapping(address, address + 1);
  struct block block = found ? *found : (struct block){0};
  pthread_rwlock_unlock(&lock);
  uint64_t size = access->site->flags & WIDENED ? (block.size + 3) & -4ull : block.size;
  if (found && (block.is_freed || address - block.start + access->site->size > size))
    report_block(access, lane, block, address, NOBODY);
}
