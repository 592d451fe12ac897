"""Makes the SDK's include folder when the package is built.

It is AMD's HIP 6.2 headers, edited so that source written for ROCm 7 compiles, with our own files
from include/ laid over them.
"""

import shutil
from pathlib import Path

_ADDITIONS = Path(__file__).with_name("include")

_Edit = tuple[str, str]
"""Text that the header holds exactly once, and what replaces it."""


def _before(anchor: str, text: str) -> _Edit:
    return anchor, f"{text}\n{anchor}"


def _after(anchor: str, text: str) -> _Edit:
    return anchor, f"{anchor}\n{text}"


def _include(name: str) -> str:
    return f"#include <hip/softwave/{name}.h>"


def _group_members(lanes: str) -> str:
    accessor = f"public: __CG_QUALIFIER__ unsigned long long lanes() const {{ return {lanes}; }}"
    return f"{accessor}\n{_include('group_votes')}\nprivate:"


_NUM_THREADS = "public: __CG_QUALIFIER__ unsigned num_threads() const { return size(); } private:"

_RUNTIME_API = (
    _before("#include <hip/amd_detail/amd_hip_runtime_pt_api.h>", _include("api_additions")),
    _before(
        "    hipErrorUnknown = 999,",
        "hipErrorInvalidChannelDescriptor = 911, hipErrorInvalidTexture = 912,",
    ),
    _after(
        "    hipDeviceAttributeWallClockRate,",
        "hipDeviceAttributeNumberOfXccs, hipDeviceAttributeMaxAvailableVgprsPerThread,"
        "hipDeviceAttributePciChipId,",
    ),
    _before(
        "    hipMemLocationTypeDevice = 1",
        "hipMemLocationTypeNone = 0, hipMemLocationTypeHost = 2, hipMemLocationTypeHostNuma,"
        "hipMemLocationTypeHostNumaCurrent,",
    ),
    _before("    hipLaunchAttributePriority = 8,", "hipLaunchAttributeSynchronizationPolicy = 3,"),
    _before(
        "typedef enum hipLaunchAttributeID {",
        "typedef enum hipSynchronizationPolicy { hipSyncPolicyAuto = 1, hipSyncPolicySpin,"
        "hipSyncPolicyYield, hipSyncPolicyBlockingSync } hipSynchronizationPolicy;",
    ),
    _after(
        "typedef union hipLaunchAttributeValue {",
        "char pad[64]; hipSynchronizationPolicy syncPolicy;",
    ),
    (
        "hipMemAllocationHandleType requestedHandleType;",
        "union { hipMemAllocationHandleType requestedHandleType, requestedHandleTypes; };",
    ),
    _before(
        "    hipLimitRange ",
        "hipExtLimitScratchMin = 0x1000, hipExtLimitScratchMax, hipExtLimitScratchCurrent,",
    ),
    _after("hipMemAllocationTypePinned  = 0x1,", "hipMemAllocationTypeUncached = 0x40000000,"),
    (
        "hipJitOptionNumOptions",
        "hipJitOptionGlobalSymbolNames, hipJitOptionGlobalSymbolAddresses,"
        "hipJitOptionGlobalSymbolCount, hipJitOptionLto, hipJitOptionFtz, hipJitOptionPrecDiv,"
        "hipJitOptionPrecSqrt, hipJitOptionFma, hipJitOptionPositionIndependentCode,"
        "hipJitOptionMinCTAPerSM, hipJitOptionMaxThreadsPerBlock,"
        "hipJitOptionOverrideDirectiveValues, hipJitOptionNumOptions,"
        "hipJitOptionIRtoISAOptExt = 10000, hipJitOptionIRtoISAOptCountExt",
    ),
    ('DEPRECATED("use hipHostMalloc instead")\nhipError_t hipHostAlloc', "hipError_t hipHostAlloc"),
    ('DEPRECATED("use hipHostFree instead")\n', ""),
    ("hipMemcpyHtoD(hipDeviceptr_t dst, void*", "hipMemcpyHtoD(hipDeviceptr_t dst, const void*"),
    ("HtoDAsync(hipDeviceptr_t dst, void*", "HtoDAsync(hipDeviceptr_t dst, const void*"),
    ("(hipCtx_t ctx, int* apiVersion)", "(hipCtx_t ctx, unsigned int* apiVersion)"),
)

_COOPERATIVE_GROUPS = (
    _after("class thread_group {", _NUM_THREADS),
    _after(
        "class coalesced_group : public thread_group {",
        _NUM_THREADS + _group_members("coalesced_info.member_mask"),
    ),
    _after(
        "class thread_block_tile_base : public tile_base<size> {",
        _group_members("~0ull >> (64 - size) << (__lane_id() & -size) & __ballot(true)"),
    ),
    ("dim3 group_dim() {", "dim3 group_dim() const {"),
    # A 32-bit shift loses the upper half of a wave64.
    ("member_mask & (1 << i)", "member_mask & (lane_mask{1} << i)"),
    _after("}  // namespace cooperative_groups", _include("group_additions")),
)

_EDITS: dict[str, tuple[_Edit, ...]] = {
    "hip_runtime_api.h": _RUNTIME_API,
    "amd_detail/amd_hip_cooperative_groups.h": _COOPERATIVE_GROUPS,
    # The compiler and the runtime both handle wave64 on RDNA.
    "hip_runtime.h": (
        ("#error HIP is not supported on the specified GPU ARCH with wavefront size 64", ""),
    ),
    # libc++ 22 no longer has the template that this specialises.
    "amd_detail/amd_math_functions.h": (("#if _LIBCPP_VERSION && __HIP__", "#if 0"),),
    "amd_detail/amd_device_functions.h": (
        # What follows needs these, under hiprtc too.
        ('#if !defined(__HIPCC_RTC__)\n#include "amd_warp_f', '#if 1\n#include "amd_warp_f'),
        _after('#include "amd_warp_sync_functions.h"', _include("device_additions")),
    ),
    "hip_fp16.h": (_after("#include <hip/amd_detail/amd_hip_fp16.h>", _include("fp16_additions")),),
    "hip_bf16.h": (_after("#include <hip/amd_detail/amd_hip_bf16.h>", _include("bf16_additions")),),
    "library_types.h": (
        _before(
            "  HIP_R_8F_E4M3_FNUZ = 1000,",
            "HIP_R_8F_E4M3 = 28, HIP_R_8F_E5M2, HIP_R_8F_UE8M0, HIP_R_6F_E2M3, HIP_R_6F_E3M2,"
            "HIP_R_4F_E2M1,",
        ),
    ),
    "hiprtc.h": (
        ("const char** options);", "const char* const* options);"),
        ("const char** headers,", "const char* const* headers,"),
        ("const char** includeNames);", "const char* const* includeNames);"),
    ),
}


def write_headers(original: Path, out: Path) -> None:
    shutil.copytree(original, out)
    shutil.copytree(_ADDITIONS, out, dirs_exist_ok=True)
    for name, edits in _EDITS.items():
        header = out / "hip" / name
        text = header.read_text("utf-8")
        for old, new in edits:
            if text.count(old) != 1:
                raise ValueError(f"{name} holds {old!r} {text.count(old)} times")
            text = text.replace(old, new)
        header.write_text(text, "utf-8")
