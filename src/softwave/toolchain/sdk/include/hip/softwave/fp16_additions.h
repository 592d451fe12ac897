// What ROCm 7 adds for __half.
#pragma once
#if defined(__cplusplus) && defined(__HIP__)
#include <hip/softwave/narrow_floats.h>

#define HIPRT_ZERO_FP16 __ushort_as_half(0x0000)
#define HIPRT_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define HIPRT_MIN_DENORM_FP16 __ushort_as_half(0x0001)
#define HIPRT_ONE_FP16 __ushort_as_half(0x3c00)
#define HIPRT_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define HIPRT_INF_FP16 __ushort_as_half(0x7c00)
#define HIPRT_NAN_FP16 __ushort_as_half(0x7fff)

// The _rn forms round each result, so they never fuse with a neighbour.
#define SOFTWAVE_UNFUSED(name, op)                                                   \
  __SOFTWAVE_EVERYWHERE inline __half name##_rn(__half a, __half b) {                \
    _Pragma("clang fp contract(off)");                                               \
    return __half_raw{__half_raw(a).data op __half_raw(b).data};                     \
  }                                                                                  \
  __SOFTWAVE_EVERYWHERE inline __half2 name##2_rn(__half2 a, __half2 b) {            \
    return __half2(name##_rn(__low2half(a), __low2half(b)),                          \
                   name##_rn(__high2half(a), __high2half(b)));                       \
  }
SOFTWAVE_UNFUSED(__hadd, +)
SOFTWAVE_UNFUSED(__hsub, -)
SOFTWAVE_UNFUSED(__hmul, *)
#undef SOFTWAVE_UNFUSED

#if defined(HIP_ENABLE_WARP_SYNC_BUILTINS) && defined(HIP_ENABLE_EXTRA_WARP_SYNC_TYPES)
#define SOFTWAVE_REDUCTION(name)                                                                \
  template <typename Mask> __device__ inline __half __reduce_##name##_sync(Mask mask, __half v) { \
    return __softwave::reduce_lanes(mask, v, [](__half a, __half b) { return __h##name(a, b); }); \
  }
SOFTWAVE_REDUCTION(add)
SOFTWAVE_REDUCTION(min)
SOFTWAVE_REDUCTION(max)
#undef SOFTWAVE_REDUCTION
#endif

__device__ inline __half unsafeAtomicAdd(__half* address, __half value) {
  auto add = [=](__half old) { return __hadd(old, value); };
  return __softwave::change_atomically<unsigned short>(address, add);
}
__device__ inline __half2 unsafeAtomicAdd(__half2* address, __half2 value) {
  auto add = [=](__half2 old) { return __hadd2(old, value); };
  return __softwave::change_atomically<unsigned>(address, add);
}
#endif
