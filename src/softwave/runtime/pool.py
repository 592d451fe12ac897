"""Memory that is allocated and freed in a stream's order."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

from softwave.backends.leases import WAITS
from softwave.errors import OutOfMemoryError
from softwave.runtime.commands import Notice
from softwave.runtime.memory import Gauge
from softwave.runtime.stream import Event, Stream

if TYPE_CHECKING:
    from softwave.backends.interface import Marker
    from softwave.runtime.device import Device
    from softwave.runtime.memory import Allocation


class _Spare(NamedTuple):
    allocation: Allocation
    stream: Stream | None
    ends: list[Marker]  # of the work that may still use it
    position: int  # how many commands the stream had, with the free

    def precedes(self, other: Stream) -> bool:
        """Whether an event has made another stream wait for the free."""
        return self.stream is not None and other.followed.get(self.stream, -1) >= self.position

    def is_unused(self) -> bool:
        return all(end.reached() for end in self.ends)


class Pool:
    """A memory pool. A freed block serves its stream and those that wait for it, then any."""

    def __init__(self, device: Device, max_bytes: int = 0) -> None:
        self.device = device
        self.max_bytes = max_bytes  # or 0, for no limit
        self.release_threshold = 0
        self.serves_other_streams = self.follows_events = True
        self.used, self.reserved = Gauge(), Gauge()
        self.attributes: dict[object, Any] = {}  # the caller's own, kept for it to ask about
        self.shared_with: set[Device] = set()
        self._live: set[Allocation] = set()
        self._spare: defaultdict[int, list[_Spare]] = defaultdict(list)

    def __contains__(self, allocation: Allocation) -> bool:
        return allocation in self._live

    def allocate(self, size: int, stream: Stream) -> Allocation:
        with self.device.lock:
            allocation = self._reuse(size, stream)
            if allocation is None:
                if self.max_bytes:
                    self._require_room(size)
                if self.serves_other_streams:
                    self.trim(self.release_threshold)
                allocation = self.device.memory.allocate(size)
                allocation.owner = self
                self.reserved.add(size)
            elif self.device.observers:
                stream.submit(Notice("taken_from_pool", allocation))
            if self.shared_with:
                self.device.memory.share(allocation, [peer.index for peer in self.shared_with])
            self._live.add(allocation)
            self.used.add(size)
            return allocation

    def _require_room(self, size: int) -> None:
        """Like ROCm, it holds the limit against the most that the pool has ever reserved."""
        fits_a_spare = any(blocks and spare >= size for spare, blocks in self._spare.items())
        held = self.used.current if fits_a_spare else self.reserved.highest
        if held + size > self.max_bytes:
            raise OutOfMemoryError(f"the pool is limited to {self.max_bytes:,} bytes")

    def _reuse(self, size: int, stream: Stream) -> Allocation | None:
        for index, spare in enumerate(self._spare.get(size, ())):
            is_ordered = spare.stream is stream or (self.follows_events and spare.precedes(stream))
            if is_ordered or (self.serves_other_streams and spare.is_unused()):
                return self._spare[size].pop(index).allocation
        return None

    def open_to(self, peer: Device) -> None:
        """Lets a peer's kernels reach the pool's present and future blocks."""
        with self.device.lock:
            self.shared_with.add(peer)
            for allocation in self._live:
                self.device.memory.share(allocation, [peer.index])

    def free(self, allocation: Allocation, stream: Stream | None) -> None:
        """Frees a block in a stream's order, or else after all the device's queued work."""
        if stream is None:
            self.device.observers.notify("returned_to_pool", allocation, None)
            ends = self.device.streams.unreached_ends()
        else:
            if self.device.observers:
                stream.submit(Notice("returned_to_pool", allocation))
            stream.record(freed := Event(stream.device))
            ends = [freed.marker] if freed.marker else []
        with self.device.lock:
            self._live.remove(allocation)
            self.used.add(-allocation.size)
            position = stream.submitted if stream else 0
            self._spare[allocation.size].append(_Spare(allocation, stream, ends, position))
            WAITS.revoke()

    @property
    def has_spares(self) -> bool:
        return any(list(self._spare.values()))

    def trim(self, keep_bytes: int) -> None:
        """Returns unused blocks to the device, until no more than `keep_bytes` are held."""
        with self.device.lock:
            if not self._spare or not self.device.memory.can_release():
                return
            for size, blocks in list(self._spare.items()):
                for spare in [spare for spare in blocks if spare.is_unused()]:
                    if self.reserved.current - size < keep_bytes:
                        break
                    blocks.remove(spare)
                    self.device.memory.release(spare.allocation)
                    self.reserved.add(-size)
                if not blocks:
                    del self._spare[size]
