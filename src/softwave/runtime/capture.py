"""Stream capture: what is submitted becomes a graph instead of running."""

from __future__ import annotations

import threading
from itertools import count
from typing import TYPE_CHECKING, TypeVar

from softwave.backends.leases import EVERYTHING
from softwave.runtime.errors import CaptureInvalidated, CaptureUnjoined, GraphError
from softwave.runtime.graph import Graph, GraphNode

if TYPE_CHECKING:
    from softwave.runtime.stream import Command, Event, Stream

E = TypeVar("E", bound=Exception)
_capture_numbers = count(1)


class Capture:
    """A capture starts on one stream. Others enter by waiting for an event recorded in it.

    As in ROCm, each stream is invalidated on its own, and a capture that fails keeps hold of its
    first stream, which then takes no commands.
    """

    def __init__(self, origin: Stream, graph: Graph, mode: int = 0) -> None:
        self.origin = origin
        self.graph = graph
        self.mode = mode  # the caller's own
        self.thread = threading.get_ident()
        self.number = next(_capture_numbers)
        self.active = True  # until it is ended, in failure or not
        self.invalidated: set[Stream] = set()
        # For each stream, the nodes that its next command will depend on.
        self.frontiers: dict[Stream, list[GraphNode]] = {}
        self._last_added: dict[Stream, GraphNode] = {}
        self._recorded_after: dict[Event, tuple[GraphNode, ...]] = {}
        self._enter(origin)

    @staticmethod
    def of(stream: Stream) -> Capture | None:
        """Returns the capture that a stream is in."""
        return stream.capture if isinstance(stream.capture, Capture) else None

    def _enter(self, stream: Stream) -> None:
        if stream.capture is not None:
            stream.capture.leave(stream)
        stream.capture = self
        stream.device.streams.capturing[stream] = None
        self.frontiers[stream] = []
        EVERYTHING.revoke()

    def is_recording(self, stream: Stream) -> bool:
        return self.active and stream not in self.invalidated

    def spoil(self, error: E, stream: Stream | None = None) -> E:
        """Invalidates one of the streams, by default the first, and returns the error."""
        self.invalidated.add(stream or self.origin)
        return error

    def add(self, stream: Stream, command: Command) -> None:
        if stream in self.invalidated:
            raise CaptureInvalidated("an error has invalidated the stream's capture")
        if not self.active:
            raise GraphError("the stream's capture ended with unjoined work")
        node = self._last_added[stream] = self.graph.add(command, self.frontiers[stream])
        self.frontiers[stream] = [node]
        stream.device.observers.notify("added_node", node)

    def record(self, stream: Stream, event: Event) -> None:
        event.capture, self._recorded_after[event] = self, tuple(self.frontiers[stream])

    def join(self, stream: Stream, event: Event) -> None:
        """Makes a stream follow a captured record. The first stream of another stays in that."""
        capture = Capture.of(stream)
        if capture is None or (capture is not self and capture.origin is not stream):
            self._enter(stream)
            capture = self
        frontier = capture.frontiers[stream]
        frontier.extend(node for node in self._recorded_after[event] if node not in frontier)

    def leave(self, stream: Stream) -> None:
        """Lets go of a stream, and with the first one, of all."""
        if stream is self.origin:
            self._stop()
        for each in list(self.frontiers) if stream is self.origin else [stream]:
            each.capture = None
            each.device.streams.capturing.pop(each, None)
            del self.frontiers[each]
            self.invalidated.discard(each)

    def end(self) -> Graph:
        self._stop()
        if self.origin in self.invalidated:
            for stream in self.frontiers.keys() - {self.origin}:
                self.leave(stream)
            raise CaptureInvalidated("an error has invalidated the capture")
        ends = self.frontiers[self.origin]
        if any(node.graph is not self.graph for node in ends):
            raise CaptureUnjoined("the stream waited for an event of another capture")
        for stream, node in self._last_added.items():
            if stream is not self.origin and not node.dependents and node not in ends:
                raise CaptureUnjoined("a stream of the capture was not joined back to the first")
        self.leave(self.origin)
        return self.graph

    def _stop(self) -> None:
        self.active = False
        while self._recorded_after:
            event, _ = self._recorded_after.popitem()
            if event.capture is self:
                event.capture = event.stream = None
