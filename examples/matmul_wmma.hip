// A half-precision matrix product on RDNA 3's WMMA instruction. One wave makes one 16x16 tile.
#include <cmath>

#include "check.h"

constexpr int n = 128, tile = 16;
using Operand = _Float16 __attribute__((ext_vector_type(16)));
using Sums = float __attribute__((ext_vector_type(8)));

__global__ void multiply(const _Float16* a, const _Float16* b, float* product) {
  // Both halves of the wave hold the same operands; they get alternate rows of the result.
  const int lane = threadIdx.x % tile, half = threadIdx.x / tile;
  const int top = blockIdx.y * tile, left = blockIdx.x * tile;
  Sums sums = {};
  for (int start = 0; start < n; start += tile) {
    Operand row, column;
    for (int k = 0; k < tile; k++) {
      row[k] = a[(top + lane) * n + start + k];
      column[k] = b[(start + k) * n + left + lane];
    }
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(row, column, sums);
  }
  for (int i = 0; i < 8; i++) product[(top + 2 * i + half) * n + left + lane] = sums[i];
}

int main() {
  _Float16 *a, *b;
  float* product;
  CHECK(hipMallocManaged(&a, n * n * sizeof *a));
  CHECK(hipMallocManaged(&b, n * n * sizeof *b));
  CHECK(hipMallocManaged(&product, n * n * sizeof *product));
  for (int i = 0; i < n * n; i++) a[i] = i % 7 - 3, b[i] = i % 5 - 2;

  multiply<<<dim3(n / tile, n / tile), 32>>>(a, b, product);
  CHECK(hipDeviceSynchronize());

  int right = 0;
  for (int i = 0; i < n * n; i++) {
    float expected = 0;
    for (int k = 0; k < n; k++) expected += float(a[i / n * n + k]) * float(b[k * n + i % n]);
    // RDNA 3 cards round these sums even when all are whole numbers, so == would fail there.
    right += std::fabs(product[i] - expected) < 1e-2f;
  }
  std::printf("%d of %d elements match the host's product\n", right, n * n);
  return right != n * n;
}
