// Dot products over data that fits one cache level or another. No result is ever stored.
#include <hip/hip_runtime.h>

// Every workgroup of 512 threads reads the same two runs of QUADS float4s, PASSES times.
// `nothing` is 0, and stops the compiler from keeping them in registers.
#ifdef QUADS
__global__ void reread(float4* __restrict__ result, const float4* __restrict__ data, int nothing) {
  constexpr int turns = QUADS / 512;
  const float4* own = data + threadIdx.x;
  float4 dot(0);
#pragma unroll 32 / turns
  for (int pass = 0; pass < PASSES; pass++) {
    own += nothing;
#pragma unroll
    for (int turn = 0; turn < turns; turn++) dot += own[512 * turn] * own[QUADS + 512 * turn];
    dot *= 0.7f;
  }
  if (dot == float4(77, 77, 77, 77)) result[threadIdx.x] += dot;
}
#endif

// A workgroup of 1024 threads reads 32 pieces of 16 KiB, which interleave with those of its
// neighbours. Workgroups that are `period` apart read the same ones.
__global__ void sweep(double* __restrict__ result, const double* __restrict__ data, int period) {
  double dot = 0;
  for (int piece = 0; piece < 32; piece++) {
    const int i = 2 * (piece * period * blockDim.x + blockIdx.x % period * 1024) + threadIdx.x;
    dot += data[i] * data[i + 1024];
  }
  dot *= 0.7;
  if (threadIdx.x > 2000 || dot == 77.7) result[threadIdx.x] += dot;
}
