"""Makes the SDK's include folder when the package is built.

It is AMD's HIP 6.2 headers, edited so that source written for ROCm 7 compiles and gives ROCm 7's
results, with our own files from include/ laid over them.
"""

import re
import shutil
from pathlib import Path

_ADDITIONS = Path(__file__).with_name("include")

_Edit = tuple[str | re.Pattern[str], str]
"""Text that the header holds exactly once, or a pattern found at least once, and its substitute."""


def _before(anchor: str, text: str) -> _Edit:
    return anchor, f"{text}\n{anchor}"


def _after(anchor: str, text: str) -> _Edit:
    return anchor, f"{anchor}\n{text}"


def _every(pattern: str, replacement: str) -> _Edit:
    return re.compile(pattern), replacement


def _body(function: str, result: str) -> _Edit:
    """Replaces a body that has no braces within it."""
    return _every(rf"\b({function}\([^)]*\)) \{{[^}}]*\}}", rf"\1 {{ return {result}; }}")


def _include(name: str) -> str:
    return f"#include <hip/softwave/{name}.h>"


def _group_members(lanes: str) -> str:
    accessor = f"public: __CG_QUALIFIER__ unsigned long long lanes() const {{ return {lanes}; }}"
    return f"{accessor}\n{_include('group_votes')}\nprivate:"


_NUM_THREADS = "public: __CG_QUALIFIER__ unsigned num_threads() const { return size(); } private:"

# Without this, a value that only the source lane has set lets clang drop the branch that set it.
_SHUFFLES_TAKE_UNSET_VALUES = _every(
    r"(shfl\w*\((?:MaskT mask, )?)([\w ]+ var,)", r"\1__attribute__((maybe_undef)) \2"
)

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
    _SHUFFLES_TAKE_UNSET_VALUES,
    ("dim3 group_dim() {", "dim3 group_dim() const {"),
    # A 32-bit shift loses the upper half of a wave64.
    ("member_mask & (1 << i)", "member_mask & (lane_mask{1} << i)"),
    _after("}  // namespace cooperative_groups", _include("group_additions")),
)

_DEVICE_FUNCTIONS = (
    # What follows in the file needs these, under hiprtc too.
    ('#if !defined(__HIPCC_RTC__)\n#include "amd_warp_f', '#if 1\n#include "amd_warp_f'),
    _after('#include "amd_warp_sync_functions.h"', _include("device_additions")),
    _every(r"unsigned int (__ffs|__ffsll|__hadd)\(", r"int \1("),
    _body("__u?hadd", "(0ll + x + y) >> 1"),
    _body("__u?rhadd", "(1ll + x + y) >> 1"),
)

_HALF_ON_THE_HOST = (
    r"operator\W|__h(eq|ne|[lg][et])u?\(|__h(add|sub|mul)(_sat)?\(|__h(max|min)(_nan)?\(|"
    r"__h(div|abs|neg|isnan|isinf)\(|__half_as_|__u?short_as_half|__int2half_rn|__clamp_01"
)
_HALF = (
    _every(rf"__device__(?=\s+[\w &]+ ({_HALF_ON_THE_HOST}))", "__HOST_DEVICE__"),
    _every(r"__ocml_(fabs|fmax|fmin)_f16", r"__builtin_\1f16"),
    _every(r"__ocml_(isnan|isinf)_f16", r"__builtin_\1"),
    _SHUFFLES_TAKE_UNSET_VALUES,
)

# Where the bits are wanted, 6.2 converts the value; and some pairs' second halves are wrong.
_BFLOAT = (
    _body("__bfloat16_as_u?short", "__hip_bfloat16_raw(h).x"),
    _body("__u?short_as_bfloat16", "__hip_bfloat16_raw{static_cast<unsigned short>(a)}"),
    _body("__low2bfloat16", "a.x"),
    _body("__low2bfloat162", "{a.x, a.x}"),
    _every(r"(\? HIPRT_ONE_BF16\s+:) HIPRT_ONE_BF16", r"\1 HIPRT_ZERO_BF16"),
    _every(r"&& fl\.x (\S+ fr\.y)", r"&& fl.y \1"),
    _after("operator float() const { return bfloatraw_2_float(__x); }", _include("bf16_members")),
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
    "amd_detail/amd_device_functions.h": _DEVICE_FUNCTIONS,
    "amd_detail/amd_warp_functions.h": (_SHUFFLES_TAKE_UNSET_VALUES,),
    "amd_detail/amd_warp_sync_functions.h": (_SHUFFLES_TAKE_UNSET_VALUES,),
    "amd_detail/amd_hip_fp16.h": _HALF,
    "amd_detail/amd_hip_bf16.h": _BFLOAT,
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
            if isinstance(old, str):
                fits, text = text.count(old) == 1, text.replace(old, new)
            else:
                fits, text = bool(old.search(text)), old.sub(new, text)
            if not fits:
                raise ValueError(f"the edit at {old!r} does not fit {name}")
        header.write_text(text, "utf-8")
