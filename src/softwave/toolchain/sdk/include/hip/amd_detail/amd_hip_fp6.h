// Six-bit floats, each in a byte, by softwave.
#pragma once
#include <hip/softwave/microscaling.h>

#ifdef __SOFTWAVE_HAS_MX_TYPES
#error "ROCm 7.2 cannot include both hip_fp4.h and hip_fp6.h: they define the same functions."
#endif
#define __SOFTWAVE_HAS_MX_TYPES

#ifdef __HIP_NO_FP6_CONVERSIONS__
#define SOFTWAVE_IN(...)
#else
#define SOFTWAVE_IN(...) __VA_ARGS__
#endif
#ifdef __HIP_NO_FP6_CONVERSION_OPERATORS__
#define SOFTWAVE_OUT(...)
#else
#define SOFTWAVE_OUT(...) __VA_ARGS__
#endif

enum __hip_fp6_interpretation_t { __HIP_E3M2, __HIP_E2M3 };
typedef unsigned char __hip_fp6_storage_t;
typedef unsigned short __hip_fp6x2_storage_t;
typedef unsigned int __hip_fp6x4_storage_t;

__SOFTWAVE_MX_FUNCTIONS(fp6, __softwave::mx_format(3 - kind, 2 + kind), 8)
__SOFTWAVE_MX_TYPES(fp6, e2m3, __HIP_E2M3, 8, low, high, SOFTWAVE_IN, SOFTWAVE_OUT)
// As in ROCm, this one takes its pairs in the other order.
__SOFTWAVE_MX_TYPES(fp6, e3m2, __HIP_E3M2, 8, high, low, SOFTWAVE_IN, SOFTWAVE_OUT)

#undef SOFTWAVE_IN
#undef SOFTWAVE_OUT
