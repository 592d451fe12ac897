// __half and __half2 outside HIP sources, by softwave. They only store and convert.
#pragma once

struct __half_raw {
  unsigned short x;
};

struct __half2_raw {
  unsigned short x, y;
};

#ifdef __cplusplus
#include <hip/softwave/minifloat.h>

#include <cstring>

namespace __softwave {

inline __half_raw narrow(unpacked value, rounding if_positive, rounding if_negative) {
  if (value.is_nan()) return {0x7fff};
  const rounding mode = value.is_negative ? if_negative : if_positive;
  const unsigned limit = mode == toward_zero && value.is_finite() ? 0x7bff : 0x7c00;
  const unsigned code = minifloat{10, 15}.code_of(value, mode);
  return {static_cast<unsigned short>(value.is_negative << 15 | (code < limit ? code : limit))};
}

inline float widen(unsigned bits) {
  const unsigned code = bits & 0x7fff;
  if (code > 0x7c00) return same_bits<float>(0x7fffffff);
  const float size = code < 0x7c00 ? minifloat{10, 15}.value_of(code) : same_bits<float>(0xff << 23);
  return bits >> 15 ? -size : size;
}

}  // namespace __softwave

struct __half {
  __half() = default;
  __half(const __half_raw& raw) : __x(raw.x) {}
  __half& operator=(const __half_raw& raw) { return *this = __half(raw); }
  operator __half_raw() const { return {__x}; }
  operator float() const { return __softwave::widen(__x); }
#ifndef __HIP_NO_HALF_CONVERSIONS__
  __half(float value)
      : __half(__softwave::narrow(value, __softwave::to_nearest_even, __softwave::to_nearest_even)) {}
  __half(double value) : __half(float(value)) {}
  __half& operator=(float value) { return *this = __half(value); }
  __half& operator=(double value) { return *this = __half(value); }
#endif

 protected:
  unsigned short __x;
};

struct __half2 {
  __half x, y;

  __half2() = default;
  __half2(const __half& low, const __half& high) : x(low), y(high) {}
  __half2(const __half2_raw& raw) : x(__half_raw{raw.x}), y(__half_raw{raw.y}) {}
  __half2& operator=(const __half2_raw& raw) { return *this = __half2(raw); }
  operator __half2_raw() const { return __softwave::same_bits<__half2_raw>(*this); }
};

#define SOFTWAVE_NARROWING(name, if_positive, if_negative)                              \
  inline __half name(float value) {                                                     \
    return __softwave::narrow(value, __softwave::if_positive, __softwave::if_negative); \
  }
SOFTWAVE_NARROWING(__float2half, to_nearest_even, to_nearest_even)
SOFTWAVE_NARROWING(__float2half_rn, to_nearest_even, to_nearest_even)
SOFTWAVE_NARROWING(__float2half_rz, toward_zero, toward_zero)
SOFTWAVE_NARROWING(__float2half_rd, toward_zero, away_from_zero)
SOFTWAVE_NARROWING(__float2half_ru, away_from_zero, toward_zero)
#undef SOFTWAVE_NARROWING

inline __half2 __floats2half2_rn(float a, float b) { return {__float2half(a), __float2half(b)}; }
inline __half2 __float2half2_rn(float a) { return __floats2half2_rn(a, a); }
inline float __half2float(__half a) { return a; }
inline float __low2float(__half2 a) { return a.x; }
inline float __high2float(__half2 a) { return a.y; }
// As in ROCm, both are the low half.
inline float2 __half22float2(__half2 a) { return float2{__low2float(a), __low2float(a)}; }
#endif
