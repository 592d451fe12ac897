// Fills a large buffer on the device and copies it to the host. Prints the bytes it allocated.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <vector>

__global__ void count_up(int *values) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  values[i] = i;
}

int main() {
  constexpr int N = 1 << 26;
  std::vector<int> values(N);
  int *on_device;
  hipMalloc(&on_device, N * sizeof(int));
  count_up<<<N / 256, 256>>>(on_device);
  hipMemcpy(values.data(), on_device, N * sizeof(int), hipMemcpyDeviceToHost);
  std::printf("%zu\n", 2 * N * sizeof(int));
  for (int i = 0; i < N; i++)
    if (values[i] != i) return 1;
}
