// Moves an allocation's private pages into a file that other processes can map, at the same address.
// Kernels and transfers pause meanwhile, as a store between the copy and the mapping would be lost.
#include "softwave.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Memory is held twice for only one step at a time.
enum { STEP_PAGES = 4096 };
static const uint64_t PRESENT_OR_SWAPPED = 3ull << 62;  // in an entry of /proc/PID/pagemap

pthread_rwlock_t remapping_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void reset_in_child(void) {
  remapping_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(NULL, NULL, reset_in_child);
}

static bool has_data(const uint8_t *page, uint64_t entry) {
  return entry & PRESENT_OR_SWAPPED && (*page || memcmp(page, page + 1, PAGE_BYTES - 1));
}

// Pages that were never written stay holes in the file.
static bool move_step(uint8_t *start, uint64_t pages, int file, uint64_t offset, int pagemap) {
  uint64_t entries[STEP_PAGES];
  ssize_t wanted = pages * sizeof *entries;
  if (pread(pagemap, entries, wanted, (uint64_t)start / PAGE_BYTES * sizeof *entries) != wanted)
    memset(entries, 0xff, wanted);
  for (uint64_t first = 0, end; first < pages; first = end + 1) {
    for (end = first; end < pages && has_data(start + end * PAGE_BYTES, entries[end]);) end++;
    ssize_t at = first * PAGE_BYTES, bytes = (end - first) * PAGE_BYTES;
    if (bytes && pwrite(file, start + at, bytes, offset + at) != bytes) return false;
  }
  return mmap(start, pages * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
              offset) != MAP_FAILED;
}

// After a failure the contents are intact, but a part of them may lie in the file.
EXPORT bool sw_move_to_file(uint8_t *start, uint64_t size, int file) {
  int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  bool moved = true;
  pthread_rwlock_wrlock(&remapping_lock);
  for (uint64_t at = 0; moved && at < size; at += STEP_PAGES * PAGE_BYTES)
    moved = move_step(start + at, smaller((size - at) / PAGE_BYTES, STEP_PAGES), file, at, pagemap);
  pthread_rwlock_unlock(&remapping_lock);
  if (pagemap >= 0) close(pagemap);
  return moved;
}
