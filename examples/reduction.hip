// Sums at each level of the GPU: shuffles in a wave, LDS in a workgroup, an atomic in the grid.
#include "check.h"

constexpr int block = 256;

__device__ long long wave_sum(long long value) {
  for (int step = warpSize / 2; step; step /= 2) value += __shfl_down(value, step);
  return value;
}

__global__ void sum(const int* values, int n, unsigned long long* total) {
  __shared__ long long of_wave[block / 32];
  long long mine = 0;
  for (int i = blockIdx.x * block + threadIdx.x; i < n; i += gridDim.x * block) mine += values[i];
  mine = wave_sum(mine);
  if (threadIdx.x % warpSize == 0) of_wave[threadIdx.x / warpSize] = mine;
  __syncthreads();
  if (threadIdx.x >= warpSize) return;
  mine = wave_sum(threadIdx.x < block / warpSize ? of_wave[threadIdx.x] : 0);
  if (threadIdx.x == 0) atomicAdd(total, mine);
}

int main() {
  const int n = 4'000'000;
  int* values;
  unsigned long long* total;
  CHECK(hipMallocManaged(&values, n * sizeof *values));
  CHECK(hipMallocManaged(&total, sizeof *total));
  for (int i = 0; i < n; i++) values[i] = i + 1;
  *total = 0;

  sum<<<160, block>>>(values, n, total);
  CHECK(hipDeviceSynchronize());
  std::printf("1 + 2 + ... + %d = %llu\n", n, *total);
  return *total != n * (n + 1ull) / 2;
}
