// A classic mistake: the kernel is given host memory. softwave names the line that touches it.
#include <vector>

#include "check.h"

__global__ void fill(int* values) {
  values[threadIdx.x] = 42;
}

int main() {
  std::vector<int> on_host(64);
  fill<<<1, 64>>>(on_host.data());
  CHECK(hipDeviceSynchronize());
}
