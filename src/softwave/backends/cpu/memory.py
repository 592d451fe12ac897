"""Memory that kernels can reach: mappings of our own, and ranges that the program registers."""

from __future__ import annotations

import mmap
from collections import Counter
from threading import RLock

from softwave.backends.cpu.native_library import PAGE_BITS, native
from softwave.errors import OutOfMemoryError, SetupError

_PAGE = 1 << PAGE_BITS
# Like a card, this forgives a small overrun: the page on each side is reachable. Then comes a gap.
_SLACK, _GAP = _PAGE, 16 * _PAGE
_HUGE_PAGE = 2 << 20
_FAILED = 2**64 - 1
_NEARBY = 1 << 30


class HostMemory:
    """One for the process, as its page table is."""

    def __init__(self) -> None:
        if not native().sw_open_page_table():
            raise SetupError(
                "the CPU back end needs 33 GiB of address space, though hardly any memory: "
                "raise the limit on virtual memory (ulimit -v)"
            )
        self._lock = RLock()
        self._allocations: dict[int, tuple[int, int, int]] = {}  # size, and the mapping's extent
        self._registered: Counter[tuple[int, int]] = Counter()
        self._staggered = 0

    def allocate(self, size: int) -> int:
        library = native()
        large = size >= 2 * _HUGE_PAGE
        with self._lock:
            # Arrays that all start on a huge page would compete for the same cache sets.
            self._staggered = (self._staggered + 1) % 8
            lead = _GAP + _SLACK + large * self._staggered * 5 * _PAGE
            extent = lead + size + -size % _PAGE + _SLACK + _GAP
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            start = library.mmap(None, extent, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
            if start == _FAILED or not library.sw_set_pages(
                start + lead - _SLACK, size + 2 * _SLACK, True
            ):
                raise OutOfMemoryError(f"the host cannot provide {size} bytes for the GPU")
            if large:
                library.madvise(start, extent, mmap.MADV_HUGEPAGE)
            self._allocations[start + lead] = size, start, extent
            return int(start + lead)

    def free(self, address: int) -> None:
        with self._lock:
            _, start, extent = self._allocations.pop(address)
            self._withdraw(start, extent)
            native().munmap(start, extent)

    def register(self, address: int, size: int) -> None:
        with self._lock:
            if not native().sw_set_pages(address, size, True):
                raise OutOfMemoryError(f"{size} bytes at {address:#x} cannot be made reachable")
            self._registered[address, size] += 1

    def unregister(self, address: int, size: int) -> None:
        with self._lock:
            self._registered -= Counter({(address, size): 1})
            keep = list(self._registered)
            keep += [(at - _SLACK, each[0] + 2 * _SLACK) for at, each in self._allocations.items()]
            # Only the pages that nobody else needs are withdrawn, as kernels may be running.
            first, end = address & -_PAGE, address + size + -(address + size) % _PAGE
            for start, length in sorted(
                each for each in keep if each[0] < end and sum(each) > first
            ):
                self._withdraw(first, (start & -_PAGE) - first)
                first = max(first, start + length + -(start + length) % _PAGE)
            self._withdraw(first, end - first)

    def _withdraw(self, address: int, size: int) -> None:
        if size > 0:
            native().sw_set_pages(address, size, False)

    def describe(self, address: int) -> str:
        """To end a fault's message."""
        if address < 1 << 20:
            return "; that is a null pointer"
        with self._lock:
            sizes = [(start, each[0]) for start, each in self._allocations.items()]
        gaps = [
            (max(start - address, address - start - size), start, size) for start, size in sizes
        ]
        gap, start, size = min(gaps, default=(_NEARBY, 0, 0))
        if gap < min(_NEARBY, max(size, _GAP)):
            side = "before the start" if address < start else "past the end"
            return f"; that is {gap} bytes {side} of an allocation of {size} bytes"
        return "; it is in no allocation: the pointer may be the host's, freed, or never set"
