"""Memory that processes share: IPC handles, exported pools and their pointers."""

import os
import struct
from ctypes import c_int

from softwave.abi.parameters import (
    Int,
    IpcHandle,
    OutInt,
    OutPointer,
    Pointer,
    Size,
    Unsigned,
)
from softwave.api.hip.allocations import (
    AS_DESCRIPTOR,
    HANDLE_TYPES,
    is_sub_allocated,
    refusing,
    wait_for_blocking_streams,
)
from softwave.api.hip.pools import PoolHandle, new_pool
from softwave.api.hip.status import HipError, Status, invalid, require
from softwave.api.hip.thread import Thread, hip
from softwave.backends.descriptors import ForeignDescriptor, create_record, read_record
from softwave.errors import UnsupportedError
from softwave.progress import say_once
from softwave.runtime import host_memory, ipc_memory, virtual_memory
from softwave.runtime.device import Device
from softwave.runtime.memory import Allocation
from softwave.runtime.sharing import StaleTicket

_HANDLE = struct.Struct(f"{ipc_memory.HANDLE_BYTES}sI28x")  # with the exporter's current device
_LAZY_PEER_ACCESS = 1
_DMA_BUFFER = 1
_POOL_RECORD = "memory pool"


def _export(thread: Thread, handle: int, pointer: int, status: Status) -> None:
    """Writes the handle of the allocation that a pointer lies in."""
    found = thread.process.address_space.find(pointer)
    if found is None:
        raise HipError(status, f"{pointer:#x} is not in memory from HIP")
    require(not is_sub_allocated(thread, found), "its pool or graph is not for export", status)
    with refusing(status):
        exported = ipc_memory.export(thread.device, found)
    host_memory.write(handle, _HANDLE.pack(exported, thread.device.index))


def _attach(device: Device, handle: bytes, status: Status) -> Allocation:
    try:
        return ipc_memory.attach(device, handle)
    except StaleTicket as error:
        say_once(str(error))
        raise HipError(status, str(error)) from error


@hip.entry
def hipIpcGetMemHandle(thread: Thread, handle: Pointer, pointer: Pointer) -> None:
    _export(thread, handle, pointer, Status.InvalidValue)


@hip.entry
def hipIpcOpenMemHandle(
    thread: Thread, pointer: OutPointer, given: IpcHandle, flags: Unsigned
) -> None:
    """Gives the allocation's start, whichever pointer into it the handle was taken from."""
    handle, exporter = _HANDLE.unpack(struct.pack("8Q", *given))
    require(flags == (_LAZY_PEER_ACCESS if thread.version >= 6 else 0), "unknown flags")
    require(ipc_memory.size_in(handle), "the handle is empty")
    require(not ipc_memory.is_own(handle), "the memory is this process's", Status.InvalidContext)
    is_visible = thread.version < 7 or exporter < len(thread.process.contexts)
    require(is_visible, "the exporter's device number is not one of this process's")
    pointer.set(_attach(thread.device, handle, Status.InvalidDevicePointer).address)


@hip.entry
def hipIpcCloseMemHandle(thread: Thread, pointer: Pointer) -> None:
    wait_for_blocking_streams(thread.device)
    found = thread.process.address_space.find(pointer)
    if found is None or not found.is_imported:
        raise invalid(f"{pointer:#x} is not in memory that was opened through a handle")
    thread.process.platform.device_of(found).synchronize()
    ipc_memory.detach(thread.device, found)


@hip.entry
def hipMemGetHandleForAddressRange(
    thread: Thread, descriptor: OutInt, pointer: Pointer, size: Size, kind: Int, flags: Size
) -> None:
    """Gives a descriptor of the whole allocation or mapping. It is a memfd, and no dma-buf."""
    require(size and kind == _DMA_BUFFER and not flags, "no bytes, no such handle, or flags")
    found = thread.process.address_space.find(pointer)
    if found is None or pointer + size > found.end:
        raise invalid("the range is not within one allocation")
    if found.physical:
        return descriptor.set(virtual_memory.export(thread.device, found.physical))
    if not thread.device.backend.device_memory_is_host_visible:
        raise UnsupportedError("a descriptor for memory from hipMalloc needs --backend cpu")
    with refusing(Status.InvalidValue):
        ipc_memory.export(thread.device, found)
    assert found.descriptor is not None
    return descriptor.set(os.dup(found.descriptor))


@hip.entry
def hipMemPoolExportToShareableHandle(
    thread: Thread, descriptor: OutInt, pool: PoolHandle, kind: Int, flags: Unsigned
) -> None:
    """Exports each device's access to the pool, which is all that an importer gets of it."""
    require(not flags, "flags must be zero")
    require(kind == pool.attributes.get(HANDLE_TYPES) == AS_DESCRIPTOR, "it is not for export so")
    rights = bytes(pool.attributes.get(device, 0) for device in pool.device.peers)
    descriptor.set(create_record(_POOL_RECORD, rights))


@hip.entry
def hipMemPoolImportFromShareableHandle(
    thread: Thread, handle: OutPointer, descriptor: Pointer, kind: Int, flags: Unsigned
) -> None:
    """Makes a pool on the first device, as ROCm does wherever the exported one was."""
    require(kind and not flags, "no type of handle, or flags")
    try:
        rights = read_record(c_int(descriptor).value, _POOL_RECORD)  # ROCm drops the high half
    except ForeignDescriptor as error:
        raise HipError(Status.OutOfMemory, str(error)) from error
    pool = new_pool(thread.process.context(0), handle)
    for device, flags in zip(pool.device.peers, rights, strict=False):
        if flags and device is not pool.device:
            pool.attributes[device] = flags
            pool.open_to(device)


@hip.entry
def hipMemPoolExportPointer(thread: Thread, data: Pointer, pointer: Pointer) -> None:
    _export(thread, data, pointer, Status.OutOfMemory)


@hip.entry
def hipMemPoolImportPointer(
    thread: Thread, pointer: OutPointer, pool: PoolHandle, data: Pointer
) -> None:
    handle = host_memory.read(data, ipc_memory.HANDLE_BYTES)
    pointer.set(_attach(pool.device, handle, Status.OutOfMemory).address)
