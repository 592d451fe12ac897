"""Allocating and freeing device, pitched, pinned, registered and managed memory."""

import threading

from softwave.abi.parameters import (
    Address,
    Out,
    OutPointer,
    OutSize,
    OutUnsigned,
    Pointer,
    Size,
    SizeTriple,
    Unsigned,
    field_of,
)
from softwave.api.hip.allocations import allocation_to_free, wait_and_free
from softwave.api.hip.fat_binaries import find_allocation
from softwave.api.hip.status import HipError, Status, invalid, require
from softwave.api.hip.structures import PITCH_ALIGNMENT, hipPitchedPtr
from softwave.api.hip.thread import Thread, hip
from softwave.arithmetic import align_up
from softwave.runtime import host_memory
from softwave.runtime.memory import Allocation, MemoryKind

_SIGNAL_MEMORY, _LAST_DEVICE_FLAG = 2, 4
_COHERENT, _NON_COHERENT = 0x40000000, 0x80000000
_HOST_FLAGS = 0xF0000007
_REGISTER_FLAGS = 0x8000000F
_ATTACH_GLOBAL, _ATTACH_HOST = 1, 2

_registering = threading.Lock()


def _allocate(thread: Thread, pointer: Out, size: int, kind: MemoryKind, flags: int = 0) -> None:
    pointer.set(0)
    thread.refuse_during_capture()
    device = thread.device
    if size:
        allocation = thread.process.platform.allocate(device, size, kind)
        allocation.flags = flags
        pointer.set(allocation.address)


@hip.entry
def hipMalloc(thread: Thread, pointer: OutPointer, size: Size) -> None:
    _allocate(thread, pointer, size, MemoryKind.DEVICE)


@hip.entry
def hipExtMallocWithFlags(thread: Thread, pointer: OutPointer, size: Size, flags: Unsigned) -> None:
    require(flags <= _LAST_DEVICE_FLAG, "unknown flags")
    require(flags != _SIGNAL_MEMORY or size == 8, "a signal has eight bytes")
    kind = MemoryKind.PINNED if flags == _SIGNAL_MEMORY else MemoryKind.DEVICE
    _allocate(thread, pointer, size, kind, flags)


@hip.entry
def hipFree(thread: Thread, pointer: Address) -> None:
    if not pointer:
        thread.process.context(0)  # programs call it to start the runtime
        return
    kinds = (MemoryKind.DEVICE, MemoryKind.MANAGED, MemoryKind.PINNED)
    allocation = allocation_to_free(thread, pointer, *kinds)
    if allocation.owner is None:
        wait_and_free(thread, allocation)
    else:
        from softwave.api.hip.pools import free_now

        free_now(thread, allocation)


@hip.entry
def hipMallocPitch(
    thread: Thread, pointer: OutPointer, pitch: OutSize, width: Size, height: Size
) -> None:
    row_bytes = align_up(width, PITCH_ALIGNMENT)
    _allocate(thread, pointer, row_bytes * height, MemoryKind.DEVICE)
    pitch.set(row_bytes if height else 0)


@hip.entry
def hipMemAllocPitch(
    thread: Thread, pointer: OutPointer, pitch: OutSize, width: Size, height: Size, item: Unsigned
) -> None:
    require(item in (4, 8, 16), "an element has 4, 8 or 16 bytes")
    hipMallocPitch(thread, pointer, pitch, width, height)


@hip.entry
def hipMalloc3D(thread: Thread, result: hipPitchedPtr, extent: SizeTriple) -> None:
    width, height, depth = extent
    pointer, pitch = (field_of(result, name) for name in ("ptr", "pitch"))
    hipMallocPitch(thread, pointer, pitch, width, height * depth)
    result.xsize, result.ysize = width, height


@hip.entry
def hipMallocManaged(thread: Thread, pointer: OutPointer, size: Size, flags: Unsigned) -> None:
    require(size and flags in (_ATTACH_GLOBAL, _ATTACH_HOST), "no bytes, or unknown flags")
    _allocate(thread, pointer, size, MemoryKind.MANAGED)


@hip.entry
def hipHostMalloc(thread: Thread, pointer: OutPointer, size: Size, flags: Unsigned) -> None:
    require(not flags & ~_HOST_FLAGS, "unknown flags")
    require(not (flags & _COHERENT and flags & _NON_COHERENT), "coherent, yet not")
    _allocate(thread, pointer, size, MemoryKind.PINNED, flags)


@hip.entry
def hipHostAlloc(thread: Thread, pointer: OutPointer, size: Size, flags: Unsigned) -> None:
    hipHostMalloc(thread, pointer, size, flags)


@hip.entry
def hipMallocHost(thread: Thread, pointer: OutPointer, size: Size) -> None:
    hipHostMalloc(thread, pointer, size, 0)


@hip.entry
def hipMemAllocHost(thread: Thread, pointer: OutPointer, size: Size) -> None:
    hipHostMalloc(thread, pointer, size, 0)


@hip.entry
def hipHostFree(thread: Thread, pointer: Address) -> None:
    if pointer:
        wait_and_free(
            thread, allocation_to_free(thread, pointer, MemoryKind.PINNED, MemoryKind.MANAGED)
        )


@hip.entry
def hipFreeHost(thread: Thread, pointer: Address) -> None:
    hipHostFree(thread, pointer)


@hip.entry
def hipHostRegister(thread: Thread, pointer: Pointer, size: Size, flags: Unsigned) -> None:
    require(not flags & ~_REGISTER_FLAGS, "unknown flags")
    is_there = size and not thread.process.address_space.reservation_at(pointer, size)
    require(is_there and host_memory.is_mapped(pointer, size), "it is not the program's memory")
    starts, first, end = {pointer}, pointer, pointer + size
    with _registering:
        # ROCm lets ranges overlap. Here they become one, which lasts until each is unregistered.
        while other := thread.process.address_space.find(first, end - first):
            is_registered = other.kind is MemoryKind.REGISTERED
            require(is_registered, "it is memory from HIP", Status.HostMemoryAlreadyRegistered)
            starts |= other.attributes["starts"]
            first, end = min(first, other.address), max(end, other.end)
            wait_and_free(thread, other)
        registered = thread.device.memory.register(first, end - first)
        registered.flags, registered.attributes["starts"] = flags, starts


@hip.entry
def hipHostUnregister(thread: Thread, pointer: Pointer) -> None:
    with _registering:
        found = thread.process.address_space.find(pointer)
        if not found or pointer not in found.attributes.get("starts", ()):
            raise HipError(Status.HostMemoryNotRegistered, "no registered range starts there")
        found.attributes["starts"].remove(pointer)
        if found.attributes["starts"]:
            return
    wait_and_free(thread, found)


def _host_allocation(thread: Thread, address: int) -> Allocation:
    found = find_allocation(thread.process, address)
    if found is None or not found.on_host:
        raise invalid(f"{address:#x} is neither pinned nor registered")
    return found


@hip.entry
def hipHostGetDevicePointer(
    thread: Thread, result: OutPointer, pointer: Pointer, flags: Unsigned
) -> None:
    require(flags == 0, "flags must be zero")
    allocation = _host_allocation(thread, pointer)
    result.set(allocation.device_address + pointer - allocation.address)


@hip.entry
def hipHostGetFlags(thread: Thread, flags: OutUnsigned, pointer: Pointer) -> None:
    flags.set(_host_allocation(thread, pointer).flags)


@hip.entry
def hipMemGetInfo(thread: Thread, free: OutSize | None, total: OutSize | None) -> None:
    if free:
        free.set(thread.process.platform.free_bytes(thread.device))
    if total:
        total.set(thread.device.gpu.memory_bytes)
