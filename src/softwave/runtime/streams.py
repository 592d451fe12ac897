"""The queues of a device's streams, and how far the host has waited for each."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary, finalize

from softwave.backends.leases import WAITS, Lease
from softwave.errors import KernelFault
from softwave.runtime.packets import StreamView
from softwave.runtime.replayed import NativeStream, Spares

if TYPE_CHECKING:
    from softwave.backends.interface import Marker, Queue
    from softwave.runtime.observed_queue import ObservedQueue
    from softwave.runtime.observers import Observers
    from softwave.runtime.packets import DeviceView

_MOST_REPLAYED_STREAMS = 256  # a replayed wait looks at each, even the idle ones
_identities = count(1)
_spares = Spares(NativeStream)


class StreamState:
    """The half of a stream that its device tracks: a queue, and its progress.

    Replayed calls queue commands behind Python's back, but only while the stream has a permit. That
    is a ticket of the lease `order`, and it says that `Stream.submit` would only queue and count.
    """

    def __init__(
        self, streams: Streams, number: int, *, blocking: bool, null: bool, survives_reset: bool
    ) -> None:
        self.number, self.blocking, self.null = number, blocking, null
        self.survives_reset = survives_reset
        self.closed = False
        backend = streams.device.backend
        self.queue: Queue = backend.create_queue()
        self.view = StreamView(streams.device, number, self.queue)
        self.observed: ObservedQueue | None = None  # `queue` too, while there are observers
        self._streams, self._lock = streams, streams.lock
        self._end: Marker | None = None  # stands in for the queue once that is closed
        self._kept: deque[tuple[Marker, object]] = deque()
        self.native = native = _spares.take()
        native.submitted = native.replayed = native.awaited = 0
        native.operations, native.queue = backend.operations, backend.native_queue(self.queue)
        native.identity, native.device = next(_identities), streams.device.index
        self.guard: bytes = native.life.guard()
        self.order: Lease = native.order
        self.order.revoke()
        finalize(self, _spares.add, native).atexit = False

    @property
    def submitted(self) -> int:
        """The number of its commands so far."""
        native = self.native
        commands: int = native.submitted + native.replayed
        return commands

    @property
    def awaited(self) -> int:
        """How many of those commands are known to have run."""
        commands: int = self.native.awaited
        return commands

    @awaited.setter
    def awaited(self, commands: int) -> None:
        self.native.awaited = commands

    def follow_observers(self) -> None:
        """Shows the queue's packets to the device's observers, if it now has any."""
        self.observed = None
        if observers := self._streams.observers:
            from softwave.runtime.observed_queue import ObservedQueue

            self.observed = ObservedQueue(self.view, observers)
        self.queue = self.observed or self.view.queue

    def finished(self) -> bool:
        """Whether this stream's own commands have all run."""
        return self.queue.idle() if self._end is None else self._end.reached()

    def mark_end(self) -> Marker:
        """Returns a marker after its commands, even if another thread closes it meanwhile."""
        with self._lock:
            return self._end or self.queue.mark()

    def wait_until_idle(self) -> None:
        """Waits for this stream's own commands only."""
        submitted = self.submitted
        if self.null:
            self.queue.synchronize()
        else:
            self._streams.wait_for(self.mark_end())
        self.awaited = submitted
        if self._kept:
            self.let_go()

    def settle(self) -> None:
        """Waits for this stream's own commands, after which the device need not."""
        submitted = self.submitted
        self.wait_until_idle()
        with self._lock:
            if self._leave_busy(submitted) and self.closed:
                self.retire()
                self._streams.unfollowed.pop(self, None)

    def leave_busy_if_finished(self) -> bool:
        """Returns `finished()`, and spares later polls this stream. Needs the device's lock."""
        submitted = self.submitted
        if not self.finished():
            return False
        self.awaited = submitted
        # In these cases a later wait still has something to do, or an observer must see it.
        if not (self.null or self.closed or self._kept or self.observed):
            self._leave_busy(submitted)
        return True

    def _leave_busy(self, awaited: int) -> bool:
        """Returns False, and stays, if another thread has submitted more than those commands."""
        busy = self._streams.busy
        busy.pop(self, None)
        if not self.stops_at(awaited):
            busy[self] = None
            return False
        return True

    def stops_at(self, commands: int) -> bool:
        """Withdraws its permit. Returns whether it has had so many commands and gets no more."""
        self.order.revoke()
        return not self.order.is_in_use() and self.submitted == commands

    def keep(self, value: object) -> None:
        """Keeps an object alive until the commands queued so far have run."""
        self.let_go()
        self._kept.append((self.queue.mark(), value))
        WAITS.revoke()

    def let_go(self) -> None:
        """Drops the kept objects whose commands have run."""
        with self._lock:
            while self._kept and self._kept[0][0].reached():
                self._kept.popleft()

    def reset(self) -> None:
        """Forgets what it has in the device's memory, which is about to be freed."""

    def close(self) -> None:
        """Returns at once. Queued commands still run, and the device still waits for them."""
        if self.null:
            with suppress(KernelFault):
                self.wait_until_idle()
        with self._lock:
            if not self.closed:
                self.closed = True
                self.native.life.revoke()
                self._end = self.queue.mark()
                self._close_queue()
                del self._streams.open[self]
                self._streams.closing[self] = None
                WAITS.revoke()
            self.retire()

    def _close_queue(self) -> bool:
        """Returns False, and leaves it open, while another thread's replayed wait looks at it."""
        if self.native.life.is_in_use():
            return False
        self.queue.close()
        return True

    def retire(self) -> bool:
        """Frees what a closed stream holds, if its commands have run. Returns whether they have."""
        if not (self._close_queue() and (self.null or self.finished())):
            return False
        streams = self._streams
        streams.closing.pop(self, None)
        if not self.observed:  # an observer must still see who waits for it
            streams.busy.pop(self, None)
            streams.unfollowed.pop(self, None)
        self.awaited = self.submitted
        self._kept.clear()
        return True


OrderedSet = dict[StreamState, None]


class Streams:
    """A device's streams, indexed so that no call's cost grows with the number of idle ones.

    Submissions add to `busy` and `unfollowed` freely. Readers hold the device's lock.
    """

    def __init__(self, device: DeviceView, observers: Observers) -> None:
        self.device, self.observers = device, observers
        self.lock = device.address_space.device_lock
        self.null: StreamState | None = None
        self.open: OrderedSet = {}
        self.closing: OrderedSet = {}  # closed, with commands still to run
        self.busy: OrderedSet = {}  # with commands that the host has not synchronised with
        self.unfollowed: OrderedSet = {}  # blocking, with commands that the null stream must follow
        self.capturing: OrderedSet = {}
        self.by_identity = WeakValueDictionary[int, StreamState]()

    def add(self, stream: StreamState) -> None:
        with self.lock:
            while self.closing and next(iter(self.closing)).retire():
                pass
            self.open[stream] = None
            self.by_identity[stream.native.identity] = stream
            WAITS.revoke()
            if self.observers:
                stream.follow_observers()
                self.observers.notify("opened", stream.view)

    def add_unfollowed(self, stream: StreamState) -> None:
        self.unfollowed[stream] = None
        if self.null:
            self.null.order.revoke()

    def busy_streams(self) -> list[StreamState]:
        with self.lock:
            return list(self.busy)

    def replayable(self) -> list[StreamState] | None:
        """Returns all that may become busy, unless a wait has more to do for some than to wait.

        That holds until `WAITS` is revoked.
        """
        with self.lock:
            if len(self.open) > _MOST_REPLAYED_STREAMS:
                return None
            if any(stream.closed or stream._kept for stream in self.busy_streams()):
                return None
            return list(self.open)

    def unreached_ends(self) -> list[Marker]:
        """Returns a marker after the queued work of each stream that has any."""
        with self.lock:
            busy = self.busy_streams()
            return [stream.mark_end() for stream in busy if not stream.leave_busy_if_finished()]

    def idle(self) -> bool:
        with self.lock:
            return all(stream.finished() for stream in self.busy_streams())

    def wait_for(self, marker: Marker) -> None:
        """Waits for a marker where observers see it. Raises the device's `KernelFault`."""
        if self.observers:
            self.observers.wait(self.device, marker, marker.synchronize)
        else:
            marker.synchronize()

    def settle(self) -> KernelFault | None:
        """Waits for every stream, and returns any fault that this met."""
        fault = None
        with self.lock:
            busy = [*self.busy]
        for stream in busy:
            try:
                if stream is self.null and not stream.observed:
                    stream.wait_until_idle()  # to stay busy costs it less than to come back
                else:
                    stream.settle()
            except KernelFault as error:
                fault = error
        return fault
