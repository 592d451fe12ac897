// Each thread works out 128 running values from the same inputs, and adds them up.
#include "harness.h"

constexpr int VALUES = 128;

template <int AT_ONCE>
__device__ __forceinline__ void accumulate(float *out, const float *in, int inputs) {
  float total = 0.0f;
#pragma unroll 1
  for (int first = 0; first < VALUES; first += AT_ONCE) {
    float values[AT_ONCE];
#pragma unroll
    for (int v = 0; v < AT_ONCE; v++) values[v] = first + v;
#pragma unroll 1
    for (int i = 0; i < inputs; i++) {
      float input = in[i * 256 + threadIdx.x];
#pragma unroll
      for (int v = 0; v < AT_ONCE; v++) values[v] = fmaf(values[v], 0.5f, input);
    }
#pragma unroll
    for (int v = 0; v < AT_ONCE; v++) total += values[v];
  }
  out[blockIdx.x * 256 + threadIdx.x] = total;
}

// Asking for full occupancy leaves a lane 96 VGPRs or fewer.
#ifdef __GFX9__
#define FULL_OCCUPANCY __launch_bounds__(256, 8)
#else
#define FULL_OCCUPANCY __launch_bounds__(256, 16)
#endif

__global__ void FULL_OCCUPANCY all_at_once(float *out, const float *in, int inputs) {
  accumulate<VALUES>(out, in, inputs);
}

__global__ void FULL_OCCUPANCY in_batches(float *out, const float *in, int inputs) {
  accumulate<32>(out, in, inputs);
}

int main() {
  const int blocks = 320, inputs = 16;
  Array in(inputs * 256, 1.0f, 13), a(blocks * 256), b(blocks * 256);
  all_at_once<<<blocks, 256>>>(a, in, inputs);
  in_batches<<<blocks, 256>>>(b, in, inputs);
  return agree(a.sum(7), b.sum(7));
}
