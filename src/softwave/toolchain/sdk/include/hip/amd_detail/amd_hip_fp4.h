// Four-bit floats, by softwave.
#pragma once
#include <hip/softwave/microscaling.h>

#ifdef __SOFTWAVE_HAS_MX_TYPES
#error "ROCm 7.2 cannot include both hip_fp4.h and hip_fp6.h: they define the same functions."
#endif
#define __SOFTWAVE_HAS_MX_TYPES

#ifdef __HIP_NO_FP4_CONVERSIONS__
#define SOFTWAVE_IN(...)
#else
#define SOFTWAVE_IN(...) __VA_ARGS__
#endif
#ifdef __HIP_NO_FP4_CONVERSION_OPERATORS__
#define SOFTWAVE_OUT(...)
#else
#define SOFTWAVE_OUT(...) __VA_ARGS__
#endif

enum __hip_fp4_interpretation_t { __HIP_E2M1 };
typedef unsigned char __hip_fp4_storage_t, __hip_fp4x2_storage_t;
typedef unsigned short __hip_fp4x4_storage_t;

__SOFTWAVE_MX_FUNCTIONS(fp4, __softwave::mx_format(2, 1), 4)
__SOFTWAVE_MX_TYPES(fp4, e2m1, __HIP_E2M1, 4, low, high, SOFTWAVE_IN, SOFTWAVE_OUT)

#undef SOFTWAVE_IN
#undef SOFTWAVE_OUT
