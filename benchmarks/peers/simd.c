// The reduction and the tiled SGEMM by hand: the same tiles and the same order of additions.
#include <string.h>

typedef float Row __attribute__((vector_size(64), aligned(4)));

void reduction(float *sums, const float *x, int n) {
  for (int block = 0; block < n / 256; block++) {
    Row rows[16];
    memcpy(rows, x + block * 256, sizeof rows);
    for (int half = 8; half > 0; half >>= 1)
      for (int i = 0; i < half; i++) rows[i] += rows[i + half];
    float last[16];
    memcpy(last, rows, sizeof last);
    for (int half = 8; half > 0; half >>= 1)
      for (int i = 0; i < half; i++) last[i] += last[i + half];
    sums[block] = last[0];
  }
}

void sgemm(float *c, const float *a, const float *b, int n) {
  for (int top = 0; top < n; top += 16)
    for (int left = 0; left < n; left += 16) {
      Row sums[16] = {0};
      for (int start = 0; start < n; start += 16) {
        Row a_tile[16], b_tile[16];
        for (int y = 0; y < 16; y++) {
          a_tile[y] = *(const Row *)&a[(top + y) * n + start];
          b_tile[y] = *(const Row *)&b[(start + y) * n + left];
        }
        for (int k = 0; k < 16; k++)
#pragma GCC unroll 16
          for (int y = 0; y < 16; y++) sums[y] += ((const float *)a_tile)[y * 16 + k] * b_tile[k];
      }
      for (int y = 0; y < 16; y++) *(Row *)&c[(top + y) * n + left] = sums[y];
    }
}
