"""Virtual memory management: reserve addresses, create physical memory, map it and grant access.

A reservation belongs to the address space, physical memory to a device, and each mapping is an
`Allocation` of that device. A step that breaks the rules raises `BadMapping`.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from softwave.backends.descriptors import ForeignDescriptor
from softwave.backends.interface import Access
from softwave.backends.leases import ADDRESSES
from softwave.errors import OutOfMemoryError
from softwave.progress import say_once
from softwave.runtime.errors import BadMapping
from softwave.runtime.host_memory import host_bytes
from softwave.runtime.memory import Allocation, MemoryKind, PhysicalMemory, Reservation

if TYPE_CHECKING:
    from softwave.runtime.device import Device
    from softwave.runtime.memory import AddressSpace


def _require_whole_pages(device: Device, size: int) -> None:
    granularity = device.backend.granularity
    if size < 1 or size % granularity:
        raise BadMapping(f"{size:,} is no multiple of the granularity, {granularity:,} bytes")


def reserve(device: Device, size: int, alignment: int = 0, wanted: int = 0) -> Reservation:
    """Sets addresses aside for all of a device's peers, at `wanted` if there is room there."""
    _require_whole_pages(device, size)
    if alignment & (alignment - 1):
        raise BadMapping(f"an alignment of {alignment} is no power of two")
    alignment = max(alignment, device.backend.granularity)
    address = device.backend.reserve(size, alignment, wanted & -alignment)
    reservation = Reservation(address, size, device.index)
    with device.lock:
        device.address_space.reservations += (reservation,)
        ADDRESSES.revoke()
    device.observers.notify("reserved", address, size)
    return reservation


def unreserve(device: Device, reservation: Reservation) -> None:
    space, device = device.address_space, device.peers[reservation.device_index]
    with device.lock:
        if reservation not in space.reservations:
            raise BadMapping("the addresses are not reserved")
        if reservation.mappings:
            raise BadMapping("the addresses still have memory mapped to them")
        space.reservations = tuple(each for each in space.reservations if each is not reservation)
    device.observers.notify("unreserved", reservation.address, reservation.size)
    device.memory.after_queued_work(partial(device.backend.unreserve, reservation.address))


def create(device: Device, size: int, kind: MemoryKind = MemoryKind.DEVICE) -> PhysicalMemory:
    """Returns whole pages of device or pinned memory that have no address yet."""
    _require_whole_pages(device, size)
    on_host = kind is MemoryKind.PINNED
    if on_host and size > host_bytes():
        raise OutOfMemoryError(f"cannot pin {size:,} bytes: the machine has {host_bytes():,}")
    charged = 0 if on_host else size
    device.memory.require_room(charged)
    pages = device.backend.create_pages(size, host=on_host)
    device.memory.charge(charged)
    return PhysicalMemory(device.index, kind, pages, partial(device.memory.charge, -charged))


def export(device: Device, memory: PhysicalMemory) -> int:
    """Returns a descriptor for `import_memory`, in any process. The caller closes it."""
    with device.lock:
        memory.is_shared = True
        mappings = list(memory.mappings)
    for mapping in mappings:
        device.peers[mapping.device_index].observers.notify("shared", mapping)
    return memory.pages.export()


def import_memory(device: Device, descriptor: int) -> PhysicalMemory:
    """Opens what `export` gave. It counts only against the device that created it."""
    if descriptor < 0:
        raise BadMapping(f"{descriptor} is no file descriptor")
    try:
        pages = device.backend.import_pages(descriptor)
    except ForeignDescriptor as error:
        raise BadMapping(str(error)) from error
    memory = PhysicalMemory(device.index, MemoryKind.DEVICE, pages, lambda: None)
    memory.is_shared = True
    return memory


def map_memory(device: Device, address: int, size: int, memory: PhysicalMemory) -> Allocation:
    """Puts memory, from its start, behind reserved addresses. No device has access to it yet."""
    space, device = device.address_space, device.peers[memory.device_index]
    _require_whole_pages(device, size)
    _require_whole_pages(device, address)
    with device.lock:
        reservation = space.reservation_at(address)
        if reservation is None or address + size > reservation.end:
            raise BadMapping(f"{size:,} bytes at {address:#x} are not within a reservation")
        if space.find(address, size):
            raise BadMapping(f"memory is mapped within {size:,} bytes of {address:#x} already")
        if memory.is_freed or size > (memory.pages.size or size):
            raise BadMapping(f"the memory has been released, or has under {size:,} bytes")
        device.backend.map(address, size, memory.pages)
        mapping = Allocation(device.index, memory.kind, address, size, address, address)
        mapping.physical, mapping.survives_reset = memory, True
        reservation.mappings[mapping] = memory.mappings[mapping] = None
        device.memory.publish(mapping)
    return mapping


def mapping_at(space: AddressSpace, address: int) -> tuple[Allocation, PhysicalMemory]:
    """Returns the mapping that holds an address, and the memory behind it."""
    found = space.find(address)
    if found is None or found.physical is None:
        raise BadMapping(f"nothing is mapped at {address:#x}")
    return found, found.physical


def mappings_in(space: AddressSpace, address: int, size: int) -> list[Allocation]:
    """Returns the whole mappings of one reservation that make up a range, without a gap."""
    reservation, end, found = space.reservation_at(address), address + size, []
    while address < end:
        mapping = space.find(address)
        if not (reservation and mapping and mapping in reservation.mappings):
            raise BadMapping(f"nothing of the reservation is mapped at {address:#x}")
        if mapping.address != address or mapping.end > end:
            raise BadMapping(f"the range covers only a part of the mapping at {mapping.address:#x}")
        found.append(mapping)
        address = mapping.end
    return found


def set_access(device: Device, address: int, size: int, access: Access) -> None:
    """Says what one device's kernels and transfers may do with whole mappings."""
    with device.lock:
        for mapping in mappings_in(device.address_space, address, size):
            if mapping.access_of(device.index) is not access:
                device.backend.set_access(mapping.address, access)
                mapping.rights = {**mapping.rights, device.index: access}


def open_to_host(device: Device, address: int, size: int) -> None:
    """Raises unless the host can touch whole mappings, which needs no step where it can."""
    mappings = mappings_in(device.address_space, address, size)
    if not (device.backend.device_memory_is_host_visible or all(m.on_host for m in mappings)):
        say_once(reason := "the host cannot reach the NVIDIA GPU's memory: use --backend cpu")
        raise BadMapping(reason)


def unmap(device: Device, address: int, size: int) -> list[PhysicalMemory]:
    """Removes whole mappings at once, and returns the memory that they had."""
    with device.lock:
        mappings = mappings_in(device.address_space, address, size)
        for mapping in mappings:
            device.peers[mapping.device_index].memory.release(mapping)
    return [mapping.physical for mapping in mappings if mapping.physical]
