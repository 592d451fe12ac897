"""Memory that kernels can reach: mappings of our own, and ranges that the program registers.

A reservation is a range of the process's addresses, with a gap on each side. Mapping puts pages
behind a part of it, and enters them in the page tables that kernels test (native/pages.c). A plain
allocation is a reservation that brings anonymous pages with it, so it takes one system call.
"""

from __future__ import annotations

import mmap
import os
from threading import RLock
from typing import NamedTuple

from softwave.arithmetic import align_up
from softwave.backends.cpu.coverage import Coverage
from softwave.backends.cpu.native_library import PAGE_BITS, native
from softwave.backends.faults import PEER_MEMORY
from softwave.errors import OutOfMemoryError, SetupError, SoftwaveError

_PAGE = 1 << PAGE_BITS
# Like a card, this forgives a small overrun: the page on each side is reachable. Then comes a gap.
_SLACK, _GAP = _PAGE, 16 * _PAGE
_HUGE_PAGE = 2 << 20
_FAILED = 2**64 - 1
_NEARBY = 1 << 30
_MOST_RESERVED_BYTES = 1 << 47
_PROT_NONE, _READ_WRITE = 0, mmap.PROT_READ | mmap.PROT_WRITE
_ANONYMOUS, _MAP_FIXED = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, 0x10


def _no_room(size: int) -> OutOfMemoryError:
    return OutOfMemoryError(f"the host cannot provide {size} bytes for the GPU")


class SharedPages:
    """A file in memory, which can be mapped at several addresses and in several processes."""

    def __init__(self, descriptor: int, size: int) -> None:
        self.descriptor, self.size = descriptor, size

    @classmethod
    def create(cls, size: int) -> SharedPages:
        descriptor = None
        try:
            descriptor = os.memfd_create("softwave")
            os.ftruncate(descriptor, size)
        except OSError as error:
            if descriptor is not None:
                os.close(descriptor)
            raise _no_room(size) from error
        return cls(descriptor, size)

    @classmethod
    def imported(cls, descriptor: int) -> SharedPages:
        try:
            size = os.fstat(descriptor).st_size
            if size and not size % _PAGE:
                return cls(os.dup(descriptor), size)
        except OSError as error:
            raise SoftwaveError(f"cannot import memory: {error.strerror}") from error
        raise SoftwaveError(f"cannot import memory: descriptor {descriptor} was not exported")

    def export(self) -> int:
        return os.dup(self.descriptor)

    def close(self) -> None:
        os.close(self.descriptor)


class _Mapping(NamedTuple):
    size: int
    owner: int | None  # the device whose memory it is, or None for host memory
    reachable: tuple[int, int]  # the address and size of what kernels may touch
    reservation: int = 0  # that a plain allocation has to itself


class HostMemory:
    """One for the process, as the page tables of its devices are."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._reservations: dict[int, tuple[int, int]] = {}  # start and size, with the gaps
        self._mappings: dict[int, _Mapping] = {}
        self._needed = Coverage()  # the pages of mappings and registrations
        self._staggered = 0

    def open_page_tables(self, devices: int) -> None:
        with self._lock:
            if not native().sw_open_page_tables(devices):
                raise SetupError(
                    "the CPU back end needs 33 GiB of address space for each device, though hardly "
                    "any memory: raise the limit on virtual memory (ulimit -v)"
                )

    def allocate(self, size: int, owner: int | None) -> int:
        """Returns memory that only the owner's kernels reach, or with None, every device's."""
        large = size >= 2 * _HUGE_PAGE
        with self._lock:
            # Arrays that all start on a huge page would compete for the same cache sets.
            self._staggered = (self._staggered + 1) % 8
            lead = _SLACK + (self._staggered * 5 * _PAGE if large else 0)
            try:
                reservation = self.reserve(lead + size + _SLACK, _PAGE, _READ_WRITE)
            except OutOfMemoryError:
                raise _no_room(size) from None
            if large:
                native().madvise(*self._reservations[reservation], mmap.MADV_HUGEPAGE)
            address = reservation + lead
            reachable = address - _SLACK, size + 2 * _SLACK
            if not self._enter(address, _Mapping(size, owner, reachable, reservation)):
                self.unreserve(reservation)
                raise _no_room(size)
            return address

    def free(self, address: int) -> None:
        with self._lock:
            self.unreserve(self._forget(address).reservation)

    def reserve(self, size: int, alignment: int, protection: int = _PROT_NONE) -> int:
        extent = align_up(size, _PAGE) + alignment - _PAGE + 2 * _GAP
        if extent > _MOST_RESERVED_BYTES:
            raise _no_room(size)
        start: int = native().mmap(None, extent, protection, _ANONYMOUS, -1, 0)
        if start == _FAILED:
            raise _no_room(size)
        address = align_up(start + _GAP, alignment)
        self._reservations[address] = start, extent
        return address

    def unreserve(self, address: int) -> None:
        with self._lock:
            extent = self._reservations.pop(address)
            self._withdraw(*extent)
            native().munmap(*extent)

    def map(self, address: int, pages: SharedPages, owner: int) -> None:
        size, flags = pages.size, mmap.MAP_SHARED | _MAP_FIXED
        with self._lock:
            start = native().mmap(address, size, _READ_WRITE, flags, pages.descriptor, 0)
            if start == _FAILED or not self._enter(address, _Mapping(size, owner, (address, size))):
                self._drop_pages(address, size)
                raise _no_room(size)

    def unmap(self, address: int) -> None:
        with self._lock:
            self._drop_pages(*self._forget(address).reachable)

    def _drop_pages(self, address: int, size: int) -> None:
        """Leaves the addresses reserved."""
        self._withdraw(address, size)
        native().mmap(address, size, _PROT_NONE, _ANONYMOUS | _MAP_FIXED, -1, 0)

    def _enter(self, address: int, mapping: _Mapping) -> bool:
        """Adds a mapping to its owner's page table, or to all. False if there is no memory."""
        _, owner, reachable, _ = mapping
        if not (
            native().sw_set_pages(*reachable, True)
            if owner is None
            else native().sw_map_for_device(owner, *reachable)
        ):
            return False
        self._mappings[address] = mapping
        self._needed.add(*_pages(*reachable))
        return True

    def _forget(self, address: int) -> _Mapping:
        mapping = self._mappings.pop(address)
        self._needed.remove(*_pages(*mapping.reachable))
        return mapping

    def share(self, address: int, devices: set[int]) -> None:
        with self._lock:
            if not (mapping := self._mappings.get(address)):
                return  # another thread has freed it
            for device in devices:
                if not native().sw_map_for_device(device, *mapping.reachable):
                    raise OutOfMemoryError("the host has no memory left for a page table")

    def register(self, address: int, size: int, exact: bool = False) -> None:
        """Opens host memory to kernels. With `exact`, writes beside it are dropped."""
        first, end = _pages(address, size, exact)
        library, fragments = native(), _fragments(address, size) if exact else []
        with self._lock:
            if (first < end and not library.sw_set_pages(first, end - first, True)) or not all(
                library.sw_set_fragment(*fragment, True) for fragment in fragments
            ):
                raise OutOfMemoryError(f"{size} bytes at {address:#x} cannot be made reachable")
            self._needed.add(first, end)

    def unregister(self, address: int, size: int, exact: bool = False) -> None:
        with self._lock:
            # Only the pages that nobody else needs are withdrawn, as kernels may be running.
            for pages in self._needed.remove(*_pages(address, size, exact)):
                self._withdraw(pages.start, len(pages))
            for fragment in _fragments(address, size) if exact else ():
                native().sw_set_fragment(*fragment, False)

    def _withdraw(self, address: int, size: int) -> None:
        native().sw_set_pages(address, size, False)

    def describe(self, address: int, device: int) -> str:
        """Says where an address lies, to end a fault's message."""
        if address < 1 << 20:
            return "; that is a null pointer"
        with self._lock:
            mappings = dict(self._mappings)
        gaps = [
            (max(start - address, address - start - each.size), start, each.size)
            for start, each in mappings.items()
        ]
        gap, start, size = min(gaps, default=(_NEARBY, 0, 0))
        if gap <= 0 and (owner := mappings[start].owner) not in (None, device):
            return PEER_MEMORY.format(owner)
        if gap < min(_NEARBY, max(size, _GAP)):
            side = "before the start" if address < start else "past the end"
            return f"; that is {gap} bytes {side} of an allocation of {size} bytes"
        return "; it is in no allocation: the pointer may be the host's, freed, or never set"


def _pages(address: int, size: int, whole: bool = False) -> tuple[int, int]:
    """Returns the start and end of the pages that a range touches, or with `whole` fills."""
    if whole:
        return align_up(address, _PAGE), (address + size) & -_PAGE
    return address & -_PAGE, align_up(address + size, _PAGE)


def _fragments(address: int, size: int) -> list[tuple[int, int]]:
    """Returns the address and size of a range's parts in the pages that it does not fill."""
    first, end = _pages(address, size, whole=True)
    parts = [(address, first - address), (end, address + size - end)]
    return [part for part in (parts if first <= end else [(address, size)]) if part[1]]
