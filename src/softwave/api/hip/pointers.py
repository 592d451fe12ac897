"""What HIP knows about an address."""

import struct

from softwave.abi.parameters import (
    Address,
    Int,
    OutPointer,
    OutSize,
    OutUnsigned,
    Pointer,
    Unsigned,
    read_array,
)
from softwave.abi.structures import Structure, fields
from softwave.api.hip.allocations import device_pointer, host_pointer, is_sub_allocated
from softwave.api.hip.fat_binaries import find_allocation
from softwave.api.hip.status import HipError, Status, invalid, require
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import SYNCHRONOUS
from softwave.backends.leases import ADDRESSES
from softwave.runtime.host_memory import MEMORY
from softwave.runtime.memory import Allocation, MemoryKind

INVALID_DEVICE = -2
(
    _CONTEXT, _MEMORY_TYPE, _DEVICE_POINTER, _HOST_POINTER, _P2P_TOKENS, _SYNC_MEMOPS, _BUFFER_ID,
    _IS_MANAGED, _DEVICE_ORDINAL, _IPC_CAPABLE, _RANGE_START, _RANGE_SIZE, _MAPPED,
    _HANDLE_TYPES, _RDMA_CAPABLE, _ACCESS_FLAGS, _POOL,
) = range(1, 18)  # fmt: skip
# What ROCm writes for each attribute that it has. The range's size has only 32 bits.
_LAYOUTS = {
    **dict.fromkeys((_CONTEXT, _DEVICE_POINTER, _HOST_POINTER, _RANGE_START), "P"),
    **dict.fromkeys((_MEMORY_TYPE, _BUFFER_ID, _IPC_CAPABLE, _RANGE_SIZE, _ACCESS_FLAGS), "I"),
    **dict.fromkeys((_SYNC_MEMOPS, _IS_MANAGED, _MAPPED), "?"),
    _DEVICE_ORDINAL: "i",
}


class hipPointerAttribute_t(Structure):
    _fields_ = fields("""int type, device; pointer devicePointer, hostPointer;
        int isManaged; unsigned allocationFlags""")


def _memory_type(thread: Thread, allocation: Allocation, *, is_managed: bool) -> int:
    host, device, managed = (0, 1, 4) if thread.version < 6 else (1, 2, 3)
    if is_managed:
        return managed
    return host if allocation.on_host else device


@hip.entry
def hipPointerGetAttributes(
    thread: Thread, attributes: hipPointerAttribute_t, pointer: Address
) -> None:
    require(pointer or thread.version >= 7, "pointer is null")
    found = find_allocation(thread.process, pointer)
    if found is None:
        attributes.assign(hipPointerAttribute_t(device=INVALID_DEVICE))
        require(thread.version >= 6, "ROCm 5 has no type for ordinary memory")
        return
    attributes.type = _memory_type(thread, found, is_managed=found.kind is MemoryKind.MANAGED)
    attributes.device = found.device_index
    attributes.devicePointer = device_pointer(thread, found, pointer)
    attributes.hostPointer = host_pointer(found, pointer)
    attributes.isManaged = found.kind is MemoryKind.MANAGED
    attributes.allocationFlags = found.flags


def _value(thread: Thread, found: Allocation, attribute: int, pointer: int) -> int:
    if attribute == _CONTEXT:
        from softwave.api.hip.contexts import contexts

        return 0 if found.on_host else contexts.of(thread.process.context(found.device_index))
    if attribute == _DEVICE_POINTER:
        return device_pointer(thread, found, pointer)
    values = {
        _MEMORY_TYPE: _memory_type(thread, found, is_managed=False),
        _HOST_POINTER: host_pointer(found, pointer),
        _SYNC_MEMOPS: found.attributes.get(SYNCHRONOUS, 0),
        _BUFFER_ID: found.serial,
        _IS_MANAGED: found.kind is MemoryKind.MANAGED,
        _DEVICE_ORDINAL: found.device_index,
        _IPC_CAPABLE: not (found.on_host or found.physical or is_sub_allocated(thread, found)),
        _RANGE_START: found.address,
        _RANGE_SIZE: found.size & 0xFFFFFFFF,
        _MAPPED: True,
        _ACCESS_FLAGS: found.flags,
    }
    return int(values[attribute])


def _answer(thread: Thread, data: int, attribute: int, pointer: int) -> Status:
    """Writes one attribute of a pointer, or its default if the pointer lacks it."""
    if attribute not in _LAYOUTS or (attribute == _IPC_CAPABLE and thread.version < 7):
        return Status.NotSupported if _CONTEXT <= attribute <= _POOL else Status.InvalidValue
    if found := find_allocation(thread.process, pointer):
        value = _value(thread, found, attribute, pointer)
        has_it = bool(value) or attribute not in (_CONTEXT, _HOST_POINTER)
    else:
        value = INVALID_DEVICE if attribute == _DEVICE_ORDINAL else 0
        has_it = attribute == _ACCESS_FLAGS
    if has_it or attribute != _CONTEXT:
        struct.pack_into(_LAYOUTS[attribute], MEMORY, data, value)
    return Status.Success if has_it else Status.InvalidValue


@hip.entry
def hipPointerGetAttribute(thread: Thread, data: Pointer, attribute: Int, pointer: Pointer) -> None:
    status = _answer(thread, data, attribute, pointer)
    require(not status, "the pointer or ROCm has no such attribute", status)


@hip.entry
def hipDrvPointerGetAttributes(
    thread: Thread, count: Unsigned, attributes: Pointer, data: Pointer, pointer: Pointer
) -> None:
    require(count, "no attribute is asked for")
    for attribute, out in zip(
        read_array(attributes, count, "i"), read_array(data, count), strict=True
    ):
        require(out, "a result has nowhere to go")
        _answer(thread, out, attribute, pointer)


@hip.entry
def hipPointerSetAttribute(
    thread: Thread, value: OutUnsigned, attribute: Int, pointer: Pointer
) -> None:
    require(attribute == _SYNC_MEMOPS, "only SYNC_MEMOPS can be set")
    require(value.get() <= 1, "the value must be 0 or 1")
    found = find_allocation(thread.process, pointer)
    if found is None:
        raise HipError(Status.InvalidDevicePointer, "it is not in memory from HIP")
    found.attributes[SYNCHRONOUS] = bool(value.get())
    ADDRESSES.revoke()


@hip.entry
def hipMemGetAddressRange(
    thread: Thread, base: OutPointer | None, size: OutSize | None, pointer: Address
) -> None:
    found = find_allocation(thread.process, pointer)
    if found is None:
        raise HipError(Status.NotFound, "it is not in memory from HIP")
    if base:
        base.set(found.address)
    if size:
        size.set(found.size)


@hip.entry
def hipMemPtrGetInfo(thread: Thread, pointer: Address, size: OutSize) -> None:
    found = find_allocation(thread.process, pointer)
    if found is None and (pointer or thread.version < 7):
        raise invalid("it is not in memory from HIP")
    size.set(found.size if found else 0)
