// Eight-bit floats, by softwave: the OCP formats of RDNA 4 and CDNA 4, and the FNUZ formats of
// CDNA 3. A GPU that has instructions for two of them refuses the other two. Results are those of
// ROCm 7.2, so what is marked "as in ROCm" is wrong on purpose.
#ifndef _HIP_INCLUDE_HIP_AMD_DETAIL_HIP_FP8_H_
#define _HIP_INCLUDE_HIP_AMD_DETAIL_HIP_FP8_H_

#include <hip/amd_detail/amd_hip_bf16.h>
#ifndef __HIPCC_RTC__
#include <hip/amd_detail/amd_hip_fp16.h>
#include <hip/amd_detail/hip_assert.h>
#endif
#include <hip/softwave/minifloat.h>

#if __HIP_DEVICE_COMPILE__ && defined(__gfx942__)
#define HIP_FP8_TYPE_OCP 0
#define HIP_FP8_TYPE_FNUZ 1
#elif __HIP_DEVICE_COMPILE__ && (defined(__gfx950__) || defined(__gfx1200__) || defined(__gfx1201__))
#define HIP_FP8_TYPE_OCP 1
#define HIP_FP8_TYPE_FNUZ 0
#else
#define HIP_FP8_TYPE_OCP 1
#define HIP_FP8_TYPE_FNUZ 1
#endif
#define HIP_FP8_CVT_FAST_PATH (HIP_FP8_TYPE_OCP != HIP_FP8_TYPE_FNUZ)

enum __hip_fp8_interpretation_t { __HIP_E4M3, __HIP_E5M2, __HIP_E4M3_FNUZ, __HIP_E5M2_FNUZ };
enum __hip_saturation_t { __HIP_NOSAT, __HIP_SATFINITE };
typedef unsigned char __hip_fp8_storage_t;
typedef unsigned short __hip_fp8x2_storage_t;
typedef unsigned int __hip_fp8x4_storage_t;

namespace __softwave {

struct fp8_format : minifloat {
  bool is_fnuz;  // no infinities and no -0, whose code is the one NaN
  bool is_e5m2;
  unsigned largest_code;

  __HOST_DEVICE__ fp8_format(__hip_fp8_interpretation_t kind)
      : minifloat{kind % 2 ? 2 : 3, (kind % 2 ? 15 : 7) + (kind >= __HIP_E4M3_FNUZ)},
        is_fnuz(kind >= __HIP_E4M3_FNUZ),
        is_e5m2(kind % 2),
        largest_code(is_fnuz ? 0x7f : is_e5m2 ? 0x7b : 0x7e) {
#if HIP_FP8_CVT_FAST_PATH
    __hip_assert(is_fnuz == HIP_FP8_TYPE_FNUZ);
#endif
  }

  __HOST_DEVICE__ bool is_infinite(unsigned code) const {
    return !is_fnuz && is_e5m2 && code % 0x80 == 0x7c;
  }
  __HOST_DEVICE__ bool is_nan(unsigned code) const {
    return is_fnuz ? code == 0x80 : code % 0x80 > largest_code && !is_infinite(code);
  }

  template <typename T> __HOST_DEVICE__ T decode(unsigned code) const {
    T size = is_nan(code) || is_infinite(code) ? same_bits<float>(0xff << 23) : value_of(code % 0x80);
    if (!is_nan(code)) return code >> 7 ? -size : size;
    reinterpret_cast<unsigned char&>(size) = 1;  // ROCm's NaN is the one next to infinity
    return size;
  }

  // As in ROCm, some conversions turn an infinity into the largest value.
  template <typename T> __HOST_DEVICE__ T decode_finite(unsigned code) const {
    return decode<T>(code - is_infinite(code));
  }

  // Saturation leaves an infinity alone. Without it, all above the largest value overflows.
  __HOST_DEVICE__ unsigned encode(unpacked value, __hip_saturation_t saturation) const {
    const unsigned sign = value.is_negative << 7;
    const unsigned overflow = is_fnuz ? 0x80 : sign | (largest_code + 1);
    if (!value.is_finite()) return value.is_nan() && !is_fnuz ? sign | 0x7f : overflow;
    if (value.magnitude > unpacked(value_of(largest_code)).magnitude) {
      return saturation == __HIP_SATFINITE ? sign | largest_code : overflow;
    }
    const unsigned code = code_of(value);
    return is_fnuz && !code ? 0 : sign | code;
  }

#if HIP_FP8_CVT_FAST_PATH
  __HOST_DEVICE__ float to_float(unsigned code) const {
    return is_e5m2 ? __builtin_amdgcn_cvt_f32_bf8(code, 0) : __builtin_amdgcn_cvt_f32_fp8(code, 0);
  }
  __HOST_DEVICE__ float2 to_floats(unsigned codes) const {
    const auto both = is_e5m2 ? __builtin_amdgcn_cvt_pk_f32_bf8(codes, false)
                              : __builtin_amdgcn_cvt_pk_f32_fp8(codes, false);
    return {both[0], both[1]};
  }
  // As in ROCm, a pair does not saturate.
  __HOST_DEVICE__ unsigned from_floats(float2 both, __hip_saturation_t) const {
    return is_e5m2 ? __builtin_amdgcn_cvt_pk_bf8_f32(both.x, both.y, 0, false)
                   : __builtin_amdgcn_cvt_pk_fp8_f32(both.x, both.y, 0, false);
  }
  __HOST_DEVICE__ unsigned from_float(float value, __hip_saturation_t saturation) const {
    if (saturation == __HIP_SATFINITE && ~same_bits<unsigned>(value) & 0xff << 23) {
      value = __builtin_amdgcn_fmed3f(value, value_of(largest_code), -value_of(largest_code));
    }
    return from_floats({value, value}, saturation);
  }
#else
  __HOST_DEVICE__ float to_float(unsigned code) const { return decode<float>(code); }
  __HOST_DEVICE__ float2 to_floats(unsigned codes) const {
    return {decode_finite<float>(codes & 0xff), decode_finite<float>(codes >> 8)};
  }
  __HOST_DEVICE__ unsigned from_float(float value, __hip_saturation_t saturation) const {
    return encode(value, saturation);
  }
  __HOST_DEVICE__ unsigned from_floats(float2 both, __hip_saturation_t saturation) const {
    return encode(both.x, saturation) | encode(both.y, saturation) << 8;
  }
#endif

  template <typename Integer> __HOST_DEVICE__ Integer to_integer(unsigned code) const {
    constexpr bool is_signed = Integer(-1) < 0;
    constexpr Integer highest = ~0ull >> (64 - 8 * sizeof(Integer) + is_signed);
    constexpr Integer lowest = is_signed ? -highest - 1 : 0;
    if (is_nan(code)) return 0;
    const float value = to_float(code);
    return value >= float(highest) ? highest : value <= float(lowest) ? lowest : Integer(value);
  }
};

}  // namespace __softwave

#define SOFTWAVE_NARROWING(name, Storage, T, result)                                       \
  __HOST_DEVICE__ static inline __hip_##Storage##_storage_t __hip_cvt_##name##_to_##Storage( \
      T a, __hip_saturation_t saturation, __hip_fp8_interpretation_t kind) {               \
    const __softwave::fp8_format format(kind);                                             \
    return __hip_##Storage##_storage_t(result);                                            \
  }
SOFTWAVE_NARROWING(float, fp8, float, format.from_float(a, saturation))
SOFTWAVE_NARROWING(double, fp8, double, format.encode(a, saturation))
SOFTWAVE_NARROWING(halfraw, fp8, __half_raw, format.from_float(__half2float(a), saturation))
SOFTWAVE_NARROWING(bfloat16raw, fp8, __hip_bfloat16_raw,
                   format.from_float(__bfloat162float(a), saturation))
SOFTWAVE_NARROWING(float2, fp8x2, float2, format.from_floats(a, saturation))
SOFTWAVE_NARROWING(double2, fp8x2, double2,
                   format.encode(a.x, saturation) | format.encode(a.y, saturation) << 8)
SOFTWAVE_NARROWING(halfraw2, fp8x2, __half2_raw, format.from_floats(__half22float2(a), saturation))
SOFTWAVE_NARROWING(bfloat16raw2, fp8x2, __hip_bfloat162_raw,
                   format.from_floats(__bfloat1622float2(a), saturation))
#undef SOFTWAVE_NARROWING

__HOST_DEVICE__ static inline __half_raw __hip_cvt_fp8_to_halfraw(__hip_fp8_storage_t code,
                                                                  __hip_fp8_interpretation_t kind) {
  return __softwave::same_bits<__half_raw>(__softwave::fp8_format(kind).decode<_Float16>(code));
}

__HOST_DEVICE__ static inline __half2_raw __hip_cvt_fp8x2_to_halfraw2(
    __hip_fp8x2_storage_t codes, __hip_fp8_interpretation_t kind) {
  return __half2(__half(__hip_cvt_fp8_to_halfraw(codes & 0xff, kind)),
                 __half(__hip_cvt_fp8_to_halfraw(codes >> 8, kind)));
}

// ON is the qualifier of every member, so these cannot be one template.
#define SOFTWAVE_MEMBERS(T, Storage, kind, ON)                                                   \
  __hip_##Storage##_storage_t __x;                                                               \
  static constexpr __hip_saturation_t __default_saturation = __HIP_SATFINITE;                    \
  static constexpr __hip_fp8_interpretation_t __default_interpret = kind;                        \
  static constexpr unsigned __we = kind % 2 ? 5 : 4, __wm = 7 - __we;                            \
  ON T() = default;
#define SOFTWAVE_CVT(name, value) __hip_cvt_##name(value, __default_saturation, __default_interpret)
#define SOFTWAVE_FORMAT __softwave::fp8_format(__default_interpret)
#define SOFTWAVE_FROM_INTEGERS(T, Integer, SIGNED_ON, ON)                                        \
  SIGNED_ON T(Integer a) : __x(SOFTWAVE_CVT(float_to_fp8, float(a))) {}                          \
  ON T(unsigned Integer a) : T(float(a)) {}
#define SOFTWAVE_TO_INTEGER(Integer, ON)                                                         \
  ON operator Integer() const { return SOFTWAVE_FORMAT.to_integer<Integer>(__x); }
#define SOFTWAVE_TO_INTEGERS(Integer, ON)                                                        \
  SOFTWAVE_TO_INTEGER(signed Integer, ON) SOFTWAVE_TO_INTEGER(unsigned Integer, ON)

#define SOFTWAVE_SCALAR(T, kind, ON, FROM_SHORT_ON)                                              \
  struct T {                                                                                     \
    SOFTWAVE_MEMBERS(T, fp8, kind, ON)                                                           \
    ON T(float a) : __x(SOFTWAVE_CVT(float_to_fp8, a)) {}                                        \
    ON T(double a) : __x(SOFTWAVE_CVT(double_to_fp8, a)) {}                                      \
    ON T(__half a) : T(__half2float(a)) {}                                                       \
    ON T(__hip_bfloat16 a) : T(__bfloat162float(a)) {}                                           \
    SOFTWAVE_FROM_INTEGERS(T, short, FROM_SHORT_ON, ON)                                          \
    SOFTWAVE_FROM_INTEGERS(T, int, ON, ON) SOFTWAVE_FROM_INTEGERS(T, long, ON, ON)               \
    ON operator float() const { return SOFTWAVE_FORMAT.to_float(__x); }                          \
    ON operator double() const { return SOFTWAVE_FORMAT.decode_finite<double>(__x); }            \
    ON operator __half() const { return __hip_cvt_fp8_to_halfraw(__x, kind); }                   \
    ON operator __hip_bfloat16() const { return SOFTWAVE_FORMAT.to_float(__x); }                 \
    ON operator bool() const { return SOFTWAVE_FORMAT.is_fnuz ? __x : __x % 0x80; }              \
    SOFTWAVE_TO_INTEGER(char, ON) SOFTWAVE_TO_INTEGERS(char, ON) SOFTWAVE_TO_INTEGERS(short, ON) \
    SOFTWAVE_TO_INTEGERS(int, ON) SOFTWAVE_TO_INTEGERS(long, ON)                                 \
    SOFTWAVE_TO_INTEGERS(long long, ON)                                                          \
  };

#define SOFTWAVE_PAIR(T, kind, ON)                                                               \
  struct T {                                                                                     \
    SOFTWAVE_MEMBERS(T, fp8x2, kind, ON)                                                         \
    ON T(float2 a) : __x(SOFTWAVE_CVT(float2_to_fp8x2, a)) {}                                    \
    ON T(double2 a) : __x(SOFTWAVE_CVT(double2_to_fp8x2, a)) {}                                  \
    ON T(__half2 a) : __x(SOFTWAVE_CVT(halfraw2_to_fp8x2, a)) {}                                 \
    ON T(__hip_bfloat162 a) : __x(SOFTWAVE_CVT(bfloat16raw2_to_fp8x2, a)) {}                     \
    ON operator float2() const { return SOFTWAVE_FORMAT.to_floats(__x); }                        \
    ON operator __half2() const { return __hip_cvt_fp8x2_to_halfraw2(__x, kind); }               \
  };

// As in ROCm, the first of two pairs goes into the upper half.
#define SOFTWAVE_FROM_PAIRS(T, Pair, name, ON)                                                   \
  ON T(Pair a, Pair b) : __x(unsigned(SOFTWAVE_CVT(name, a)) << 16 | SOFTWAVE_CVT(name, b)) {}
#define SOFTWAVE_FROM_FOUR(T, Real, ON)                                                          \
  ON T(Real##4 a) : __x(0) {                                                                     \
    for (int i = 0; i < 4; i++) __x |= unsigned(SOFTWAVE_CVT(Real##_to_fp8, a[i])) << 8 * i;     \
  }
#define SOFTWAVE_QUAD(T, kind, ON)                                                               \
  struct T {                                                                                     \
    SOFTWAVE_MEMBERS(T, fp8x4, kind, ON)                                                         \
    SOFTWAVE_FROM_FOUR(T, float, ON) SOFTWAVE_FROM_FOUR(T, double, ON)                           \
    SOFTWAVE_FROM_PAIRS(T, __half2, halfraw2_to_fp8x2, ON)                                       \
    SOFTWAVE_FROM_PAIRS(T, __hip_bfloat162, bfloat16raw2_to_fp8x2, ON)                           \
    ON operator float4() const {                                                                 \
      const float2 low = SOFTWAVE_FORMAT.to_floats(__x & 0xffff);                                \
      const float2 high = SOFTWAVE_FORMAT.to_floats(__x >> 16);                                  \
      return {low.x, low.y, high.x, high.y};                                                     \
    }                                                                                            \
  };

#define SOFTWAVE_TYPES(name, kind, ON, FROM_SHORT_ON)          \
  SOFTWAVE_SCALAR(__hip_fp8_##name, kind, ON, FROM_SHORT_ON)   \
  SOFTWAVE_PAIR(__hip_fp8x2_##name, kind, ON)                  \
  SOFTWAVE_QUAD(__hip_fp8x4_##name, kind, ON)

#if HIP_FP8_TYPE_OCP
SOFTWAVE_TYPES(e4m3, __HIP_E4M3, __HOST_DEVICE__, __HOST_DEVICE__)
SOFTWAVE_TYPES(e5m2, __HIP_E5M2, __HOST_DEVICE__, __HOST_DEVICE__)
#elif !defined(__HIPCC_RTC__)
// As in ROCm, device code can still make an e4m3, by way of a short, and then traps.
SOFTWAVE_TYPES(e4m3, __HIP_E4M3, __host__, __HOST_DEVICE__)
SOFTWAVE_TYPES(e5m2, __HIP_E5M2, __host__, __host__)
#endif
#if HIP_FP8_TYPE_FNUZ
SOFTWAVE_TYPES(e4m3_fnuz, __HIP_E4M3_FNUZ, __HOST_DEVICE__, __HOST_DEVICE__)
SOFTWAVE_TYPES(e5m2_fnuz, __HIP_E5M2_FNUZ, __HOST_DEVICE__, __HOST_DEVICE__)
#elif !defined(__HIPCC_RTC__)
SOFTWAVE_TYPES(e4m3_fnuz, __HIP_E4M3_FNUZ, __host__, __host__)
SOFTWAVE_TYPES(e5m2_fnuz, __HIP_E5M2_FNUZ, __host__, __host__)
#endif

#undef SOFTWAVE_CVT
#undef SOFTWAVE_FORMAT
#undef SOFTWAVE_FROM_FOUR
#undef SOFTWAVE_FROM_INTEGERS
#undef SOFTWAVE_FROM_PAIRS
#undef SOFTWAVE_MEMBERS
#undef SOFTWAVE_PAIR
#undef SOFTWAVE_QUAD
#undef SOFTWAVE_SCALAR
#undef SOFTWAVE_TO_INTEGER
#undef SOFTWAVE_TO_INTEGERS
#undef SOFTWAVE_TYPES
#endif
