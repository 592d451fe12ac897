"""Virtual memory management: reservations, handles to physical memory, mappings and access."""

from ctypes import c_int, sizeof
from itertools import accumulate
from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import (
    Address,
    Int,
    OutInt,
    OutPointer,
    OutSize,
    Pointer,
    Size,
    Unsigned,
    read_array,
)
from softwave.abi.structures import Structure, fields
from softwave.api.hip.allocations import (
    AS_DESCRIPTOR,
    ON_DEVICE,
    ON_HOST,
    PINNED,
    device_or_invalid,
    hipMemAccessDesc,
    refusing,
    wait_for_blocking_streams,
)
from softwave.api.hip.handles import refusal
from softwave.api.hip.status import HipError, Status, invalid, require
from softwave.api.hip.structures import hipMemLocation
from softwave.api.hip.thread import Thread, hip
from softwave.backends.interface import Access
from softwave.progress import say_once
from softwave.runtime import host_memory, virtual_memory
from softwave.runtime.errors import BadMapping
from softwave.runtime.memory import Allocation, MemoryKind, PhysicalMemory

_UNCACHED = 0x40000000
_MINIMUM, _RECOMMENDED = range(2)

_handles = Handles[PhysicalMemory](refusal("allocation handle", Status.InvalidValue))
_MemoryHandle = Annotated[PhysicalMemory, _handles.parameter]


class hipMemAllocationProp(Structure):
    _fields_ = fields(
        """int type, requestedHandleType; Location location;
        pointer win32HandleMetaData; char allocFlags[4]""",
        Location=hipMemLocation,
    )


def _check_kinds(thread: Thread, properties: hipMemAllocationProp) -> None:
    types = (PINNED, _UNCACHED) if thread.version >= 7 else (PINNED,)
    places = (ON_DEVICE, ON_HOST) if thread.version >= 7 else (ON_DEVICE,)
    require(properties.type in types, "no such type of allocation")
    require(properties.location.type in places, "memory cannot lie in such a location")


def _mapping_at(thread: Thread, address: int) -> tuple[Allocation, PhysicalMemory]:
    with refusing(Status.InvalidValue):
        return virtual_memory.mapping_at(thread.process.address_space, address)


def _forget_if_freed(memory: PhysicalMemory) -> None:
    if memory.is_freed:
        _handles.discard(memory)


@hip.entry
def hipMemGetAllocationGranularity(
    thread: Thread, granularity: OutSize, properties: hipMemAllocationProp, option: Int
) -> None:
    _check_kinds(thread, properties)
    require(option in (_MINIMUM, _RECOMMENDED), "no such option")
    granularity.set(device_or_invalid(thread, properties.location.id).backend.granularity)


@hip.entry
def hipMemAddressReserve(
    thread: Thread, pointer: OutPointer, size: Size, alignment: Size, wanted: Address, flags: Size
) -> None:
    require(not flags, "flags must be zero")
    with refusing(Status.InvalidValue if thread.version >= 7 else Status.OutOfMemory):
        pointer.set(virtual_memory.reserve(thread.device, size, alignment, wanted).address)


@hip.entry
def hipMemAddressFree(thread: Thread, pointer: Pointer, size: Size) -> None:
    """Frees a whole reservation. Like ROCm, it asks of the size only that it is not zero."""
    reservation = thread.process.address_space.reservation_at(pointer)
    if not size or reservation is None:
        raise invalid("no bytes, or no reservation")
    with refusing(Status.Unknown):
        virtual_memory.unreserve(thread.device, reservation)


@hip.entry
def hipMemCreate(
    thread: Thread, handle: OutPointer, size: Size, properties: hipMemAllocationProp, flags: Size
) -> None:
    require(size and not flags, "no bytes, or flags")
    _check_kinds(thread, properties)
    location = properties.location
    if thread.version >= 7:
        thread.process.context(location.id)
    device = device_or_invalid(thread, location.id)
    is_known = properties.requestedHandleType in (0, AS_DESCRIPTOR)
    require(is_known, "such handles are for Windows", Status.NotSupported)
    kind = MemoryKind.PINNED if location.type == ON_HOST else MemoryKind.DEVICE
    with refusing(Status.InvalidValue):
        memory = virtual_memory.create(device, size, kind)
    memory.attributes[hipMemAllocationProp] = properties.copy()
    handle.set(_handles.of(memory))


@hip.entry
def hipMemRelease(thread: Thread, memory: _MemoryHandle) -> None:
    with thread.device.lock:
        require(memory.handles, "the handle has been released already")
        memory.release()
        _forget_if_freed(memory)


@hip.entry
def hipMemRetainAllocationHandle(thread: Thread, handle: OutPointer, pointer: Pointer) -> None:
    with thread.device.lock:
        _, memory = _mapping_at(thread, pointer)
        require(hipMemAllocationProp in memory.attributes, "the memory was mapped through HSA")
        memory.handles += 1
    handle.set(_handles.of(memory))


@hip.entry
def hipMemGetAllocationPropertiesFromHandle(
    thread: Thread, properties: hipMemAllocationProp, memory: _MemoryHandle
) -> None:
    properties.assign(memory.attributes[hipMemAllocationProp])


@hip.entry
def hipMemExportToShareableHandle(
    thread: Thread, descriptor: OutInt, memory: _MemoryHandle, kind: Int, flags: Size
) -> None:
    require(not flags, "flags must be zero")
    requested = memory.attributes[hipMemAllocationProp].requestedHandleType
    require(kind == requested, "the memory was not created for such a handle")
    descriptor.set(virtual_memory.export(thread.device, memory))


@hip.entry
def hipMemImportFromShareableHandle(
    thread: Thread, handle: OutPointer, shareable: Pointer, kind: Int
) -> None:
    """Imports a descriptor. ROCm 7.2 takes the number itself, and ROCm 6 a pointer to it."""
    if thread.version < 7:
        require(host_memory.is_mapped(shareable, 4), "ROCm 6 takes a pointer to the descriptor")
        (shareable,) = read_array(shareable, 1, "i")
    try:
        memory = virtual_memory.import_memory(thread.device, c_int(shareable).value)
    except BadMapping as error:
        if shareable > 0 and host_memory.is_mapped(shareable, 4):
            say_once("hipMemImportFromShareableHandle takes the descriptor, not its address")
        raise invalid(str(error)) from error
    location = hipMemLocation(ON_DEVICE, thread.device.index)
    memory.attributes[hipMemAllocationProp] = hipMemAllocationProp(PINNED, kind, location)
    handle.set(_handles.of(memory))


@hip.entry
def hipMemMap(
    thread: Thread, pointer: Pointer, size: Size, offset: Size, memory: _MemoryHandle, flags: Size
) -> None:
    require(not offset and not flags, "the offset and flags must be zero")
    wait_for_blocking_streams(thread.process.context(memory.device_index).device)
    with refusing(Status.InvalidValue):
        virtual_memory.map_memory(thread.device, pointer, size, memory)


@hip.entry
def hipMemMapArrayAsync(thread: Thread, arrays: Pointer, count: Unsigned, stream: Address) -> None:
    require(count, "there are no arrays")
    raise HipError(Status.NotSupported, "ROCm lacks this call too")


@hip.entry
def hipMemUnmap(thread: Thread, pointer: Pointer, size: Size) -> None:
    require(size, "the range is empty")
    _, memory = _mapping_at(thread, pointer)
    owner = thread.process.context(memory.device_index).device
    wait_for_blocking_streams(thread.device if thread.version >= 7 else owner)
    with refusing(Status.InvalidValue):
        for each in virtual_memory.unmap(thread.device, pointer, size):
            _forget_if_freed(each)


def _require_leading_size(thread: Thread, pointer: int, size: int) -> None:
    """Applies ROCm 7's test that a range covers whole mappings, which ignores where it starts."""
    with thread.device.lock:
        reservation = thread.process.address_space.reservation_at(pointer)
        assert reservation
        if size in accumulate(each.size for each in reservation.mappings):
            return
    reason = (
        f"ROCm 7.2 takes a size of {size:,} bytes only if the reservation's oldest mappings add up "
        "to it: set the access of all that is mapped at once, or map blocks of one size"
    )
    say_once(f"hipMemSetAccess fails, as on a card. {reason}")
    raise invalid(reason)


@hip.entry
def hipMemSetAccess(
    thread: Thread, pointer: Pointer, size: Size, accesses: Pointer, count: Size
) -> None:
    require(size and count, "no bytes, or no access descriptors")
    with refusing(Status.InvalidValue):
        virtual_memory.mappings_in(thread.process.address_space, pointer, size)
        if thread.version >= 7:
            _require_leading_size(thread, pointer, size)
        for index in range(count):
            wanted = hipMemAccessDesc.from_address(accesses + index * sizeof(hipMemAccessDesc))
            place = wanted.location.type if thread.version >= 7 else ON_DEVICE
            require(place in (ON_DEVICE, ON_HOST), "that location cannot have access")
            device = device_or_invalid(thread, wanted.location.id)
            require(wanted.flags in tuple(Access), "unknown flags")
            if place == ON_DEVICE:
                virtual_memory.set_access(device, pointer, size, Access(wanted.flags))
            elif wanted.flags:
                virtual_memory.open_to_host(device, pointer, size)


@hip.entry
def hipMemGetAccess(
    thread: Thread, flags: OutSize, location: hipMemLocation, pointer: Pointer
) -> None:
    require(location.type == ON_DEVICE, "the location must be a device")
    device = device_or_invalid(thread, location.id)
    flags.set(_mapping_at(thread, pointer)[0].access_of(device.index))
