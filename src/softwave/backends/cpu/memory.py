"""Memory that kernels can reach: mappings of our own, and ranges that the program registers.

An allocation is anonymous memory with a gap on each side, which takes one system call. A
reservation is a range of the process's addresses, over parts of which files in memory are mapped.
What a device's kernels may touch of either is entered in its page tables (native/pages.c).
"""

from __future__ import annotations

import mmap
from threading import RLock
from typing import NamedTuple

from softwave.arithmetic import align_up
from softwave.backends.cpu.coverage import Coverage
from softwave.backends.cpu.native_library import PAGE_BITS, native
from softwave.backends.cpu.spacing import spacing
from softwave.backends.faults import NO_ACCESS, PEER_MEMORY
from softwave.backends.interface import Access
from softwave.errors import OutOfMemoryError, SetupError

_PAGE = 1 << PAGE_BITS
# Like a card, this forgives a small overrun: the page on each side is reachable. Then comes a gap.
_SLACK, _GAP = _PAGE, 16 * _PAGE
_HUGE_PAGE = 2 << 20
_FAILED = 2**64 - 1
_NEARBY = 1 << 30
_MOST_RESERVED_BYTES = 1 << 47
_PROT_NONE, _READ_WRITE = 0, mmap.PROT_READ | mmap.PROT_WRITE
_ANONYMOUS, _MAP_FIXED, _MAP_NORESERVE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, 0x10, 0x4000


def _no_room(size: int) -> OutOfMemoryError:
    return OutOfMemoryError(f"the host cannot provide {size} bytes for the GPU")


def _map_anonymous(size: int, protection: int, wanted: int = 0, flags: int = 0) -> int:
    if size <= _MOST_RESERVED_BYTES:
        start: int = native().mmap(wanted, size, protection, _ANONYMOUS | flags, -1, 0)
        if start != _FAILED:
            return start
    raise _no_room(size)


def map_file(address: int, size: int, descriptor: int) -> None:
    flags = mmap.MAP_SHARED | _MAP_FIXED
    if native().mmap(address, size, _READ_WRITE, flags, descriptor, 0) == _FAILED:
        raise _no_room(size)


def blank(address: int, size: int) -> None:
    """Replaces pages by private zeros, which work that is still queued can touch without harm."""
    native().mmap(address, size, _READ_WRITE, _ANONYMOUS | _MAP_FIXED | _MAP_NORESERVE, -1, 0)


class _Allocation(NamedTuple):
    size: int
    owner: int | None  # the device whose memory it is, or None for host memory
    reachable: tuple[int, int]  # the address and size of what kernels may touch
    extent: tuple[int, int]  # the same with the gaps


class _Reservation(NamedTuple):
    size: int
    extent: tuple[int, int]  # the address and size, with what its alignment took


class _Mapping(NamedTuple):
    size: int
    rights: dict[int, Access]  # by device


class HostMemory:
    """One for the process, as the page tables of its devices are."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._allocations: dict[int, _Allocation] = {}
        self._reservations: dict[int, _Reservation] = {}
        self._mappings: dict[int, _Mapping] = {}
        self._needed = Coverage()  # the pages of allocations and registrations
        self._staggered = 0
        self.half_exported: set[int] = set()  # allocations for which the host ran out of memory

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
            extent = align_up(lead + size + _SLACK, _PAGE) + 2 * _GAP
            # An arena takes most of a card at once, which may be more than the host has.
            flags = 0 if owner is None else _MAP_NORESERVE
            try:
                start = _map_anonymous(extent, _READ_WRITE, spacing.take(extent), flags)
            except OutOfMemoryError:
                raise _no_room(size) from None
            if large:
                native().madvise(start, extent, mmap.MADV_HUGEPAGE)
            address = start + _GAP + lead
            reachable = address - _SLACK, size + 2 * _SLACK
            self._allocations[address] = _Allocation(size, owner, reachable, (start, extent))
            self._needed.add(*_pages(*reachable))
            if not (
                native().sw_set_pages(*reachable, True)
                if owner is None
                else native().sw_map_for_device(owner, *reachable)
            ):
                self.free(address)
                raise _no_room(size)
            return address

    def free(self, address: int) -> None:
        with self._lock:
            allocation = self._allocations.pop(address)
            self.half_exported.discard(address)
            self._needed.remove(*_pages(*allocation.reachable))
            self._withdraw(*allocation.extent)
            native().munmap(*allocation.extent)
            spacing.give_back(allocation.extent[0])

    def size_at(self, address: int) -> int:
        return self._allocations[address].size

    def share(self, address: int, devices: set[int]) -> None:
        with self._lock:
            if not (allocation := self._allocations.get(address)):
                return  # another thread has freed it
            for device in devices:
                if not native().sw_map_for_device(device, *allocation.reachable):
                    raise OutOfMemoryError("the host has no memory left for a page table")

    def reserve(self, size: int, alignment: int, wanted: int) -> int:
        extent = size
        start = _map_anonymous(extent, _PROT_NONE, wanted)
        if start % alignment:
            native().munmap(start, extent)
            extent += alignment - _PAGE
            start = _map_anonymous(extent, _PROT_NONE)
        if not native().sw_add_reservation(start, extent):
            native().munmap(start, extent)
            raise _no_room(size)
        address = align_up(start, alignment)
        with self._lock:
            self._reservations[address] = _Reservation(size, (start, extent))
        return address

    def unreserve(self, address: int) -> None:
        with self._lock:
            start, extent = self._reservations.pop(address).extent
        native().sw_remove_reservation(start)
        native().munmap(start, extent)

    def map(self, address: int, size: int, descriptor: int) -> None:
        with self._lock:
            map_file(address, size, descriptor)
            # With XNACK, a kernel may have opened these addresses when they were the host's.
            self._withdraw(address, size)
            self._mappings[address] = _Mapping(size, {})

    def set_access(self, address: int, device: int, access: Access) -> None:
        with self._lock:
            size, rights = self._mappings[address]
            if not native().sw_set_access(device, address, size, access):
                raise OutOfMemoryError("the host has no memory left for a page table")
            rights[device] = access

    def unmap(self, address: int) -> None:
        with self._lock:
            size, rights = self._mappings.pop(address)
            for device in rights:
                native().sw_set_access(device, address, size, Access.NONE)
            blank(address, size)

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
            allocations, mappings = dict(self._allocations), dict(self._mappings)
            reservations = dict(self._reservations)
        for start, (size, rights) in mappings.items():
            if start <= address < start + size and rights.get(device) is not Access.READ_WRITE:
                return "; that is mapped for reading only" if rights.get(device) else NO_ACCESS
        if any(start <= address < start + each.size for start, each in reservations.items()):
            return "; that is in a reserved range, where no memory is mapped"
        sizes = [(start, each.size) for start, each in (allocations | mappings).items()]
        gaps = [
            (max(start - address, address - start - size), start, size) for start, size in sizes
        ]
        gap, start, size = min(gaps, default=(_NEARBY, 0, 0))
        owner = allocations[start].owner if start in allocations else None
        if gap <= 0 and owner not in (None, device):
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
