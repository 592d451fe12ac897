"""What a stream puts on its queue, as observers see it."""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Sequence

    from softwave.backends.interface import Backend, Dispatch, Marker, Plan, Queue, Region
    from softwave.runtime.clock import Clock
    from softwave.runtime.memory import AddressSpace
    from softwave.settings import Settings
    from softwave.targets import Gpu


class DeviceView(Protocol):
    """What a device's own parts and its observers may ask of it."""

    gpu: Gpu
    index: int
    settings: Settings
    xnack: bool
    clock: Clock
    address_space: AddressSpace
    existing_backend: Backend | None
    failed_assertion: bytes

    @property
    def backend(self) -> Backend: ...

    def drain(self) -> None: ...


class StreamView:
    """A stream, as a key for what observers know of it."""

    def __init__(self, device: DeviceView, number: int, queue: Queue) -> None:
        self.device = device
        self.number = number  # 0 for the null stream
        self.queue = queue  # the back end's own: no observer hears of what is put on it
        self.closed = False


class CallRole(Enum):
    """Why a queue calls the host, which decides what the call orders."""

    RUNTIME = auto()
    PROGRAM = auto()  # the program's own function
    VALUE_WAIT = auto()  # it holds the queue until a word of memory has some value


class Packet:
    """One entry of a stream's queue. Each submission is a new object."""

    stream: StreamView


class LaunchPacket(Packet):
    """A kernel dispatch."""

    def __init__(self, stream: StreamView, dispatch: Dispatch, prepare: Callable[[], Plan]) -> None:
        self.stream, self.dispatch = stream, dispatch
        self._prepare = prepare
        self._plan: Plan | None = None

    def prepare(self) -> Plan:
        """Translates the kernel, with every observer's probes, unless that has been done."""
        if self._plan is None:
            self._plan = self._prepare()
        return self._plan


class CopyPacket(Packet):
    """A copy of `rows` rows of `width` bytes."""

    def __init__(
        self, stream: StreamView, to: Region, source: Region, width: int, rows: int
    ) -> None:
        self.stream, self.to, self.source, self.width, self.rows = stream, to, source, width, rows


class FillPacket(Packet):
    """A pattern, repeated over `rows` rows of `width` bytes."""

    def __init__(
        self, stream: StreamView, to: Region, pattern: bytes, width: int, rows: int
    ) -> None:
        self.stream, self.to, self.pattern, self.width, self.rows = stream, to, pattern, width, rows


class MarkPacket(Packet):
    """A point in the queue, such as an event's record."""

    marker: Marker  # there once the packet has been queued

    def __init__(self, stream: StreamView) -> None:
        self.stream = stream


class BarrierPacket(Packet):
    """Holds later packets until a marker, of any queue, is reached."""

    def __init__(self, stream: StreamView, marker: Marker) -> None:
        self.stream, self.marker = stream, marker


class CallPacket(Packet):
    """A function that runs on the host, in the queue's order."""

    def __init__(self, stream: StreamView, role: CallRole, address: int = 0) -> None:
        self.stream, self.role = stream, role
        self.address = address  # of the value that it waits for, if that is in this process


class GraphPacket(Packet):
    """A graph's launch. Its nodes are submitted within its own submission."""

    def __init__(self, stream: StreamView) -> None:
        self.stream = stream


class NodeView(Protocol):
    """A node of a graph, as an observer sees it."""

    origin: object


class NodePacket(Packet):
    """A node of a graph, which encloses its work. Only its dependencies are ordered before it."""

    def __init__(
        self, stream: StreamView, node: Hashable, dependencies: Sequence[Hashable], origin: object
    ) -> None:
        self.stream, self.node, self.dependencies, self.origin = stream, node, dependencies, origin
