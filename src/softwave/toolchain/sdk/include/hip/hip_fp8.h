// Eight-bit floats, in the OCP formats of RDNA 4 and the FNUZ formats of CDNA 3.
// Any GPU and the host can convert all four; a chip uses its own instructions for its own two.
#pragma once
#ifndef __HIPCC_RTC__
#include <hip/hip_runtime.h>
#endif
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <hip/softwave/narrow_floats.h>

#if defined(__gfx942__)
#define HIP_FP8_TYPE_OCP 0
#define HIP_FP8_TYPE_FNUZ 1
#elif defined(__gfx950__) || defined(__gfx1200__) || defined(__gfx1201__)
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

struct fp8_format {
  bool is_fnuz;  // no infinities and no -0, whose code is the one NaN
  int fraction_bits;
  int bias;
  unsigned largest_code;

  __SOFTWAVE_EVERYWHERE constexpr fp8_format(__hip_fp8_interpretation_t kind)
      : is_fnuz(kind >= __HIP_E4M3_FNUZ),
        fraction_bits(kind % 2 ? 2 : 3),
        bias((kind % 2 ? 15 : 7) + is_fnuz),
        largest_code(is_fnuz ? 0x7f : kind % 2 ? 0x7b : 0x7e) {}

  __SOFTWAVE_EVERYWHERE float magnitude(unsigned code) const {
    const int exponent = code >> fraction_bits, one = 1 << fraction_bits;
    const int steps = code % one + (exponent ? one : 0);
    return __builtin_ldexpf(steps, (exponent ? exponent : 1) - bias - fraction_bits);
  }

  __SOFTWAVE_EVERYWHERE float decode(unsigned code) const {
#if HIP_FP8_CVT_FAST_PATH
    if (is_fnuz == HIP_FP8_TYPE_FNUZ) {
      return fraction_bits == 3 ? __builtin_amdgcn_cvt_f32_fp8(code, 0)
                                : __builtin_amdgcn_cvt_f32_bf8(code, 0);
    }
#endif
    const unsigned rest = code & 0x7f;
    unsigned bits = same_bits<unsigned>(magnitude(rest));
    if (is_fnuz ? code == 0x80 : rest > largest_code) bits = rest == 0x7c ? 0x7f800000 : 0x7fc00000;
    return same_bits<float>(bits | (code & 0x80) << 24);
  }

  // Rounds once, to nearest even.
  __SOFTWAVE_EVERYWHERE unsigned encode(double value, bool saturate) const {
    const unsigned long long bits = same_bits<unsigned long long>(value);
    const unsigned sign = bits >> 63 << 7;
    const int exponent = int(bits >> 52 & 0x7ff) - 1023;
    const bool is_finite = exponent != 1024;
    if (!is_finite && (is_fnuz || bits << 12)) return is_fnuz ? 0x80 : sign | 0x7f;
    const int binade = exponent + bias < 1 ? 1 - bias : exponent;
    unsigned code = 0x100;
    if (is_finite) {
      const double steps = __builtin_ldexp(__builtin_fabs(value), fraction_bits - binade);
      code = ((binade + bias - 1) << fraction_bits) + unsigned(__builtin_rint(steps));
    }
    if (code <= largest_code) return is_fnuz && !code ? 0 : sign | code;
    if (saturate) return sign | largest_code;
    return is_fnuz ? 0x80 : sign | (largest_code + 1);
  }

  __SOFTWAVE_EVERYWHERE unsigned encode(float value, bool saturate) const {
#if HIP_FP8_CVT_FAST_PATH
    if (is_fnuz == HIP_FP8_TYPE_FNUZ) {
      const float largest = magnitude(largest_code);
      if (saturate && __builtin_isfinite(value)) {
        value = __builtin_amdgcn_fmed3f(value, largest, -largest);
      }
      return 0xff & (fraction_bits == 3 ? __builtin_amdgcn_cvt_pk_fp8_f32(value, value, 0, false)
                                        : __builtin_amdgcn_cvt_pk_bf8_f32(value, value, 0, false));
    }
#endif
    return encode(double(value), saturate);
  }
};

template <typename Integer> __SOFTWAVE_EVERYWHERE inline Integer clamped_integer(float value) {
  constexpr bool is_signed = Integer(-1) < 0;
  constexpr Integer highest = ~0ull >> (64 - 8 * sizeof(Integer) + is_signed);
  constexpr Integer lowest = is_signed ? -highest - 1 : 0;
  if (value != value) return 0;
  return value >= float(highest) ? highest : value <= float(lowest) ? lowest : Integer(value);
}

}  // namespace __softwave

#define SOFTWAVE_TO_FP8(name, pair_name, T, Pair, as_number, low, high)                          \
  __SOFTWAVE_EVERYWHERE inline __hip_fp8_storage_t __hip_cvt_##name##_to_fp8(                    \
      T value, __hip_saturation_t saturation, __hip_fp8_interpretation_t kind) {                 \
    return __softwave::fp8_format(kind).encode(as_number, saturation == __HIP_SATFINITE);        \
  }                                                                                              \
  __SOFTWAVE_EVERYWHERE inline __hip_fp8x2_storage_t __hip_cvt_##pair_name##_to_fp8x2(           \
      Pair pair, __hip_saturation_t saturation, __hip_fp8_interpretation_t kind) {               \
    return __hip_cvt_##name##_to_fp8(low, saturation, kind) |                                    \
           __hip_cvt_##name##_to_fp8(high, saturation, kind) << 8;                               \
  }
SOFTWAVE_TO_FP8(float, float2, float, float2, value, pair.x, pair.y)
SOFTWAVE_TO_FP8(double, double2, double, double2, value, pair.x, pair.y)
SOFTWAVE_TO_FP8(halfraw, halfraw2, __half_raw, __half2_raw, __half2float(value),
                __softwave::same_bits<__half_raw>(pair.x), __softwave::same_bits<__half_raw>(pair.y))
SOFTWAVE_TO_FP8(bfloat16raw, bfloat16raw2, __hip_bfloat16_raw, __hip_bfloat162_raw,
                __bfloat162float(value), __hip_bfloat16_raw{pair.x}, __hip_bfloat16_raw{pair.y})
#undef SOFTWAVE_TO_FP8

__SOFTWAVE_EVERYWHERE inline __half_raw __hip_cvt_fp8_to_halfraw(__hip_fp8_storage_t code,
                                                                 __hip_fp8_interpretation_t kind) {
  return __float2half(__softwave::fp8_format(kind).decode(code));
}

__SOFTWAVE_EVERYWHERE inline __half2_raw __hip_cvt_fp8x2_to_halfraw2(
    __hip_fp8x2_storage_t codes, __hip_fp8_interpretation_t kind) {
  return __half2(__half(__hip_cvt_fp8_to_halfraw(codes & 0xff, kind)),
                 __half(__hip_cvt_fp8_to_halfraw(codes >> 8, kind)));
}

namespace __softwave {

template <__hip_fp8_interpretation_t Kind, typename Storage> struct fp8_codes {
  Storage __x;
  static constexpr __hip_saturation_t __default_saturation = __HIP_SATFINITE;
  static constexpr __hip_fp8_interpretation_t __default_interpret = Kind;
  static constexpr unsigned __wm = Kind % 2 ? 2 : 3, __we = 7 - __wm;

 protected:
  template <typename T> __SOFTWAVE_EVERYWHERE static unsigned pack(T value) {
    return fp8_format(Kind).encode(value, true);
  }
  template <typename T, typename... Rest>
  __SOFTWAVE_EVERYWHERE static unsigned pack(T first, Rest... rest) {
    return pack(first) | pack(rest...) << 8;
  }
  __SOFTWAVE_EVERYWHERE float at(int index) const {
    return fp8_format(Kind).decode(__x >> 8 * index & 0xff);
  }
};

template <__hip_fp8_interpretation_t Kind> struct fp8 : fp8_codes<Kind, __hip_fp8_storage_t> {
  fp8() = default;
  __SOFTWAVE_EVERYWHERE fp8(float value) { this->__x = this->pack(value); }
  __SOFTWAVE_EVERYWHERE fp8(double value) { this->__x = this->pack(value); }
  __SOFTWAVE_EVERYWHERE fp8(__half value) : fp8(__half2float(value)) {}
  __SOFTWAVE_EVERYWHERE fp8(__hip_bfloat16 value) : fp8(__bfloat162float(value)) {}
  __SOFTWAVE_EVERYWHERE operator float() const { return this->at(0); }
  __SOFTWAVE_EVERYWHERE operator double() const { return this->at(0); }
  __SOFTWAVE_EVERYWHERE operator __half() const { return __float2half(this->at(0)); }
  __SOFTWAVE_EVERYWHERE operator __hip_bfloat16() const { return __float2bfloat16(this->at(0)); }
  __SOFTWAVE_EVERYWHERE operator bool() const { return this->at(0) != 0; }
#define SOFTWAVE_INTEGER(T)                                 \
  __SOFTWAVE_EVERYWHERE fp8(T value) : fp8(float(value)) {} \
  __SOFTWAVE_EVERYWHERE operator T() const { return clamped_integer<T>(this->at(0)); }
  SOFTWAVE_INTEGER(char)
  SOFTWAVE_INTEGER(signed char)
  SOFTWAVE_INTEGER(unsigned char)
  SOFTWAVE_INTEGER(short)
  SOFTWAVE_INTEGER(unsigned short)
  SOFTWAVE_INTEGER(int)
  SOFTWAVE_INTEGER(unsigned)
  SOFTWAVE_INTEGER(long)
  SOFTWAVE_INTEGER(unsigned long)
  SOFTWAVE_INTEGER(long long)
  SOFTWAVE_INTEGER(unsigned long long)
#undef SOFTWAVE_INTEGER
};

template <__hip_fp8_interpretation_t Kind> struct fp8x2 : fp8_codes<Kind, __hip_fp8x2_storage_t> {
  fp8x2() = default;
  __SOFTWAVE_EVERYWHERE fp8x2(float2 v) { this->__x = this->pack(v.x, v.y); }
  __SOFTWAVE_EVERYWHERE fp8x2(double2 v) { this->__x = this->pack(v.x, v.y); }
  __SOFTWAVE_EVERYWHERE fp8x2(__half2 v) {
    this->__x = __hip_cvt_halfraw2_to_fp8x2(v, __HIP_SATFINITE, Kind);
  }
  __SOFTWAVE_EVERYWHERE fp8x2(__hip_bfloat162 v) : fp8x2(__bfloat1622float2(v)) {}
  __SOFTWAVE_EVERYWHERE operator float2() const { return float2(this->at(0), this->at(1)); }
  __SOFTWAVE_EVERYWHERE operator __half2() const {
    return __hip_cvt_fp8x2_to_halfraw2(this->__x, Kind);
  }
};

template <__hip_fp8_interpretation_t Kind> struct fp8x4 : fp8_codes<Kind, __hip_fp8x4_storage_t> {
  fp8x4() = default;
  __SOFTWAVE_EVERYWHERE fp8x4(float4 v) { this->__x = this->pack(v.x, v.y, v.z, v.w); }
  __SOFTWAVE_EVERYWHERE fp8x4(double4 v) { this->__x = this->pack(v.x, v.y, v.z, v.w); }
  __SOFTWAVE_EVERYWHERE fp8x4(__half2 low, __half2 high) { join(low, high); }
  __SOFTWAVE_EVERYWHERE fp8x4(__hip_bfloat162 low, __hip_bfloat162 high) { join(low, high); }
  __SOFTWAVE_EVERYWHERE operator float4() const {
    return float4(this->at(0), this->at(1), this->at(2), this->at(3));
  }

 private:
  __SOFTWAVE_EVERYWHERE void join(fp8x2<Kind> low, fp8x2<Kind> high) {
    this->__x = low.__x | unsigned{high.__x} << 16;
  }
};

}  // namespace __softwave

// Structs and not aliases, because the names appear in kernels' symbols.
#define SOFTWAVE_FP8_TYPES(name, kind)                                        \
  struct __hip_fp8_##name : __softwave::fp8<kind> { using fp8::fp8; };        \
  struct __hip_fp8x2_##name : __softwave::fp8x2<kind> { using fp8x2::fp8x2; }; \
  struct __hip_fp8x4_##name : __softwave::fp8x4<kind> { using fp8x4::fp8x4; };
SOFTWAVE_FP8_TYPES(e4m3, __HIP_E4M3)
SOFTWAVE_FP8_TYPES(e5m2, __HIP_E5M2)
SOFTWAVE_FP8_TYPES(e4m3_fnuz, __HIP_E4M3_FNUZ)
SOFTWAVE_FP8_TYPES(e5m2_fnuz, __HIP_E5M2_FNUZ)
#undef SOFTWAVE_FP8_TYPES
