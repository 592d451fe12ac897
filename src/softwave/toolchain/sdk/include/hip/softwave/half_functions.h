// The functions of __half and __half2, as HIP sources see them.
#pragma once
#ifndef __HIPCC_RTC__
#include <hip/amd_detail/amd_device_functions.h>
#include <hip/amd_detail/hip_fp16_math_fwd.h>
#endif
#include <hip/softwave/packed_atomics.h>

#define SOFTWAVE_BOTH __HOST_DEVICE__ inline
#define SOFTWAVE_GPU __device__ inline

// These work where __HIP_NO_HALF_CONVERSIONS__ has removed the constructors.
namespace __softwave {
SOFTWAVE_BOTH _Float16 native(__half value) { return __half_raw(value).data; }
SOFTWAVE_BOTH __half wrap(_Float16 value) { return __half_raw{value}; }
}  // namespace __softwave
#define SOFTWAVE_IN(value) __softwave::native(value)
#define SOFTWAVE_OUT(value) __softwave::wrap(_Float16(value))

SOFTWAVE_BOTH unsigned short __half_as_ushort(__half a) { return __half_raw(a).x; }
SOFTWAVE_BOTH short __half_as_short(__half a) { return short(__half_as_ushort(a)); }
SOFTWAVE_BOTH __half __ushort_as_half(unsigned short bits) {
  return __softwave::wrap(__builtin_bit_cast(_Float16, bits));
}
SOFTWAVE_BOTH __half __short_as_half(short bits) { return __ushort_as_half(bits); }

SOFTWAVE_BOTH __half2 make_half2(__half a, __half b) { return {a, b}; }
SOFTWAVE_BOTH __half2 __halves2half2(__half a, __half b) { return {a, b}; }
SOFTWAVE_BOTH __half2 __half2half2(__half a) { return {a, a}; }
SOFTWAVE_BOTH __half2 __lowhigh2highlow(__half2 a) { return _Float16_2(a.data.yx); }
#define SOFTWAVE_SIDE(side, at)                                                         \
  SOFTWAVE_BOTH __half __##side##2half(__half2 a) { return SOFTWAVE_OUT(a.data.at); }   \
  SOFTWAVE_BOTH float __##side##2float(__half2 a) { return a.data.at; }                 \
  SOFTWAVE_BOTH __half2 __##side##s2half2(__half2 a, __half2 b) {                       \
    return _Float16_2{a.data.at, b.data.at};                                            \
  }                                                                                     \
  SOFTWAVE_BOTH __half2 __##side##2half2(__half2 a) { return __##side##s2half2(a, a); }
SOFTWAVE_SIDE(low, x)
SOFTWAVE_SIDE(high, y)
#undef SOFTWAVE_SIDE

SOFTWAVE_BOTH float __half2float(__half a) { return SOFTWAVE_IN(a); }
SOFTWAVE_BOTH float2 __half22float2(__half2 a) { return {__low2float(a), __high2float(a)}; }
SOFTWAVE_BOTH __half __float2half(float a) { return SOFTWAVE_OUT(a); }
SOFTWAVE_BOTH __half __float2half_rn(float a) { return SOFTWAVE_OUT(a); }
SOFTWAVE_BOTH __half2 __floats2half2_rn(float a, float b) {
  return _Float16_2{_Float16(a), _Float16(b)};
}
SOFTWAVE_BOTH __half2 __float2half2_rn(float a) { return __floats2half2_rn(a, a); }
SOFTWAVE_BOTH __half2 __float22half2_rn(float2 a) { return __floats2half2_rn(a.x, a.y); }
SOFTWAVE_GPU __half __float2half_rz(float a) { return SOFTWAVE_OUT(__ocml_cvtrtz_f16_f32(a)); }
SOFTWAVE_GPU __half __float2half_rd(float a) { return SOFTWAVE_OUT(__ocml_cvtrtn_f16_f32(a)); }
SOFTWAVE_GPU __half __float2half_ru(float a) { return SOFTWAVE_OUT(__ocml_cvtrtp_f16_f32(a)); }
#ifndef __HIPCC_RTC__
// As in ROCm, the host rounds to nearest whatever the name says.
__host__ inline __half __float2half_rz(float a) { return SOFTWAVE_OUT(a); }
__host__ inline __half __float2half_rd(float a) { return SOFTWAVE_OUT(a); }
__host__ inline __half __float2half_ru(float a) { return SOFTWAVE_OUT(a); }
#endif

// As in ROCm, these ignore their suffix: they truncate to an integer, and round to the nearest half.
#define SOFTWAVE_ROUNDING(name, T, mode, FROM_INTEGER_ON)                             \
  SOFTWAVE_GPU T __half2##name##_##mode(__half a) { return (T)SOFTWAVE_IN(a); }       \
  FROM_INTEGER_ON __half __##name##2half_##mode(T a) { return SOFTWAVE_OUT(a); }
#define SOFTWAVE_INTEGER(name, T, NEAREST_ON)                                         \
  SOFTWAVE_ROUNDING(name, T, rn, NEAREST_ON)                                          \
  SOFTWAVE_ROUNDING(name, T, rz, SOFTWAVE_GPU)                                        \
  SOFTWAVE_ROUNDING(name, T, rd, SOFTWAVE_GPU)                                        \
  SOFTWAVE_ROUNDING(name, T, ru, SOFTWAVE_GPU)
SOFTWAVE_INTEGER(short, short, SOFTWAVE_GPU)
SOFTWAVE_INTEGER(int, int, SOFTWAVE_BOTH)
SOFTWAVE_INTEGER(ll, long long, SOFTWAVE_GPU)
SOFTWAVE_INTEGER(ushort, unsigned short, SOFTWAVE_GPU)
SOFTWAVE_INTEGER(uint, unsigned, SOFTWAVE_GPU)
SOFTWAVE_INTEGER(ull, unsigned long long, SOFTWAVE_GPU)
#undef SOFTWAVE_INTEGER
#undef SOFTWAVE_ROUNDING

#define SOFTWAVE_LOAD(name)                                                \
  SOFTWAVE_GPU __half name(const __half* address) { return *address; }     \
  SOFTWAVE_BOTH __half2 name(const __half2* address) { return *address; }
SOFTWAVE_LOAD(__ldg)
SOFTWAVE_LOAD(__ldca)
SOFTWAVE_LOAD(__ldcg)
SOFTWAVE_LOAD(__ldcs)
#undef SOFTWAVE_LOAD

// A vector's comparison gives -1 for true. As in ROCm, __hb*u2 are the ordered comparisons.
#define SOFTWAVE_TEST(name, test)                                          \
  SOFTWAVE_BOTH bool __h##name(__half left, __half right) {                \
    const _Float16 a = SOFTWAVE_IN(left), b = SOFTWAVE_IN(right);          \
    return test;                                                           \
  }                                                                        \
  SOFTWAVE_BOTH __half2 __h##name##2(__half2 left, __half2 right) {        \
    const _Float16_2 a = left.data, b = right.data;                        \
    return __builtin_convertvector(-(test), _Float16_2);                   \
  }
#define SOFTWAVE_COMPARISON(name, op, unordered)                           \
  SOFTWAVE_TEST(name, a op b)                                              \
  SOFTWAVE_TEST(name##u, unordered)                                        \
  SOFTWAVE_BOTH bool __hb##name##2(__half2 a, __half2 b) {                 \
    return __softwave::all_of(a.data op b.data);                           \
  }                                                                        \
  SOFTWAVE_BOTH bool __hb##name##u2(__half2 a, __half2 b) { return __hb##name##2(a, b); }
SOFTWAVE_COMPARISON(eq, ==, !(a < b || a > b))
SOFTWAVE_COMPARISON(ne, !=, a != b)
SOFTWAVE_COMPARISON(lt, <, !(a >= b))
SOFTWAVE_COMPARISON(le, <=, !(a > b))
SOFTWAVE_COMPARISON(gt, >, !(a <= b))
SOFTWAVE_COMPARISON(ge, >=, !(a < b))
#undef SOFTWAVE_COMPARISON
#undef SOFTWAVE_TEST

SOFTWAVE_BOTH __half __habs(__half a) { return __ushort_as_half(__half_as_ushort(a) & 0x7fff); }
SOFTWAVE_BOTH __half __hneg(__half a) { return SOFTWAVE_OUT(-SOFTWAVE_IN(a)); }
SOFTWAVE_BOTH bool __hisnan(__half a) { return __half_as_ushort(__habs(a)) > 0x7c00; }
SOFTWAVE_BOTH bool __hisinf(__half a) { return __half_as_ushort(__habs(a)) == 0x7c00; }
SOFTWAVE_BOTH __half2 __habs2(__half2 a) { return {__habs(a.x), __habs(a.y)}; }
SOFTWAVE_BOTH __half2 __hneg2(__half2 a) { return -a.data; }
SOFTWAVE_BOTH __half2 __hisnan2(__half2 a) {
  return _Float16_2{_Float16(__hisnan(a.x)), _Float16(__hisnan(a.y))};
}
SOFTWAVE_GPU __half2 __hisinf2(__half2 a) {
  return __builtin_convertvector(__ocml_isinf_2f16(a.data), _Float16_2);
}

#define SOFTWAVE_EXTREME(name, if_greater, otherwise)                                \
  SOFTWAVE_BOTH __half name(__half a, __half b) {                                    \
    if (__hisnan(a)) return __hisnan(b) ? HIPRT_NAN_FP16 : b;                        \
    return __hisnan(b) ? a : __hgt(a, b) ? if_greater : otherwise;                   \
  }                                                                                  \
  SOFTWAVE_BOTH __half name##_nan(__half a, __half b) {                              \
    return __hisnan(a) ? a : __hisnan(b) ? b : name(a, b);                           \
  }
SOFTWAVE_EXTREME(__hmax, a, b)
SOFTWAVE_EXTREME(__hmin, b, a)
#undef SOFTWAVE_EXTREME

SOFTWAVE_GPU __half __clamp_01(__half a) {
  return SOFTWAVE_IN(a) < 0 ? HIPRT_ZERO_FP16 : SOFTWAVE_IN(a) > 1 ? HIPRT_ONE_FP16 : a;
}

namespace __softwave {
SOFTWAVE_GPU __half2 saturated(__half2 a) { return {__clamp_01(a.x), __clamp_01(a.y)}; }
}  // namespace __softwave

// The _rn forms never fuse with a neighbour.
#define SOFTWAVE_BINARY(name, pair_name, op, pragma)                                          \
  SOFTWAVE_BOTH __half name(__half a, __half b) {                                             \
    pragma return SOFTWAVE_OUT(SOFTWAVE_IN(a) op SOFTWAVE_IN(b));                             \
  }                                                                                           \
  SOFTWAVE_BOTH __half2 pair_name(__half2 a, __half2 b) { pragma return a.data op b.data; }
#define SOFTWAVE_FUSIBLE(name, op)                                                            \
  SOFTWAVE_BINARY(name, name##2, op, )                                                        \
  SOFTWAVE_BINARY(name##_rn, name##2_rn, op, _Pragma("clang fp contract(off)"))               \
  SOFTWAVE_BOTH __half name##_sat(__half a, __half b) { return __clamp_01(name(a, b)); }      \
  SOFTWAVE_BOTH __half2 name##2_sat(__half2 a, __half2 b) {                                   \
    return __softwave::saturated(name##2(a, b));                                              \
  }
SOFTWAVE_FUSIBLE(__hadd, +)
SOFTWAVE_FUSIBLE(__hsub, -)
SOFTWAVE_FUSIBLE(__hmul, *)
SOFTWAVE_BINARY(__hdiv, __h2div, /, )
#undef SOFTWAVE_FUSIBLE
#undef SOFTWAVE_BINARY

SOFTWAVE_GPU __half __hfma(__half a, __half b, __half c) {
  return SOFTWAVE_OUT(__ocml_fma_f16(SOFTWAVE_IN(a), SOFTWAVE_IN(b), SOFTWAVE_IN(c)));
}
SOFTWAVE_GPU __half2 __hfma2(__half2 a, __half2 b, __half2 c) {
  return __ocml_fma_2f16(a.data, b.data, c.data);
}
SOFTWAVE_GPU __half __hfma_sat(__half a, __half b, __half c) { return __clamp_01(__hfma(a, b, c)); }
SOFTWAVE_GPU __half2 __hfma2_sat(__half2 a, __half2 b, __half2 c) {
  return __softwave::saturated(__hfma2(a, b, c));
}
SOFTWAVE_GPU float amd_mixed_dot(__half2 a, __half2 b, float sum, bool saturate) {
  return __ockl_fdot2(a.data, b.data, sum, saturate);
}

#define SOFTWAVE_UNARY(name, of_one, of_two)                                               \
  SOFTWAVE_GPU __half h##name(__half a) { return SOFTWAVE_OUT(of_one(SOFTWAVE_IN(a))); }   \
  SOFTWAVE_GPU __half2 h2##name(__half2 a) { return of_two(a.data); }
#define SOFTWAVE_BUILTIN(name) \
  SOFTWAVE_UNARY(name, __builtin_elementwise_##name, __builtin_elementwise_##name)
#define SOFTWAVE_OCML(name) SOFTWAVE_UNARY(name, __ocml_##name##_f16, __ocml_##name##_2f16)
SOFTWAVE_UNARY(rcp, _Float16(1) /, _Float16(1) /)
SOFTWAVE_BUILTIN(ceil) SOFTWAVE_BUILTIN(floor) SOFTWAVE_BUILTIN(rint) SOFTWAVE_BUILTIN(trunc)
SOFTWAVE_OCML(sin) SOFTWAVE_OCML(cos) SOFTWAVE_OCML(sqrt) SOFTWAVE_OCML(rsqrt)
SOFTWAVE_OCML(exp) SOFTWAVE_OCML(exp2) SOFTWAVE_OCML(exp10)
SOFTWAVE_OCML(log) SOFTWAVE_OCML(log2) SOFTWAVE_OCML(log10)
#undef SOFTWAVE_OCML
#undef SOFTWAVE_BUILTIN
#undef SOFTWAVE_UNARY

SOFTWAVE_GPU __half2 unsafeAtomicAdd(__half2* address, __half2 value) {
#if __has_builtin(__builtin_amdgcn_flat_atomic_fadd_v2f16)
  return __builtin_amdgcn_flat_atomic_fadd_v2f16(&address->data, value.data);
#else
  return __softwave::add_by_exchange(address, value.data);
#endif
}
SOFTWAVE_GPU __half unsafeAtomicAdd(__half* address, __half value) {
  return __softwave::add_within_pair<__half2>(address, value, HIPRT_ZERO_FP16);
}

// The _sync forms are templates that find these.
#define SOFTWAVE_SHUFFLE(name, Lane)                                                           \
  SOFTWAVE_GPU __half name(__half value, Lane lane, int width = warpSize) {                    \
    return __ushort_as_half(name(int(__half_as_ushort(value)), lane, width));                  \
  }                                                                                            \
  SOFTWAVE_GPU __half2 name(__half2 value, Lane lane, int width = warpSize) {                  \
    return __builtin_bit_cast(__half2, name(__builtin_bit_cast(int, value), lane, width));     \
  }
SOFTWAVE_SHUFFLE(__shfl, int)
SOFTWAVE_SHUFFLE(__shfl_xor, int)
SOFTWAVE_SHUFFLE(__shfl_up, unsigned)
SOFTWAVE_SHUFFLE(__shfl_down, unsigned)
#undef SOFTWAVE_SHUFFLE

#if defined(HIP_ENABLE_EXTRA_WARP_SYNC_TYPES) && !defined(__HIP_NO_HALF_OPERATORS__)
#define SOFTWAVE_REDUCTION(name, result)                                                       \
  extern "C" __device__ __attribute__((const)) __half __ockl_wfred_##name##_f16(__half);       \
  template <typename Mask> SOFTWAVE_GPU __half __reduce_##name##_sync(Mask mask, __half own) { \
    return __reduce_op_sync(mask, own, [](__half a, __half b) { return result; },              \
                            [](__half a) { return __ockl_wfred_##name##_f16(a); });            \
  }
SOFTWAVE_REDUCTION(add, a + b)
SOFTWAVE_REDUCTION(min, b < a ? b : a)
SOFTWAVE_REDUCTION(max, a < b ? b : a)
#undef SOFTWAVE_REDUCTION
#endif

#undef SOFTWAVE_BOTH
#undef SOFTWAVE_GPU
#undef SOFTWAVE_IN
#undef SOFTWAVE_OUT
