// Blocks from `malloc` and `new` in a kernel. One kernel has all, as the allocator is large.
#include "cases.h"

enum Fault { NONE, OVERRUN, STALE, TWICE };

__global__ void use_heap(int *out, int count, Fault fault) {
  int *volatile block = new int[count];
  for (int i = 0; i < count + (fault == OVERRUN && TID == 3); i++)
    block[i] = i;  // BUG heap_overrun out-of-bounds
  out[TID] = block[count - 1];
  __syncthreads();
  delete[] block;
  if (fault == TWICE && TID == 0) delete[] block;  // BUG heap_double_free invalid-free
  if (fault == STALE) out[TID] = block[0];  // BUG heap_after_free use-after-free
}

CASE(heap_overrun) {
  for (int count : {16, 5, 1024}) use_heap<<<1, 32>>>(fresh(32), count, bug ? OVERRUN : NONE);
}
CASE(heap_double_free) { use_heap<<<1, 32>>>(fresh(32), 100, bug ? TWICE : NONE); }
CASE(heap_after_free) { use_heap<<<1, 32>>>(fresh(32), 10, bug ? STALE : NONE); }
