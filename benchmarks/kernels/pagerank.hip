// A step of PageRank. Each row of a block's threads, 32 wide, pulls along the edges into a vertex.
extern "C" __global__ void pagerank(float *next, const uint64_t *offsets, const uint64_t *sources,
                                    const float *ranks, const int *degrees, float damping,
                                    uint64_t vertices) {
  uint64_t vertex = (uint64_t)blockIdx.x * blockDim.y + threadIdx.y;
  float sum = 0.0f;
  for (uint64_t edge = offsets[vertex] + threadIdx.x; edge < offsets[vertex + 1]; edge += 32) {
    uint64_t source = sources[edge];
    sum += ranks[source] / degrees[source];
  }
#pragma unroll
  for (int mask = 16; mask > 0; mask >>= 1) sum += __shfl_xor(sum, mask, 32);
  if (threadIdx.x == 0) next[vertex] = (1.0f - damping) / vertices + damping * sum;
}
