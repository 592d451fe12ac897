"""Lets a launch or a copy wait for its own work, unless that needs help from the host.

The program is not to notice, so for as long again its queries say that the work is not done.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, cast
from weakref import WeakKeyDictionary

from softwave.backends.cpu.native_library import native
from softwave.observers.check.library import Waiter
from softwave.observers.check.sites import Flags
from softwave.runtime.packets import CallRole

if TYPE_CHECKING:
    from ctypes import CDLL

    from softwave.backends.cpu.backend import CpuBackend
    from softwave.backends.cpu.queue import CpuMarker
    from softwave.observers.check.clocks import Point
    from softwave.observers.check.ordering import HappensBefore
    from softwave.runtime.packets import DeviceView, StreamView

_LOOK_NANOSECONDS = 1_000_000
# How many looks may find the devices at a standstill. The number falls if that keeps happening.
_PATIENCE, _LEAST_PATIENCE = 32, 2
_HOSTCALL_FACTOR = 64  # Python serves a kernel's printf or malloc
_MOST_LOOKS = 10_000  # for what should end by itself
_LONGEST_LAG_SECONDS = 0.1
_CANCELLABLE_SECONDS = 2.0  # for a kernel that the host may be about to cut short by a flag
_MOST_LISTED_WAITERS = 256


class Settler:
    def __init__(
        self, library: CDLL, order: HappensBefore, devices: Callable[[], Iterable[DeviceView]]
    ) -> None:
        self._library, self._order, self._devices = library, order, devices
        self._patience = _PATIENCE
        # The end of the latest host function or wait for a value.
        self._calls: WeakKeyDictionary[StreamView, CpuMarker] = WeakKeyDictionary()
        self._standstill: tuple[int, ...] = ()  # at which the last wait was given up
        self._cancellable: CpuMarker | None = None  # the end of one that was left running
        self._lagging: tuple[int, float] = (0, 0.0)  # from which operation on, and until when

    def note_call(self, stream: StreamView, role: CallRole, end: CpuMarker) -> None:
        if role is not CallRole.RUNTIME:
            self._calls[stream] = end

    def settle(
        self, number: int, end: CpuMarker, calls_host: bool, is_needed: Callable[[], bool]
    ) -> bool:
        """Returns whether an operation has ended. If that `is_needed`, delay loops are sat out."""
        if self._cancellable and not self._cancellable.reached():
            return False
        began, longest_lag = time.monotonic(), _LONGEST_LAG_SECONDS
        work = self._order.works.get(number)
        reads_flags = work and work.program and work.program.reads_flags
        deadline = began + _CANCELLABLE_SECONDS if reads_flags else math.inf
        if not self._wait(end, self._patience * (_HOSTCALL_FACTOR if calls_host else 1), deadline):
            if time.monotonic() > deadline:
                self._cancellable = end
                return False
            if not (is_needed() and self._is_delay() and self._sit_out(end)):
                self._patience = max(self._patience // 2, _LEAST_PATIENCE)
                return False
            longest_lag = time.monotonic() - began
        self._standstill, self._patience = (), min(self._patience + 1, _PATIENCE)
        now, (first, until) = time.monotonic(), self._lagging
        lag = min(max(until - now, 0) + now - began, longest_lag)
        self._lagging = first if now < until else number, max(now + lag, until)
        return True

    def _wait(self, end: CpuMarker, patience: int, deadline: float = math.inf) -> bool:
        timeout, looks, worked = 0, 0, time.process_time()
        while not native().sw_await(end.handle, timeout):
            if time.monotonic() > deadline:
                return False
            backends = filter(None, (each.existing_backend for each in self._devices()))
            handles = (cast("CpuBackend", each).scheduler.handle for each in backends)
            state = tuple(map(native().sw_standstill, handles))
            timeout, looks = _LOOK_NANOSECONDS, looks + all(state)
            if not all(state) or (looks < _MOST_LOOKS and not self._may_need_host()):
                continue
            # Waves that have had no core have had no chance to end.
            if not self._has_waves() or time.process_time() > worked + _LOOK_NANOSECONDS / 2e9:
                patience, worked = patience - 1, time.process_time()
            if not patience or state == self._standstill:
                self._standstill = state
                return False
        return True

    def _has_waves(self) -> bool:
        return bool(self._library.check_list_waiters(None, 0))

    def _may_need_host(self) -> bool:
        """Returns False if a standstill can be due only to the runtime's own functions."""
        return self._has_waves() or not all(end.reached() for end in list(self._calls.values()))

    def _sit_out(self, end: CpuMarker) -> bool:
        for _ in range(_MOST_LOOKS):
            if native().sw_await(end.handle, _LOOK_NANOSECONDS):
                return True
            if not self._is_delay():
                self._standstill = ()
                if self._wait(end, _PATIENCE) or not self._is_delay():
                    break
        return end.reached()

    def _is_delay(self) -> bool:
        """Returns whether waves are running, and none of their kernels can poll memory."""
        waiters = (Waiter * _MOST_LISTED_WAITERS)()
        listed = waiters[: self._library.check_list_waiters(waiters, len(waiters))]
        works = map(self._order.works.get, {each.party.operation for each in listed})
        sites = (site for each in works if each and each.program for site in each.program.sites)
        return bool(listed) and not any(site.flags & Flags.POLLS for site in sites)

    def seems_busy(self, point: Point) -> bool:
        """Returns whether work before a point would still run, had its launch not waited for it."""
        first, until = self._lagging
        work = self._order.works.get(first) if time.monotonic() < until else None
        if not (work and self._order.is_outstanding(work)):
            return False
        return point.follows(work.point, work.queue)
