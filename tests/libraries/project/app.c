#include <hipblas/hipblas.h>
#include <rocblas/rocblas.h>
#include <stdio.h>

int main(void) {
  rocblas_handle roc;
  hipblasHandle_t blas;
  if (rocblas_create_handle(&roc) || hipblasCreate(&blas)) return 1;
  puts("all created");
}
