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
from softwave.api.hip.fat_binaries import find_allocation
from softwave.api.hip.status import HipError, Status, invalid, require
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import SYNCHRONOUS
from softwave.runtime.host_memory import MEMORY
from softwave.runtime.memory import Allocation, MemoryKind

INVALID_DEVICE = -2
(
    _CONTEXT, _MEMORY_TYPE, _DEVICE_POINTER, _HOST_POINTER, _P2P_TOKENS, _SYNC_MEMOPS, _BUFFER_ID,
    _IS_MANAGED, _DEVICE_ORDINAL, _IPC_CAPABLE, _RANGE_START, _RANGE_SIZE, _MAPPED,
    _HANDLE_TYPES, _RDMA_CAPABLE, _ACCESS_FLAGS, _POOL,
) = range(1, 18)  # fmt: skip


class hipPointerAttribute_t(Structure):
    _fields_ = fields("""int type, device; pointer devicePointer, hostPointer;
        int isManaged; unsigned allocationFlags""")


def _memory_type(thread: Thread, allocation: Allocation) -> int:
    host, device, managed = (0, 1, 4) if thread.version < 6 else (1, 2, 3)
    if allocation.kind is MemoryKind.MANAGED:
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
    attributes.type = _memory_type(thread, found)
    attributes.device = found.device_index
    attributes.devicePointer = found.device_address + pointer - found.address
    attributes.hostPointer = pointer if found.on_host else 0
    attributes.isManaged = found.kind is MemoryKind.MANAGED
    attributes.allocationFlags = found.flags


def _answers(thread: Thread, found: Allocation, pointer: int) -> dict[int, tuple[str, int]]:
    """Returns each pointer attribute's layout and value."""
    from softwave.api.hip.contexts import contexts
    from softwave.api.hip.pools import pool_handle

    return {
        _CONTEXT: ("P", contexts.of(thread.process.context(found.device_index))),
        _MEMORY_TYPE: ("I", _memory_type(thread, found)),
        _DEVICE_POINTER: ("P", found.device_address + pointer - found.address),
        _HOST_POINTER: ("P", pointer if found.on_host else 0),
        _SYNC_MEMOPS: ("?", found.attributes.get(SYNCHRONOUS, 0)),
        _BUFFER_ID: ("I", found.serial),
        _IS_MANAGED: ("?", found.kind is MemoryKind.MANAGED),
        _DEVICE_ORDINAL: ("i", found.device_index),
        _RANGE_START: ("P", found.address),
        _RANGE_SIZE: ("Q", found.size),
        _MAPPED: ("?", True),
        _ACCESS_FLAGS: ("I", found.flags),
        _POOL: ("P", pool_handle(found)),
    }


def _answer(thread: Thread, data: int, attribute: int, pointer: int) -> bool:
    """Writes one attribute of a pointer, and returns whether the pointer has it."""
    require(_CONTEXT <= attribute <= _POOL, "no such attribute")
    if attribute in (_P2P_TOKENS, _IPC_CAPABLE, _HANDLE_TYPES, _RDMA_CAPABLE):
        raise HipError(Status.NotSupported, "ROCm lacks this attribute too")
    found = find_allocation(thread.process, pointer)
    if found is None:
        return False
    layout, value = _answers(thread, found, pointer)[attribute]
    struct.pack_into(layout, MEMORY, data, value)
    return bool(value) or attribute != _HOST_POINTER


@hip.entry
def hipPointerGetAttribute(thread: Thread, data: Pointer, attribute: Int, pointer: Pointer) -> None:
    require(_answer(thread, data, attribute, pointer), "the pointer has no such attribute")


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
    found = find_allocation(thread.process, pointer)
    if found is None:
        raise HipError(Status.InvalidDevicePointer, "it is not in memory from HIP")
    found.attributes[SYNCHRONOUS] = bool(value.get())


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
    if pointer and found is None:
        raise invalid("it is not in memory from HIP")
    size.set(found.size if found else 0)
