// softwave's rocBLAS. `softwave install headers` brings AMD's whole header.
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ROCBLAS_VERSION_MAJOR @MAJOR@
#define ROCBLAS_VERSION_MINOR @MINOR@
#define ROCBLAS_VERSION_PATCH @PATCH@

typedef struct _rocblas_handle *rocblas_handle;
typedef struct ihipStream_t *hipStream_t;
typedef int32_t rocblas_int;
typedef int64_t rocblas_stride;
typedef float rocblas_float;
typedef double rocblas_double;

#ifdef ROCM_USE_FLOAT16
typedef _Float16 rocblas_half;
#else
typedef struct rocblas_half { uint16_t data; } rocblas_half;
#endif

#if defined(__cplusplus) && defined(__HIPCC__)
#include "internal/rocblas-complex-types.h"
#else
typedef struct { uint16_t data; } rocblas_bfloat16;
typedef struct { float x, y; } rocblas_float_complex;
typedef struct { double x, y; } rocblas_double_complex;
#endif

#if defined(ROCM_MATHLIBS_API_USE_HIP_COMPLEX)
#include <hip/hip_complex.h>
#define rocblas_float_complex hipFloatComplex
#define rocblas_double_complex hipDoubleComplex
#endif

@DECLARATIONS@
