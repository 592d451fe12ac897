// What a source given to hiprtc may use without including anything, as in ROCm 7.2.
// With __HIPCC_RTC__ defined, HIP's headers include neither the standard library nor each other.
#pragma once
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"

#define HIP_VERSION_H  // hiprtc passes the version as options
#include <hip/hip_common.h>
#include <hip/hip_runtime.h>
#include <hip/hip_bfloat16.h>

// ROCm ships the headers above preprocessed, so these macros of theirs are gone.
#undef CUDA_SUCCESS
#undef GENERIC_GRID_LAUNCH
#undef HIP_VERSION_H
#undef __CLANG_HIP_RUNTIME_WRAPPER_INCLUDED__
#undef __HIP_ARCH_HAS_3DGRID__
#undef __HIP_ARCH_HAS_DOUBLES__
#undef __HIP_ARCH_HAS_FLOAT_ATOMIC_ADD__
#undef __HIP_ARCH_HAS_GLOBAL_FLOAT_ATOMIC_EXCH__
#undef __HIP_ARCH_HAS_GLOBAL_INT32_ATOMICS__
#undef __HIP_ARCH_HAS_GLOBAL_INT64_ATOMICS__
#undef __HIP_ARCH_HAS_SHARED_FLOAT_ATOMIC_EXCH__
#undef __HIP_ARCH_HAS_SHARED_INT32_ATOMICS__
#undef __HIP_ARCH_HAS_SHARED_INT64_ATOMICS__
#undef __HIP_ARCH_HAS_THREAD_FENCE_SYSTEM__
#undef __HIP_ARCH_HAS_WARP_BALLOT__
#undef __HIP_ARCH_HAS_WARP_SHUFFLE__
#undef __HIP_ARCH_HAS_WARP_VOTE__
#undef __HIP_CLANG_ONLY__
#undef __managed__
#undef hipThreadIdx_x
#undef hipThreadIdx_y
#undef hipThreadIdx_z
#undef hipBlockIdx_x
#undef hipBlockIdx_y
#undef hipBlockIdx_z
#undef hipBlockDim_x
#undef hipBlockDim_y
#undef hipBlockDim_z
#undef hipGridDim_x
#undef hipGridDim_y
#undef hipGridDim_z

#if !__HIP_NO_STD_DEFS__
#if __HIPRTC_PTRDIFF_T_IS_LONG_LONG__ == 1
typedef long long ptrdiff_t;
#else
typedef __PTRDIFF_TYPE__ ptrdiff_t;
#endif
typedef long clock_t;
namespace std {
using ::clock_t;
using ::ptrdiff_t;
}  // namespace std
#endif

#include <hip/amd_detail/device_library_decls.h>
#include <hip/amd_detail/hip_assert.h>
#include <hip/library_types.h>
#include <hip/driver_types.h>
#include <hip/surface_types.h>
#include <hip/amd_detail/amd_channel_descriptor.h>
#include <hip/texture_types.h>
#include <hip/amd_detail/ockl_image.h>
#include <hip/amd_detail/texture_fetch_functions.h>
#include <hip/amd_detail/texture_indirect_functions.h>
#include <hip/amd_detail/amd_surface_functions.h>
#include <hip/amd_detail/amd_hip_complex.h>
#include <hip/amd_detail/amd_hip_math_constants.h>
#include <hip/amd_detail/math_fwd.h>
#include <hip/amd_detail/amd_warp_functions.h>
#include <hip/amd_detail/amd_device_functions.h>
#include <hip/amd_detail/amd_warp_sync_functions.h>
#include <hip/amd_detail/hip_cooperative_groups_helper.h>
#include <hip/amd_detail/amd_hip_cooperative_groups.h>
#include <hip/amd_detail/amd_hip_unsafe_atomics.h>
#include <hip/amd_detail/amd_hip_atomic.h>
#include <hip/amd_detail/hip_fp16_math_fwd.h>
#include <hip/amd_detail/amd_hip_fp16.h>
#include <hip/amd_detail/amd_math_functions.h>

#pragma clang diagnostic pop
