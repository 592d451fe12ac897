"""Decides on a deadlock: waves repeat themselves or streams wait, and nothing else can act.

No verdict rests on elapsed time. native/deadlock.c watches the waves.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from enum import Enum, auto
from typing import TYPE_CHECKING, cast

from softwave.backends.cpu.native_library import native
from softwave.observers.check import host_threads
from softwave.observers.check.library import Progress

if TYPE_CHECKING:
    from ctypes import CDLL

    from softwave.backends.cpu.backend import CpuBackend


class Verdict(Enum):
    MOVING = auto()
    HOST_MAY_RELEASE = auto()
    DEADLOCK = auto()


class Watchdog:
    def __init__(self, library: CDLL) -> None:
        self._library = library
        self._progress = Progress.MOVING
        self._surroundings: Hashable | None = None
        self._around_streams: Hashable | None = None

    def look(self, backends: Iterable[object]) -> Verdict:
        """Notes the surroundings and then the waves, which have so seen all that those did."""
        before = self._surroundings
        now = _surroundings(backends) if self._progress is Progress.STALLED else None
        progress = Progress(self._library.check_progress())
        if progress is Progress.TOO_SOON:
            return Verdict.MOVING
        self._progress, self._surroundings = progress, now
        if progress is Progress.MOVING:
            return Verdict.MOVING
        if progress is Progress.STALLED_ON_LDS or (now is not None and now == before):
            self._progress, self._surroundings = Progress.MOVING, None
            return Verdict.DEADLOCK
        return Verdict.HOST_MAY_RELEASE

    def is_all_still(self, backends: Iterable[object]) -> bool:
        """Returns whether no wave runs, and no thread or queue has acted since the last call."""
        before, has_waves = self._around_streams, self._library.check_list_waiters(None, 0)
        self._around_streams = now = None if has_waves else _surroundings(backends)
        return now is not None and now == before


def _surroundings(backends: Iterable[object]) -> Hashable | None:
    """Returns the state of the host's threads and the devices' queues, if none is active."""
    threads = host_threads.frozen_state()
    queues = tuple(
        native().sw_standstill(cast("CpuBackend", each).scheduler.handle) for each in backends
    )
    return (threads, queues) if threads is not None and all(queues) else None
