// Six ways for the lanes of a wave to read LDS, which has 32 banks of four bytes.
#include "harness.h"

constexpr int THREADS = 64, READS = 128, WORDS = 33 * THREADS + READS;

__device__ __forceinline__ void read_from(float *out, int first) {
  __shared__ float words[WORDS];
  for (int i = threadIdx.x; i < WORDS; i += THREADS) words[i] = 1.0f;
  __syncthreads();
  float sum = 0.0f;
#pragma unroll 1  // keeps each read to one word
  for (int i = 0; i < READS; i++) sum += words[first + i];
  out[blockIdx.x * THREADS + threadIdx.x] = sum;
}

__global__ void stride_1(float *out) { read_from(out, threadIdx.x); }
__global__ void stride_32(float *out) { read_from(out, 32 * threadIdx.x); }
__global__ void stride_33(float *out) { read_from(out, 33 * threadIdx.x); }
__global__ void stride_odd(float *out) { read_from(out, 7 * threadIdx.x); }
__global__ void stride_2(float *out) { read_from(out, 2 * threadIdx.x); }
__global__ void broadcast(float *out) { read_from(out, blockIdx.x % 32); }

int main() {
  const int blocks = 512;
  Array out(blocks * THREADS);
  double total = 0;
  for (auto kernel : {stride_1, stride_32, stride_33, stride_odd, stride_2, broadcast}) {
    kernel<<<blocks, THREADS>>>(out);
    total += out.sum();
  }
  return agree(total, 6.0 * blocks * THREADS * READS);
}
