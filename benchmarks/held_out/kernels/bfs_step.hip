// A level of breadth-first search: each vertex of the frontier claims its unvisited neighbours.
#include <assert.h>

extern "C" __global__ void bfs_step(int *parents, const int *levels, const int *offsets,
                                    const int *targets, int level, int vertices) {
  int vertex = blockIdx.x * blockDim.x + threadIdx.x;
  if (vertex >= vertices || levels[vertex] != level) return;
  for (int edge = offsets[vertex]; edge < offsets[vertex + 1]; edge++) {
    int target = targets[edge];
    assert(target >= 0 && target < vertices);
    if (levels[target] < 0) atomicMax(&parents[target], vertex + 1);
  }
}
