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
from softwave.api.hip.allocations import (
    ALLOCATED_KINDS,
    allocation_to_free,
    device_pointer,
    host_pointer,
    wait_and_free,
)
from softwave.api.hip.fat_binaries import find_allocation
from softwave.api.hip.preloading import preload_kernels
from softwave.api.hip.status import HipError, Status, invalid, require
from softwave.api.hip.structures import PITCH_ALIGNMENT, hipPitchedPtr
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import FINE_GRAINED, PITCHED_EXTENT
from softwave.arithmetic import align_up
from softwave.backends.interface import Dim3
from softwave.runtime import host_memory
from softwave.runtime.memory import Allocation, MemoryKind

_SIGNAL_MEMORY, _LAST_DEVICE_FLAG = 2, 4
_COHERENT, _NON_COHERENT, _UNCACHED = 0x40000000, 0x80000000, 0x10000000
_HOST_ALLOC_FLAGS, _REGISTER_FLAGS, _REGISTER_UNCACHED = 0x7, 0xF, 0x80000000
_MAPPED, _NUMA_USER, _REGISTER_COARSE = 0x2, 0x20000000, 0x8
_ATTACH_GLOBAL, _ATTACH_HOST = 1, 2

_registering = threading.Lock()


def _is_fine_grained(kind: MemoryKind, flags: int) -> bool:
    if kind is MemoryKind.DEVICE:
        return flags in FINE_GRAINED
    return bool(
        flags & (_COHERENT | _MAPPED | _NUMA_USER | _UNCACHED) and not flags & _NON_COHERENT
    )


def _allocate(thread: Thread, pointer: Out, size: int, kind: MemoryKind, flags: int = 0) -> None:
    pointer.set(0)
    device = thread.device
    if size:
        allocation = thread.process.platform.allocate(device, size, kind)
        allocation.flags = flags
        if flags:
            device.memory.describe(allocation, is_fine_grained=_is_fine_grained(kind, flags))
        pointer.set(allocation.address)
        preload_kernels(thread)


@hip.entry
def hipMalloc(thread: Thread, pointer: OutPointer, size: Size) -> None:
    thread.refuse_during_capture()
    _allocate(thread, pointer, size, MemoryKind.DEVICE)


@hip.entry
def hipExtMallocWithFlags(thread: Thread, pointer: OutPointer, size: Size, flags: Unsigned) -> None:
    require(flags <= _LAST_DEVICE_FLAG, "unknown flags")
    require(flags != _SIGNAL_MEMORY or size == 8, "a signal has eight bytes")
    kind = MemoryKind.PINNED if flags == _SIGNAL_MEMORY else MemoryKind.DEVICE
    _allocate(thread, pointer, size, kind, flags)


@hip.entry
def hipFree(thread: Thread, pointer: Address) -> None:
    """Frees memory of any kind, as hipHostFree does too."""
    thread.refuse_during_capture()
    if not pointer:
        thread.process.context(0)  # programs call it to start the runtime
        return
    allocation = allocation_to_free(thread, pointer, *ALLOCATED_KINDS)
    if allocation.owner is None:
        wait_and_free(thread, allocation)
    else:
        from softwave.api.hip.pools import free_now

        free_now(thread, allocation)


def _allocate_pitched(thread: Thread, pointer: Out, extent: Dim3) -> int:
    """Returns the pitch, or 0 if there was nothing to allocate."""
    thread.refuse_during_capture()
    width, height, depth = extent
    pitch = align_up(width, PITCH_ALIGNMENT)
    _allocate(thread, pointer, pitch * height * depth, MemoryKind.DEVICE)
    if not (allocation := thread.process.address_space.find(pointer.get())):
        return 0
    allocation.attributes[PITCHED_EXTENT] = extent
    return pitch


@hip.entry
def hipMallocPitch(
    thread: Thread, pointer: OutPointer, pitch: OutSize, width: Size, height: Size
) -> None:
    if row_bytes := _allocate_pitched(thread, pointer, (width, height, 1)):
        pitch.set(row_bytes)


@hip.entry
def hipMemAllocPitch(
    thread: Thread, pointer: OutPointer, pitch: OutSize, width: Size, height: Size, item: Unsigned
) -> None:
    require(width and height, "there are no bytes")
    require(item in (4, 8, 16), "an element has 4, 8 or 16 bytes")
    hipMallocPitch(thread, pointer, pitch, width, height)


@hip.entry
def hipMalloc3D(thread: Thread, result: hipPitchedPtr, extent: SizeTriple) -> None:
    result.pitch = _allocate_pitched(thread, field_of(result, "ptr"), extent)
    result.xsize, result.ysize, _ = extent


@hip.entry
def hipMallocManaged(thread: Thread, pointer: OutPointer, size: Size, flags: Unsigned) -> None:
    if thread.version >= 7:
        thread.refuse_during_capture()
    require(size and flags in (_ATTACH_GLOBAL, _ATTACH_HOST), "no bytes, or unknown flags")
    _allocate(thread, pointer, size, MemoryKind.MANAGED)


@hip.entry
def hipHostMalloc(thread: Thread, pointer: OutPointer, size: Size, flags: Unsigned) -> None:
    thread.refuse_during_capture()
    cachings = _COHERENT | _NON_COHERENT | (_UNCACHED if thread.version >= 7 else 0)
    require(not size or (flags & cachings).bit_count() <= 1, "the flags contradict each other")
    _allocate(thread, pointer, size, MemoryKind.PINNED, flags)


@hip.entry
def hipHostAlloc(thread: Thread, pointer: OutPointer, size: Size, flags: Unsigned) -> None:
    known = _HOST_ALLOC_FLAGS | (_UNCACHED if thread.version >= 7 else 0)
    require(not flags & ~known or thread.version < 6, "unknown flags")
    hipHostMalloc(thread, pointer, size, flags)


@hip.entry
def hipMallocHost(thread: Thread, pointer: OutPointer, size: Size) -> None:
    hipHostMalloc(thread, pointer, size, 0)


@hip.entry
def hipMemAllocHost(thread: Thread, pointer: OutPointer, size: Size) -> None:
    hipHostMalloc(thread, pointer, size, 0)


@hip.entry
def hipHostFree(thread: Thread, pointer: Address) -> None:
    hipFree(thread, pointer)


@hip.entry
def hipFreeHost(thread: Thread, pointer: Address) -> None:
    hipHostFree(thread, pointer)


@hip.entry
def hipHostRegister(thread: Thread, pointer: Pointer, size: Size, flags: Unsigned) -> None:
    thread.refuse_during_capture()
    known = _REGISTER_FLAGS | (_REGISTER_UNCACHED if thread.version >= 7 else 0)
    require(not flags & ~known, "unknown flags")
    is_there = size and not thread.process.address_space.reservation_at(pointer, size)
    require(is_there and host_memory.is_mapped(pointer, size), "it is not the program's memory")
    starts, first, end = {pointer}, pointer, pointer + size
    with _registering:
        pinned = thread.process.address_space.find(pointer)
        if pinned and pinned.backing and pinned.on_host and end <= pinned.end:
            pinned.attributes.setdefault("starts", set()).add(pointer)
            return
        # ROCm lets ranges overlap. Here they become one, which lasts until each is unregistered.
        others = thread.process.address_space.overlapping(pointer, size)
        for other in others:
            is_registered = other.kind is MemoryKind.REGISTERED and "starts" in other.attributes
            require(is_registered, "it is memory from HIP", Status.HostMemoryAlreadyRegistered)
            starts |= other.attributes["starts"]
            first, end = min(first, other.address), max(end, other.end)
        registered = thread.device.memory.register(first, end - first, replacing=others)
        registered.flags, registered.attributes["starts"] = flags, starts
        thread.device.memory.describe(registered, is_fine_grained=not flags & _REGISTER_COARSE)


@hip.entry
def hipHostUnregister(thread: Thread, pointer: Pointer) -> None:
    thread.refuse_during_capture()
    with _registering:
        found = thread.process.address_space.find(pointer)
        if found and found.host_address != found.address:
            found = thread.process.address_space.find(pointer := host_pointer(found, pointer))
        if not found or pointer not in found.attributes.get("starts", ()):
            raise HipError(Status.HostMemoryNotRegistered, "no registered range starts there")
        found.attributes["starts"].remove(pointer)
        if found.attributes["starts"] or found.backing:
            return
    wait_and_free(thread, found)


def _allocation_at(thread: Thread, address: int) -> Allocation:
    found = find_allocation(thread.process, address)
    if found is None:
        raise invalid(f"{address:#x} is neither from HIP nor registered")
    return found


@hip.entry
def hipHostGetDevicePointer(
    thread: Thread, result: OutPointer, pointer: Pointer, flags: Unsigned
) -> None:
    require(flags == 0, "flags must be zero")
    result.set(device_pointer(thread, _allocation_at(thread, pointer), pointer))


@hip.entry
def hipHostGetFlags(thread: Thread, flags: OutUnsigned, pointer: Pointer) -> None:
    found = _allocation_at(thread, pointer)
    require(found.kind in (MemoryKind.PINNED, MemoryKind.MANAGED), "HIP has not pinned it")
    flags.set(found.flags)


@hip.entry
def hipMemGetInfo(thread: Thread, free: OutSize | None, total: OutSize | None) -> None:
    if free:
        preload_kernels(thread)  # or the first allocation would seem to take more than it does
        free.set(thread.process.platform.free_bytes(thread.device))
    if total:
        total.set(thread.device.gpu.memory_bytes)
