// What ROCm 7 adds for __hip_bfloat16.
#pragma once
#if defined(__cplusplus) && defined(__HIP__)
#include <hip/amd_detail/amd_device_functions.h>
#include <hip/softwave/narrow_floats.h>

__SOFTWAVE_EVERYWHERE inline __hip_bfloat16 __int2bfloat16_rn(int value) { return value; }

// The plain forms round through an integer, so they cannot fuse either.
#define SOFTWAVE_UNFUSED(name, T) \
  __SOFTWAVE_EVERYWHERE inline T name##_rn(T a, T b) { return name(a, b); }
SOFTWAVE_UNFUSED(__hadd, __hip_bfloat16)
SOFTWAVE_UNFUSED(__hsub, __hip_bfloat16)
SOFTWAVE_UNFUSED(__hmul, __hip_bfloat16)
SOFTWAVE_UNFUSED(__hadd2, __hip_bfloat162)
SOFTWAVE_UNFUSED(__hsub2, __hip_bfloat162)
SOFTWAVE_UNFUSED(__hmul2, __hip_bfloat162)
#undef SOFTWAVE_UNFUSED

// The _sync forms are templates that find these.
#define SOFTWAVE_SHUFFLE(name, Lane)                                                              \
  __device__ inline __hip_bfloat16 name(__hip_bfloat16 value, Lane lane, int width = warpSize) {  \
    return __short_as_bfloat16(name(int{__softwave::same_bits<short>(value)}, lane, width));      \
  }                                                                                               \
  __device__ inline __hip_bfloat162 name(__hip_bfloat162 value, Lane lane, int width = warpSize) { \
    int moved = name(__softwave::same_bits<int>(value), lane, width);                             \
    return __softwave::same_bits<__hip_bfloat162>(moved);                                         \
  }
SOFTWAVE_SHUFFLE(__shfl, int)
SOFTWAVE_SHUFFLE(__shfl_xor, int)
SOFTWAVE_SHUFFLE(__shfl_up, unsigned)
SOFTWAVE_SHUFFLE(__shfl_down, unsigned)
#undef SOFTWAVE_SHUFFLE

__device__ inline __hip_bfloat16 unsafeAtomicAdd(__hip_bfloat16* address, __hip_bfloat16 value) {
  auto add = [=](__hip_bfloat16 old) { return __hadd(old, value); };
  return __softwave::change_atomically<unsigned short>(address, add);
}
__device__ inline __hip_bfloat162 unsafeAtomicAdd(__hip_bfloat162* address, __hip_bfloat162 value) {
  auto add = [=](__hip_bfloat162 old) { return __hadd2(old, value); };
  return __softwave::change_atomically<unsigned>(address, add);
}
#endif
