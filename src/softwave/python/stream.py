"""Streams and events."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.runtime import stream as runtime
from softwave.runtime.clock import inside_softwave

if TYPE_CHECKING:
    from softwave.python.context import Context


@inside_softwave
class Stream:
    """Runs its launches in order, beside other streams. Made by `Device.stream`.

    Launches without a stream, and all copies, wait for every stream and hold each one up.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._stream = runtime.Stream(context.device, survives_reset=True)
        context.garbage.when_dropped(self, self._stream.close)

    @property
    def handle(self) -> int:
        """The hipStream_t of this stream, for calls to HIP."""
        return self._context.platform.export(self._stream)

    def record(self) -> Event:
        """Marks the end of the work queued so far."""
        return Event(self._context, self._stream)

    def wait(self, event: Event) -> None:
        """Holds later launches until the event is reached."""
        self._stream.wait(event._event)

    def synchronize(self) -> None:
        self._context.wait(self._stream.synchronize)


@inside_softwave
class Event:
    """A point in a stream. Made by `Device.record` and `Stream.record`."""

    def __init__(self, context: Context, stream: runtime.Stream) -> None:
        self._context = context
        self._event = runtime.Event(context.device)
        stream.record(self._event)

    def synchronize(self) -> None:
        self._context.wait(self._event.synchronize)

    def seconds_since(self, earlier: Event) -> float:
        """Waits for both events, and returns the time between them.

        That is wall time, or under `--clock model` the card's modelled time.
        """
        earlier.synchronize()
        self.synchronize()
        return self._event.nanoseconds_since(earlier._event) / 1e9
