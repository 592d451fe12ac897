"""Keeps the native table of regions in step with the runtime's allocations."""

from __future__ import annotations

import ctypes
import mmap
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from threading import RLock
from typing import TYPE_CHECKING, Any

from softwave.backends.cpu.native_library import native
from softwave.codeobject.notes import has_notes
from softwave.errors import OutOfMemoryError
from softwave.observers.check.host_sites import HostSite, current_site
from softwave.observers.check.library import checker
from softwave.runtime.commands import HostCall
from softwave.runtime.mapping import Mapping, current_mapping
from softwave.runtime.memory import Allocation, MemoryKind

if TYPE_CHECKING:
    from softwave.codeobject.elf import CodeObject
    from softwave.runtime.stream import Stream

# Freed memory keeps its addresses for a while, though no pages, so that a stale pointer shows.
_MOST_QUARANTINED, _MOST_QUARANTINED_BYTES = 2048, 256 << 30


@dataclass(eq=False)
class Block:
    start: int
    size: int
    kind: MemoryKind
    made_at: HostSite
    region: Any
    is_the_programs: bool = True
    has_intended_races: bool = False
    freed_at: HostSite | None = None
    loans: int = 0
    replaced: list[Block] = field(default_factory=list)  # loans that this one has grown out of
    variables: list[tuple[int, int, str]] | None = None  # or tensors: start, end and name
    extents: Any = None
    mapping: Mapping | None = field(default_factory=current_mapping.get)

    @property
    def end(self) -> int:
        return self.start + self.size


def _confine(block: Block, first: int) -> None:
    """To its variables, and what lies from `first` up to them."""
    assert block.variables
    edges = [first, block.variables[0][0]]
    for start, end, _ in block.variables:
        edges[-1:] = [max(end, edges[-1])] if start <= edges[-1] else [edges[-1], start, end]
    block.extents = (ctypes.c_uint64 * len(edges))(*edges)
    region = block.region.contents
    region.extent_count, region.extents = len(edges) // 2, ctypes.addressof(block.extents)


class Allocations:
    def __init__(
        self,
        before_change: Callable[[], None],
        refused: Callable[[str, str, tuple[int, ...]], None],
    ) -> None:
        self.refused = refused
        self._before_change = before_change  # describes what was found while a block still stands
        self._library = checker()
        self._lock = RLock()
        self._numbers = count()
        self.by_number: dict[int, Block] = {}
        self._owned: dict[Allocation, Block] = {}
        self._lent: list[Block] = []  # disjoint, and in order
        self._quarantine: deque[tuple[Block, Callable[[], None]]] = deque()
        self._quarantined_bytes = 0
        self.on_free: Callable[[Block], None] = lambda block: None

    def nearest(self, address: int) -> Block | None:
        return self.by_number.get(self._library.check_nearest_region(address))

    def holding(self, address: int) -> Block | None:
        block = self.nearest(address)
        return block if block and block.start <= address < block.end else None

    def unfreed(self) -> list[Block]:
        with self._lock:
            return [block for block in self._owned.values() if block.freed_at is None]

    def _add(self, start: int, size: int, kind: MemoryKind, internal: bool = False) -> Block:
        number, on_host = next(self._numbers), kind not in (MemoryKind.DEVICE, MemoryKind.IMAGE)
        is_defined = kind is not MemoryKind.DEVICE
        region = self._library.check_add_region(
            start, size, number, not internal, is_defined, on_host
        )
        if not region:
            raise OutOfMemoryError(f"no memory is left for checking an allocation of {size} bytes")
        block = self.by_number[number] = Block(start, size, kind, current_site(), region)
        block.is_the_programs = not internal and kind is not MemoryKind.IMAGE
        return block

    def _remove(self, block: Block) -> None:
        self._library.check_hide_region(block.region)
        for each in (block, *block.replaced):
            del self.by_number[each.region.contents.number]
            self._library.check_recycle_region(each.region)

    def allocated(self, allocation: Allocation, internal: bool) -> None:
        with self._lock:
            self._owned[allocation] = self._add(
                allocation.address, allocation.size, allocation.kind, internal
            )

    def freed(self, allocation: Allocation, give_back: Callable[[], None]) -> None:
        self._before_change()
        with self._lock:
            block = self._owned.pop(allocation)
            self._mark_freed(block)
            self._library.check_drop_shadow(block.region)
            native().madvise(block.start & -mmap.PAGESIZE, block.size, mmap.MADV_DONTNEED)
            self._quarantine.append((block, give_back))
            self._quarantined_bytes += block.size
            while (
                len(self._quarantine) > _MOST_QUARANTINED
                or self._quarantined_bytes > _MOST_QUARANTINED_BYTES
            ):
                block, give_back = self._quarantine.popleft()
                self._quarantined_bytes -= block.size
                self._remove(block)
                give_back()

    def _mark_freed(self, block: Block) -> None:
        block.freed_at = block.freed_at or current_site()
        self.on_free(block)

    def pooled(self, allocation: Allocation, stream: Stream) -> None:
        block = self._owned[allocation]
        self._mark_freed(block)
        stream.submit(HostCall(lambda: setattr(block.region.contents, "usable", 0)))

    def reused(self, allocation: Allocation, stream: Stream) -> None:
        self._before_change()
        block = self._owned[allocation]
        block.made_at, block.freed_at = current_site(), None

        def renew() -> None:
            self._library.check_clear_shadow(block.region, True)
            region = block.region.contents
            region.usable, region.is_reused, region.all_defined = region.size, True, False

        stream.submit(HostCall(renew))

    def lent(self, address: int, size: int) -> None:
        """Loans that overlap are one region, until the last of them ends."""
        with self._lock:
            if not size or ((holder := self.holding(address)) and not holder.loans):
                return
            overlapping = slice(
                bisect_right(self._lent, address, key=lambda each: each.end),
                bisect_left(self._lent, address + size, key=lambda each: each.start),
            )
            others = self._lent[overlapping]
            start = min([address, *(each.start for each in others)])
            end = max([address + size, *(each.end for each in others)])
            if others and (others[0].start, others[0].end) == (start, end):
                others[0].loans += 1
                return
            for each in others:
                self._library.check_hide_region(each.region)
            block = self._add(start, end - start, MemoryKind.REGISTERED)
            block.loans = 1 + sum(each.loans for each in others)
            block.replaced = [old for each in others for old in (each, *each.replaced)]
            self._lent[overlapping] = [block]

    def returned(self, address: int, size: int) -> None:
        self._before_change()
        with self._lock:
            block = self.holding(address)
            if size and block and block.loans:
                block.loans -= 1
                if not block.loans:
                    del self._lent[
                        bisect_left(self._lent, block.start, key=lambda each: each.start)
                    ]
                    self._remove(block)

    @contextmanager
    def confined(self, tensors: list[tuple[int, int, str]]) -> Iterator[None]:
        by_block: dict[Block, list[tuple[int, int, str]]] = defaultdict(list)
        for tensor in sorted(tensors):
            if block := self.holding(tensor[0]):
                by_block[block].append(tensor)
        for block, own in by_block.items():
            block.variables = own
            _confine(block, own[0][0])
        try:
            yield
        finally:
            self._before_change()
            for block in by_block:
                block.variables = block.region.contents.extents = None

    def describe_image(self, address: int, code_object: CodeObject) -> None:
        """Leaves out the gaps between variables. Only our own linker keeps all their names."""
        block = self.holding(address)
        if block is None or block.variables is not None:
            return
        block.variables = sorted(
            (address + symbol.address, address + symbol.address + symbol.size, name)
            for name, symbol in code_object.writable_variables.items()
        )
        if block.variables and has_notes(code_object):
            _confine(block, address)

    def forget_accesses(self) -> None:
        with self._lock:
            for block in self.by_number.values():
                self._library.check_clear_shadow(block.region, False)
