"""Memory that a graph allocates. Its address is fixed when the node is made."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from softwave.arithmetic import align_up
from softwave.runtime.commands import Notice

if TYPE_CHECKING:
    from softwave.runtime.device import Device
    from softwave.runtime.memory import Allocation
    from softwave.runtime.stream import Stream

_GRANULE = 4096  # of the mappings that hold it in ROCm, which is what the gauges count


class GraphMemory:
    """Memory that lasts while a graph holds it, or a launch has allocated and not freed it."""

    def __init__(self, device: Device, size: int, peers: Iterable[Device]) -> None:
        device.memory.release_abandoned()
        self.device, self.size = device, size
        self.mapped_bytes = align_up(size, _GRANULE)
        self.awaits_free_node = False  # whether hipGraphAddMemFreeNode takes it
        self.allocation = allocation = device.memory.allocate(size)
        device.memory.share(allocation, [peer.index for peer in peers])
        allocation.owner = weakref.ref(self)
        self.address = allocation.address
        weakref.finalize(self, device.memory.abandon, allocation).atexit = False

    @property
    def is_allocated(self) -> bool:
        return self in self.device.memory.graph_memory

    @staticmethod
    def of(allocation: Allocation) -> GraphMemory | None:
        return allocation.owner() if isinstance(allocation.owner, weakref.ref) else None


class AllocateNode(NamedTuple):
    memory: GraphMemory

    def run(self, stream: Stream) -> None:
        device = self.memory.device
        with device.lock:
            if not self.memory.is_allocated:
                device.memory.graph_memory.add(self.memory)
                device.memory.graph_bytes.add(self.memory.mapped_bytes)
        if stream.observed:
            Notice("taken_from_pool", self.memory.allocation).run(stream)


class FreeNode(NamedTuple):
    memory: GraphMemory

    def run(self, stream: Stream) -> None:
        device = self.memory.device
        with device.lock:
            if self.memory.is_allocated:
                device.memory.graph_memory.remove(self.memory)
                device.memory.graph_bytes.add(-self.memory.mapped_bytes)
        if stream.observed:
            Notice("returned_to_pool", self.memory.allocation).run(stream)
