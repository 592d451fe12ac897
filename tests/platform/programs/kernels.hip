#include <hip/hip_runtime.h>

extern "C" __global__ void add(float *values, float amount) { values[threadIdx.x] += amount; }

extern "C" __global__ void wait_for(int *flag) {
  while (!__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) {}
}

extern "C" __global__ void greet(float *values) { printf("first is %g\n", values[0]); }
