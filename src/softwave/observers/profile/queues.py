"""Tells the journal of each command, and of each moment when the host learns that work is done."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic_ns
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch, Marker, Region
    from softwave.observers.profile.journal import Journal
    from softwave.observers.profile.recorder import Recorder
    from softwave.runtime.stream import Stream


def _await(journal: Journal, wait: Callable[[], None], number: int) -> None:
    start = monotonic_ns()
    journal.flush()
    try:
        wait()
    finally:
        journal.add("await", start, number)


class _RecordedMarker:
    def __init__(self, marker: Marker, number: int, journal: Journal) -> None:
        self.marker, self.number = marker, number
        self._journal = journal
        self._seen = False

    def reached(self) -> bool:
        if not self._seen and self.marker.reached():
            self._seen = True
            self._journal.add("await", 0, self.number)
        return self._seen

    def synchronize(self) -> None:
        _await(self._journal, self.marker.synchronize, self.number)

    def nanoseconds_since(self, earlier: Marker) -> int:
        return self.marker.nanoseconds_since(_plain(earlier))


def _plain(marker: Marker) -> Marker:
    return marker.marker if isinstance(marker, _RecordedMarker) else marker


class RecordedQueue:
    """Queues and markers take their numbers from one series, so `await` serves both."""

    def __init__(self, stream: Stream, recorder: Recorder) -> None:
        self._queue = stream.queue
        self._find = stream.device.address_space.find
        self._launched = recorder.launched
        self._journal = recorder.journal
        self._number = next(self._journal.numbers)
        self._busy = False
        self.call: Callable[[Callable[[], None]], None] = self._queue.call
        self.close: Callable[[], None] = self._queue.close
        self._journal.add(
            "queue", 0, self._number, stream.device.gpu.selector, stream.device.index, stream.number
        )

    def _command(self, kind: str, start: int, *details: object) -> None:
        self._busy = True
        self._journal.add(kind, start, self._number, *details)

    def _side(self, region: Region) -> int | None:
        """The device whose memory it is, or None for the host's."""
        found = self._find(region.address)
        return None if found is None or found.on_host else found.device.index

    def launch(self, dispatch: Dispatch) -> None:
        start = monotonic_ns()
        self._queue.launch(dispatch)
        shape = dispatch.grid, dispatch.block, dispatch.lds_bytes, dispatch.scratch_bytes
        self._command("launch", start, *self._launched.numbers, *shape)

    def copy(self, to: Region, source: Region, width: int, rows: int = 1) -> None:
        start, sides = monotonic_ns(), (self._side(source), self._side(to))
        self._queue.copy(to, source, width, rows)
        self._command("copy", start, width * rows, *sides)

    def fill(self, to: Region, pattern: bytes, width: int, rows: int = 1) -> None:
        start = monotonic_ns()
        self._queue.fill(to, pattern, width, rows)
        self._command("fill", start, width * rows, self._side(to))

    def mark(self) -> Marker:
        marker = _RecordedMarker(self._queue.mark(), next(self._journal.numbers), self._journal)
        self._journal.add("mark", 0, self._number, marker.number)
        return marker

    def wait(self, marker: Marker) -> None:
        self._queue.wait(_plain(marker))
        if isinstance(marker, _RecordedMarker):
            self._command("wait", 0, marker.number)

    def idle(self) -> bool:
        idle = self._queue.idle()
        if idle and self._busy:
            self._busy = False
            self._journal.add("await", 0, self._number)
            self._journal.flush()
        return idle

    def synchronize(self) -> None:
        _await(self._journal, self._queue.synchronize, self._number)
