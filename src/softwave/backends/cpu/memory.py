"""Memory that kernels can reach: mappings of our own, and ranges that the program registers."""

from __future__ import annotations

import mmap
from threading import RLock

from softwave.backends.cpu.coverage import Coverage
from softwave.backends.cpu.native_library import PAGE_BITS, native
from softwave.backends.faults import PEER_MEMORY
from softwave.errors import OutOfMemoryError, SetupError

_PAGE = 1 << PAGE_BITS
# Like a card, this forgives a small overrun: the page on each side is reachable. Then comes a gap.
_SLACK, _GAP = _PAGE, 16 * _PAGE
_HUGE_PAGE = 2 << 20
_FAILED = 2**64 - 1
_NEARBY = 1 << 30


class HostMemory:
    """One for the process, as the page tables of its devices are."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._allocations: dict[int, tuple[int, int, int]] = {}  # size, and the mapping's extent
        self._needed = Coverage()  # the pages of allocations and registrations
        self._owners: dict[int, int] = {}  # of device memory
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
        library = native()
        large = size >= 2 * _HUGE_PAGE
        with self._lock:
            # Arrays that all start on a huge page would compete for the same cache sets.
            self._staggered = (self._staggered + 1) % 8
            lead = _GAP + _SLACK + large * self._staggered * 5 * _PAGE
            extent = lead + size + -size % _PAGE + _SLACK + _GAP
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            start = library.mmap(None, extent, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
            pages = _with_slack(start + lead, size)
            if start == _FAILED or not (
                library.sw_set_pages(*pages, True)
                if owner is None
                else library.sw_map_for_device(owner, *pages)
            ):
                raise OutOfMemoryError(f"the host cannot provide {size} bytes for the GPU")
            if large:
                library.madvise(start, extent, mmap.MADV_HUGEPAGE)
            self._allocations[start + lead] = size, start, extent
            self._needed.add(*_pages(*pages))
            if owner is not None:
                self._owners[start + lead] = owner
            return int(start + lead)

    def share(self, address: int, devices: set[int]) -> None:
        with self._lock:
            size = self._allocations[address][0] if address in self._allocations else 0
            for device in devices if size else ():  # another thread may have freed it
                if not native().sw_map_for_device(device, *_with_slack(address, size)):
                    raise OutOfMemoryError("the host has no memory left for a page table")

    def free(self, address: int) -> None:
        with self._lock:
            size, start, extent = self._allocations.pop(address)
            self._needed.remove(*_pages(*_with_slack(address, size)))
            self._owners.pop(address, None)
            self._withdraw(start, extent)
            native().munmap(start, extent)

    def register(self, address: int, size: int, exact: bool = False) -> None:
        """With `exact`, writes to the rest of the first and last page are dropped."""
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
        """To end a fault's message."""
        if address < 1 << 20:
            return "; that is a null pointer"
        with self._lock:
            sizes = [(start, each[0]) for start, each in self._allocations.items()]
        gaps = [
            (max(start - address, address - start - size), start, size) for start, size in sizes
        ]
        gap, start, size = min(gaps, default=(_NEARBY, 0, 0))
        if gap <= 0 and (owner := self._owners.get(start, device)) != device:
            return PEER_MEMORY.format(owner)
        if gap < min(_NEARBY, max(size, _GAP)):
            side = "before the start" if address < start else "past the end"
            return f"; that is {gap} bytes {side} of an allocation of {size} bytes"
        return "; it is in no allocation: the pointer may be the host's, freed, or never set"


def _with_slack(address: int, size: int) -> tuple[int, int]:
    """The address and size of all that kernels may reach of an allocation."""
    return address - _SLACK, size + 2 * _SLACK


def _pages(address: int, size: int, whole: bool = False) -> tuple[int, int]:
    """The start and end of the pages that a range touches, or with `whole` of those it fills."""
    if whole:
        return address + -address % _PAGE, (address + size) & -_PAGE
    return address & -_PAGE, address + size + -(address + size) % _PAGE


def _fragments(address: int, size: int) -> list[tuple[int, int]]:
    """The address and size of a range's parts in the pages that it does not fill."""
    first, end = _pages(address, size, whole=True)
    parts = [(address, first - address), (end, address + size - end)]
    return [part for part in (parts if first <= end else [(address, size)]) if part[1]]
