// What a source given to hiprtc may use without including anything.
#pragma once

#ifdef __HIPCC_RTC__
// In this mode AMD's headers include neither the standard library nor each other.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"
#define __HIP_PLATFORM_AMD__
#ifndef NULL
#define NULL __null
#endif
#include <hip/hip_runtime.h>

#include <hip/library_types.h>
#include <hip/driver_types.h>
#include <hip/surface_types.h>
#include <hip/texture_types.h>
#include <hip/amd_detail/amd_channel_descriptor.h>
#include <hip/amd_detail/device_library_decls.h>
#include <hip/amd_detail/hip_assert.h>
#include <hip/amd_detail/math_fwd.h>
#include <hip/amd_detail/amd_device_functions.h>
#include <hip/amd_detail/amd_hip_unsafe_atomics.h>
#include <hip/amd_detail/amd_hip_atomic.h>
#include <hip/amd_detail/hip_cooperative_groups_helper.h>
#include <hip/amd_detail/amd_hip_cooperative_groups.h>
#include <hip/amd_detail/hip_fp16_math_fwd.h>
#include <hip/amd_detail/amd_hip_fp16.h>
#include <hip/amd_detail/amd_math_functions.h>
#include <hip/hip_bfloat16.h>
#include <hip/hip_complex.h>
#include <hip/hip_math_constants.h>
#include <hip/softwave/fp16_additions.h>
#pragma clang diagnostic pop
#else
#include <hip/hip_runtime.h>

#include <hip/hip_bfloat16.h>
#include <hip/hip_complex.h>
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp16.h>
#include <hip/hip_math_constants.h>
#endif
