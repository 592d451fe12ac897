// What the 4- and 6-bit floats share. They have no infinity and no NaN, and always saturate.
#pragma once
#include <hip/amd_detail/amd_hip_fp8.h>

// As in ROCm, conversions ignore it and round to nearest.
enum hipRoundMode { hipRoundNearest, hipRoundZero, hipRoundPosInf, hipRoundMinInf };

namespace __softwave {

struct mx_format : minifloat {
  unsigned sign;  // its bit

  __HOST_DEVICE__ mx_format(int exponent_bits, int fraction_bits)
      : minifloat{fraction_bits, (1 << (exponent_bits - 1)) - 1},
        sign(1 << (exponent_bits + fraction_bits)) {}

  // The sign is set as a bit: LLVM would fold a negation into a v_fma_mix, which loses -0.
  __HOST_DEVICE__ float decode(unsigned code) const {
    return same_bits<float>(same_bits<unsigned>(value_of(code % sign)) | (code & sign ? 1u << 31 : 0));
  }
  __HOST_DEVICE__ unsigned encode(float number) const {
    const unpacked value(number);
    const unsigned code = code_of(value);
    return (value.is_negative ? sign : 0) | (code < sign ? code : sign - 1);
  }
};

}  // namespace __softwave

// The functions for one width. `format` is an expression in `kind`, and a pair's second code is
// `step` bits up.
#define __SOFTWAVE_MX_NARROWING(fp, format, step, name, T, pair_name, Pair, number, low, high)   \
  __HOST_DEVICE__ static inline __hip_##fp##_storage_t __hip_cvt_##name##_to_##fp(               \
      T a, [[maybe_unused]] __hip_##fp##_interpretation_t kind, hipRoundMode) {                  \
    return format.encode(number);                                                                \
  }                                                                                              \
  __HOST_DEVICE__ static inline __hip_##fp##x2_storage_t __hip_cvt_##pair_name##_to_##fp##x2(    \
      Pair a, [[maybe_unused]] __hip_##fp##_interpretation_t kind, hipRoundMode) {               \
    return format.encode(low) | format.encode(high) << step;                                     \
  }
#define __SOFTWAVE_MX_FUNCTIONS(fp, format, step)                                                \
  __SOFTWAVE_MX_NARROWING(fp, format, step, float, float, float2, float2, a, a.x, a.y)           \
  __SOFTWAVE_MX_NARROWING(fp, format, step, double, double, double2, double2, a, a.x, a.y)       \
  __SOFTWAVE_MX_NARROWING(fp, format, step, halfraw, __half_raw, halfraw2, __half2_raw,          \
                          __half2float(a), __low2float(__half2(a)), __high2float(__half2(a)))    \
  __SOFTWAVE_MX_NARROWING(fp, format, step, bfloat16raw, __hip_bfloat16_raw, bfloat16raw2,       \
                          __hip_bfloat162_raw, __bfloat162float(a), __hip_bfloat162(a).x,        \
                          __hip_bfloat162(a).y)                                                  \
  __HOST_DEVICE__ static inline __half_raw __hip_cvt_##fp##_to_halfraw(                          \
      __hip_##fp##_storage_t code, [[maybe_unused]] __hip_##fp##_interpretation_t kind) {        \
    return __float2half(format.decode(code));                                                    \
  }                                                                                              \
  __HOST_DEVICE__ static inline __half2_raw __hip_cvt_##fp##x2_to_halfraw2(                      \
      __hip_##fp##x2_storage_t codes, [[maybe_unused]] __hip_##fp##_interpretation_t kind) {     \
    return __floats2half2_rn(format.decode(codes), format.decode(codes >> step));                \
  }

// The three types of one format. IN and OUT keep or drop the constructors and the conversions.
// Of two pairs, the one named `low` goes into the lower half.
#define __SOFTWAVE_MX_CVT(name, value, kind) __hip_cvt_##name(value, kind, hipRoundNearest)
#define __SOFTWAVE_MX_FROM(S, T, name, kind) \
  __HOST_DEVICE__ explicit S(T a) : __x(__SOFTWAVE_MX_CVT(name, a, kind)) {}
#define __SOFTWAVE_MX_FROM_INTEGERS(S, T)                  \
  __HOST_DEVICE__ explicit S(T a) : S(float(a)) {}         \
  __HOST_DEVICE__ explicit S(unsigned T a) : S(float(a)) {}
#define __SOFTWAVE_MX_JOIN(Two, step, low, high) __x(Two(low).__x | Two(high).__x << 2 * step)
#define __SOFTWAVE_MX_STRUCTS(fp, One, Two, Four, kind, step, first, second, IN, OUT)            \
  struct One {                                                                                   \
    __hip_##fp##_storage_t __x;                                                                  \
    __HOST_DEVICE__ One() = default;                                                             \
    IN(__SOFTWAVE_MX_FROM(One, float, float_to_##fp, kind)                                       \
       __SOFTWAVE_MX_FROM(One, double, double_to_##fp, kind)                                     \
       __SOFTWAVE_MX_FROM(One, __half, halfraw_to_##fp, kind)                                    \
       __SOFTWAVE_MX_FROM(One, __hip_bfloat16, bfloat16raw_to_##fp, kind)                        \
       __SOFTWAVE_MX_FROM_INTEGERS(One, short) __SOFTWAVE_MX_FROM_INTEGERS(One, int)             \
       __SOFTWAVE_MX_FROM_INTEGERS(One, long) __SOFTWAVE_MX_FROM_INTEGERS(One, long long))       \
    OUT(__HOST_DEVICE__ operator __half_raw() const {                                            \
          return __hip_cvt_##fp##_to_halfraw(__x, kind);                                         \
        }                                                                                        \
        __HOST_DEVICE__ operator float() const { return __half2float(operator __half_raw()); }   \
        __HOST_DEVICE__ operator double() const { return operator float(); }                     \
        __HOST_DEVICE__ operator __hip_bfloat16_raw() const {                                    \
          return __float2bfloat16(operator float());                                             \
        })                                                                                       \
  };                                                                                             \
  struct Two {                                                                                   \
    __hip_##fp##x2_storage_t __x;                                                                \
    __HOST_DEVICE__ Two() = default;                                                             \
    IN(__SOFTWAVE_MX_FROM(Two, float2, float2_to_##fp##x2, kind)                                 \
       __SOFTWAVE_MX_FROM(Two, double2, double2_to_##fp##x2, kind)                               \
       __SOFTWAVE_MX_FROM(Two, __half2, halfraw2_to_##fp##x2, kind)                              \
       __SOFTWAVE_MX_FROM(Two, __hip_bfloat162, bfloat16raw2_to_##fp##x2, kind))                 \
    OUT(__HOST_DEVICE__ operator __half2_raw() const {                                           \
          return __hip_cvt_##fp##x2_to_halfraw2(__x, kind);                                      \
        }                                                                                        \
        __HOST_DEVICE__ operator float2() const { return __half22float2(operator __half2_raw()); } \
        __HOST_DEVICE__ operator double2() const {                                               \
          return {operator float2().x, operator float2().y};                                     \
        }                                                                                        \
        __HOST_DEVICE__ operator __hip_bfloat162_raw() const {                                   \
          return __float22bfloat162_rn(operator float2());                                       \
        })                                                                                       \
  };                                                                                             \
  struct Four {                                                                                  \
    __hip_##fp##x4_storage_t __x;                                                                \
    __HOST_DEVICE__ Four() = default;                                                            \
    IN(__HOST_DEVICE__ explicit Four(float4 a)                                                   \
           : __SOFTWAVE_MX_JOIN(Two, step, float2(a.x, a.y), float2(a.z, a.w)) {}                \
       __HOST_DEVICE__ explicit Four(double4 a) : Four(float4(a.x, a.y, a.z, a.w)) {}            \
       __HOST_DEVICE__ explicit Four(__half2 first, __half2 second)                              \
           : __SOFTWAVE_MX_JOIN(Two, step, low, high) {}                                         \
       __HOST_DEVICE__ explicit Four(__hip_bfloat162 first, __hip_bfloat162 second)              \
           : __SOFTWAVE_MX_JOIN(Two, step, low, high) {})                                        \
    OUT(__HOST_DEVICE__ operator float4() const {                                                \
          const float2 a = __half22float2(__hip_cvt_##fp##x2_to_halfraw2(__x, kind));            \
          const float2 b = __half22float2(__hip_cvt_##fp##x2_to_halfraw2(__x >> 2 * step, kind)); \
          return {a.x, a.y, b.x, b.y};                                                           \
        }                                                                                        \
        __HOST_DEVICE__ operator double4() const {                                               \
          const float4 a = operator float4();                                                    \
          return {a.x, a.y, a.z, a.w};                                                           \
        })                                                                                       \
  };
#define __SOFTWAVE_MX_TYPES(fp, name, ...) \
  __SOFTWAVE_MX_STRUCTS(fp, __hip_##fp##_##name, __hip_##fp##x2_##name, __hip_##fp##x4_##name, __VA_ARGS__)
