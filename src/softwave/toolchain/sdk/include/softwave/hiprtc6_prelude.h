// The prelude for a program that is linked to the hiprtc of ROCm 5 or 6.
#pragma once
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"

#if !defined(HIP_ENABLE_WARP_SYNC_BUILTINS) && !defined(HIP_DISABLE_WARP_SYNC_BUILTINS)
#define HIP_DISABLE_WARP_SYNC_BUILTINS
#endif

// A vector that is made from one value has it in every element. Our patch calls this.
#include <hip/amd_detail/host_defines.h>
template <class Vector, class T, size_t... Indices>
__device__ constexpr Vector __softwave_spread(T value, __hip_internal::index_sequence<Indices...>) {
  return Vector{((void)Indices, value)...};
}
#define __SOFTWAVE_SPREADS_VECTORS

#define warpSize __softwave_warp_size
#include <softwave/hiprtc_prelude.h>
#undef warpSize
static constexpr int warpSize = __AMDGCN_WAVEFRONT_SIZE;

#if !__HIP_NO_STD_DEFS__
#define SOFTWAVE_INTEGER(name) \
  using __hip_internal::name;  \
  namespace std { using ::name; }
SOFTWAVE_INTEGER(int32_t) SOFTWAVE_INTEGER(uint32_t) SOFTWAVE_INTEGER(int64_t) SOFTWAVE_INTEGER(uint64_t)
#undef SOFTWAVE_INTEGER
#endif

namespace std {
using ::size_t;
using __hip_internal::basic_istream, __hip_internal::basic_ostream, __hip_internal::bool_constant,
    __hip_internal::char_traits, __hip_internal::enable_if, __hip_internal::false_type,
    __hip_internal::integral_constant, __hip_internal::is_arithmetic,
    __hip_internal::is_convertible, __hip_internal::is_floating_point, __hip_internal::is_integral,
    __hip_internal::is_same, __hip_internal::is_signed, __hip_internal::istream,
    __hip_internal::ostream, __hip_internal::true_type;
template <class T> struct is_scalar : bool_constant<__is_scalar(T)> {};
}  // namespace std

#pragma clang diagnostic pop
