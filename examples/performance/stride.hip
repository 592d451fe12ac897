// Doubles every element of a matrix that is stored row by row.
#include "harness.h"

// Neighbouring lanes are a whole row apart.
__global__ void down_columns(float *out, const float *in, int n) {
  int row = blockIdx.x * blockDim.x + threadIdx.x, column = blockIdx.y;
  out[row * n + column] = 2.0f * in[row * n + column];
}

__global__ void along_rows(float *out, const float *in, int n) {
  int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
  out[row * n + column] = 2.0f * in[row * n + column];
}

int main() {
  const int n = 768;
  Array in(n * n, 1.0f, 13), a(n * n), b(n * n);
  down_columns<<<dim3(n / 256, n), 256>>>(a, in, n);
  along_rows<<<dim3(n / 256, n), 256>>>(b, in, n);
  return agree(a.sum(7), b.sum(7));
}
