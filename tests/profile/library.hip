// Scales a vector with a kernel of its own, and with hipBLAS.
#include <hip/hip_runtime.h>
#include <hipblas/hipblas.h>

__global__ void mine(float* x) { x[threadIdx.x] *= 2; }

int main() {
  float *x, factor = 2;
  hipblasHandle_t handle;
  if (hipMalloc(&x, 256) || hipMemset(x, 0, 256) || hipblasCreate(&handle)) return 1;
  mine<<<1, 64>>>(x);
  return hipblasSscal(handle, 64, &factor, x, 1) || hipDeviceSynchronize();
}
