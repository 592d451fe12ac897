// __half and __half2, by softwave. Overloads, qualifiers and results are those of ROCm 7.2, so
// what is marked "as in ROCm" is wrong on purpose.
#ifndef HIP_INCLUDE_HIP_AMD_DETAIL_HIP_FP16_H
#define HIP_INCLUDE_HIP_AMD_DETAIL_HIP_FP16_H

#ifndef __HIPCC_RTC__
#include <assert.h>
#include <hip/amd_detail/amd_hip_common.h>
#include <hip/amd_detail/amd_hip_vector_types.h>
#ifdef __cplusplus
#include <algorithm>
#include <type_traits>
#include <utility>
#endif
#endif

#define HIPRT_ZERO_FP16 __ushort_as_half(0x0000)
#define HIPRT_MIN_DENORM_FP16 __ushort_as_half(0x0001)
#define HIPRT_ONE_FP16 __ushort_as_half(0x3c00)
#define HIPRT_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define HIPRT_INF_FP16 __ushort_as_half(0x7c00)
#define HIPRT_NAN_FP16 __ushort_as_half(0x7fff)
#define HIPRT_NEG_ZERO_FP16 __ushort_as_half(0x8000)

#if defined(__clang__) && defined(__HIP__)
#include <hip/softwave/half_types.h>
#include <hip/softwave/half_functions.h>
#else
#include <hip/amd_detail/hip_fp16_gcc.h>
#endif

#if defined(__cplusplus) && !defined(HIP_NO_HALF)
using half = __half;
using half2 = __half2;
#endif
#endif
