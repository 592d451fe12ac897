// The distances from each query to its k nearest points, kept in order in a local array.
#include <assert.h>

extern "C" __global__ void nearest_neighbours(float *distances, const float *queries,
                                              const float *points, int count, int k, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float x = queries[3 * i], y = queries[3 * i + 1], z = queries[3 * i + 2], best[16];
  assert(k <= 16);
  for (int j = 0; j < k; j++) best[j] = 1e30f;
  for (int p = 0; p < count; p++) {
    float dx = points[3 * p] - x, dy = points[3 * p + 1] - y, dz = points[3 * p + 2] - z;
    float squared = dx * dx + dy * dy + dz * dz;
    if (squared >= best[k - 1]) continue;
    int j = k - 1;
    for (; j > 0 && best[j - 1] > squared; j--) best[j] = best[j - 1];
    best[j] = squared;
  }
  for (int j = 0; j < k; j++) distances[i * k + j] = sqrtf(best[j]);
}
