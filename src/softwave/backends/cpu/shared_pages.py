"""Device memory that lies in a file, which several addresses and processes can map."""

from __future__ import annotations

import os

from softwave.arithmetic import align_up
from softwave.backends.cpu.memory import HostMemory, map_file
from softwave.backends.cpu.native_library import native
from softwave.backends.descriptors import (
    ForeignDescriptor,
    create_file,
    size_of,
    with_room_to_spare,
)
from softwave.backends.interface import PAGE_BYTES
from softwave.errors import OutOfMemoryError

_NAME = "device memory"


class SharedPages:
    """Physical memory."""

    def __init__(self, descriptor: int, size: int) -> None:
        self.descriptor, self.size = descriptor, size

    @classmethod
    def create(cls, size: int) -> SharedPages:
        return cls(create_file(_NAME, size), size)

    @classmethod
    def imported(cls, descriptor: int) -> SharedPages:
        size = size_of(descriptor, _NAME)
        return cls(with_room_to_spare(os.dup(descriptor)), size)

    def export(self) -> int:
        return with_room_to_spare(os.dup(self.descriptor))

    def close(self) -> None:
        os.close(self.descriptor)


def export_allocation(memory: HostMemory, address: int) -> int:
    """Moves an allocation into a file. Until now it was private, as such pages are faster."""
    size = align_up(memory.size_at(address), PAGE_BYTES)
    descriptor = create_file(_NAME, size)
    if address in memory.half_exported or not native().sw_move_to_file(address, size, descriptor):
        memory.half_exported.add(address)
        os.close(descriptor)
        raise OutOfMemoryError(f"the host has no memory left to share {size:,} bytes")
    return descriptor


def attach_allocation(memory: HostMemory, descriptor: int, size: int, owner: int) -> int:
    if size > size_of(descriptor, _NAME):
        raise ForeignDescriptor(f"descriptor {descriptor} has under {size:,} bytes")
    address = memory.allocate(size, owner)
    try:
        map_file(address, size, descriptor)
    except OutOfMemoryError:
        memory.free(address)
        raise
    return address
