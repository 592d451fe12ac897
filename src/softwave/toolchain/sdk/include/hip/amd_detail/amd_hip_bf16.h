// __hip_bfloat16 and __hip_bfloat162, by softwave. Overloads, qualifiers and results are those of
// ROCm 7.2, so what is marked "as in ROCm" is wrong on purpose.
#ifndef _HIP_INCLUDE_HIP_AMD_DETAIL_HIP_BF16_H_
#define _HIP_INCLUDE_HIP_AMD_DETAIL_HIP_BF16_H_

#ifndef __HIPCC_RTC__
#include <hip/amd_detail/amd_hip_common.h>
#include <hip/amd_detail/amd_hip_vector_types.h>
#include <hip/amd_detail/device_library_decls.h>
#include <hip/amd_detail/math_fwd.h>
#if __HIP_CLANG_ONLY__
#include <hip/amd_detail/amd_warp_functions.h>
#include <hip/amd_detail/amd_warp_sync_functions.h>
#endif

#include <climits>
#include <cmath>
#endif

#define HIPRT_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define HIPRT_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001)
#define HIPRT_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define HIPRT_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define HIPRT_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define HIPRT_NAN_BF16 __ushort_as_bfloat16(0x7fff)
#define HIPRT_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)

#define SOFTWAVE_BOTH __HOST_DEVICE__ static inline
#define SOFTWAVE_GPU __device__ static inline
#define SOFTWAVE_ONE __hip_bfloat16
#define SOFTWAVE_TWO __hip_bfloat162

typedef __bf16 __bf16_2 __attribute__((ext_vector_type(2)));
static_assert(sizeof(__bf16_2) == 4, "As in ROCm, hip_bf16.h needs clang.");
typedef struct { unsigned short x; } __hip_bfloat16_raw;
typedef struct alignas(4) { unsigned short x, y; } __hip_bfloat162_raw;

struct __hip_bfloat16 {
  __HOST_DEVICE__ __hip_bfloat16() = default;
  __HOST_DEVICE__ __hip_bfloat16(__bf16 value) : __x_bf16(value) {}
  __HOST_DEVICE__ constexpr __hip_bfloat16(const __hip_bfloat16_raw& raw) : __x(raw.x) {}
  __HOST_DEVICE__ constexpr operator bool() const { return __x_bf16 != 0.0f; }
  __HOST_DEVICE__ operator __hip_bfloat16_raw() const { return {__x}; }
  __HOST_DEVICE__ operator __hip_bfloat16_raw() const volatile { return {__x}; }

#define SOFTWAVE_ASSIGN(own, theirs) \
  __HOST_DEVICE__ own __hip_bfloat16& operator=(theirs __hip_bfloat16_raw& raw) own { \
    return __x = raw.x, *this; \
  }
  SOFTWAVE_ASSIGN(, const) SOFTWAVE_ASSIGN(volatile, const) SOFTWAVE_ASSIGN(volatile, const volatile)
#undef SOFTWAVE_ASSIGN

#define SOFTWAVE_FROM(T)                                                 \
  __HOST_DEVICE__ __hip_bfloat16(T value) : __x_bf16(__bf16(value)) {}   \
  __HOST_DEVICE__ __hip_bfloat16& operator=(T value) { return __x_bf16 = __bf16(value), *this; }
  SOFTWAVE_FROM(short) SOFTWAVE_FROM(unsigned short) SOFTWAVE_FROM(int) SOFTWAVE_FROM(unsigned)
  SOFTWAVE_FROM(float) SOFTWAVE_FROM(double)
#undef SOFTWAVE_FROM

#define SOFTWAVE_TO(T) __HOST_DEVICE__ operator T() const { return (T)__x_bf16; }
#define SOFTWAVE_TO_INTEGERS(T) SOFTWAVE_TO(signed T) SOFTWAVE_TO(unsigned T)
  SOFTWAVE_TO(__bf16) SOFTWAVE_TO(float) SOFTWAVE_TO(char) SOFTWAVE_TO_INTEGERS(char)
  SOFTWAVE_TO_INTEGERS(short) SOFTWAVE_TO_INTEGERS(int) SOFTWAVE_TO_INTEGERS(long)
  SOFTWAVE_TO_INTEGERS(long long)
#undef SOFTWAVE_TO_INTEGERS
#undef SOFTWAVE_TO

 protected:
  union {
    unsigned short __x;
    __bf16 __x_bf16;
  };
};

// As in ROCm, it is not trivially copyable, which also decides how it is passed.
struct __hip_bfloat162 {
  union {
    struct {
      __hip_bfloat16 x, y;
    };
    __bf16_2 __xy_bf162;
  };

  __HOST_DEVICE__ __hip_bfloat162() = default;
  __HOST_DEVICE__ constexpr __hip_bfloat162(const __hip_bfloat16& low, const __hip_bfloat16& high)
      : x(low), y(high) {}
  __HOST_DEVICE__ __hip_bfloat162(const __hip_bfloat162& other) : x(other.x), y(other.y) {}
  __HOST_DEVICE__ __hip_bfloat162(const __hip_bfloat162_raw& raw)
      : x(__hip_bfloat16_raw{raw.x}), y(__hip_bfloat16_raw{raw.y}) {}
  __HOST_DEVICE__ __hip_bfloat162(__bf16_2 both) : __xy_bf162(both) {}
  __HOST_DEVICE__ __hip_bfloat162& operator=(const __hip_bfloat162& other) {
    return x = other.x, y = other.y, *this;
  }
  __HOST_DEVICE__ __hip_bfloat162& operator=(const __hip_bfloat162_raw& raw) {
    return *this = __hip_bfloat162(raw);
  }
  __HOST_DEVICE__ __hip_bfloat162& operator=(__bf16_2 both) { return __xy_bf162 = both, *this; }
  __HOST_DEVICE__ operator __hip_bfloat162_raw() const {
    return {__hip_bfloat16_raw(x).x, __hip_bfloat16_raw(y).x};
  }
  __HOST_DEVICE__ operator float2() const { return {float(x), float(y)}; }
  __HOST_DEVICE__ operator __bf16_2() const { return __xy_bf162; }
};

SOFTWAVE_BOTH unsigned short __bfloat16_as_ushort(SOFTWAVE_ONE a) { return __hip_bfloat16_raw(a).x; }
SOFTWAVE_BOTH short __bfloat16_as_short(SOFTWAVE_ONE a) { return short(__bfloat16_as_ushort(a)); }
SOFTWAVE_BOTH SOFTWAVE_ONE __ushort_as_bfloat16(unsigned short a) { return __hip_bfloat16_raw{a}; }
SOFTWAVE_BOTH SOFTWAVE_ONE __short_as_bfloat16(short a) { return __ushort_as_bfloat16(a); }
SOFTWAVE_BOTH SOFTWAVE_ONE __int2bfloat16_rn(int a) { return a; }
SOFTWAVE_BOTH SOFTWAVE_ONE __float2bfloat16(float a) { return a; }
SOFTWAVE_BOTH SOFTWAVE_ONE __double2bfloat16(double a) { return a; }
SOFTWAVE_BOTH float __bfloat162float(SOFTWAVE_ONE a) { return a; }
SOFTWAVE_BOTH float2 __bfloat1622float2(SOFTWAVE_TWO a) { return a; }
SOFTWAVE_BOTH SOFTWAVE_TWO __float22bfloat162_rn(float2 a) { return {a.x, a.y}; }
SOFTWAVE_BOTH SOFTWAVE_TWO __bfloat162bfloat162(SOFTWAVE_ONE a) { return {a, a}; }
SOFTWAVE_BOTH SOFTWAVE_TWO __halves2bfloat162(SOFTWAVE_ONE a, SOFTWAVE_ONE b) { return {a, b}; }
SOFTWAVE_BOTH SOFTWAVE_TWO __lowhigh2highlow(SOFTWAVE_TWO a) { return {a.y, a.x}; }
#define SOFTWAVE_SIDE(side, at)                                                                \
  SOFTWAVE_BOTH float __##side##2float(SOFTWAVE_TWO a) { return a.at; }                        \
  SOFTWAVE_BOTH SOFTWAVE_ONE __##side##2bfloat16(SOFTWAVE_TWO a) { return a.at; }              \
  SOFTWAVE_BOTH SOFTWAVE_TWO __##side##2bfloat162(SOFTWAVE_TWO a) { return {a.at, a.at}; }     \
  SOFTWAVE_BOTH SOFTWAVE_TWO __##side##s2bfloat162(SOFTWAVE_TWO a, SOFTWAVE_TWO b) {           \
    return {a.at, b.at};                                                                       \
  }
SOFTWAVE_SIDE(low, x)
SOFTWAVE_SIDE(high, y)
#undef SOFTWAVE_SIDE

SOFTWAVE_BOTH SOFTWAVE_ONE __habs(SOFTWAVE_ONE a) {
  return __ushort_as_bfloat16(__bfloat16_as_ushort(a) & 0x7fff);
}
SOFTWAVE_BOTH SOFTWAVE_ONE __hneg(SOFTWAVE_ONE a) {
  return __ushort_as_bfloat16(__bfloat16_as_ushort(a) ^ 0x8000);
}
SOFTWAVE_BOTH bool __hisnan(SOFTWAVE_ONE a) { return __bfloat16_as_ushort(__habs(a)) > 0x7f80; }
SOFTWAVE_BOTH int __hisinf(SOFTWAVE_ONE a) { return __bfloat16_as_ushort(__habs(a)) == 0x7f80; }
SOFTWAVE_BOTH SOFTWAVE_TWO __habs2(SOFTWAVE_TWO a) { return {__habs(a.x), __habs(a.y)}; }
SOFTWAVE_BOTH SOFTWAVE_TWO __hneg2(SOFTWAVE_TWO a) { return {__hneg(a.x), __hneg(a.y)}; }

// The _rn forms never fuse with a neighbour.
#define SOFTWAVE_BINARY(name, pair_name, op, pragma)                                   \
  SOFTWAVE_BOTH SOFTWAVE_ONE name(SOFTWAVE_ONE a, SOFTWAVE_ONE b) {                    \
    pragma return __bf16(a) op __bf16(b);                                              \
  }                                                                                    \
  SOFTWAVE_BOTH SOFTWAVE_TWO pair_name(SOFTWAVE_TWO a, SOFTWAVE_TWO b) {               \
    pragma return a.__xy_bf162 op b.__xy_bf162;                                        \
  }
#define SOFTWAVE_OPERATOR(T, name, op)                                                 \
  SOFTWAVE_BOTH T operator op(const T& a, const T& b) { return name(a, b); }           \
  SOFTWAVE_BOTH T& operator op##=(T& a, const T& b) { return a = name(a, b); }
#define SOFTWAVE_ARITHMETIC(name, pair_name, op)                                       \
  SOFTWAVE_BINARY(name, pair_name, op, )                                               \
  SOFTWAVE_OPERATOR(SOFTWAVE_ONE, name, op) SOFTWAVE_OPERATOR(SOFTWAVE_TWO, pair_name, op)
#define SOFTWAVE_FUSIBLE(name, op)                                                     \
  SOFTWAVE_ARITHMETIC(name, name##2, op)                                               \
  SOFTWAVE_BINARY(name##_rn, name##2_rn, op, _Pragma("clang fp contract(off)"))
SOFTWAVE_FUSIBLE(__hadd, +)
SOFTWAVE_FUSIBLE(__hsub, -)
SOFTWAVE_FUSIBLE(__hmul, *)
SOFTWAVE_ARITHMETIC(__hdiv, __h2div, /)
#undef SOFTWAVE_FUSIBLE
#undef SOFTWAVE_ARITHMETIC
#undef SOFTWAVE_OPERATOR
#undef SOFTWAVE_BINARY

#define SOFTWAVE_UNARY_OPERATORS(T, negation, one)                        \
  SOFTWAVE_BOTH T operator+(const T& a) { return a; }                     \
  SOFTWAVE_BOTH T operator-(const T& a) { return negation(a); }           \
  SOFTWAVE_BOTH T& operator++(T& a) { return a += one; }                  \
  SOFTWAVE_BOTH T& operator--(T& a) { return a -= one; }                  \
  SOFTWAVE_BOTH T operator++(T& a, int) { T old = a; return ++a, old; }   \
  SOFTWAVE_BOTH T operator--(T& a, int) { T old = a; return --a, old; }
SOFTWAVE_UNARY_OPERATORS(SOFTWAVE_ONE, __hneg, HIPRT_ONE_BF16)
SOFTWAVE_UNARY_OPERATORS(SOFTWAVE_TWO, __hneg2, __bfloat162bfloat162(HIPRT_ONE_BF16))
#undef SOFTWAVE_UNARY_OPERATORS

SOFTWAVE_GPU SOFTWAVE_ONE __hfma(SOFTWAVE_ONE a, SOFTWAVE_ONE b, SOFTWAVE_ONE c) {
  return __builtin_elementwise_fma(__bf16(a), __bf16(b), __bf16(c));
}
SOFTWAVE_GPU SOFTWAVE_TWO __hfma2(SOFTWAVE_TWO a, SOFTWAVE_TWO b, SOFTWAVE_TWO c) {
  return __builtin_elementwise_fma(a.__xy_bf162, b.__xy_bf162, c.__xy_bf162);
}

namespace __softwave {
SOFTWAVE_BOTH SOFTWAVE_TWO bfloat_flags(bool low, bool high) {
  return {low ? HIPRT_ONE_BF16 : HIPRT_ZERO_BF16, high ? HIPRT_ONE_BF16 : HIPRT_ZERO_BF16};
}
}  // namespace __softwave

#define SOFTWAVE_TEST(name, test, joined)                                               \
  SOFTWAVE_BOTH bool __h##name(SOFTWAVE_ONE left, SOFTWAVE_ONE right) {                 \
    const __bf16 a = left, b = right;                                                   \
    return test;                                                                        \
  }                                                                                     \
  SOFTWAVE_BOTH bool __hb##name##2(SOFTWAVE_TWO a, SOFTWAVE_TWO b) {                    \
    return __h##name(a.x, b.x) joined __h##name(a.y, b.y);                              \
  }
#define SOFTWAVE_COMPARISON(name, op, high_is_stuck, of_pairs)                          \
  SOFTWAVE_TEST(name, a op b, &&)                                                       \
  SOFTWAVE_BOTH SOFTWAVE_TWO __h##name##2(SOFTWAVE_TWO a, SOFTWAVE_TWO b) {             \
    return __softwave::bfloat_flags(__h##name(a.x, b.x), high_is_stuck || __h##name(a.y, b.y)); \
  }                                                                                     \
  SOFTWAVE_BOTH bool operator op(const SOFTWAVE_ONE& a, const SOFTWAVE_ONE& b) {        \
    return __h##name(a, b);                                                             \
  }                                                                                     \
  SOFTWAVE_BOTH bool operator op(const SOFTWAVE_TWO& a, const SOFTWAVE_TWO& b) { return of_pairs; }
// As in ROCm, the high half of __hgt2 and __hisnan2 is always 1, and pairs are ordered by `a.x`.
SOFTWAVE_COMPARISON(eq, ==, false, __hbeq2(a, b))
SOFTWAVE_COMPARISON(ne, !=, false, !__hbeq2(a, b))
SOFTWAVE_COMPARISON(lt, <, false, __hblt2(__low2bfloat162(a), b))
SOFTWAVE_COMPARISON(le, <=, false, __hble2(__low2bfloat162(a), b))
SOFTWAVE_COMPARISON(gt, >, true, __hbgt2(__low2bfloat162(a), b))
SOFTWAVE_COMPARISON(ge, >=, false, __hbge2(__low2bfloat162(a), b))
SOFTWAVE_BOTH SOFTWAVE_TWO __hisnan2(SOFTWAVE_TWO a) {
  return __softwave::bfloat_flags(__hisnan(a.x), true);
}
SOFTWAVE_TEST(equ, !(a < b || a > b), &&)
SOFTWAVE_TEST(neu, a != b, ||)
SOFTWAVE_TEST(ltu, !(a >= b), &&)
SOFTWAVE_TEST(leu, !(a > b), &&)
SOFTWAVE_TEST(gtu, !(a <= b), &&)
SOFTWAVE_TEST(geu, !(a < b), &&)
#undef SOFTWAVE_COMPARISON
#undef SOFTWAVE_TEST

#define SOFTWAVE_EXTREME(name, op)                                          \
  SOFTWAVE_BOTH SOFTWAVE_ONE name(SOFTWAVE_ONE a, SOFTWAVE_ONE b) {         \
    if (__hisnan(b)) return __hisnan(a) ? HIPRT_NAN_BF16 : a;               \
    return !__hisnan(a) && a op b ? a : b;                                  \
  }                                                                         \
  SOFTWAVE_BOTH SOFTWAVE_TWO name##2(SOFTWAVE_TWO a, SOFTWAVE_TWO b) {      \
    return {name(a.x, b.x), name(a.y, b.y)};                                \
  }
SOFTWAVE_EXTREME(__hmax, >)
SOFTWAVE_EXTREME(__hmin, <)
#undef SOFTWAVE_EXTREME

#define SOFTWAVE_UNARY(name, of_float)                                                     \
  SOFTWAVE_GPU SOFTWAVE_ONE h##name(SOFTWAVE_ONE a) { return of_float(float(a)); }         \
  SOFTWAVE_GPU SOFTWAVE_TWO h2##name(SOFTWAVE_TWO a) { return {h##name(a.x), h##name(a.y)}; }
#define SOFTWAVE_BUILTIN(name) SOFTWAVE_UNARY(name, __builtin_elementwise_##name)
#define SOFTWAVE_OCML(name) SOFTWAVE_UNARY(name, __ocml_##name##_f32)
SOFTWAVE_UNARY(rcp, 1.0f /)
SOFTWAVE_BUILTIN(ceil) SOFTWAVE_BUILTIN(floor) SOFTWAVE_BUILTIN(rint) SOFTWAVE_BUILTIN(trunc)
SOFTWAVE_OCML(sin) SOFTWAVE_OCML(cos) SOFTWAVE_OCML(sqrt) SOFTWAVE_OCML(rsqrt)
SOFTWAVE_OCML(exp) SOFTWAVE_OCML(exp2) SOFTWAVE_OCML(exp10)
SOFTWAVE_OCML(log) SOFTWAVE_OCML(log2) SOFTWAVE_OCML(log10)
#undef SOFTWAVE_OCML
#undef SOFTWAVE_BUILTIN
#undef SOFTWAVE_UNARY

#if defined(__clang__) && defined(__HIP__)
#include <hip/softwave/packed_atomics.h>

SOFTWAVE_GPU SOFTWAVE_TWO unsafeAtomicAdd(SOFTWAVE_TWO* address, SOFTWAVE_TWO value) {
#if __has_builtin(__builtin_amdgcn_flat_atomic_fadd_v2bf16)
  typedef short Bits __attribute__((ext_vector_type(2)));
  return (__bf16_2)__builtin_amdgcn_flat_atomic_fadd_v2bf16((Bits*)address, (Bits)value.__xy_bf162);
#else
  return __softwave::add_by_exchange(address, value.__xy_bf162);
#endif
}
SOFTWAVE_GPU SOFTWAVE_ONE unsafeAtomicAdd(SOFTWAVE_ONE* address, SOFTWAVE_ONE value) {
  return __softwave::add_within_pair<SOFTWAVE_TWO>(address, value, HIPRT_ZERO_BF16);
}

#ifdef HIP_DISABLE_WARP_SYNC_BUILTINS
#define SOFTWAVE_MASKED(name, Lane)
#else
#define SOFTWAVE_MASKED(name, Lane)                                                            \
  SOFTWAVE_GPU SOFTWAVE_ONE name(unsigned long long mask, SOFTWAVE_ONE value, Lane lane,       \
                                 int width = warpSize) {                                       \
    return __ushort_as_bfloat16(name(mask, __bfloat16_as_ushort(value), lane, width));         \
  }                                                                                            \
  SOFTWAVE_GPU SOFTWAVE_TWO name(unsigned long long mask, SOFTWAVE_TWO value, Lane lane,       \
                                 int width = warpSize) {                                       \
    const unsigned bits = __builtin_bit_cast(unsigned, value.__xy_bf162);                      \
    return __builtin_bit_cast(__bf16_2, name(mask, bits, lane, width));                        \
  }
#endif
#define SOFTWAVE_SHUFFLE(name, Lane)                                                           \
  SOFTWAVE_GPU SOFTWAVE_ONE name(__attribute__((maybe_undef)) SOFTWAVE_ONE value, Lane lane,   \
                                 int width = warpSize) {                                       \
    return __ushort_as_bfloat16(name(int(__bfloat16_as_ushort(value)), lane, width));          \
  }                                                                                            \
  SOFTWAVE_MASKED(name##_sync, Lane)
SOFTWAVE_SHUFFLE(__shfl, int)
SOFTWAVE_SHUFFLE(__shfl_xor, int)
SOFTWAVE_SHUFFLE(__shfl_up, unsigned)
SOFTWAVE_SHUFFLE(__shfl_down, unsigned)
#undef SOFTWAVE_SHUFFLE
#undef SOFTWAVE_MASKED
#endif

#undef SOFTWAVE_BOTH
#undef SOFTWAVE_GPU
#undef SOFTWAVE_ONE
#undef SOFTWAVE_TWO
#endif
