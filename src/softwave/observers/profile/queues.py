"""Tells the journal of each command, and of each of the host's waits."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from softwave.observers.profile.journal import host_clock
from softwave.runtime.mapping import current_mapping
from softwave.runtime.operations import current_operation
from softwave.timing.transfers import Side

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch, Marker, Region
    from softwave.observers.profile.journal import Journal
    from softwave.observers.profile.recorder import Recorder
    from softwave.runtime.memory import AddressSpace
    from softwave.runtime.stream import Stream


def side_of(space: AddressSpace, region: Region) -> Side:
    found = space.find(region.address)
    device = None if not found or found.on_host else found.device.index
    return Side(device, not found, region.address)


def _await(journal: Journal, wait: Callable[[], None], number: int) -> None:
    start = host_clock()
    try:
        wait()
    finally:
        journal.add("await", start, number)


class _RecordedMarker:
    def __init__(self, marker: Marker, number: int, journal: Journal) -> None:
        self.marker, self.number = marker, number
        self._journal = journal

    def reached(self) -> bool:
        return self.marker.reached()

    def synchronize(self) -> None:
        _await(self._journal, self.marker.synchronize, self.number)

    def nanoseconds_since(self, earlier: Marker) -> int:
        return self.marker.nanoseconds_since(unrecorded(earlier))


def unrecorded(marker: Marker) -> Marker:
    return marker.marker if isinstance(marker, _RecordedMarker) else marker


class RecordedQueue:
    """Queues and markers take their numbers from one series, so `await` serves both."""

    def __init__(self, stream: Stream, recorder: Recorder) -> None:
        self._queue = stream.queue
        self._space = stream.device.address_space
        self._launched = recorder.launched
        self._journal = recorder.journal
        self._number = next(self._journal.numbers)
        self.idle: Callable[[], bool] = self._queue.idle
        self.call: Callable[[Callable[[], None]], None] = self._queue.call
        self.close: Callable[[], None] = self._queue.close
        self._journal.add(
            "queue", 0, self._number, stream.device.gpu.selector, stream.device.index, stream.number
        )

    def _begin(self) -> int:
        if current_operation.name:
            self._journal.add("operation", 0, current_operation.name)
        return host_clock()

    def _command(self, kind: str, start: int, *details: object) -> None:
        self._journal.add(kind, start, self._number, *details)

    def launch(self, dispatch: Dispatch) -> None:
        start = self._begin()
        self._queue.launch(dispatch)
        shape = dispatch.grid, dispatch.block, dispatch.lds_bytes, dispatch.scratch_bytes
        self._command("launch", start, *self._launched.numbers, *shape)

    def copy(self, to: Region, source: Region, width: int, rows: int = 1) -> None:
        start, sides = self._begin(), [side_of(self._space, each) for each in (source, to)]
        self._queue.copy(to, source, width, rows)
        self._command("copy", start, width * rows, current_mapping.get(), *sides)

    def fill(self, to: Region, pattern: bytes, width: int, rows: int = 1) -> None:
        start = self._begin()
        self._queue.fill(to, pattern, width, rows)
        self._command("fill", start, width * rows, side_of(self._space, to))

    def mark(self) -> Marker:
        marker = _RecordedMarker(self._queue.mark(), next(self._journal.numbers), self._journal)
        self._journal.add("mark", 0, self._number, marker.number)
        return marker

    def wait(self, marker: Marker) -> None:
        self._queue.wait(unrecorded(marker))
        if isinstance(marker, _RecordedMarker):
            self._command("wait", 0, marker.number)

    def synchronize(self) -> None:
        _await(self._journal, self._queue.synchronize, self._number)
