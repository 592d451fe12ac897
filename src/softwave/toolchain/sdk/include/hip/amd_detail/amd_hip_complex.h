// Complex numbers for C and C++, by softwave. As in ROCm, nothing guards against overflow.
#ifndef HIP_INCLUDE_HIP_AMD_DETAIL_HIP_COMPLEX_H
#define HIP_INCLUDE_HIP_AMD_DETAIL_HIP_COMPLEX_H

#ifndef __HIPCC_RTC__
#include <hip/amd_detail/amd_hip_vector_types.h>
#ifdef __cplusplus
#include <cmath>
#else
#include <math.h>
#endif
#endif

typedef float2 hipFloatComplex, hipComplex;
typedef double2 hipDoubleComplex;

// The order of the terms decides which products are fused, and so the last bit.
#define SOFTWAVE_FUNCTION __HOST_DEVICE__ static inline
#define SOFTWAVE_COMPLEX(C, R, f)                                                          \
  SOFTWAVE_FUNCTION C make_##C(R real, R imaginary) {                                      \
    C made;                                                                                \
    return made.x = real, made.y = imaginary, made;                                        \
  }                                                                                        \
  SOFTWAVE_FUNCTION R hipCreal##f(C a) { return a.x; }                                     \
  SOFTWAVE_FUNCTION R hipCimag##f(C a) { return a.y; }                                     \
  SOFTWAVE_FUNCTION R hipCsqabs##f(C a) { return a.x * a.x + a.y * a.y; }                  \
  SOFTWAVE_FUNCTION R hipCabs##f(C a) { return sqrt##f(hipCsqabs##f(a)); }                 \
  SOFTWAVE_FUNCTION C hipConj##f(C a) { return make_##C(a.x, -a.y); }                      \
  SOFTWAVE_FUNCTION C hipCadd##f(C a, C b) { return make_##C(a.x + b.x, a.y + b.y); }      \
  SOFTWAVE_FUNCTION C hipCsub##f(C a, C b) { return make_##C(a.x - b.x, a.y - b.y); }      \
  SOFTWAVE_FUNCTION C hipCmul##f(C a, C b) {                                               \
    return make_##C(a.x * b.x - a.y * b.y, a.y * b.x + a.x * b.y);                         \
  }                                                                                        \
  SOFTWAVE_FUNCTION C hipCdiv##f(C a, C b) {                                               \
    const R norm = hipCsqabs##f(b);                                                        \
    return make_##C((a.x * b.x + a.y * b.y) / norm, (a.y * b.x - a.x * b.y) / norm);       \
  }                                                                                        \
  SOFTWAVE_FUNCTION C hipCfma##f(C a, C b, C c) {                                          \
    const C first = make_##C(a.x * b.x + c.x, b.x * a.y + c.y);                            \
    return make_##C(-(a.y * b.y) + first.x, a.x * b.y + first.y);                          \
  }
SOFTWAVE_COMPLEX(hipFloatComplex, float, f)
SOFTWAVE_COMPLEX(hipDoubleComplex, double, )

SOFTWAVE_FUNCTION hipComplex make_hipComplex(float real, float imaginary) {
  return make_hipFloatComplex(real, imaginary);
}
SOFTWAVE_FUNCTION hipFloatComplex hipComplexDoubleToFloat(hipDoubleComplex a) {
  return make_hipFloatComplex((float)a.x, (float)a.y);
}
SOFTWAVE_FUNCTION hipDoubleComplex hipComplexFloatToDouble(hipFloatComplex a) {
  return make_hipDoubleComplex(a.x, a.y);
}
#undef SOFTWAVE_COMPLEX
#undef SOFTWAVE_FUNCTION
#endif
