"""The happens-before order between the work of streams and the host, as vector clocks.

Each workgroup and each transfer gets a serial number, in the order of submission. A queue's vector
clock holds, for each queue, the serial below which that one's work happens before its own next. A
marker takes a copy of its queue's clock, and a barrier packet joins that into another's. Work that
the host has waited for is ordered before everything later, and so drops out of all clocks. The host
counts as one: what any of its threads has waited for, all have.

A wait for a value in memory is a gate, whose clock is known only once it opens. Work queued behind
it by then has too little order in the native half, so its races are tested again here.

Only what the program asked for counts: that some work happens to have ended orders nothing.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Iterator
from ctypes import POINTER, c_bool, c_uint64, c_void_p
from functools import partial
from itertools import chain, count
from threading import RLock
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from softwave.backends.interface import Marker, Region
from softwave.errors import OutOfMemoryError
from softwave.observers.check.clocks import Gate, Point, VectorClock, joined
from softwave.observers.check.host_sites import HostSite, current_site, replaying
from softwave.observers.check.library import (
    REMEMBERED_OPERATIONS,
    SERIALS,
    Party,
    QueuedOperation,
)
from softwave.observers.check.sites import Flags
from softwave.observers.check.values.value_uses import value_use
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
    NodeView,
    Packet,
    StreamView,
)

if TYPE_CHECKING:
    from softwave.runtime.observer import Around

_queue_numbers = count()
_ORDER = POINTER(QueuedOperation), c_void_p
_SIGNATURES: dict[str, tuple[type | None, ...]] = {
    "check_set_host_order": (None, *_ORDER),
    "check_find_unordered": (
        c_bool,
        *_ORDER,
        c_void_p,
        c_uint64,
        c_uint64,
        c_bool,
        POINTER(Party),
    ),
}


class NativeOrder(NamedTuple):
    """A place in the order, as the native half takes it."""

    operation: QueuedOperation
    frontiers: Any


class _GraphRun:
    """A graph's launch, in which each chain of nodes counts as a queue of its own."""

    def __init__(self, before: Point, queue: int, chains: Iterator[int]) -> None:
        self.before, self.site = before, current_site()
        self.chains = chains  # the numbers that no other part of this launch has
        self.unused_chain: int | None = queue  # the first chain continues what came before
        self.points: dict[Hashable, Point] = {}  # after each node
        self.ends: dict[Hashable, int] = {}  # the latest node of each chain, and the chain's number


class _Queue:
    def __init__(self) -> None:
        self.number = next(_queue_numbers)
        self.point = Point({}, 0)
        self.graph: _GraphRun | None = None
        self.submitting = RLock()  # keeps the queue's order that of the serials
        self._chains: list[int] = []

    def chain_numbers(self) -> Iterator[int]:
        for index in count():
            if index == len(self._chains):
                self._chains.append(next(_queue_numbers))
            yield self._chains[index]


class HappensBefore:
    """The order of all the work of a process."""

    def __init__(
        self,
        library: ctypes.CDLL,
        start_over: Callable[[], None],
        check_transfer: Callable[[CheckedWork, int, int], None],
        region_at: Callable[[int], Any],
    ) -> None:
        self.works: dict[int, CheckedWork] = {}
        self._keys: dict[object, int] = {}
        self.waiting_threads = 0
        self.closed_gates: dict[Gate, None] = {}
        self.hopeless_values: set[int] = set()  # the addresses of those that were in a deadlock
        self._library, self._start_over, self._check_transfer = library, start_over, check_transfer
        self._region_at = region_at
        self._lock = RLock()
        self._numbers = count()
        self._next_serial = 1
        self._era = 0  # clocks from before the serials started over are void
        # For each queue with work that the host has not waited for: its first serial, and its end.
        self._outstanding: dict[int, tuple[int, int]] = {}
        self._host_clock: VectorClock = {}  # what the host has waited for while a gate was closed
        self._queues: WeakKeyDictionary[StreamView, _Queue] = WeakKeyDictionary()
        self._markers: WeakKeyDictionary[Marker, Point] = WeakKeyDictionary()
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
        self._publish_host_order()

    def add_stream(self, stream: StreamView) -> None:
        self._queues[stream] = _Queue()

    def _joined(self, *points: Point) -> Point:
        """Returns what follows them all, without what the host has waited for."""
        with self._lock:
            whole = Point.after((each for each in points if each.era == self._era), self._era)
            clock = {queue: at for queue, at in whole.clock.items() if queue in self._outstanding}
            return whole._replace(clock=clock)

    def point_of(self, target: Marker | StreamView) -> Point | None:
        return self.end_of(target) if isinstance(target, StreamView) else self._markers.get(target)

    def end_of(self, stream: StreamView) -> Point:
        queue = self._queues[stream]
        with queue.submitting:
            return self._joined(queue.point)

    def is_outstanding(self, work: CheckedWork) -> bool:
        """Returns whether the host has yet to wait for it."""
        start, _ = self._outstanding.get(work.queue, (SERIALS + 1, 0))
        return work.point.era == self._era and start < work.point.clock[work.queue]

    def native_order(self, point: Point, operation: QueuedOperation | None = None) -> NativeOrder:
        """Returns the place of what would be submitted now, behind a point."""
        operation = operation or QueuedOperation()
        with self._lock:
            frontiers = {
                other: max(start, point.clock.get(other, 0))
                for other, (start, end) in self._outstanding.items()
                if point.clock.get(other, 0) < end
            }
            operation.first_serial = self._next_serial
        operation.horizon = min(frontiers.values(), default=operation.first_serial)
        operation.frontier_count = len(frontiers)
        pairs = (ctypes.c_uint32 * (2 * len(frontiers)))(*chain(*frontiers.items()))
        return NativeOrder(operation, pairs)

    def find_unordered(
        self, order: NativeOrder, region: Any, span: range, *, writes: bool
    ) -> Party | None:
        """Returns a write, or else a read, that does not happen before a place."""
        party, find = Party(), self._library.check_find_unordered
        is_found = find(*order, region, span.start, len(span), writes, party)
        return party if is_found and party.operation in self.works else None

    def _key_of(self, work: CheckedWork) -> int:
        """Returns the number under which repeats fold. For a library or a copy it is the call's."""
        is_users = work.program and not work.site.operation
        key = work.program and work.program.number, None if is_users else work.site
        return self._keys.setdefault(key, len(self._keys) + 1)

    def announce(self, stream: StreamView, work: CheckedWork, operation: QueuedOperation) -> int:
        """Fills in the operation's place in the order, and returns the native copy's address."""
        if self._next_serial + operation.serials > SERIALS:
            self._start_over()
            with self._lock:
                self._next_serial, self._era = 1, self._era + 1
                self._outstanding.clear()
                self._host_clock = {}
                self._publish_host_order()
        queue = self._queues[stream]
        with self._lock:
            point, first = self._joined(queue.point), self._next_serial
            operation.number = number = next(self._numbers)
            operation.queue, operation.device = queue.number, stream.device.index
            operation.program, operation.value_use = self._key_of(work), value_use(work)
            if not (address := self._library.check_announce(*self.native_order(point, operation))):
                raise OutOfMemoryError("no memory is left for checking a launch or a copy")
            point.clock[queue.number] = self._next_serial = end = first + operation.serials
            queue.point = point._replace(latest=number)
            self._outstanding[queue.number] = self._outstanding.get(queue.number, (first,))[0], end
            self.works[number] = work._replace(
                in_graph=bool(queue.graph), queue=queue.number, point=queue.point
            )
            self.works.pop(number - REMEMBERED_OPERATIONS, None)
            return int(address)

    def latest_of(self, stream: StreamView) -> int:
        """Returns the number of the operation that a stream has just been given."""
        return self._queues[stream].point.latest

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
                    queue.point = self._joined(queue.point, point)
                case CallPacket(role=CallRole.PROGRAM):
                    # What the host does once its function has run may rely on the work before it.
                    packet.stream.queue.call(partial(self.host_knows, self.end_of(packet.stream)))
            yield
            if isinstance(packet, MarkPacket):
                self._markers[packet.marker] = self.end_of(packet.stream)
            elif isinstance(packet, CallPacket) and packet.role is CallRole.VALUE_WAIT:
                self._add_gate(queue, packet)

    def _transfer(self, packet: CopyPacket | FillPacket, source: Region) -> None:
        if not packet.width or not packet.rows:
            return
        stream, size = packet.stream, packet.width * packet.rows
        work = CheckedWork(stream.number, current_site(), is_fill=not source.address, size=size)
        self._check_transfer(work, packet.to.address, source.address)
        operation = self.announce(stream, work, QueuedOperation(serials=1))
        shape = *packet.to, *source, packet.width, packet.rows
        in_order(stream, partial(self._library.check_transfer, operation, *shape))

    def _add_gate(self, queue: _Queue, packet: CallPacket) -> None:
        gate, before = Gate(packet.stream.number, packet.address, current_site()), queue.point
        with self._lock:
            self.closed_gates[gate] = None
            queue.point = self._joined(before, Point({}, self._era, {queue.number: gate}))
        packet.stream.queue.call(partial(self._open, gate, before))

    def _open(self, gate: Gate, before: Point) -> None:
        """Orders a gate after whoever wrote its value, and all that the host has waited for."""
        points, region = [before], self._region_at(gate.address) if gate.address else None
        order, word = self.native_order(Point({}, self._era)), range(gate.address, gate.address + 4)
        found = region and self.find_unordered(order, region, word, writes=True)
        with self._lock:
            writer = self.works[found.operation] if found else None
            # Many may have added to a counter, and the shadow remembers one.
            is_counter = found and writer and writer.flags_at(found) & Flags.UPDATES
            if is_counter or gate.address in self.hopeless_values:
                ends = {queue: end for queue, (_, end) in self._outstanding.items()}
                points.append(Point(ends, self._era))
            elif writer:
                points.append(writer.point)
            clocks = (
                Point.after([each], each.era).clock for each in points if each.era == self._era
            )
            gate.clock = joined(self._host_clock, *clocks)
            del self.closed_gates[gate]
            if not self.closed_gates:
                self._host_clock = {}

    def added_node(self, node: NodeView) -> None:
        node.origin = current_site()

    def _run_graph(self, queue: _Queue) -> Around:
        own, outer = queue.number, queue.graph
        chains = outer.chains if outer else queue.chain_numbers()
        run = queue.graph = _GraphRun(self._joined(queue.point), own, chains)
        try:
            yield
        finally:
            queue.point = self._joined(run.before, queue.point, *run.points.values())
            queue.number, queue.graph = own, outer

    def _run_node(self, queue: _Queue, packet: NodePacket) -> Around:
        run, dependencies = queue.graph, packet.dependencies
        if not run:
            return
        if last := next((each for each in dependencies if each in run.ends), None):
            queue.number = run.ends.pop(last)
        elif run.unused_chain is not None:
            queue.number, run.unused_chain = run.unused_chain, None
        else:
            queue.number = next(run.chains)
        run.ends[packet.node] = queue.number
        queue.point = self._joined(run.before, *(run.points[each] for each in dependencies))
        origin = packet.origin if isinstance(packet.origin, HostSite) else run.site
        with replaying(origin, run.site):
            yield
        run.points[packet.node] = queue.point

    def host_waits(self, target: Marker | StreamView) -> Around:
        point = self.point_of(target)
        with self._lock:
            self.waiting_threads += 1
        try:
            yield
        finally:
            with self._lock:
                self.waiting_threads -= 1
                if point:
                    self.host_knows(point)

    def host_knows(self, point: Point) -> None:
        """Orders the work before a point before all that the host does from now on."""
        with self._lock:
            clock = self._joined(point).clock
            for queue, serial in clock.items():
                start, end = self._outstanding.pop(queue)
                if serial < end:
                    self._outstanding[queue] = max(start, serial), end
            if self.closed_gates:
                self._host_clock = joined(self._host_clock, clock)
            if clock:
                self._publish_host_order()

    def _publish_host_order(self) -> None:
        self._library.check_set_host_order(*self.native_order(Point({}, self._era)))


def in_order(stream: StreamView, step: Callable[[], None]) -> None:
    """Runs a function behind the work that a stream has so far."""
    if stream.queue.idle():
        step()
    else:
        stream.queue.call(step)
