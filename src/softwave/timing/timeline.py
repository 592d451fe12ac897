"""Lays a process's work out in time, as if it had run on the card.

Commands are placed in the order of their submission, and a later one never moves an earlier one.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from softwave.arithmetic import ceil_div

CALL_NS = 1000  # assumed: on the host, of a call that does not wait
WAKE_NS = 5000  # assumed: from the end of some work until the host's wait for it returns
HARDWARE_QUEUES = 4  # the default of HIP's GPU_MAX_HW_QUEUES
_WHOLE = 1024  # parts of a device
_MOST_INTERVALS = 1 << 15


class Work(NamedTuple):
    """What a kernel, copy or fill asks of a device."""

    nanoseconds: int  # with the device to itself
    share: float = 1.0  # of the device's busiest resource
    engine: Hashable = None  # names the DMA engine that does it, if it is no kernel


class _Load:
    """How many of a device's parts are taken, over time.

    Interval i runs from `_starts[i]` to the next start, and has `_taken[i]` parts in use. The last
    one is empty and never ends, and neighbours always differ.
    """

    def __init__(self) -> None:
        self._starts, self._taken = [0], [0]

    def fit(self, ready: int, work: Work) -> tuple[int, int]:
        """Gives the work what room is left. With less than it needs, it goes that much slower."""
        starts, taken = self._starts, self._taken
        need = min(max(round(work.share * _WHOLE), 1), _WHOLE)
        left = max(work.nanoseconds, 1) * need
        first = at = self._split_at(max(ready, starts[0]))
        while taken[at] == _WHOLE:
            at += 1
        start = starts[at]
        while left > 0:
            if granted := min(need, _WHOLE - taken[at]):
                self._split_at(starts[at] + ceil_div(left, granted), before=at + 1)
                left -= granted * (starts[at + 1] - starts[at])
                taken[at] += granted
            at += 1
        end = starts[at]
        self._tidy(first, at)
        return start, end

    def _split_at(self, time: int, before: int | None = None) -> int:
        """Starts an interval at that time, if it lies before the one given, and returns it."""
        at = bisect_right(self._starts, time)
        if self._starts[at - 1] == time or (before is not None and at > before):
            return at - 1
        self._starts.insert(at, time)
        self._taken.insert(at, self._taken[at - 1])
        return at

    def _tidy(self, first: int, last: int) -> None:
        for at in range(last, max(first - 1, 0), -1):
            if self._taken[at] == self._taken[at - 1]:
                del self._starts[at], self._taken[at]
        if len(self._starts) > _MOST_INTERVALS:
            del self._starts[: _MOST_INTERVALS // 2], self._taken[: _MOST_INTERVALS // 2]


class _Device:
    def __init__(self) -> None:
        self._load = _Load()
        self._queue_ends = [0] * HARDWARE_QUEUES

    def run(self, ready: int, work: Work) -> tuple[int, int]:
        """Runs a kernel in the hardware queue that fell idle last, or else in the first to."""
        ends = self._queue_ends
        queue = max(bisect_right(ends, ready) - 1, 0)
        start, end = self._load.fit(max(ready, ends[queue]), work)
        ends[queue] = end
        ends.sort()
        return start, end


class Timeline:
    """What the streams of a process compete for. A stream itself is only the time of its end."""

    def __init__(self) -> None:
        self._devices: dict[Hashable, _Device] = defaultdict(_Device)
        self._engine_ends: dict[Hashable, int] = {}

    def place(self, device: Hashable, ready: int, work: Work) -> tuple[int, int]:
        """Returns the start and end of work that only other streams hold up after `ready`."""
        if work.engine is None:
            return self._devices[device].run(ready, work)
        start = max(ready, self._engine_ends.get(work.engine, 0))
        end = self._engine_ends[work.engine] = start + work.nanoseconds
        return start, end


class HostThreads:
    """Each thread's time: as measured between calls, and as modelled inside softwave."""

    def __init__(self, origin: int) -> None:
        """`origin` is the host's clock at time zero."""
        self._threads: dict[int, tuple[int, int]] = {}  # the host's clock and ours, at one moment
        self._latest = (origin, 0)

    def enter(self, thread: int, clock: int) -> int:
        """Notes that the thread leaves the program's own code, and returns the time."""
        then, time = self._threads.get(thread, self._latest)
        self._threads[thread] = clock, time + max(clock - then, 0)
        return self.now(thread)

    def leave(self, thread: int, clock: int, cost: int = 0) -> int:
        self._threads[thread] = self._latest = clock, self.now(thread) + cost
        return self.now(thread)

    def now(self, thread: int) -> int:
        return self._threads[thread][1]

    def wait(self, thread: int, end: int) -> None:
        clock, time = self._threads[thread]
        if end > time:
            self._threads[thread] = clock, end + WAKE_NS
