// Half of the elements need one long calculation, and half another.
#include "harness.h"

__device__ float calculate(float x, bool first_kind, int steps) {
  if (first_kind) {
    for (int i = 0; i < steps; i++) x = sinf(x) + 0.5f;
  } else {
    for (int i = 0; i < 4 * steps; i++) x = sqrtf(x + 2.0f);
  }
  return x;
}

// Neighbouring lanes disagree, so every wave runs both loops.
__global__ void by_lane(float *data, int steps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  data[i] = calculate(data[i], i % 2, steps);
}

// Each half of a block takes one kind, and keeps its results together.
__global__ void by_wave(float *data, int steps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  data[i] = calculate(data[i], threadIdx.x >= 128, steps);
}

int main() {
  const int n = 1 << 17;
  Array a(n, 1.0f), b(n, 1.0f);
  by_lane<<<n / 256, 256>>>(a, 16);
  by_wave<<<n / 256, 256>>>(b, 16);
  return agree(a.sum(), b.sum());
}
