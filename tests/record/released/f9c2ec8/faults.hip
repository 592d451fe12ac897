// One fault in each kernel, and a use after free.
#include <hip/hip_runtime.h>
#include <roctracer/roctx.h>

__device__ inline void put(int *p, int i) { p[i] = i; }
__global__ void overrun(int *p) { put(p, threadIdx.x); }
__global__ void race(int *p) {
  __shared__ int words[128];
  words[threadIdx.x] = threadIdx.x;
  p[threadIdx.x] = words[127 - threadIdx.x];
}
__global__ void shuffle(int *p) {
  if (threadIdx.x < 8) p[threadIdx.x] = __shfl(int(threadIdx.x), 20);
}
__global__ void tolerated(int *p) { p[0] = blockIdx.x; }

int main(int count, char **) {
  int *p;
  hipMalloc(&p, 128 * sizeof(int));
  roctxRangePush("first kernel");
  overrun<<<1, 129>>>(p);
  roctxRangePop();
  if (count > 1) return hipDeviceSynchronize();
  race<<<1, 128>>>(p);
  shuffle<<<1, 32>>>(p);
  tolerated<<<2, 1>>>(p);
  hipFree(p);
  hipMemset(p, 0, 4);
}
