// hip_bfloat16, the older type that the maths libraries take, by softwave.
#ifndef _HIP_INCLUDE_HIP_AMD_DETAIL_HIP_BFLOAT16_H_
#define _HIP_INCLUDE_HIP_AMD_DETAIL_HIP_BFLOAT16_H_

#if !defined(__HIPCC__) || __cplusplus < 201103L
#include <hip/amd_detail/host_defines.h>
#include <stdint.h>

typedef struct { uint16_t data; } hip_bfloat16;
#else
#include <hip/hip_runtime.h>

typedef struct { unsigned short data; } hip_bfloat16_public;

struct hip_bfloat16 {
  unsigned short data;
  enum truncate_t { truncate };

  __HOST_DEVICE__ hip_bfloat16() = default;
  __HOST_DEVICE__ explicit hip_bfloat16(float value) : data(upper_half(value, true)) {}
  __HOST_DEVICE__ explicit hip_bfloat16(float value, truncate_t) : data(upper_half(value, false)) {}
  __HOST_DEVICE__ operator float() const { return __builtin_bit_cast(float, unsigned(data) << 16); }
  __HOST_DEVICE__ hip_bfloat16& operator=(const float& value) { return *this = hip_bfloat16(value); }
  __HOST_DEVICE__ static hip_bfloat16 round_to_bfloat16(float value) { return hip_bfloat16(value); }
  __HOST_DEVICE__ static hip_bfloat16 round_to_bfloat16(float value, truncate_t) {
    return hip_bfloat16(value, truncate);
  }

 private:
  // A NaN whose payload is all in the lower half must not become an infinity.
  __HOST_DEVICE__ static unsigned short upper_half(float value, bool rounded) {
    const unsigned bits = __builtin_bit_cast(unsigned, value);
    if ((bits >> 23 & 0xff) == 0xff) return bits >> 16 | (bits % 0x10000 != 0);
    return (rounded ? bits + 0x7fff + (bits >> 16 & 1) : bits) >> 16;
  }
};

#define SOFTWAVE_ARITHMETIC(op)                                                                  \
  __HOST_DEVICE__ inline hip_bfloat16 operator op(hip_bfloat16 a, hip_bfloat16 b) {              \
    return hip_bfloat16(float(a) op float(b));                                                   \
  }                                                                                              \
  __HOST_DEVICE__ inline hip_bfloat16& operator op##=(hip_bfloat16& a, hip_bfloat16 b) {         \
    return a = a op b;                                                                           \
  }
#define SOFTWAVE_STEP(op)                                                                        \
  __HOST_DEVICE__ inline hip_bfloat16& operator op##op(hip_bfloat16& a) {                        \
    return a op## = hip_bfloat16(1.0f);                                                          \
  }                                                                                              \
  __HOST_DEVICE__ inline hip_bfloat16 operator op##op(hip_bfloat16& a, int) {                    \
    const hip_bfloat16 old = a;                                                                  \
    return op##op a, old;                                                                        \
  }
#define SOFTWAVE_COMPARISON(op, opposite)                                                        \
  __HOST_DEVICE__ inline bool operator op(hip_bfloat16 a, hip_bfloat16 b) {                      \
    return float(a) op float(b);                                                                 \
  }                                                                                              \
  __HOST_DEVICE__ inline bool operator opposite(hip_bfloat16 a, hip_bfloat16 b) { return !(a op b); }
SOFTWAVE_ARITHMETIC(+) SOFTWAVE_ARITHMETIC(-) SOFTWAVE_ARITHMETIC(*) SOFTWAVE_ARITHMETIC(/)
SOFTWAVE_STEP(+) SOFTWAVE_STEP(-)
// As in ROCm, `<=` and `>=` hold for a NaN.
SOFTWAVE_COMPARISON(==, !=) SOFTWAVE_COMPARISON(<, >=) SOFTWAVE_COMPARISON(>, <=)
#undef SOFTWAVE_ARITHMETIC
#undef SOFTWAVE_STEP
#undef SOFTWAVE_COMPARISON

__HOST_DEVICE__ inline hip_bfloat16 operator+(hip_bfloat16 a) { return a; }
__HOST_DEVICE__ inline hip_bfloat16 operator-(hip_bfloat16 a) { return a.data ^= 0x8000, a; }
#ifndef __HIPCC_RTC__
inline std::ostream& operator<<(std::ostream& out, const hip_bfloat16& a) { return out << float(a); }
#endif

namespace std {
__HOST_DEVICE__ constexpr bool iszero(hip_bfloat16 a) { return a.data % 0x8000 == 0; }
__HOST_DEVICE__ constexpr bool isinf(hip_bfloat16 a) { return a.data % 0x8000 == 0x7f80; }
__HOST_DEVICE__ constexpr bool isnan(hip_bfloat16 a) { return a.data % 0x8000 > 0x7f80; }
}  // namespace std
#endif
#endif
