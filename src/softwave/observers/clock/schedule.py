"""Places a process's commands in time, in the order of their submission, once they have run.

Each command is placed twice. In `steady` time the host takes a fixed time for each command and
none between them, so events repeat exactly. In `shown` time, which the host's clocks follow, the
program's own code takes what it really takes.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Hashable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from softwave.observers.clock.dispatches import Dispatches, Launched
from softwave.timing.timeline import Timeline
from softwave.timing.transfers import TimedTransfer

if TYPE_CHECKING:
    from pathlib import Path

    from softwave.backends.interface import Marker

_BATCH = 1024  # commands between two settlements, which bounds the memory


class Times(NamedTuple):
    steady: int
    shown: int

    def or_later(self, other: Times) -> Times:
        return Times(max(self.steady, other.steady), max(self.shown, other.shown))


class QueueTime:
    """When the work of a queue ends, or the work before one of its markers."""

    def __init__(self, device: Hashable, end: Times | None = None) -> None:
        self.device = device
        self.end = end or Times(0, 0)
        self.last_start = 0  # in shown time
        self.is_known = False  # whether a marker has been placed


class TimedCommand(NamedTuple):
    queue: QueueTime
    submitted: Times
    work: TimedTransfer | Launched | None = None
    done: Marker | None = None  # where it must have run before it can be placed
    may_hang: bool = False  # it may be waiting for the host, which therefore cannot wait for it
    awaits: QueueTime | None = None
    marks: QueueTime | None = None


class Schedule:
    def __init__(self, folder: Path | None) -> None:
        self.dispatches = Dispatches(folder)
        self.host_times: dict[Hashable, int] = {}  # steady, of whoever uses each device
        self._steady, self._shown = Timeline(), Timeline()
        self._submitted: deque[TimedCommand] = deque()
        self._unplaced: deque[TimedCommand] = deque()
        self._lock = threading.RLock()
        self._is_settling = False

    def add(self, command: TimedCommand) -> None:
        self._submitted.append(command)
        if len(self._submitted) >= _BATCH:
            self.settle()

    def settle(self) -> None:
        """Waits for every command that is sure to end, so that their order never varies."""
        with self._lock:
            if self._is_settling:  # a finaliser or a signal handler has interrupted it
                return
            self._is_settling = True
            try:
                self._unplaced += [self._submitted.popleft() for _ in range(len(self._submitted))]
                self._place_what_can_be()
            finally:
                self._is_settling = False

    def _place_what_can_be(self) -> None:
        held: set[QueueTime] = set()
        passed_over: list[TimedCommand] = []
        try:
            while self._unplaced:
                command = self._unplaced[0]
                if command.queue in held or not _has_run(command):
                    held.add(command.queue)
                    passed_over.append(self._unplaced.popleft())
                else:
                    self._place(self._unplaced.popleft())
        finally:
            self._unplaced.extendleft(reversed(passed_over))

    def _place(self, command: TimedCommand) -> None:
        queue = command.queue
        end = queue.end.or_later(command.submitted)
        if command.awaits:
            end = end.or_later(command.awaits.end)
        if command.work:
            work = self.dispatches.predict(command.work)
            queue.last_start, shown = self._shown.place(queue.device, end.shown, work)
            end = Times(self._steady.place(queue.device, end.steady, work)[1], shown)
        queue.end = end
        if marker := command.marks:
            marker.end, marker.last_start, marker.is_known = end, queue.last_start, True


def _has_run(command: TimedCommand) -> bool:
    if command.awaits:
        return command.awaits.is_known
    if command.done and not command.may_hang:
        command.done.wait()
    return not command.done or command.done.reached()


@cache
def schedule_in(folder: Path | None) -> Schedule:
    return Schedule(folder)


os.register_at_fork(after_in_child=schedule_in.cache_clear)
