#include "prefix_sum.h"

#include <utility>

#include "../check.h"

__global__ void add_earlier(const int* from, int* to, int n, int distance) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) to[i] = from[i] + (i >= distance ? from[i - distance] : 0);
}

void prefix_sum(std::vector<int>& values) {
  const int n = values.size(), block = 256;
  const size_t bytes = n * sizeof(int);
  int *from, *to;
  CHECK(hipMalloc(&from, bytes));
  CHECK(hipMalloc(&to, bytes));
  CHECK(hipMemcpy(from, values.data(), bytes, hipMemcpyHostToDevice));
  for (int distance = 1; distance < n; distance *= 2) {
    add_earlier<<<(n + block - 1) / block, block>>>(from, to, n, distance);
    std::swap(from, to);
  }
  CHECK(hipMemcpy(values.data(), from, bytes, hipMemcpyDeviceToHost));
  CHECK(hipFree(from));
  CHECK(hipFree(to));
}
