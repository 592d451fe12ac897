"""Keeps the native table of regions in step with the runtime's allocations."""

from __future__ import annotations

import ctypes
import mmap
import weakref
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from threading import RLock
from typing import TYPE_CHECKING, Any

from softwave.backends.cpu.memory import blank
from softwave.backends.cpu.native_library import native
from softwave.codeobject.notes import has_notes
from softwave.errors import OutOfMemoryError
from softwave.observers.check.host.guards import GuardKind, guardable_pages
from softwave.observers.check.host_sites import HostSite, current_site
from softwave.observers.check.ordering import in_order
from softwave.runtime.mapping import Mapping, current_mapping
from softwave.runtime.memory import Allocation, MemoryKind, PhysicalMemory

if TYPE_CHECKING:
    from softwave.codeobject.code_object import CodeObject
    from softwave.observers.check.host.guards import Guards
    from softwave.runtime.observer import Around, Tensor
    from softwave.runtime.packets import DeviceView, StreamView

# Freed memory keeps its addresses for a while, though no pages, so that a stale pointer shows.
_MOST_QUARANTINED, _MOST_QUARANTINED_BYTES = 2048, 256 << 30
_MOST_UNMAPPED = 256


class _Shadow:
    """The shadow of physical memory, which lasts while that does or a block refers to it."""

    def __init__(self, library: ctypes.CDLL, size: int) -> None:
        self.region = _obtained(library.check_open_shadow(size), size)
        weakref.finalize(self, library.check_close_shadow, self.region).atexit = False


def _clear(library: ctypes.CDLL, shadow: _Shadow) -> None:
    library.check_clear_shadow(shadow.region, True)


def _obtained(region: Any, size: int) -> Any:
    if not region:
        raise OutOfMemoryError(f"no memory is left for checking an allocation of {size} bytes")
    return region


@dataclass(eq=False)
class MemoryBlock:
    """An allocation, a mapping or a host registration, with its shadow memory in `region`."""

    start: int
    size: int
    kind: MemoryKind
    made_at: HostSite
    region: Any
    is_the_programs: bool = True
    has_intended_races: bool = False
    freed_at: HostSite | None = None
    shadow: _Shadow | None = None  # if it is a mapping
    is_imported: bool = False
    is_fine_grained: bool = False
    has_large_bar: bool = False  # its GPU is of a kind that always lets the host reach all memory
    is_host_written: bool = False  # through its pointer, so that no guard is left
    is_recycled: bool = False  # by PyTorch's cache
    registrations: int = 0
    replaced: list[MemoryBlock] = field(default_factory=list)  # registrations that it has absorbed
    alias: MemoryBlock | None = None  # the same registered memory, at the address for kernels
    variables: list[Tensor] | None = None  # or tensors: start, end and name
    extents: Any = None
    mapping: Mapping | None = field(default_factory=current_mapping.get)

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def is_private(self) -> bool:
        """Whether only this process's threads and kernels can write to it."""
        return not (self.kind is MemoryKind.REGISTERED or self.region.contents.is_shared)


def _confine(block: MemoryBlock, first: int) -> None:
    """Confines accesses to a block's variables, and to what lies from `first` up to them."""
    assert block.variables
    edges = [first, block.variables[0][0]]
    for start, end, _ in block.variables:
        edges[-1:] = [max(end, edges[-1])] if start <= edges[-1] else [edges[-1], start, end]
    block.extents = (ctypes.c_uint64 * len(edges))(*edges)
    region = block.region.contents
    region.extent_count, region.extents = len(edges) // 2, ctypes.addressof(block.extents)


def _set_grain(block: MemoryBlock, is_fine: bool) -> None:
    block.is_fine_grained = block.region.contents.is_fine_grained = is_fine


def _guard_for(block: MemoryBlock) -> GuardKind:
    """Returns the guard of an allocation. HSA's clients reach into memory as they like."""
    if not block.is_the_programs or block.shadow or block.is_imported or block.made_at.through_hsa:
        return GuardKind.NONE
    if block.kind is not MemoryKind.DEVICE:
        return GuardKind.UNTIL_WAIT
    if not block.made_at.through_hip:  # Python's arrays are shared with NumPy on purpose
        return GuardKind.NONE
    return GuardKind.AGAINST_ALL


class Allocations:
    def __init__(
        self, library: ctypes.CDLL, guards: Guards, before_change: Callable[[], None]
    ) -> None:
        self._before_change = before_change  # describes what was found while a block still stands
        self._library, self._guards = library, guards
        self._lock = RLock()
        self._numbers = count()
        self.by_number: dict[int, MemoryBlock] = {}
        self._owned: dict[Allocation, MemoryBlock] = {}
        self._registered: list[MemoryBlock] = []  # disjoint, and in order
        self._quarantine: deque[tuple[MemoryBlock, Callable[[], None]]] = deque()
        self._quarantined_bytes = 0
        self._shadows = weakref.WeakKeyDictionary[PhysicalMemory, _Shadow]()
        self._unmapped: deque[MemoryBlock] = deque()  # kept until their addresses are used again
        self.reservations: dict[int, int] = {}  # their sizes, by address
        self.on_free: Callable[[MemoryBlock], None] = lambda block: None

    def nearest(self, address: int) -> MemoryBlock | None:
        return self.by_number.get(self._library.check_nearest_region(address))

    def holding(self, address: int) -> MemoryBlock | None:
        block = self.nearest(address)
        return block if block and block.start <= address < block.end else None

    def is_reserved(self, address: int) -> bool:
        return any(0 <= address - start < size for start, size in list(self.reservations.items()))

    def unfreed(self) -> list[MemoryBlock]:
        with self._lock:
            return [block for block in self._owned.values() if block.freed_at is None]

    def _add(self, start: int, size: int, kind: MemoryKind, internal: bool = False) -> MemoryBlock:
        number, on_host = next(self._numbers), kind not in (MemoryKind.DEVICE, MemoryKind.IMAGE)
        is_defined = kind in (MemoryKind.IMAGE, MemoryKind.REGISTERED)
        region = self._library.check_add_region(
            start, size, number, not internal, is_defined, on_host
        )
        block = MemoryBlock(start, size, kind, current_site(), _obtained(region, size))
        block.is_the_programs = not internal and kind is not MemoryKind.IMAGE
        self.by_number[number] = block
        _set_grain(block, on_host)
        return block

    def _add_mapping(self, mapping: Allocation, memory: PhysicalMemory) -> MemoryBlock:
        start, size, number = mapping.address, mapping.size, next(self._numbers)
        self._forget_unmapped(start, size)
        if (shadow := self._shadows.get(memory)) is None:
            shadow = self._shadows[memory] = _Shadow(self._library, memory.pages.size or size)
            shadow.region.contents.all_defined = mapping.on_host
            # Unmapped blocks keep the shadow's addresses for stray kernels, but need no contents.
            clear = weakref.finalize(memory, _clear, self._library, shadow)
            clear.atexit = False
        region = self._library.check_add_view(shadow.region, start, size, number, mapping.on_host)
        block = MemoryBlock(start, size, mapping.kind, current_site(), _obtained(region, size))
        block.shadow, self.by_number[number] = shadow, block
        return block

    def _forget_unmapped(self, start: int, size: int) -> None:
        for block in [b for b in self._unmapped if b.start < start + size and start < b.end]:
            self._unmapped.remove(block)
            self._remove(block)

    def _remove(self, block: MemoryBlock) -> None:
        self._guards.remove(block.region)
        self._library.check_hide_region(block.region)
        for each in (block, *block.replaced):
            if alias := each.alias:
                alias.region.contents.guard = None
                self._remove(alias)
            del self.by_number[each.region.contents.number]
            self._library.check_recycle_region(each.region)

    def allocated(self, device: DeviceView, allocation: Allocation) -> None:
        if allocation.physical:
            self._before_change()
        with self._lock:
            if allocation.physical:
                block = self._add_mapping(allocation, allocation.physical)
            else:
                block = self._add(
                    allocation.address, allocation.size, allocation.kind, allocation.internal
                )
            self._owned[allocation], block.is_imported = block, allocation.is_imported
            # An Instinct, which has no WGPs, does not start without a large BAR.
            block.has_large_bar = device.gpu.integrated or not device.gpu.features.supports_wgp
            if allocation.is_shared:
                self.shared(allocation)
            elif kind := _guard_for(block):
                self._guards.add(block.region, kind)

    def described(self, device: DeviceView, allocation: Allocation) -> None:
        with self._lock:
            if not (block := self.holding(allocation.address)):
                return
            _set_grain(block, allocation.is_fine_grained)
            if allocation.kind is MemoryKind.REGISTERED:
                self._guards.mark_host_address(
                    block.region, not (device.xnack or allocation.has_given_device_address)
                )
            elif block.kind is MemoryKind.REGISTERED:  # a __managed__ variable, in pages of its own
                block.kind = allocation.kind
                self._guards.add(block.region, GuardKind.UNTIL_WAIT)

    def shared(self, allocation: Allocation) -> None:
        """Stops asking who has defined the memory, and whether a wait on it can end."""
        if block := self._owned.get(allocation):
            block.region.contents.all_defined = block.region.contents.is_shared = True
            self._guards.remove(block.region)

    def unreserved(self, address: int, size: int) -> None:
        self._before_change()
        with self._lock:
            self.reservations.pop(address, None)
            self._forget_unmapped(address, size)

    def freed(self, allocation: Allocation) -> None:
        self._before_change()
        with self._lock:
            block = self._owned.pop(allocation)
            self._mark_freed(block)
            self._guards.note_free(block.region)
            self._library.check_drop_shadow(block.region)
            if block.shadow:  # the program may map something else there at once
                block.shadow.region.contents.all_defined |= block.region.contents.all_defined
                self._unmapped.append(block)
                if len(self._unmapped) > _MOST_UNMAPPED:
                    self._remove(self._unmapped.popleft())
                return
            if allocation.is_shared:
                blank(block.start, block.size)
            else:
                native().madvise(block.start & -mmap.PAGESIZE, block.size, mmap.MADV_DONTNEED)
            self._quarantine.append((block, allocation.quarantine()))
            self._quarantined_bytes += block.size
            while (
                len(self._quarantine) > _MOST_QUARANTINED
                or self._quarantined_bytes > _MOST_QUARANTINED_BYTES
            ):
                block, give_back = self._quarantine.popleft()
                self._quarantined_bytes -= block.size
                self._remove(block)
                give_back()

    def _mark_freed(self, block: MemoryBlock) -> None:
        block.freed_at = block.freed_at or current_site()
        self.on_free(block)

    def returned_to_pool(self, allocation: Allocation) -> MemoryBlock:
        block = self._owned[allocation]
        self._mark_freed(block)
        return block

    def recycled(self, allocation: Allocation) -> None:
        self._before_change()
        block = self._owned[allocation]
        block.made_at, block.is_recycled = current_site(), True

    def taken_from_pool(self, allocation: Allocation, stream: StreamView) -> None:
        self._before_change()
        block = self._owned[allocation]
        block.made_at, block.freed_at = current_site(), None

        def renew() -> None:
            self._library.check_clear_shadow(block.region, True)
            region = block.region.contents
            region.usable, region.is_reused, region.all_defined = (
                region.size,
                True,
                region.is_shared or region.on_host or block.is_host_written,
            )

        in_order(stream, renew)

    def registered(self, address: int, size: int) -> None:
        """Registrations that overlap are one region, until the last of them ends."""
        with self._lock:
            if not size or ((holder := self.holding(address)) and not holder.registrations):
                return
            overlapping = slice(
                bisect_right(self._registered, address, key=lambda each: each.end),
                bisect_left(self._registered, address + size, key=lambda each: each.start),
            )
            others = self._registered[overlapping]
            start = min([address, *(each.start for each in others)])
            end = max([address + size, *(each.end for each in others)])
            if others and (others[0].start, others[0].end) == (start, end):
                others[0].registrations += 1
                return
            for each in others:
                if each.alias:
                    each.alias.region.contents.guard = None
                self._guards.remove(each.region)
                self._library.check_hide_region(each.region)
            block = self._add(start, end - start, MemoryKind.REGISTERED)
            block.registrations = 1 + sum(each.registrations for each in others)
            block.replaced = [old for each in others for old in (each, *each.replaced)]
            self._registered[overlapping] = [block]
            if _guard_for(block):
                self._guards.add(
                    block.region, GuardKind.UNTIL_WAIT, guardable_pages(start, end - start)
                )

    def gave_device_address(self, allocation: Allocation) -> None:
        with self._lock:
            if not (block := self.holding(allocation.address)):
                return
            if allocation.device_address == allocation.address:  # so nobody can tell them apart
                return self._guards.mark_host_address(block.region, False)
            start, number = (
                allocation.device_address + block.start - allocation.address,
                next(self._numbers),
            )
            region = self._library.check_add_view(block.region, start, block.size, number, True)
            view = MemoryBlock(
                start, block.size, block.kind, block.made_at, _obtained(region, block.size)
            )
            self._library.check_note_alias(block.region)
            view.region.contents.guard, view.registrations = block.region.contents.guard, 1
            _set_grain(view, block.is_fine_grained)
            self.by_number[number] = block.alias = view

    def unregistered(self, address: int, size: int) -> None:
        self._before_change()
        with self._lock:
            block = self.holding(address)
            if size and block and block.registrations:
                block.registrations -= 1
                if not block.registrations:
                    del self._registered[
                        bisect_left(self._registered, block.start, key=lambda each: each.start)
                    ]
                    self._remove(block)

    def confine(self, tensors: list[Tensor]) -> Around:
        by_block: dict[MemoryBlock, list[Tensor]] = defaultdict(list)
        for tensor in sorted(tensors):
            if block := self.holding(tensor[0]):
                by_block[block].append(tensor)
        for block, own in by_block.items():
            block.variables = own
            _confine(block, own[0][0])
            if block.registrations:
                self._library.check_find_junk(block.region)
        try:
            yield
        finally:
            self._before_change()
            for block in by_block:
                block.variables = block.region.contents.extents = None
                block.region.contents.all_defined |= bool(block.registrations)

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
            for shadow in list(self._shadows.values()):
                self._library.check_clear_shadow(shadow.region, False)
