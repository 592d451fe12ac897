// Finds the end of a block from glibc's malloc, by the size that lies in front of it.
//
// In the middle of a block, data may look like such a size. So before a block is found too small,
// the heap is walked from its start. Only the main heap can be walked: other threads' go unchecked.
#include "check.h"

#include <unistd.h>

enum { CHUNK_ALIGNMENT = 16, SMALLEST_CHUNK = 32, PREVIOUS_IN_USE = 1 };

// Zero if it is no size of a chunk in the main heap.
static uint64_t chunk_bytes(uint64_t block) {
  uint64_t size = __atomic_load_n((uint64_t *)block - 1, __ATOMIC_RELAXED) & ~PREVIOUS_IN_USE;
  return size % CHUNK_ALIGNMENT || size < SMALLEST_CHUNK ? 0 : size;
}

// Returns the room in the block that begins at an address, if that is less than wanted, and else 0.
EXPORT uint64_t check_short_block(uint64_t heap, uint64_t address, uint64_t wanted) {
  uint64_t block = divide_up(heap, CHUNK_ALIGNMENT) * CHUNK_ALIGNMENT + CHUNK_ALIGNMENT;
  if (address % CHUNK_ALIGNMENT || address < block || address >= (uint64_t)sbrk(0)) return 0;
  uint64_t size = chunk_bytes(address), room = size - sizeof(uint64_t);
  if (!size || room >= wanted) return 0;
  while (block < address && (size = chunk_bytes(block)) && size <= address - block) block += size;
  return block == address ? room : 0;
}
