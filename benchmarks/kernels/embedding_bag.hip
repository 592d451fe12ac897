// The mean of each bag's rows of an embedding table. A thread for each bag and feature.
#include <assert.h>

extern "C" __global__ void embedding_bag(float *out, const float *table, const int64_t *indices,
                                         const int *starts, int64_t rows, int features, int bags) {
  int feature = threadIdx.x, bag = blockIdx.x * blockDim.y + threadIdx.y;
  if (bag >= bags || feature >= features) return;
  float sum = 0.0f;
  for (int i = starts[bag]; i < starts[bag + 1]; i++) {
    int64_t index = indices[i];
    assert(index >= 0 && index < rows);
    sum += table[index * features + feature];
  }
  out[bag * features + feature] = sum / (starts[bag + 1] - starts[bag]);
}
