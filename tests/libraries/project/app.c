#include <hipblas/hipblas.h>
#include <hipfft/hipfft.h>
#include <hiprand/hiprand.h>
#include <hipsparse/hipsparse.h>
#include <miopen/miopen.h>
#include <rocblas/rocblas.h>
#include <stdio.h>

int main(void) {
  rocblas_handle roc;
  hipblasHandle_t blas;
  hiprandGenerator_t generator;
  hipfftHandle plan;
  hipsparseHandle_t sparse;
  miopenHandle_t network;
  if (rocblas_create_handle(&roc) || hipblasCreate(&blas)) return 1;
  if (hiprandCreateGenerator(&generator, HIPRAND_RNG_PSEUDO_DEFAULT)) return 1;
  if (hipfftPlan1d(&plan, 8, HIPFFT_C2C, 1) || hipsparseCreate(&sparse)) return 1;
  if (miopenCreate(&network)) return 1;
  puts("all created");
}
