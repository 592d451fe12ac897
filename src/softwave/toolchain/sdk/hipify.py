"""Renames the CUDA runtime, driver and NVRTC names in a source to HIP's.

Most differ only in their prefix, so a name is translated by rule, and the result is accepted if
HIP's headers declare it.
"""

import functools
import re
from itertools import product
from typing import NamedTuple

from softwave.native import built_path

_HEADERS = {
    "cooperative_groups.h": "hip/hip_cooperative_groups.h",
    "cuComplex.h": "hip/hip_complex.h",
    "cuda.h": "hip/hip_runtime.h",
    "cuda_bf16.h": "hip/hip_bf16.h",
    "cuda_fp16.h": "hip/hip_fp16.h",
    "cuda_fp4.h": "hip/hip_fp4.h",
    "cuda_fp6.h": "hip/hip_fp6.h",
    "cuda_fp8.h": "hip/hip_fp8.h",
    "cuda_profiler_api.h": "hip/hip_runtime_api.h",
    "cuda_runtime.h": "hip/hip_runtime.h",
    "cuda_runtime_api.h": "hip/hip_runtime_api.h",
    "device_launch_parameters.h": "hip/hip_runtime.h",
    "math_constants.h": "hip/hip_math_constants.h",
    "nvrtc.h": "hip/hiprtc.h",
    "vector_types.h": "hip/hip_vector_types.h",
}
_IRREGULAR = {
    "CUcontext": "hipCtx_t",
    "CUresult": "hipError_t",
    "CUDA_SUCCESS": "hipSuccess",
    "cuCtxSynchronize": "hipDeviceSynchronize",
    "cuGetErrorName": "hipDrvGetErrorName",
    "cuGetErrorString": "hipDrvGetErrorString",
    "cuLaunchCooperativeKernel": "hipModuleLaunchCooperativeKernel",
    "cuLaunchKernel": "hipModuleLaunchKernel",
    "cuMemAlloc": "hipMalloc",
    "cuMemAllocManaged": "hipMallocManaged",
    "cuMemFree": "hipFree",
    "cudaDevAttrMaxSharedMemoryPerBlockOptin": "hipDeviceAttributeSharedMemPerBlockOptin",
    "cudaDeviceAttr": "hipDeviceAttribute_t",
    "cudaDeviceProp": "hipDeviceProp_t",
    "cudaError": "hipError_t",
    "cudaErrorMemoryAllocation": "hipErrorOutOfMemory",
    "cudaFreeHost": "hipHostFree",
    "cudaFuncCache": "hipFuncCache_t",
    "cudaLimit": "hipLimit_t",
    "cudaMallocHost": "hipHostMalloc",
    "cudaPointerAttributes": "hipPointerAttribute_t",
    "cudaThreadExit": "hipDeviceReset",
    "cudaThreadSynchronize": "hipDeviceSynchronize",
}
# Longer prefixes come first.
_PREFIXES = {
    "CU_DEVICE_ATTRIBUTE_": "hipDeviceAttribute",
    "cudaDevAttr": "hipDeviceAttribute",
    "make_cu": "make_hip",
    "CUDART_": "HIP_",
    "NVRTC_": "HIPRTC_",
    "CUDA_": "hip",
    "__nv_": "__hip_",
    "nvrtc": "hiprtc",
    "cuda": "hip",
    "CU_": "HIP_",
    "CU": "hip",
    "cu": "hip",
}
# Names that our headers' macros paste together, as the choices for each of their parts.
_SOURCES = ("float", "double", "halfraw", "bfloat16raw")
_PASTED = (
    (("__hip_fp",), "468", ("_", "x2_", "x4_"), ("e2m1", "e2m3", "e3m2", "e4m3", "e5m2")),
    (("__hip_cvt_",), _SOURCES, ("_to_fp", "2_to_fp"), "468", ("", "x2")),
    (("__hip_cvt_fp",), "46", ("_to_halfraw", "x2_to_halfraw2")),
    (("hipC",), ("abs", "add", "div", "fma", "imag", "mul", "onj", "real", "sub"), ("", "f")),
)
_NAME = r"(?:cuda[A-Z]|(?:make_)?cu[A-Z]|CU(?:DA|DART)?_|CU[a-z]|nvrtc[A-Z]|NVRTC_|__nv_)\w+"
_INCLUDE = r'(?P<directive>#\s*include\s*[<"])(?P<header>[\w.]+)(?=[>"])'
_SURELY_CUDA = re.compile(r"(cuda|cu|nvrtc)[A-Z]")
_NEEDS_RUNTIME = re.compile(r"__global__|__device__|<<<|\bhip[A-Z]")


class Translation(NamedTuple):
    text: str
    unknown: dict[str, int]
    """CUDA names left as they were, each with its first line."""


def hipify(source: str) -> Translation:
    unknown: dict[str, int] = {}

    def translate(found: re.Match[str]) -> str:
        if header := found["header"]:
            return found["directive"] + _HEADERS.get(header, header)
        name = found[0]
        if (renamed := _hip_name(name)) is None and _SURELY_CUDA.match(name):
            unknown.setdefault(name, source.count("\n", 0, found.start()) + 1)
        return renamed or name

    text = re.sub(rf"{_INCLUDE}|\b{_NAME}", translate, source.removeprefix("\ufeff"))
    text = re.sub(r"\b__CUDACC__\b", "__HIPCC__", text)
    # nvcc includes its runtime's header unasked, and hipcc does not.
    if _NEEDS_RUNTIME.search(text) and "hip/hip_runtime.h" not in text:
        text = "#include <hip/hip_runtime.h>" + ("\r\n" if "\r\n" in text else "\n") + text
    return Translation(text, unknown)


def _hip_name(name: str) -> str | None:
    if name in _IRREGULAR:
        return _IRREGULAR[name]
    prefix = next(each for each in _PREFIXES if name.startswith(each))
    guess = _PREFIXES[prefix] + name.removeprefix(prefix)
    if guess in _declared():
        return guess
    # A project's own CUDA_ or CU_ macro must not become a HIP function of like spelling.
    if prefix in ("CUDA_", "CU_") and not name.startswith(("CUDA_ERROR_", "CU_STREAM", "CU_EVENT")):
        return None
    # CUstream is hipStream_t, but cuStream and cudaStream are popular names for variables.
    return _by_letters().get(_letters(guess) + ("t" if prefix == "CU" else ""))


def _letters(name: str) -> str:
    return name.replace("_", "").lower()


@functools.cache
def _declared() -> frozenset[str]:
    headers = built_path("include/hip").rglob("*.h")
    text = "".join(header.read_text("utf-8", "replace") for header in headers)
    code = re.sub(r"//[^\n]*|/\*.*?\*/", " ", text, flags=re.DOTALL)
    pasted = ("".join(parts) for pattern in _PASTED for parts in product(*pattern))
    return frozenset([*pasted, *re.findall(r"\b(?:make_|__)?(?:hip|HIP)\w+", code)])


@functools.cache
def _by_letters() -> dict[str, str]:
    return {_letters(name): name for name in sorted(_declared())}
