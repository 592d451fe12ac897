"""Decides when the host's accesses to memory are to fault. native/guards.c protects the pages.

Kernels run in the host's own address space, so pages can be closed to the host only while no work
is running. A launch or a copy therefore waits for itself, unseen by the order, and the guards are
raised before it returns: whatever the timing, the host then finds them up. Work that waits for
the host is left running, and its guards are raised when it is seen to have ended.

The host may have polled a flag while the guards were down. So work that writes what may be a flag
counts as waited for, if some thread of the program was free to watch it.
"""

from __future__ import annotations

import ctypes
import mmap
import threading
from collections.abc import Callable, Iterable
from ctypes import c_bool, c_int, c_uint64, c_void_p
from enum import IntEnum
from typing import TYPE_CHECKING, Any, cast

from softwave.arithmetic import align_up
from softwave.observers.check.host.settling import Settler
from softwave.observers.check.library import REMEMBERED_OPERATIONS, Party
from softwave.observers.check.work import words_of
from softwave.progress import say_once
from softwave.runtime import host_memory, program_threads
from softwave.runtime.packets import CallPacket, CopyPacket, FillPacket, LaunchPacket

if TYPE_CHECKING:
    from softwave.backends.cpu.queue import CpuMarker
    from softwave.observers.check.clocks import Point
    from softwave.observers.check.ordering import HappensBefore
    from softwave.runtime.observer import Around
    from softwave.runtime.packets import DeviceView, Packet, StreamView

_FEW_WORKS = 64


class GuardKind(IntEnum):
    NONE = 0
    UNTIL_WAIT = 1
    AGAINST_ALL = 2


class Signal(IntEnum):
    """What an operation has written to host memory."""

    NONE = 0
    MAYBE = 1  # a few bytes
    SURE = 2  # an atomic or volatile store, or one behind a fence


class Guards:
    def __init__(
        self,
        library: ctypes.CDLL,
        order: HappensBefore,
        devices: Callable[[], Iterable[DeviceView]],
        start_judge: Callable[[], None],
    ) -> None:
        self._library, self._order, self._settler = library, order, Settler(library, order, devices)
        self._start_judge = start_judge
        library.check_guard.argtypes = c_void_p, c_int, c_uint64, c_uint64
        library.check_guard.restype = library.check_prepare_guards.restype = c_bool
        library.check_lower_guard.argtypes = library.check_guarded_region.argtypes = (c_uint64,)
        self._signals = (ctypes.c_uint8 * REMEMBERED_OPERATIONS).in_dll(library, "check_signals")
        self._lock = threading.RLock()
        self._is_on = False
        self._shared: set[int] = set()  # the numbers of the regions that both sides use
        self._submitting = 0
        self._ends: dict[StreamView, CpuMarker] = {}  # of the work that may be running
        self._left_running: list[int] = []  # operations, by number
        # Flags that the host has read, by operation, and that no release to the system preceded.
        # The data behind them stays guarded until the host next submits work.
        self.polled: dict[int, Party] = {}
        self._launchers: dict[int, int] = {}  # the thread that waited for each of the others
        self._unguarded_until = ctypes.c_uint32.in_dll(library, "check_unguarded_until")

    def add(self, region: Any, kind: GuardKind, pages: range | None = None) -> None:
        """Guards a region's pages. By default they hold nothing else."""
        if pages is None:
            start, size = region.contents.start, region.contents.size
            pages = range(start & -mmap.PAGESIZE, align_up(start + size, mmap.PAGESIZE))
        self._start_judge()
        self._is_on = True
        self._prepare()
        has_room = self._library.check_guard(region, kind, pages.start, pages.start + len(pages))
        if has_room and kind is GuardKind.UNTIL_WAIT:
            self._shared.add(region.contents.number)

    def _prepare(self) -> None:
        if not self._library.check_prepare_guards():
            say_once(
                "the host's own loads and stores go unchecked: a thread of the program has blocked "
                "SIGSEGV, which is how they are seen"
            )

    def remove(self, region: Any) -> None:
        self._shared.discard(region.contents.number)
        if region.contents.guard:
            self._library.check_guard(region, GuardKind.NONE, 0, 0)

    def mark_host_address(self, region: Any, is_wrong: bool) -> None:
        """Says whether kernels that use registered memory at this address are to be reported."""
        self._library.check_set_host_address(region, is_wrong)

    def note_free(self, region: Any) -> None:
        """Guards freed memory, unless a transfer may be running into it."""
        was_guarded = region.contents.guard
        self.remove(region)
        if was_guarded and self.is_idle():
            self.add(region, GuardKind.AGAINST_ALL)

    def signal_of(self, operation: int) -> Signal:
        return Signal(self._signals[operation % REMEMBERED_OPERATIONS])

    def may_have_seen(self, operation: int, thread: int) -> bool:
        """Returns whether a thread may have polled a flag of an operation without a fault."""
        is_unguarded = operation < self._unguarded_until.value
        return bool(self.signal_of(operation)) and (
            is_unguarded or self._launchers.get(operation) != thread
        )

    def submit(self, packet: Packet, queueing: Around) -> Around:
        """Encloses the queueing of work, or of a function that may read memory."""
        stream, number = packet.stream, None
        with self._lock:
            self._submitting += 1
            while self.polled:
                if work := self._order.works.get(self.polled.popitem()[0]):
                    self._order.host_knows(work.point)
            if len(self._left_running) <= _FEW_WORKS:
                self._credit_flags()
        try:
            if isinstance(packet, CallPacket) and packet.address:
                self._library.check_lower_guard(packet.address)
            yield from queueing
            end = self._ends[stream] = cast("CpuMarker", stream.queue.mark())
            if isinstance(packet, CallPacket):
                self._settler.note_call(stream, packet.role, end)
            elif self._shared:
                self._see_out(packet, number := self._order.latest_of(stream), end)
        finally:
            with self._lock:
                self._submitting -= 1
        if number is not None and not self.raise_if_idle():
            self._left_running.append(number)
            self._unguarded_until.value = max(self._unguarded_until.value, number + 1)

    def _see_out(self, packet: Packet, number: int, end: CpuMarker) -> None:
        calls_host, pointers = False, list[int]()
        if isinstance(packet, LaunchPacket):
            kinds = (each.kind for each in packet.dispatch.kernel.arguments)
            calls_host, pointers = (
                "hidden_hostcall_buffer" in kinds,
                words_of(packet.dispatch.arguments),
            )
        elif isinstance(packet, CopyPacket | FillPacket):
            pointers = [
                packet.to.address,
                packet.source.address if isinstance(packet, CopyPacket) else 0,
            ]

        def is_needed() -> bool:
            return not self._shared.isdisjoint(map(self._library.check_guarded_region, pointers))

        work = self._order.works.get(number)
        if not (work and self._settler.settle(number, end, calls_host, is_needed)):
            return
        self._launchers[number] = threading.get_ident()
        self._launchers.pop(number - REMEMBERED_OPERATIONS, None)
        signal = self.signal_of(number)
        is_sure = signal is Signal.SURE or (signal and work.writes_value)
        # With XNACK a flag may lie anywhere.
        if (is_sure and program_threads.has_others()) or (
            packet.stream.device.xnack and work.may_signal
        ):
            self._order.host_knows(work.point)

    def seems_busy(self, point: Point) -> bool:
        return self._settler.seems_busy(point)

    def _credit_flags(self) -> None:
        for number in self._left_running:
            if self.signal_of(number) and (work := self._order.works.get(number)):
                self._order.host_knows(work.point)

    def is_idle(self) -> bool:
        """Returns whether no device has work, or is being given any."""
        with self._lock:
            if self._submitting:
                return False
            self._ends = {stream: end for stream, end in self._ends.items() if not end.reached()}
            return not self._ends

    def raise_if_idle(self, *, after_wait: bool = False) -> bool:
        if not self._is_on:
            return False
        self._prepare()
        with self._lock:
            if is_idle := self.is_idle():
                self._credit_flags()
                self._left_running.clear()
                self._library.check_raise_guards(after_wait)
        return is_idle

    def catch_up(self) -> None:
        """Raises the guards of work that was left running."""
        if self._left_running:
            self.raise_if_idle()

    def end(self) -> None:
        """Lowers the guards, as Python may soon not be there to judge."""
        self._library.check_lower_guards()


def guardable_pages(address: int, size: int) -> range:
    """Returns the pages of a buffer that hold nothing else, if it may write them."""
    pages = host_memory.own_pages(address, size)
    return pages if pages and host_memory.mappings_of(pages, "rw-") else range(0)
