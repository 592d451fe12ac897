"""The commands that move memory or call the host. Each can run any number of times."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from softwave.backends.interface import Dim3, Region
from softwave.runtime.operations import WRITE_VALUE, current_operation
from softwave.runtime.packets import CallRole

if TYPE_CHECKING:
    from softwave.runtime.memory import Allocation
    from softwave.runtime.stream import Stream

_MOST_STAGED_BYTES = 1 << 20


class Box(NamedTuple):
    """Memory as slices of rows."""

    address: int
    pitch: int = 0
    slice_pitch: int = 0

    def slice(self, index: int) -> Region:
        return Region(self.address + index * self.slice_pitch, self.pitch)

    def span(self, extent: Dim3) -> int:
        """Returns the bytes from the first one touched to the last."""
        width, rows, slices = extent
        return (slices - 1) * self.slice_pitch + (rows - 1) * self.pitch + width


def _in_fewest_slices(extent: Dim3, *boxes: Box) -> Dim3:
    """Merges slices that follow each other without a gap, as each transfer has a fixed cost."""
    width, rows, slices = extent
    if all(box.slice_pitch == rows * box.pitch for box in boxes):
        return width, rows * slices, 1
    return extent


class Copy(NamedTuple):
    """A copy between any two boxes, which the caller keeps valid until it has run."""

    to: Box
    source: Box
    extent: Dim3  # bytes in a row, rows, slices
    kind: int = 4  # the hipMemcpyKind that a graph's node was given, which changes no result

    @classmethod
    def linear(cls, to: int, source: int, size: int) -> Copy:
        return cls(Box(to, size), Box(source, size), (size, 1, 1))

    @property
    def can_stage(self) -> bool:
        """Whether ROCm would read a pageable source at once, into a staging buffer."""
        return 0 < self.extent[0] <= _MOST_STAGED_BYTES and self.extent[1:] == (1, 1)

    def run(self, stream: Stream) -> None:
        width, rows, slices = _in_fewest_slices(self.extent, self.to, self.source)
        for index in range(slices if width and rows else 0):
            stream.queue.copy(self.to.slice(index), self.source.slice(index), width, rows)


class Write(NamedTuple):
    """A copy whose source has been read already."""

    address: int
    data: bytes

    def run(self, stream: Stream) -> None:
        stream.queue_write(self.address, self.data)


class WriteValue(NamedTuple):
    """A write of a flag, which observers must tell from a copy."""

    address: int
    data: bytes

    def run(self, stream: Stream) -> None:
        outer, current_operation.name = current_operation.name, WRITE_VALUE
        try:
            stream.queue_write(self.address, self.data)
        finally:
            current_operation.name = outer


class Fill(NamedTuple):
    to: Box
    pattern: bytes  # 1, 2 or 4 bytes
    extent: Dim3  # bytes in a row, rows, slices

    def run(self, stream: Stream) -> None:
        width, rows, slices = _in_fewest_slices(self.extent, self.to)
        for index in range(slices if width and rows else 0):
            stream.queue.fill(self.to.slice(index), self.pattern, width, rows)


class HostCall(NamedTuple):
    function: Callable[[], None]
    role: CallRole = CallRole.RUNTIME
    address: int = 0  # of the value that it waits for

    def run(self, stream: Stream) -> None:
        stream.call(self.function, self.role, self.address)


class Notice(NamedTuple):
    """Calls a hook of the observers for a block of memory, at this point of a stream."""

    hook: str
    allocation: Allocation

    def run(self, stream: Stream) -> None:
        stream.device.observers.notify(self.hook, self.allocation, stream.view)


class Nothing:
    """A command without work, which only orders others."""

    def run(self, stream: Stream) -> None:
        pass
