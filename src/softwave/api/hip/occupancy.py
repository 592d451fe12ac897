"""How many of a kernel's blocks a device keeps resident, by ROCm's count."""

from collections.abc import Callable
from typing import Annotated

from softwave.abi.entries import taking_parameters_of
from softwave.abi.parameters import CType, Int, OutInt, OutSize, Size, Unsigned
from softwave.api.hip.modules import find_stub, functions
from softwave.api.hip.status import require
from softwave.api.hip.thread import Thread, hip
from softwave.arithmetic import align_up
from softwave.runtime.function import Function

_Stub = Annotated[
    Function, CType(convert=lambda thread, stub: find_stub(thread, thread.device, stub))
]
_Handle = Annotated[Function, functions.parameter._replace(never_null=True)]


def _resident_blocks(function: Function, threads: int, shared_bytes: int) -> int:
    if threads > function.device.gpu.max_workgroup_size or shared_bytes > function.max_dynamic_lds:
        return 0
    return function.resident_workgroups(threads, shared_bytes)


@hip.entry
def hipOccupancyMaxActiveBlocksPerMultiprocessor(
    thread: Thread, blocks: OutInt, kernel: _Stub, threads: Int, shared_bytes: Size
) -> None:
    require(threads > 0, "a block needs threads")
    blocks.set(_resident_blocks(kernel, threads, shared_bytes))


@hip.entry
def hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
    thread: Thread, blocks: OutInt, kernel: _Handle, threads: Int, shared_bytes: Size
) -> None:
    hipOccupancyMaxActiveBlocksPerMultiprocessor(thread, blocks, kernel, threads, shared_bytes)


@hip.entry
def hipOccupancyMaxPotentialBlockSize(
    thread: Thread, grid: OutInt, block: OutInt, kernel: _Stub, shared_bytes: Size, limit: Int
) -> None:
    """Chooses the largest block that fits the registers. Like ROCm, it ignores launch bounds."""
    largest = kernel.device.gpu.max_workgroup_size
    if 0 < limit < largest:
        largest = align_up(limit, kernel.kernel.descriptor.wave_size)
    best = min(largest, kernel.resident_workitems())
    block.set(best)
    grid.set(_resident_blocks(kernel, best, shared_bytes) * kernel.multiprocessors)


@hip.entry
def hipModuleOccupancyMaxPotentialBlockSize(
    thread: Thread, grid: OutInt, block: OutInt, kernel: _Handle, shared_bytes: Size, limit: Int
) -> None:
    hipOccupancyMaxPotentialBlockSize(thread, grid, block, kernel, shared_bytes, limit)


def _declare_with_flags(query: Callable[..., None]) -> None:
    def with_flags(*rest: int) -> None:
        require(rest[-1] <= 1, "unknown flags")
        query(*rest[:-1])

    hip.entry(taking_parameters_of(query, with_flags, flags=Unsigned), f"{query.__name__}WithFlags")


_declare_with_flags(hipOccupancyMaxActiveBlocksPerMultiprocessor)
_declare_with_flags(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor)
_declare_with_flags(hipModuleOccupancyMaxPotentialBlockSize)


@hip.entry
def hipOccupancyAvailableDynamicSMemPerBlock(
    thread: Thread, size: OutSize, kernel: _Stub, blocks: Int, threads: Int
) -> None:
    """Shares out the LDS of one CU among so many blocks, or as many as have wave slots."""
    gpu = kernel.device.gpu
    require(blocks > 0 and 0 < threads <= gpu.threads_per_multiprocessor, "no such blocks")
    blocks = min(blocks, gpu.threads_per_multiprocessor // threads)
    share = gpu.generation.lds_bytes_per_cu // blocks - kernel.kernel.descriptor.lds_bytes
    share = max(min(share, kernel.dynamic_lds_limit), 0)
    size.set(share - share % gpu.generation.lds_granule_bytes)
