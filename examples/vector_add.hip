// The smallest whole HIP program: allocate, copy, launch, copy back.
#include <vector>

#include "check.h"

__global__ void add(const float* a, const float* b, float* sum, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}

int main() {
  hipDeviceProp_t gpu;
  CHECK(hipGetDeviceProperties(&gpu, 0));

  const int n = 1'000'000, block = 256;
  const size_t bytes = n * sizeof(float);
  std::vector<float> a(n), b(n), sum(n);
  for (int i = 0; i < n; i++) a[i] = i, b[i] = 2 * i;

  float *device_a, *device_b, *device_sum;
  CHECK(hipMalloc(&device_a, bytes));
  CHECK(hipMalloc(&device_b, bytes));
  CHECK(hipMalloc(&device_sum, bytes));
  CHECK(hipMemcpy(device_a, a.data(), bytes, hipMemcpyHostToDevice));
  CHECK(hipMemcpy(device_b, b.data(), bytes, hipMemcpyHostToDevice));
  add<<<(n + block - 1) / block, block>>>(device_a, device_b, device_sum, n);
  CHECK(hipGetLastError());
  CHECK(hipMemcpy(sum.data(), device_sum, bytes, hipMemcpyDeviceToHost));
  for (float* buffer : {device_a, device_b, device_sum}) CHECK(hipFree(buffer));

  int right = 0;
  for (int i = 0; i < n; i++) right += sum[i] == 3 * i;
  std::printf("%s (%s): %d of %d sums are right\n", gpu.name, gpu.gcnArchName, right, n);
  return right != n;
}
