"""Streams and events, with HIP's rule for the null stream."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from threading import RLock
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary, finalize

from softwave.backends.interface import Backend, Marker, Region
from softwave.runtime.errors import NotCapturable
from softwave.runtime.host_memory import HostBuffer
from softwave.runtime.memory import Allocation, MemoryKind
from softwave.runtime.packets import CallRole
from softwave.runtime.replayed import NativeEvent, Spares
from softwave.runtime.streams import StreamState

if TYPE_CHECKING:
    from softwave.runtime.device import Device

_stream_numbers = count(1)
_spare_events = Spares(NativeEvent)
_lending = RLock()  # for what events share with C


class Command(Protocol):
    """What a stream runs and a graph's node holds. It can run any number of times."""

    def run(self, stream: Stream) -> None:
        """Puts the work on `stream.queue`. Only `Stream.submit` and other commands call it."""


class Diversion(Protocol):
    """Takes a stream's commands and events in place of its queue, as capture.py does."""

    def is_recording(self, stream: Stream) -> bool: ...

    def add(self, stream: Stream, command: Command) -> None: ...

    def record(self, stream: Stream, event: Event) -> None: ...

    def join(self, stream: Stream, event: Event) -> None: ...

    def leave(self, stream: Stream) -> None: ...

    def spoil(self, error: Exception, stream: Stream | None = None) -> Exception: ...


class Stream(StreamState):
    """An in-order queue of commands. The null stream and `blocking` ones wait for each other."""

    def __init__(
        self,
        device: Device,
        *,
        blocking: bool = True,
        priority: int = 0,
        null: bool = False,
        survives_reset: bool = False,
    ) -> None:
        super().__init__(
            device.streams,
            0 if null else next(_stream_numbers),
            blocking=blocking,
            null=null,
            survives_reset=null or survives_reset,
        )
        self.device = device
        self.priority = priority
        self.attributes: dict[object, Any] = {}  # the caller's own, kept for it to ask about
        self.capture: Diversion | None = None
        self.workspaces = WeakKeyDictionary[object, Any]()  # of library calls, by their owners
        # For each other stream, how many of its commands this one's latest wait for it covered.
        self.followed = WeakKeyDictionary[Stream, int]()
        self._null_seen = 0  # how many of the null stream's commands this one has waited for
        self._buffers: dict[str, Allocation] = {}
        device.streams.add(self)

    @property
    def is_capturing(self) -> bool:
        """Whether it is in a capture that has neither ended nor been invalidated."""
        return self.capture is not None and self.capture.is_recording(self)

    def submit(self, command: Command, *, capturable: bool = True) -> None:
        """Queues a command, or adds it to the graph that the stream is capturing."""
        if self.capture is not None and capturable:
            self.capture.add(self, command)
            return
        streams, native = self._streams, self.native
        if not self.null:
            self._follow_null_stream()
        elif streams.unfollowed:
            self._follow_blocking_streams()
        try:
            command.run(self)
        finally:
            native.submitted += 1
            streams.busy[self] = None
            if self.blocking and not self.null:
                streams.add_unfollowed(self)
            elif self.null and streams.unfollowed:  # each must now follow this command
                with self._lock:
                    for other in list(streams.unfollowed):
                        other.order.revoke()
        if native.permit != self.order.ticket:
            self.permit_replays()

    def permit_replays(self) -> None:
        """Lets replayed calls queue commands, unless the next must wait for another stream."""
        ticket = self.order.ticket
        self._streams.busy[self] = None
        if self._only_queues():
            self.native.permit = ticket

    def _only_queues(self) -> bool:
        """Whether `submit` would wait for no other stream, and add this one to no set."""
        streams, null = self._streams, self._streams.null
        if self.null:
            return not streams.unfollowed
        if not self.blocking:
            return True
        return self in streams.unfollowed and (not null or null.stops_at(self._null_seen))

    def _follow_null_stream(self) -> None:
        null = self._streams.null
        if self.blocking and null and (submitted := null.submitted) != self._null_seen:
            with self._lock:
                self._follow(null)
            self._null_seen = submitted

    def _follow_blocking_streams(self) -> None:
        streams = self._streams
        with self._lock:
            others = list(streams.unfollowed)
            streams.unfollowed[self] = None  # so that no other thread finds it empty meanwhile
            try:
                for other in others:
                    streams.unfollowed.pop(other, None)
                    if not other.stops_at(other.submitted):
                        streams.add_unfollowed(other)
                    self._follow(other)
            finally:
                streams.unfollowed.pop(self, None)

    def _follow(self, other: StreamState) -> None:
        # An observer must see the dependency, however fast the other stream was.
        if self.observed or not other.finished():
            self.queue.wait(other.mark_end())

    def record(self, event: Event) -> None:
        event.stream = self
        if self.capture is not None and self.is_capturing:
            self.capture.record(self, event)
        else:
            self.submit(RecordEvent(event), capturable=False)

    def wait(self, event: Event) -> None:
        """Holds later commands until the event's latest record so far is reached.

        A record from outside a capture holds the stream itself, and leaves no trace in a graph.
        """
        if event.capture is not None:
            event.capture.join(self, event)
        else:
            self.submit(WaitEvent(event), capturable=False)

    def idle(self) -> bool:
        """Whether its work has run. Raises the device's `KernelFault` instead of returning True."""
        streams, clock = self._waited_with(), self.device.clock
        if clock.is_modelled and not all(clock.has_reached(each.mark_end()) for each in streams):
            return False
        if self.observed and any(self.device.observers.seem_busy(each.view) for each in streams):
            return False
        with self._lock:
            if not all(stream.leave_busy_if_finished() for stream in streams):
                return False
        self.wait_until_idle()
        return True

    def synchronize(self) -> None:
        """Waits for its work. Raises the device's `KernelFault`, or an `ObserverError`."""
        for stream in self._waited_with():
            stream.settle()
        if self.observed:
            self.device.observers.raise_error()

    def _waited_with(self) -> list[StreamState]:
        if self.capture is not None:
            raise self.capture.spoil(NotCapturable("a capturing stream cannot be waited for"), self)
        if not self.null:
            return [self]
        others = self._streams.busy_streams()
        return [self, *(each for each in others if each is not self and self.is_waited_with(each))]

    def is_waited_with(self, other: StreamState) -> bool:
        """Whether a wait for this stream is one for the other too."""
        return other is self or (self.null and other.blocking)

    def call(
        self, function: Callable[[], None], role: CallRole = CallRole.RUNTIME, address: int = 0
    ) -> None:
        """Queues a host function, for a running command."""
        if self.observed:
            self.observed.call(function, role, address)
        else:
            self.queue.call(function)

    def queue_write(self, address: int, data: bytes) -> None:
        """Writes to any memory in the queue's order, for a running command."""
        buffer = HostBuffer(data)
        self.queue.copy(Region(address), Region(buffer.address), len(data))
        self.keep(buffer)

    def buffer(self, purpose: str, size: int, kind: MemoryKind) -> int:
        """Returns zeroed memory that the stream's launches use in turn, allocated on first use."""
        with self._lock:
            if purpose not in self._buffers:
                allocation = self.device.memory.allocate(size, kind, internal=True)
                self._buffers[purpose] = allocation
                self.queue.fill(Region(allocation.address), b"\0", size)
            return self._buffers[purpose].address

    def reset(self) -> None:
        if self.capture is not None:
            self.capture.leave(self)
        self._buffers.clear()
        self.workspaces.clear()
        self.attributes.clear()

    def close(self) -> None:
        if self.capture is not None:
            self.capture.leave(self)
        super().close()
        self.workspaces.clear()

    def retire(self) -> bool:
        if is_retired := super().retire():
            self.device.memory.abandon(*self._buffers.values())
            self._buffers.clear()
        return is_retired


def null_stream(device: Device) -> Stream:
    """Returns the device's null stream, which is made on first use."""
    streams = device.streams
    if isinstance(stream := streams.null, Stream):
        return stream
    with device.lock:
        stream = streams.null if isinstance(streams.null, Stream) else Stream(device, null=True)
        streams.null = stream
    return stream


def blocking_capture(device: Device) -> Diversion | None:
    """Returns the capture of a blocking stream. Like ROCm, it looks at the device's peers too."""
    for peer in device.peers:
        for stream in list(peer.streams.capturing):
            if isinstance(stream, Stream) and stream.blocking and stream.is_capturing:
                return stream.capture
    return None


class Event:
    """The point of its latest record. One never recorded counts as reached.

    Once it is lent to C, replayed calls leave their record there, and Python catches up on use.
    """

    def __init__(self, device: Device, *, timing: bool = True) -> None:
        self.device = device
        self.timing = timing
        self._marker: Marker | None = None
        self._stream: Stream | None = None
        self.capture: Diversion | None = None  # the one under way that holds that record
        self._position: tuple[Stream, int] | None = None  # of `marker`, in commands before it
        self._native: NativeEvent | None = None
        self._guard = b""

    @property
    def marker(self) -> Marker | None:
        self._catch_up()
        return self._marker

    @property
    def stream(self) -> Stream | None:
        """The one that it was last recorded in."""
        self._catch_up()
        return self._stream

    @stream.setter
    def stream(self, stream: Stream | None) -> None:
        self._catch_up()
        self._stream = stream

    def lend(self) -> bytes:
        """Returns the guard under which C may record it and wait for it, or nothing."""
        backend = self.device.backend  # which may take the device's lock
        with _lending:
            if self._native is None:
                native = _spare_events.take()
                native.operations, native.device = backend.operations, self.device.index
                native.has_timing = self.timing
                finalize(self, _retire_event, native, backend).atexit = False
                self._native, self._guard = native, native.life.guard()
            return self._guard

    def take_back(self) -> None:
        """Ends its use by C, for good."""
        if self._native is not None:
            self._native.life.revoke()

    def _catch_up(self) -> None:
        if (native := self._native) is None:
            return
        with _lending:
            if native.marker and (record := native.take_record(self.device.backend)):
                self._marker, identity, commands = record
                stream = self.device.streams.by_identity.get(identity)
                self._stream = stream if isinstance(stream, Stream) else None
                self._position = (self._stream, commands) if self._stream else None

    def mark(self, stream: Stream) -> None:
        """Records it, for a running command."""
        stream.device.clock.spend()
        self._catch_up()
        self._marker, self.capture = stream.queue.mark(), None
        self._position = stream, stream.submitted

    def hold(self, stream: Stream) -> None:
        """Makes a stream wait for it, for a running command."""
        if (marker := self.marker) is not None:
            stream.queue.wait(marker)
        if self._position is not None:
            other, commands = self._position
            stream.followed[other] = commands

    def reached(self) -> bool:
        """Whether it has been reached. Raises the device's `KernelFault` in place of True."""
        if (marker := self.marker) is not None:
            if not self.device.clock.has_reached(marker):
                return False
            if self.device.observers and self.device.observers.seem_busy(marker):
                return False
            self.device.wait_for(marker)
        return True

    def synchronize(self) -> None:
        if (marker := self.marker) is not None:
            self.device.wait_for(marker)

    def nanoseconds_since(self, earlier: Event) -> int:
        """Returns the time between two events that have both been recorded and reached."""
        start, stop = earlier.marker, self.marker
        if start is None or stop is None:
            raise ValueError("both events must have been recorded")
        return self.device.clock.elapsed(start, stop)


def _retire_event(native: NativeEvent, backend: Backend) -> None:
    native.life.revoke()
    if native.marker:
        native.take_record(backend)
    _spare_events.add(native)


class RecordEvent(NamedTuple):
    event: Event

    def run(self, stream: Stream) -> None:
        self.event.mark(stream)


class WaitEvent(NamedTuple):
    event: Event

    def run(self, stream: Stream) -> None:
        self.event.hold(stream)
