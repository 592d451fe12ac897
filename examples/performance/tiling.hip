// Multiplies two square matrices, one element of the product for each thread.
#include "harness.h"

constexpr int TILE = 16;

// The threads of a block all load the same rows of `a` and columns of `b`.
__global__ void untiled(float *c, const float *a, const float *b, int n) {
  int row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
  float sum = 0.0f;
  for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}

// Each element is loaded once for the block, and used sixteen times.
__global__ void tiled(float *c, const float *a, const float *b, int n) {
  __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0.0f;
  for (int start = 0; start < n; start += TILE) {
    a_tile[y][x] = a[row * n + start + x];
    b_tile[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

int main() {
  const int n = 320;
  Array a(n * n, 1.0f, 13), b(n * n, 1.0f, 11), slow(n * n), fast(n * n);
  untiled<<<dim3(n / TILE, n / TILE), dim3(TILE, TILE)>>>(slow, a, b, n);
  tiled<<<dim3(n / TILE, n / TILE), dim3(TILE, TILE)>>>(fast, a, b, n);
  return agree(slow.sum(7), fast.sum(7));
}
