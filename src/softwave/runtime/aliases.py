"""A second address for registered memory, so that the sanitizer can tell which one a kernel uses.

On many systems the GPU's address of such memory is not the host's. The pages move into a file that
is mapped twice, and they move back at the end. That is safe only if they hold nothing else, and no
other thread can store to them meanwhile.
"""

from __future__ import annotations

import ctypes
import mmap
import os
from functools import partial
from typing import TYPE_CHECKING

from softwave.backends.cpu.native_library import native
from softwave.backends.descriptors import create_file
from softwave.runtime import host_memory, program_threads
from softwave.runtime.memory import Allocation, MemoryKind

if TYPE_CHECKING:
    from softwave.runtime.device import Device

_NAME = "registered memory"
_PRIVATE = ("", "[heap]")
_MOST_BYTES = 1 << 30
_FAILED = 2**64 - 1
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_MREMAP_MAYMOVE, _MREMAP_FIXED = 1, 2
_mremap = ctypes.CFUNCTYPE(*[ctypes.c_size_t] * 6)(("mremap", ctypes.CDLL(None)))


def give_alias(device: Device, allocation: Allocation) -> None:
    """Changes the allocation's `device_address` if that can be, and tells the observers."""
    pages = host_memory.own_pages(allocation.address, allocation.size)
    is_alone = allocation.address in pages and allocation.end <= pages.stop
    files = host_memory.mappings_of(pages, "rw-p") if is_alone and len(pages) <= _MOST_BYTES else []
    is_private = files and all(each in _PRIVATE for each in files)
    if is_private and not program_threads.has_others() and (second := _map_twice(pages)):
        address, size = second + allocation.address - pages.start, allocation.size
        device.backend.register(address, size)
        alias = Allocation(device.index, MemoryKind.REGISTERED, address, size, address, backing=0)
        alias.host_address, alias.flags = allocation.address, allocation.flags
        device.address_space.add(alias)
        allocation.device_address = address
        allocation.aliases += (partial(_remove, device, alias, pages, second),)
    device.observers.notify("gave_device_address", allocation)


def _map_twice(pages: range) -> int:
    descriptor = create_file(_NAME, len(pages))
    try:
        second: int = native().mmap(0, len(pages), _READ_WRITE, mmap.MAP_SHARED, descriptor, 0)
        if second != _FAILED and native().sw_move_to_file(pages.start, len(pages), descriptor):
            return second
        native().munmap(second, len(pages))
        return 0
    finally:
        os.close(descriptor)


def _remove(device: Device, alias: Allocation, pages: range, second: int) -> None:
    device.address_space.discard(alias)
    device.backend.unregister(alias.address, alias.size)
    files = host_memory.mappings_of(pages, "rw-s")
    if files and all(_NAME in each for each in files):  # or the program has freed it too early
        _make_private(pages)
    native().munmap(second, len(pages))


def _make_private(pages: range) -> None:
    """Replaces the pages in one step, as other threads may be reading them."""
    size, memory = len(pages), host_memory.MEMORY
    copy = native().mmap(0, size, _READ_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    if copy != _FAILED:
        memory[copy : copy + size] = memory[pages.start : pages.stop]
        if _mremap(copy, size, size, _MREMAP_MAYMOVE | _MREMAP_FIXED, pages.start) == _FAILED:
            native().munmap(copy, size)
