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
        self._seen_by_null = 0  # how many of our commands the null stream has waited for
        self._null_seen = 0  # and the reverse
        self._kept: deque[tuple[Marker, object]] = deque()
        self._buffers: dict[str, Allocation] = {}
        self.workspaces = WeakKeyDictionary[object, Any]()  # of library calls, by their owners
        with device.lock:
            for stream in [stream for stream in device.streams if stream.closed]:
                stream._retire()
            device.streams += (self,)

    def submit(self, command: Command) -> None:
        """Queues a command, or adds it to the graph that the stream is capturing."""
        if self.capture is not None:
            self.capture.add(self, command)
            return
        if len(self.device.streams) > 1 and self.blocking:
            self._follow_others()
        try:
            command.run(self)
        finally:
            self.submitted += 1

    def _follow_others(self) -> None:
        for other in self._partners():
            submitted = other.submitted
            if submitted == (other._seen_by_null if self.null else self._null_seen):
                continue
            with self.device.lock:
                # An observer must see the dependency, however fast the other stream was.
                if self.device.wrap_queue or not other.finished():
                    self.queue.wait(other._end or other.queue.mark())
            if self.null:
                other._seen_by_null = submitted
            else:
                self._null_seen = submitted

    def _partners(self) -> list[Stream]:
        """The streams whose work this one waits for without being told to."""
        if not self.null:
            null_stream = self.device.existing_null_stream
            return [null_stream] if null_stream else []
        partners = [stream for stream in self.device.streams if stream.blocking and not stream.null]
        for partner in partners:
            if partner.capture is not None:
                raise partner.capture.spoil(
                    ImplicitDependency("the null stream was used while a blocking stream captures")
                )
        return partners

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
        if clock.is_modelled and not all(clock.has_reached(each._mark_end()) for each in streams):
            return False
        with self.device.lock:
            if not all(stream.finished() for stream in streams):
                return False
        self.wait_until_idle()
        return True

    def synchronize(self) -> None:
        """Raises the device's `KernelFault`, if it has one."""
        for stream in self._waited_with():
            stream.wait_until_idle()

    def _waited_with(self) -> list[Stream]:
        if self.capture is not None:
            raise self.capture.spoil(NotCapturable("a capturing stream cannot be waited for"))
        return [self, *self._partners()] if self.null else [self]

    def finished(self) -> bool:
        """Whether this stream's own commands have all run."""
        return self.queue.idle() if self._end is None else self._end.reached()

    def wait_until_idle(self) -> None:
        """Waits for this stream's own commands only."""
        submitted = self.submitted
        if self.null:
            self.queue.synchronize()
        else:
            self._mark_end().synchronize()
        self.awaited = submitted
        if self._kept:
            self.let_go()

    def _mark_end(self) -> Marker:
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
            self._retire()

    def _retire(self) -> None:
        if self._end is None or not (self.null or self._end.reached()):
            return
        streams = tuple(stream for stream in self.device.streams if stream is not self)
        if not streams and not self.null:
            return  # a fault is only ever raised by waiting for a stream, so one must stay
        self.device.streams = streams
        self.awaited = self.submitted
        self.device.abandoned += self._buffers.values()
        self._buffers.clear()
        self._kept.clear()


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
