#include <hip/hip_runtime.h>

extern "C" {

__global__ void add(float *c, const float *a, const float *b, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

__global__ void least(float *c, const float *a, const float *b) {
  c[threadIdx.x] = fminf(a[threadIdx.x], b[threadIdx.x]);
}

__global__ void tiles(float *sums, const float *in, int count) {
  __shared__ float tile[64];
  float sum = 0;
#pragma nounroll
  for (int first = 0; first < count; first += 64) {
    tile[threadIdx.x] = in[first + threadIdx.x];
    __syncthreads();
    sum += tile[63 - threadIdx.x];
    __syncthreads();
  }
  sums[threadIdx.x] = sum;
}

// The loop's counter is in a vector register, though all lanes of a wave agree on it.
__global__ void by_wave(float *sums, const float *in, int count) {
  float sum = 0;
#pragma nounroll
  for (int i = (blockIdx.x * 64 + threadIdx.x) / 32 * 3; i < count; i += 2) sum += in[i];
  sums[threadIdx.x] = sum;
}

__global__ void sparse_rows(float *y, const int *starts, const int *columns, const float *x) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
#pragma nounroll
  for (int at = starts[row]; at < starts[row + 1]; ++at) sum += x[columns[at]];
  y[row] = sum;
}

__global__ void publish(int *data, int *flag) {
  data[threadIdx.x] = 1;
  __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

__global__ void volatile_reads(int *out, volatile int *flag, volatile int *data) {
  while (!flag[threadIdx.x]) {}
  out[threadIdx.x] = data[threadIdx.x];
}

// A little of all that a host may have an instruction of its own for.
__global__ void medley(int *out, const int *indices, _Float16 *halves) {
  int i = indices[threadIdx.x];
  out[i] = __shfl(out[i + 1], i);
  if (i & 1) halves[threadIdx.x] *= halves[i];
  atomicAdd(out, i);
  atomicMax(out + 1, i);
}

__global__ void straight_line(unsigned *out) {
  unsigned x = out[threadIdx.x];
#pragma unroll
  for (unsigned n = 0; n < 1000; ++n) x = (x ^ x >> 7) * 2654435761u + n;
  out[threadIdx.x] = x;
}
}
