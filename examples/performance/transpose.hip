// Transposes a matrix through a tile in LDS, so that global memory is read and written along rows.
#include "harness.h"

template <int PADDING>
__device__ __forceinline__ void transpose(float *out, const float *in, int n) {
  __shared__ float tile[32][32 + PADDING];
  int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int y = threadIdx.y; y < 32; y += 8) tile[y][x] = in[(top + y) * n + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 8) out[(left + y) * n + top + x] = tile[x][y];
}

// A column of the tile lies in one bank.
__global__ void square_tile(float *out, const float *in, int n) { transpose<0>(out, in, n); }

// Each row starts one bank further on.
__global__ void padded_tile(float *out, const float *in, int n) { transpose<1>(out, in, n); }

int main() {
  const int n = 992;
  Array in(n * n, 1.0f, 13), a(n * n), b(n * n);
  square_tile<<<dim3(n / 32, n / 32), dim3(32, 8)>>>(a, in, n);
  padded_tile<<<dim3(n / 32, n / 32), dim3(32, 8)>>>(b, in, n);
  return agree(a.sum(7), b.sum(7));
}
