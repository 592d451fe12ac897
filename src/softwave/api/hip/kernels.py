"""What a kernel needs, and how many of its blocks a device keeps resident."""

from typing import Annotated

from softwave.abi.parameters import CType, Int, OutInt, Size, Unsigned
from softwave.abi.structures import Structure, fields
from softwave.api.hip.devices import check_bank_config, check_cache_config
from softwave.api.hip.modules import FunctionHandle, find_function
from softwave.api.hip.status import require
from softwave.api.hip.thread import Thread, hip
from softwave.runtime.function import Function
from softwave.runtime.host_memory import lasting_text

_MAX_DYNAMIC_SHARED_BYTES, _PREFERRED_CARVEOUT = 8, 9

_Kernel = Annotated[
    Function, CType(convert=lambda thread, kernel: find_function(thread, thread.device, kernel))
]


class hipFuncAttributes(Structure):
    _fields_ = fields("""
        int binaryVersion, cacheModeCA; size_t constSizeBytes, localSizeBytes;
        int maxDynamicSharedSizeBytes, maxThreadsPerBlock, numRegs, preferredShmemCarveout,
        ptxVersion; size_t sharedSizeBytes
    """)


def _attributes(function: Function) -> dict[str, int]:
    """Returns a kernel's attributes, in the order of hipFunction_attribute."""
    kernel, gpu = function.kernel, function.device.gpu
    major, minor = gpu.compute_capability
    version = 10 * major + minor
    return {
        "maxThreadsPerBlock": kernel.max_workgroup_size,
        "sharedSizeBytes": kernel.descriptor.lds_bytes,
        "constSizeBytes": 0,
        "localSizeBytes": kernel.descriptor.scratch_bytes,
        "numRegs": kernel.vgprs_used,
        "ptxVersion": version,
        "binaryVersion": version,
        "cacheModeCA": 0,
        "maxDynamicSharedSizeBytes": function.max_dynamic_lds,
        "preferredShmemCarveout": 0,
    } | function.attributes


@hip.entry
def hipFuncGetAttributes(thread: Thread, attributes: hipFuncAttributes, kernel: _Kernel) -> None:
    attributes.assign(hipFuncAttributes(**_attributes(kernel)))


@hip.entry
def hipFuncGetAttribute(
    thread: Thread, value: OutInt, attribute: Int, function: FunctionHandle
) -> None:
    values = list(_attributes(function).values())
    require(0 <= attribute < len(values), "no such attribute")
    value.set(values[attribute])


@hip.entry
def hipFuncSetAttribute(thread: Thread, kernel: _Kernel, attribute: Int, value: Int) -> None:
    """Remembers the attribute, which limits no launch on AMD's GPUs."""
    if attribute == _MAX_DYNAMIC_SHARED_BYTES:
        require(0 <= value <= kernel.max_dynamic_lds, "a block cannot have so much LDS")
        kernel.attributes["maxDynamicSharedSizeBytes"] = value
    else:
        require(attribute == _PREFERRED_CARVEOUT and -1 <= value <= 100, "no such setting")
        kernel.attributes["preferredShmemCarveout"] = value


@hip.entry
def hipFuncSetCacheConfig(thread: Thread, kernel: _Kernel, config: Int) -> None:
    check_cache_config(config)


@hip.entry
def hipFuncSetSharedMemConfig(thread: Thread, kernel: _Kernel, config: Int) -> None:
    check_bank_config(config)


@hip.query
def hipKernelNameRef(thread: Thread, kernel: _Kernel) -> int:
    return lasting_text(kernel.kernel.name)


@hip.query
def hipKernelNameRefByPtr(thread: Thread, kernel: _Kernel) -> int:
    return lasting_text(kernel.kernel.name)


def _resident_blocks(function: Function, threads: int, shared_bytes: int) -> int:
    if threads > function.device.gpu.max_workgroup_size or shared_bytes > function.max_dynamic_lds:
        return 0
    return function.resident_workgroups(threads, shared_bytes)


@hip.entry
def hipOccupancyMaxActiveBlocksPerMultiprocessor(
    thread: Thread, blocks: OutInt, kernel: _Kernel, threads: Int, shared_bytes: Size
) -> None:
    require(threads > 0, "a block needs threads")
    blocks.set(_resident_blocks(kernel, threads, shared_bytes))


@hip.entry
def hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    thread: Thread,
    blocks: OutInt,
    kernel: _Kernel,
    threads: Int,
    shared_bytes: Size,
    flags: Unsigned,
) -> None:
    require(flags <= 1, "unknown flags")
    hipOccupancyMaxActiveBlocksPerMultiprocessor(thread, blocks, kernel, threads, shared_bytes)


@hip.entry
def hipOccupancyMaxPotentialBlockSize(
    thread: Thread, grid: OutInt, block: OutInt, kernel: _Kernel, shared_bytes: Size, limit: Int
) -> None:
    """Chooses the largest of the block sizes that keep the most threads resident."""
    largest, wave = kernel.kernel.max_workgroup_size, kernel.kernel.descriptor.wave_size
    largest = min(limit, largest) if limit > 0 else largest
    sizes = (largest, *reversed(range(wave, largest, wave)))
    best = max(sizes, key=lambda size: size * _resident_blocks(kernel, size, shared_bytes))
    block.set(best)
    grid.set(_resident_blocks(kernel, best, shared_bytes) * kernel.device.gpu.multiprocessors)


@hip.entry
def hipModuleOccupancyMaxPotentialBlockSizeWithFlags(
    thread: Thread,
    grid: OutInt,
    block: OutInt,
    kernel: _Kernel,
    shared_bytes: Size,
    limit: Int,
    flags: Unsigned,
) -> None:
    require(flags <= 1, "unknown flags")
    hipOccupancyMaxPotentialBlockSize(thread, grid, block, kernel, shared_bytes, limit)


for _query in (
    hipOccupancyMaxActiveBlocksPerMultiprocessor,
    hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
    hipOccupancyMaxPotentialBlockSize,
):
    hip.entry(_query, _query.__name__.replace("hip", "hipModule", 1))
