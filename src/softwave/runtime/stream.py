"""Streams and events, with HIP's rule for the null stream."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary

from softwave.backends.interface import Marker, Queue, Region
from softwave.errors import KernelFault
from softwave.runtime.commands import Command, RecordEvent, WaitEvent
from softwave.runtime.errors import CapturedEvent, ImplicitDependency, NotCapturable
from softwave.runtime.host_memory import HostBuffer
from softwave.runtime.memory import Allocation, MemoryKind

if TYPE_CHECKING:
    from softwave.runtime.capture import Capture
    from softwave.runtime.device import Device
    from softwave.runtime.graph import Node

_stream_numbers = count(1)


class OrderWatcher(Protocol):
    """Tells the sanitizer of the orders that a stream's queue does not show."""

    def run_nodes(self, stream: Stream, nodes: list[Node]) -> None:
        """Runs them one after another, though only their dependencies order them."""

    def host_follows(self, stream: Stream) -> None:
        """The stream is about to queue a function of the program's."""

    def awaits_value(self, stream: Stream) -> None: ...


class Stream:
    """The null stream and the `blocking` streams wait for each other's earlier work."""

    def __init__(
        self, device: Device, *, blocking: bool = True, priority: int = 0, null: bool = False
    ) -> None:
        self.device = device
        self.blocking = blocking
        self.priority = priority
        self.null = null
        self.number = 0 if null else next(_stream_numbers)
        self.closed = False
        self.attributes: dict[object, Any] = {}  # the caller's own, kept for it to ask about
        self.capture: Capture | None = None
        self.queue: Queue = device.backend.create_queue()
        if device.wrap_queue is not None:
            self.queue = device.wrap_queue(self)
        if device.trace is not None:
            from softwave.runtime.trace import TracedQueue

            self.queue = TracedQueue(self, device.trace)
        self._end: Marker | None = None  # stands in for the queue once that is closed
        self.submitted = 0
        self.awaited = 0  # how many of those commands are known to have run
        self._null_seen = 0  # how many of the null stream's commands this one has waited for
        self._kept: deque[tuple[Marker, object]] = deque()
        self._buffers: dict[str, Allocation] = {}
        self.workspaces = WeakKeyDictionary[object, Any]()  # of library calls, by their owners
        with device.lock:
            closing = device.streams.closing
            while closing and next(iter(closing))._retire():
                pass
            device.streams.open[self] = None

    def submit(self, command: Command) -> None:
        """Queues a command, or adds it to the graph that the stream is capturing."""
        if self.capture is not None:
            self.capture.add(self, command)
            return
        streams = self.device.streams
        if not self.null:
            self._follow_null_stream()
        elif streams.unfollowed or streams.capturing:
            self._follow_blocking_streams()
        try:
            command.run(self)
        finally:
            self.submitted += 1
            streams.busy[self] = None
            if self.blocking and not self.null:
                streams.unfollowed[self] = None

    def _follow_null_stream(self) -> None:
        null = self.device.existing_null_stream
        if self.blocking and null and (submitted := null.submitted) != self._null_seen:
            with self.device.lock:
                self._follow(null)
            self._null_seen = submitted

    def _follow_blocking_streams(self) -> None:
        self._refuse_during_capture()
        unfollowed = self.device.streams.unfollowed
        with self.device.lock:
            for other in list(unfollowed):
                unfollowed.pop(other, None)
                self._follow(other)

    def _follow(self, other: Stream) -> None:
        # An observer must see the dependency, however fast the other stream was.
        if self.device.wrap_queue or not other.finished():
            self.queue.wait(other.mark_end())

    def _refuse_during_capture(self) -> None:
        if capture := self.device.streams.blocking_capture():
            raise capture.spoil(
                ImplicitDependency("the null stream was used while a blocking stream captures")
            )

    def record(self, event: Event) -> None:
        if self.capture is not None:
            self.capture.record(self, event)
        else:
            self.submit(RecordEvent(event))

    def wait(self, event: Event) -> None:
        """Holds later commands until the event's latest record so far is reached."""
        if event.capture is not None and event.capture.active:
            event.capture.join(self, event)
        elif self.capture is None or event.marker is not None:
            self.submit(WaitEvent(event))

    def idle(self) -> bool:
        """Raises the device's `KernelFault` instead of returning True."""
        streams, clock = self._waited_with(), self.device.clock
        if clock.is_modelled and not all(clock.has_reached(each.mark_end()) for each in streams):
            return False
        with self.device.lock:
            if not all(stream.leave_busy_if_finished() for stream in streams):
                return False
        self.wait_until_idle()
        return True

    def synchronize(self) -> None:
        """Raises the device's `KernelFault`, if it has one."""
        for stream in self._waited_with():
            stream.settle()

    def _waited_with(self) -> list[Stream]:
        if self.capture is not None:
            raise self.capture.spoil(NotCapturable("a capturing stream cannot be waited for"))
        if not self.null:
            return [self]
        self._refuse_during_capture()
        return [self, *(s for s in self.device.busy_streams() if s.blocking and s is not self)]

    def settle(self) -> None:
        """Waits for this stream's own commands, after which the device need not."""
        submitted = self.submitted
        self.wait_until_idle()
        with self.device.lock:
            if self._leave_busy(submitted) and self.closed:
                self._retire()
                self.device.streams.unfollowed.pop(self, None)

    def leave_busy_if_finished(self) -> bool:
        """Returns `finished()`, and spares later polls this stream. Needs the device's lock."""
        submitted = self.submitted
        if not self.finished():
            return False
        self.awaited = submitted
        # In these cases a later wait still has something to do, or an observer must see it.
        if not (self.null or self.closed or self._kept or self.device.wrap_queue):
            self._leave_busy(submitted)
        return True

    def _leave_busy(self, awaited: int) -> bool:
        """Returns False, and stays, if another thread has submitted more than those commands."""
        busy = self.device.streams.busy
        busy.pop(self, None)
        if self.submitted != awaited:
            busy[self] = None
            return False
        return True

    def finished(self) -> bool:
        """Whether this stream's own commands have all run."""
        return self.queue.idle() if self._end is None else self._end.reached()

    def wait_until_idle(self) -> None:
        """Waits for this stream's own commands only."""
        submitted = self.submitted
        if self.null:
            self.queue.synchronize()
        else:
            self.mark_end().synchronize()
        self.awaited = submitted
        if self._kept:
            self.let_go()

    def mark_end(self) -> Marker:
        """Another thread may close the stream meanwhile, and a marker outlives its queue."""
        with self.device.lock:
            return self._end or self.queue.mark()

    def keep(self, value: object) -> None:
        """Keeps an object alive until the commands queued so far have run."""
        self.let_go()
        self._kept.append((self.queue.mark(), value))

    def let_go(self) -> None:
        with self.device.lock:
            while self._kept and self._kept[0][0].reached():
                self._kept.popleft()

    def queue_write(self, address: int, data: bytes) -> None:
        """For a running command: writes to any memory, in the queue's order."""
        buffer = HostBuffer(data)
        self.queue.copy(Region(address), Region(buffer.address), len(data))
        self.keep(buffer)

    def buffer(self, purpose: str, size: int, kind: MemoryKind) -> int:
        """Zeroed memory that the stream's launches use in turn, allocated on first use."""
        with self.device.lock:
            if purpose not in self._buffers:
                allocation = self.device.allocate(size, kind, internal=True)
                self._buffers[purpose] = allocation
                self.queue.fill(Region(allocation.address), b"\0", size)
            return self._buffers[purpose].address

    def close(self) -> None:
        """Returns at once. Queued commands still run, and the device still waits for them."""
        if self.capture is not None:
            self.capture.leave(self)
        if self.null:
            with suppress(KernelFault):
                self.wait_until_idle()
        with self.device.lock:
            if not self.closed:
                self.closed = True
                self._end = self.queue.mark()
                self.queue.close()
                self.workspaces.clear()
                del self.device.streams.open[self]
                self.device.streams.closing[self] = None
            self._retire()

    def _retire(self) -> bool:
        """Frees what a closed stream holds, if its commands have run. Returns whether they have."""
        if not (self.null or self.finished()):
            return False
        streams = self.device.streams
        streams.closing.pop(self, None)
        if not self.device.wrap_queue:  # an observer must still see who waits for it
            streams.busy.pop(self, None)
            streams.unfollowed.pop(self, None)
        self.awaited = self.submitted
        self.device.abandoned += self._buffers.values()
        self._buffers.clear()
        self._kept.clear()
        return True


class Event:
    """The point of its latest record. One never recorded counts as reached."""

    def __init__(self, device: Device, *, timing: bool = True) -> None:
        self.device = device
        self.timing = timing
        self.marker: Marker | None = None
        self.capture: Capture | None = None
        self.captured_after: tuple[Node, ...] = ()

    def _point(self) -> Marker | None:
        if self.capture is not None and self.capture.active:
            raise self.capture.spoil(CapturedEvent("the event was recorded in a stream capture"))
        return self.marker

    def reached(self) -> bool:
        """Raises the device's `KernelFault` instead of returning True."""
        marker = self._point()
        if marker is not None and not self.device.clock.has_reached(marker):
            return False
        self.synchronize()
        return True

    def synchronize(self) -> None:
        marker = self._point()
        if marker is not None:
            marker.synchronize()

    def nanoseconds_since(self, earlier: Event) -> int:
        """The time between two events that have both been recorded and reached."""
        if self.marker is None or earlier.marker is None:
            raise ValueError("both events must have been recorded")
        return self.marker.nanoseconds_since(earlier.marker)
