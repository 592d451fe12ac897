"""Allocations that other processes map: the handle that names one, and opening and closing it."""

from __future__ import annotations

import os
import struct
import threading
from weakref import WeakValueDictionary

from softwave.backends.descriptors import ForeignDescriptor, with_room_to_spare
from softwave.runtime.device import Device
from softwave.runtime.errors import BadMapping
from softwave.runtime.memory import Allocation, MemoryKind
from softwave.runtime.sharing import TICKET_BYTES, StaleTicket, Ticket

# The size, the start within the back end's allocation, and the ticket. HSA has only these 32 bytes.
_LAYOUT = struct.Struct(f"<Q4sI{TICKET_BYTES}s")
_MAGIC = b"SWMM"
HANDLE_BYTES = _LAYOUT.size

# Not the device's lock: exporting waits for running workgroups, whose observers may need that.
_lock = threading.Lock()
_opened = WeakValueDictionary[tuple[object, Ticket], Allocation]()


def size_in(handle: bytes) -> int:
    return int(_LAYOUT.unpack_from(handle)[0])


def _ticket_in(handle: bytes) -> Ticket | None:
    _, magic, _, ticket = _LAYOUT.unpack_from(handle)
    return Ticket.unpack(ticket) if magic == _MAGIC else None


def is_own(handle: bytes) -> bool:
    """Whether this process has made the handle."""
    ticket = _ticket_in(handle)
    return ticket is not None and ticket.is_own


def export(device: Device, allocation: Allocation) -> bytes:
    """Returns the handle of a device's allocation, which is the same until that is freed."""
    device = device.peers[allocation.device_index]
    if allocation.kind is not MemoryKind.DEVICE or allocation.physical:
        raise BadMapping("only device memory that was allocated as a whole has an IPC handle")
    with _lock:
        if allocation.descriptor is None:
            allocation.descriptor = device.backend.export(allocation.backing)
            device.observers.notify("shared", allocation)
        ticket = Ticket.of(allocation.descriptor).pack()
    return _LAYOUT.pack(allocation.size, _MAGIC, allocation.address - allocation.backing, ticket)


def attach(device: Device, handle: bytes) -> Allocation:
    """Maps what a handle names, for all devices, or counts one more use if it is mapped already.

    Raises `StaleTicket`. The memory counts only against the device that allocated it.
    """
    size, _, offset, _ = _LAYOUT.unpack_from(handle)
    if (ticket := _ticket_in(handle)) is None or not size:
        raise StaleTicket("the IPC handle is damaged, or is not one of memory")
    key = device.address_space, ticket
    with _lock:
        allocation = _opened.get(key)
        if allocation is None or device.address_space.find(allocation.address) is not allocation:
            allocation = _opened[key] = _map(device, ticket, offset, size)
        allocation.attachments += 1
    return allocation


def _map(device: Device, ticket: Ticket, offset: int, size: int) -> Allocation:
    descriptor = with_room_to_spare(ticket.open())
    try:
        backing = device.backend.attach(descriptor, offset + size)
    except BaseException as error:
        os.close(descriptor)
        if isinstance(error, ForeignDescriptor):
            reason = f"the handle is damaged, or not of the {device.backend_name} back end"
            raise StaleTicket(reason) from error
        raise
    address = backing + offset
    allocation = Allocation(device.index, MemoryKind.DEVICE, address, size, address, backing)
    allocation.descriptor, allocation.is_imported = descriptor, True
    device.memory.publish(allocation)
    device.memory.share(allocation, range(len(device.peers)))
    return allocation


def detach(device: Device, allocation: Allocation) -> None:
    """Undoes one `attach`. The caller has waited for the work that uses the memory."""
    with _lock:
        allocation.attachments -= 1
        if not allocation.attachments:
            device.peers[allocation.device_index].memory.release(allocation)
