// The smallest useful program: asks about the GPU, runs one kernel and checks its answer.
#include <hip/hip_runtime.h>

#include <iostream>

__global__ void square(int *values) { values[threadIdx.x] = threadIdx.x * threadIdx.x; }

int main() {
  hipDeviceProp_t properties;
  int *on_device, values[64] = {};
  hipGetDeviceProperties(&properties, 0);
  hipMalloc(&on_device, sizeof values);
  square<<<1, 64>>>(on_device);
  hipMemcpy(values, on_device, sizeof values, hipMemcpyDeviceToHost);
  std::cout << properties.name << std::endl;
  return values[63] != 63 * 63;
}
