"""Stream capture: what is submitted becomes a graph instead of running."""

from __future__ import annotations

import threading
from itertools import count
from typing import TYPE_CHECKING

from softwave.runtime.errors import (
    CaptureError,
    CaptureInvalidated,
    CapturesMerged,
    CaptureUnjoined,
    ImplicitDependency,
)
from softwave.runtime.graph import Graph, GraphNode, RunGraph

if TYPE_CHECKING:
    from softwave.runtime.stream import Command, Event, Stream

_capture_numbers = count(1)


class Capture:
    """A capture starts on one stream. Others enter by waiting for an event recorded in it."""

    def __init__(self, origin: Stream, graph: Graph, mode: int = 0) -> None:
        self.origin = origin
        self.graph = graph
        self.mode = mode  # the caller's own
        self.thread = threading.get_ident()
        self.number = next(_capture_numbers)
        self.active = True
        self.valid = True
        # For each stream, the nodes that its next command will depend on.
        self.frontiers: dict[Stream, list[GraphNode]] = {origin: []}
        self._last_added: dict[Stream, GraphNode] = {}
        self._recorded_after: dict[Event, tuple[GraphNode, ...]] = {}
        self._enter(origin)

    @staticmethod
    def of(stream: Stream) -> Capture | None:
        """Returns the capture that a stream is in."""
        return stream.capture if isinstance(stream.capture, Capture) else None

    def _enter(self, stream: Stream) -> None:
        stream.capture = self
        stream.device.streams.capturing[stream] = None

    def _release(self, stream: Stream) -> None:
        stream.capture = None
        stream.device.streams.capturing.pop(stream, None)

    def spoil(self, error: CaptureError) -> CaptureError:
        self.valid = False
        return error

    def _check_valid(self) -> None:
        if not self.valid:
            raise CaptureInvalidated("an earlier error has invalidated the stream capture")

    def add(self, stream: Stream, command: Command) -> None:
        self._check_valid()
        if isinstance(command, RunGraph):
            command = RunGraph(command.graph.clone())
        node = self._last_added[stream] = self.graph.add(command, self.frontiers[stream])
        self.frontiers[stream] = [node]

    def record(self, stream: Stream, event: Event) -> None:
        self._check_valid()
        event.capture, self._recorded_after[event] = self, tuple(self.frontiers[stream])

    def join(self, stream: Stream, event: Event) -> None:
        self._check_valid()
        if stream.null:
            raise self.spoil(ImplicitDependency("the null stream cannot enter a capture"))
        if stream.capture not in (None, self):
            raise self.spoil(CapturesMerged("the stream and the event are in different captures"))
        self._enter(stream)
        frontier = self.frontiers.setdefault(stream, [])
        frontier.extend(node for node in self._recorded_after[event] if node not in frontier)

    def leave(self, stream: Stream) -> None:
        """Lets go of a stream that is being closed."""
        if stream is self.origin:
            self._stop()
        else:
            self._release(stream)

    def end(self) -> Graph:
        self._stop()
        self._check_valid()
        awaited = set(self.frontiers[self.origin]).union(first for first, _ in self.graph.edges())
        for stream, node in self._last_added.items():
            if stream is not self.origin and node not in awaited:
                raise CaptureUnjoined("a stream of the capture was not joined back to the first")
        return self.graph

    def _stop(self) -> None:
        self.active = False
        self._recorded_after.clear()
        for stream in self.frontiers:
            if stream.capture is self:
                self._release(stream)
