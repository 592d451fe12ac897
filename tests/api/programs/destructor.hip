// A device variable is constructed as its code loads, and destroyed as the program exits.
#include <hip/hip_runtime.h>

#include <stdio.h>
#include <stdlib.h>

__device__ int value;
__device__ __attribute__((constructor)) void construct() { value = 7; }
__device__ __attribute__((destructor)) void destroy() { printf("destroyed %d\n", value); }
__global__ void increment() { value++; }

int main() {
  atexit([] { puts("exit handler"); });
  increment<<<1, 1>>>();
  hipDeviceReset();
}
