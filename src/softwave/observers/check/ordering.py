"""The happens-before order between the work of streams and the host, as vector clocks.

Each workgroup and each transfer gets a serial number, in the order of submission. A queue's vector
clock holds, for each queue, the serial below which that one's work happens before its own next. A
marker takes a copy of its queue's clock, and a barrier packet joins that into another's. Work that
the host has waited for is ordered before everything later, and so drops out of all clocks.

Only what the program asked for counts: that some work happens to have ended orders nothing.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable
from functools import partial
from itertools import chain, count
from threading import RLock
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from softwave.backends.interface import Marker, Region
from softwave.errors import OutOfMemoryError
from softwave.observers.check.host_sites import current_site
from softwave.observers.check.library import REMEMBERED_OPERATIONS, SERIALS, QueuedOperation
from softwave.observers.check.work import CheckedWork
from softwave.runtime.packets import (
    BarrierPacket,
    CallPacket,
    CallRole,
    CopyPacket,
    FillPacket,
    GraphPacket,
    LaunchPacket,
    MarkPacket,
    NodePacket,
    Packet,
    StreamView,
)

if TYPE_CHECKING:
    from softwave.runtime.observer import Around

VectorClock = dict[int, int]
_TRANSFERS = 0  # the number of their "program"
_queue_numbers = count()


def _joined(*clocks: VectorClock) -> VectorClock:
    joined: VectorClock = {}
    for queue, serial in chain.from_iterable(clock.items() for clock in clocks):
        joined[queue] = max(serial, joined.get(queue, 0))
    return joined


class _Point(NamedTuple):
    """What is ordered before some point of a queue."""

    clock: VectorClock
    era: int
    is_gated: bool


class _GraphRun:
    """A graph's launch, in which each chain of nodes counts as a queue of its own."""

    def __init__(self, before: VectorClock, era: int) -> None:
        self.before, self.era = before, era
        self.clocks: dict[Hashable, VectorClock] = {}  # after each node
        self.ends: dict[Hashable, int] = {}  # the latest node of each chain, and the chain's number
        self.depth = 0  # within child graphs, each of which is one link


class _Queue:
    def __init__(self) -> None:
        self.number = next(_queue_numbers)
        self.clock: VectorClock = {}
        self.era = 0
        self.is_gated = False
        self.graph: _GraphRun | None = None
        self.submitting = RLock()  # keeps the queue's order that of the serials
        self._chains: list[int] = []

    def chain_number(self, index: int) -> int:
        if index == len(self._chains):
            self._chains.append(next(_queue_numbers))
        return self._chains[index]


class HappensBefore:
    """The order of all the work of a process."""

    def __init__(
        self,
        library: ctypes.CDLL,
        start_over: Callable[[], None],
        check_transfer: Callable[[CheckedWork, int, int], None],
    ) -> None:
        self.works: dict[int, CheckedWork] = {}
        self.waiting_threads = 0
        self._library, self._start_over, self._check_transfer = library, start_over, check_transfer
        self._lock = RLock()
        self._numbers = count()
        self._next_serial = 1
        self._era = 0  # clocks from before the serials started over are void
        # For each queue with work that the host has not waited for: its first serial, and its end.
        self._outstanding: dict[int, tuple[int, int]] = {}
        self._queues: WeakKeyDictionary[StreamView, _Queue] = WeakKeyDictionary()
        self._markers: WeakKeyDictionary[Marker, _Point] = WeakKeyDictionary()

    def add_stream(self, stream: StreamView) -> None:
        self._queues[stream] = _Queue()

    def _clock(self, queue: _Queue) -> VectorClock:
        if queue.era != self._era:
            queue.clock, queue.era = {}, self._era
        return queue.clock

    def _pruned(self, clock: VectorClock) -> VectorClock:
        return {queue: serial for queue, serial in clock.items() if queue in self._outstanding}

    def _end_of(self, queue: _Queue) -> _Point:
        with queue.submitting, self._lock:
            return _Point(self._pruned(self._clock(queue)), self._era, queue.is_gated)

    def announce(self, stream: StreamView, work: CheckedWork, operation: QueuedOperation) -> int:
        """Fills in the operation's place in the order, and returns the native copy's address."""
        if self._next_serial + operation.serials > SERIALS:
            self._start_over()
            with self._lock:
                self._next_serial, self._era = 1, self._era + 1
                self._outstanding.clear()
        queue = self._queues[stream]
        with self._lock:
            known, first = self._clock(queue), self._next_serial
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
            if not (address := self._library.check_announce(operation, pairs)):
                raise OutOfMemoryError("no memory is left for checking a launch or a copy")
            known[queue.number] = self._next_serial = end = first + operation.serials
            self._outstanding[queue.number] = self._outstanding.get(queue.number, (first,))[0], end
            self.works[number] = work._replace(in_graph=bool(queue.graph), is_gated=queue.is_gated)
            self.works.pop(number - REMEMBERED_OPERATIONS, None)
            return int(address)

    def submit(self, packet: Packet) -> Around:
        queue = self._queues[packet.stream]
        if isinstance(packet, LaunchPacket):
            return self._launch(queue)
        if isinstance(packet, GraphPacket):
            return self._run_graph(queue)
        if isinstance(packet, NodePacket):
            return self._run_node(queue, packet)
        return self._submit(queue, packet)

    def _launch(self, queue: _Queue) -> Around:
        with queue.submitting:  # `announce` comes meanwhile
            yield

    def _submit(self, queue: _Queue, packet: Packet) -> Around:
        with queue.submitting:
            match packet:
                case CopyPacket():
                    self._transfer(packet, packet.source)
                case FillPacket():
                    self._transfer(packet, Region(0))
                case BarrierPacket(marker=marker) if point := self._markers.get(marker):
                    self._follow(queue, point)
                case CallPacket(role=CallRole.PROGRAM):
                    # What the host does once its function has run may rely on the work before it.
                    packet.stream.queue.call(partial(self._host_knows, self._end_of(queue)))
                case CallPacket(role=CallRole.VALUE_WAIT):
                    queue.is_gated = True
            yield
            if isinstance(packet, MarkPacket):
                self._markers[packet.marker] = self._end_of(queue)

    def _transfer(self, packet: CopyPacket | FillPacket, source: Region) -> None:
        if not packet.width or not packet.rows:
            return
        stream = packet.stream
        work = CheckedWork(stream.number, current_site(), is_fill=not source.address)
        self._check_transfer(work, packet.to.address, source.address)
        operation = self.announce(stream, work, QueuedOperation(program=_TRANSFERS, serials=1))
        shape = *packet.to, *source, packet.width, packet.rows
        check = partial(self._library.check_transfer, operation, *shape)
        if stream.queue.idle():
            check()
        else:
            stream.queue.call(check)

    def _follow(self, queue: _Queue, point: _Point) -> None:
        with self._lock:
            queue.clock = self._pruned(self._clock(queue))
            if point.era == self._era:
                queue.clock = _joined(queue.clock, point.clock)
            queue.is_gated |= point.is_gated

    def _run_graph(self, queue: _Queue) -> Around:
        if run := queue.graph:
            run.depth += 1
            try:
                yield
            finally:
                run.depth -= 1
            return
        own = queue.number
        run = queue.graph = _GraphRun(self._pruned(self._clock(queue)), self._era)
        try:
            yield
        finally:
            if run.era == self._era:
                queue.clock = _joined(run.before, queue.clock, *run.clocks.values())
            queue.number, queue.graph = own, None

    def _run_node(self, queue: _Queue, packet: NodePacket) -> Around:
        run, dependencies = queue.graph, packet.dependencies
        if not run or run.depth:
            return
        last = next((each for each in dependencies if each in run.ends), None)
        queue.number = run.ends.pop(last) if last else queue.chain_number(len(run.ends))
        run.ends[packet.node] = queue.number
        if run.era == self._era:
            queue.clock = _joined(run.before, *(run.clocks[each] for each in dependencies))
        yield
        run.clocks[packet.node] = self._clock(queue)

    def host_waits(self, target: Marker | StreamView) -> Around:
        if isinstance(target, StreamView):
            point: _Point | None = self._end_of(self._queues[target])
        else:
            point = self._markers.get(target)
        with self._lock:
            self.waiting_threads += 1
        try:
            yield
        finally:
            with self._lock:
                self.waiting_threads -= 1
                if point:
                    self._host_knows(point)

    def _host_knows(self, point: _Point) -> None:
        """Orders the work before a point before all that is submitted from now on."""
        with self._lock:
            for queue, serial in (
                self._pruned(point.clock).items() if point.era == self._era else ()
            ):
                start, end = self._outstanding.pop(queue)
                if serial < end:
                    self._outstanding[queue] = max(start, serial), end
