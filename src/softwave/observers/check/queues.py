"""The order between the work of streams and the host, as vector clocks.

Only what the program asked for counts: that some work happens to have ended orders nothing.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from itertools import chain, count
from threading import RLock
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from softwave.backends.interface import Dispatch, Marker, Region
from softwave.errors import OutOfMemoryError, UnsupportedError
from softwave.observers.check.host_sites import HostSite, current_site
from softwave.observers.check.library import REMEMBERED_OPERATIONS, SERIALS, Operation, checker
from softwave.runtime.failures import note_failure

if TYPE_CHECKING:
    from softwave.observers.check.session import Program, Session
    from softwave.runtime.graph import Node
    from softwave.runtime.stream import Stream

Clock = dict[int, int]  # for each queue, the serial below which its work is known to have ended
_TRANSFERS = 0  # the number of their "program"
_queue_numbers = count()


class Work(NamedTuple):
    """A dispatch or a transfer, as a finding describes it."""

    stream: int
    site: HostSite
    program: Program | None = None
    dispatch: Dispatch | None = None
    is_fill: bool = False
    in_graph: bool = False
    is_gated: bool = False  # it waits for a value in memory, so what it follows is unknown


def _joined(*clocks: Clock) -> Clock:
    joined: Clock = {}
    for queue, serial in chain.from_iterable(clock.items() for clock in clocks):
        joined[queue] = max(serial, joined.get(queue, 0))
    return joined


class Timeline:
    def __init__(self, start_over: Callable[[], None]) -> None:
        self.lock = RLock()
        self.works: dict[int, Work] = {}
        self.waiting_threads = 0
        self._start_over = start_over
        self._numbers = count()
        self._next_serial = 1
        self.era = 0  # clocks from before the serials started over are void
        # For each queue with work that the host has not waited for: its first serial, and its end.
        self._outstanding: dict[int, tuple[int, int]] = {}

    def announce(self, queue: CheckedQueue, work: Work, operation: Operation) -> int:
        """Fills in the operation's place in the order, and gives the native copy's address."""
        if self._next_serial + operation.serials > SERIALS:
            self._start_over()
            with self.lock:
                self._next_serial, self.era = 1, self.era + 1
                self._outstanding.clear()
        with self.lock:
            known, first = queue.clock(), self._next_serial
            frontiers = {
                other: max(start, known.get(other, 0))
                for other, (start, end) in self._outstanding.items()
                if known.get(other, 0) < end
            }
            operation.number = number = next(self._numbers)
            operation.queue, operation.first_serial = queue.number, first
            operation.horizon = min(frontiers.values(), default=first)
            operation.frontier_count = len(frontiers)
            pairs = (ctypes.c_uint32 * (2 * len(frontiers)))(*chain(*frontiers.items()))
            if not (address := checker().check_announce(operation, pairs)):
                raise OutOfMemoryError("no memory is left for checking a launch or a copy")
            known[queue.number] = self._next_serial = end = first + operation.serials
            self._outstanding[queue.number] = self._outstanding.get(queue.number, (first,))[0], end
            self.works[number] = work._replace(in_graph=queue.in_graph, is_gated=queue.is_gated)
            self.works.pop(number - REMEMBERED_OPERATIONS, None)
            return int(address)

    def pruned(self, clock: Clock) -> Clock:
        return {queue: serial for queue, serial in clock.items() if queue in self._outstanding}

    def host_waits(self, wait: Callable[[], None], clock: Clock, era: int) -> None:
        with self.lock:
            self.waiting_threads += 1
        try:
            wait()
        finally:
            with self.lock:
                self.waiting_threads -= 1
                for queue, serial in self.pruned(clock).items() if era == self.era else ():
                    start, end = self._outstanding.pop(queue)
                    if serial < end:
                        self._outstanding[queue] = max(start, serial), end


class CheckedMarker:
    def __init__(self, marker: Marker, queue: CheckedQueue) -> None:
        self.marker, self._session = marker, queue.session
        timeline = queue.session.timeline
        with timeline.lock:
            self.clock, self.era = timeline.pruned(queue.clock()), timeline.era
        self.reached, self.is_gated = marker.reached, queue.is_gated

    def synchronize(self) -> None:
        self._session.wait(self.marker.synchronize, self.clock, self.era)

    def nanoseconds_since(self, earlier: Any) -> int:
        return self.marker.nanoseconds_since(earlier.marker)


class CheckedQueue:
    def __init__(self, stream: Stream, session: Session) -> None:
        self.session, self.number = session, next(_queue_numbers)
        self.inner = inner = stream.queue
        self.stream_number = stream.number
        self.idle, self.call, self.close = inner.idle, inner.call, inner.close
        self._timeline = session.timeline
        self._clock: Clock = {}
        self._era = 0
        self.is_gated = False
        self._branches: list[int] = []  # queue numbers for the chains of a graph
        self.in_graph = False
        self._submitting = RLock()  # keeps the queue's order that of the serials

    def clock(self) -> Clock:
        if self._era != self._timeline.era:
            self._clock, self._era = {}, self._timeline.era
        return self._clock

    def launch(self, dispatch: Dispatch) -> None:
        with self._submitting:
            self.session.launching.queue = self
            try:
                self.inner.launch(dispatch)
            except UnsupportedError as error:
                note_failure("the launch", error, is_launch=True)
                raise

    def copy(self, to: Region, source: Region, width: int, rows: int = 1) -> None:
        with self._submitting:
            self._check_transfer(to, source, width, rows)
            self.inner.copy(to, source, width, rows)

    def fill(self, to: Region, pattern: bytes, width: int, rows: int = 1) -> None:
        with self._submitting:
            self._check_transfer(to, Region(0), width, rows)
            self.inner.fill(to, pattern, width, rows)

    def _check_transfer(self, to: Region, source: Region, width: int, rows: int) -> None:
        if not width or not rows:
            return
        work = Work(self.stream_number, current_site(), is_fill=not source.address)
        self.session.check_transfer(work, to.address, source.address)
        operation = self._timeline.announce(self, work, Operation(program=_TRANSFERS, serials=1))

        def check() -> None:
            checker().check_transfer(operation, *to, *source, width, rows)

        if self.inner.idle():
            check()
        else:
            self.inner.call(check)

    def mark(self) -> CheckedMarker:
        with self._submitting:
            return CheckedMarker(self.inner.mark(), self)

    def wait(self, marker: Any) -> None:
        with self._submitting, self._timeline.lock:
            self._clock = self._timeline.pruned(self.clock())
            if marker.era == self._era:
                self._clock = _joined(self._clock, marker.clock)
            self.is_gated |= marker.is_gated
            self.inner.wait(marker.marker)

    def run_nodes(self, stream: Stream, nodes: list[Node]) -> None:
        """Each chain of nodes counts as a queue of its own. A child graph is one link."""
        if self.in_graph:
            for node in nodes:
                node.run(stream)
            return
        own, era, self.in_graph = self.number, self._timeline.era, True
        before = self._timeline.pruned(self.clock())
        clocks: dict[Node, Clock] = {}
        ends: dict[Node, int] = {}  # the latest node of each chain, and the chain's number
        try:
            for node in nodes:
                last = next((each for each in node.dependencies if each in ends), None)
                self.number = ends[node] = ends.pop(last) if last else self._branch(len(ends))
                if era == self._timeline.era:
                    self._clock = _joined(before, *(clocks[each] for each in node.dependencies))
                node.run(stream)
                clocks[node] = self.clock()
        finally:
            if era == self._timeline.era:
                self._clock = _joined(before, self._clock, *clocks.values())
            self.number, self.in_graph = own, False

    def _branch(self, index: int) -> int:
        if index == len(self._branches):
            self._branches.append(next(_queue_numbers))
        return self._branches[index]

    def call_host(self) -> None:
        """What the host does once its function has run may rely on the work before it."""
        with self._submitting, self._timeline.lock:
            clock, era = dict(self.clock()), self._era
        self.inner.call(lambda: self._timeline.host_waits(lambda: None, clock, era))

    def synchronize(self) -> None:
        with self._submitting, self._timeline.lock:
            clock = dict(self.clock())
        self.session.wait(self.inner.synchronize, clock, self._era)


class Queues:
    """The queues of one device's streams, and its `OrderWatcher`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._of: WeakKeyDictionary[Stream, CheckedQueue] = WeakKeyDictionary()

    def wrap(self, stream: Stream) -> CheckedQueue:
        self._of[stream] = CheckedQueue(stream, self._session)
        return self._of[stream]

    def run_nodes(self, stream: Stream, nodes: list[Node]) -> None:
        self._of[stream].run_nodes(stream, nodes)

    def host_follows(self, stream: Stream) -> None:
        self._of[stream].call_host()

    def awaits_value(self, stream: Stream) -> None:
        self._of[stream].is_gated = True
