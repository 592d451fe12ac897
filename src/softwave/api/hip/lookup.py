"""Finding the library's own functions by name, and the names that tools ask it for."""

import ctypes
import functools

from softwave.abi.parameters import Int, OutInt, OutPointer, OutUnsigned, Size, Text
from softwave.api.hip.status import require
from softwave.api.hip.thread import Thread, hip
from softwave.native import function_in
from softwave.runtime.host_memory import HostBuffer, lasting_text
from softwave.targets import Gpu

_PER_THREAD_STREAM = 2
_FOUND, _NOT_FOUND = 0, 1
_CHANGED_IN_ROCM_6 = ("hipGetDeviceProperties", "hipChooseDevice")


@hip.entry
def hipGetProcAddress(
    thread: Thread,
    symbol: Text,
    address: OutPointer,
    version: Int,
    flags: Size,
    result: OutInt | None,
) -> None:
    """Finds an export. `version` is 100 times the major plus the minor, or HIP_VERSION."""
    require(symbol, "the name is empty")
    name = symbol.decode(errors="replace")
    if name in _CHANGED_IN_ROCM_6 and version >= 600:
        name += "R0600"
    library = ctypes.CDLL(f"libamdhip64.so.{thread.version}")
    found = function_in(library, name)
    if thread.version >= 7 and (flags == _PER_THREAD_STREAM or (thread.per_thread and not flags)):
        found = function_in(library, f"{name}_spt") or found
    address.set(ctypes.cast(found, ctypes.c_void_p).value or 0)
    if result:
        result.set(_FOUND if found else _NOT_FOUND)
    require(found, "there is no such function")


@hip.entry
def hipGetDriverEntryPoint(
    thread: Thread, symbol: Text, address: OutPointer, flags: Size, result: OutInt | None
) -> None:
    require(flags <= _PER_THREAD_STREAM, "unknown flags")
    hipGetProcAddress(thread, symbol, address, 0, flags, result)  # so ROCm 5's hipDeviceProp_t


@functools.cache
def _precompiled_header(gpu: Gpu) -> HostBuffer:
    from softwave.toolchain import precompiled_header

    return HostBuffer(precompiled_header(gpu))


@hip.entry
def __hipGetPCH(thread: Thread, header: OutPointer, size: OutUnsigned) -> None:
    compiled = _precompiled_header(thread.process.platform.gpu)
    header.set(compiled.address)
    size.set(compiled.size)


@hip.query
def hipApiName(thread: Thread) -> int:
    """Names no call, as the numbers come only from tracer callbacks, which are not supported."""
    return lasting_text("unknown")


@hip.query
def amd_dbgapi_get_build_name(thread: Thread) -> int:
    return lasting_text("softwave")


@hip.query
def amd_dbgapi_get_build_id(thread: Thread) -> int:
    return 0


hip.query(hipApiName, "hipGetCmdName")
hip.query(amd_dbgapi_get_build_name, "amd_dbgapi_get_git_hash")
