#include <hip/hip_runtime.h>

float *device_x, *device_y;

__global__ void kernel(float a, float *x, float *y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

void upload(float *x, float *y, int n) {
  hipMalloc(&device_x, n * sizeof *x);
  hipMalloc(&device_y, n * sizeof *y);
  hipMemcpy(device_x, x, n * sizeof *x, hipMemcpyHostToDevice);
  hipMemcpy(device_y, y, n * sizeof *y, hipMemcpyHostToDevice);
}

void saxpy(float a, float *, float *, int n) {
  kernel<<<(n + 255) / 256, 256>>>(a, device_x, device_y, n);
  hipDeviceSynchronize();
}

void download(float *, float *y, int n) {
  hipMemcpy(y, device_y, n * sizeof *y, hipMemcpyDeviceToHost);
  hipFree(device_x);
  hipFree(device_y);
}

#include "timing.h"
