"""One device's allocations. virtual_memory.py and ipc_memory.py add theirs to them."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from softwave.arithmetic import align_up
from softwave.backends.interface import Region
from softwave.backends.leases import WAITS
from softwave.errors import KernelFault, OutOfMemoryError
from softwave.progress import say_once
from softwave.runtime import host_memory
from softwave.runtime.host_memory import HostBuffer, host_bytes
from softwave.runtime.memory import HOST_KINDS, Allocation, Gauge, MemoryKind

if TYPE_CHECKING:
    from softwave.backends.interface import Marker, Queue
    from softwave.runtime.streams import Streams

BACKEND_ALIGNMENT = 256
_MOST_HOST_BYTES = 1 << 47


class DeviceMemory:
    """Allocates on one device, counts its use, and tells its observers."""

    def __init__(self, streams: Streams) -> None:
        self._streams, self._device, self._observers = streams, streams.device, streams.observers
        self._space, self._lock = self._device.address_space, streams.lock
        self.peers: tuple[Streams, ...] = (streams,)  # of all its address space's devices, by index
        self.opened_by: set[int] = set()  # the peers that have enabled access to it
        self.used_bytes = 0
        self.graph_memory: set[object] = set()  # what launched graphs have allocated
        self.graph_bytes = Gauge()
        self.abandoned: list[Allocation] = []  # owned by nobody, but queued work may use them
        # What gives addresses back, each once the work before it has run.
        self.unmapping: deque[tuple[list[Marker], Callable[[], None]]] = deque()
        self._transfers: Queue | None = None

    def allocate(
        self,
        size: int,
        kind: MemoryKind = MemoryKind.DEVICE,
        alignment: int = BACKEND_ALIGNMENT,
        *,
        internal: bool = False,
        survives_reset: bool = False,
    ) -> Allocation:
        """Returns mapped memory of at least 1 byte. Raises `OutOfMemoryError`."""
        host, device = kind in HOST_KINDS, self._device
        self.require_room(size, host)
        backing = device.backend.allocate(size + max(alignment - BACKEND_ALIGNMENT, 0), host=host)
        address = align_up(backing, alignment)
        allocation = Allocation(device.index, kind, address, size, address, backing, internal)
        allocation.survives_reset = survives_reset
        self.publish(allocation)
        if not host:
            self.charge(size)
        return allocation

    def require_room(self, size: int, host: bool = False) -> None:
        gpu = self._device.gpu
        free_bytes = gpu.memory_bytes - self.used_bytes
        if size > (_MOST_HOST_BYTES if host else free_bytes):
            raise OutOfMemoryError(
                f"cannot allocate {size:,} bytes: the {gpu.product} has {free_bytes:,} free"
            )

    def charge(self, size: int) -> None:
        with self._lock:
            self.used_bytes += size
        # Pages cost nothing until they are written, so such a program may well run.
        if self.used_bytes > host_bytes() and self._device.backend.device_memory_is_host_visible:
            say_once(
                f"the program has allocated more GPU memory than this machine's "
                f"{host_bytes() / 2**30:.1f} GiB. If it fills that, the system will kill it"
            )

    def publish(self, allocation: Allocation) -> None:
        """Makes new memory known to the observers, the address space and the peers."""
        if self._observers:
            self._observers.note_activity()
            self._observers.notify("allocated", self._device, allocation)
        self._space.add(allocation)
        if self.opened_by:
            self.share(allocation, range(len(self.peers)))

    def describe(self, allocation: Allocation, *, is_fine_grained: bool) -> None:
        allocation.is_fine_grained = is_fine_grained
        if self._observers:
            self._observers.notify("described", self._device, allocation)

    def share(self, allocation: Allocation, devices: Iterable[int]) -> None:
        """Lets these devices' kernels reach an allocation too, unless it is a mapping."""
        if not allocation.on_host and not allocation.physical:
            self._device.backend.share(allocation.backing, set(devices))

    def open_to(self, peer: int) -> None:
        """Enables peer access. As in ROCm, every peer then reaches the memory until it is freed."""
        self.opened_by.add(peer)
        for allocation in self._own_allocations():
            self.share(allocation, range(len(self.peers)))

    def _own_allocations(self) -> list[Allocation]:
        return [a for a in self._space.allocations() if a.device_index == self._device.index]

    def register(
        self,
        address: int,
        size: int,
        kind: MemoryKind = MemoryKind.REGISTERED,
        replacing: Iterable[Allocation] = (),
    ) -> Allocation:
        """Registers the caller's memory as an allocation, which kernels reach until it is freed.

        It takes over from the registrations within it, and running kernels keep their access.
        """
        device_address = self.register_range(address, size)
        allocation = Allocation(self._device.index, kind, address, size, device_address, backing=0)
        for earlier in replacing:
            allocation.aliases, earlier.aliases = allocation.aliases + earlier.aliases, ()
            allocation.has_given_device_address |= earlier.has_given_device_address
            self.release(earlier)
        self._space.add(allocation)
        return allocation

    def register_range(self, address: int, size: int, *, exact: bool = False) -> int:
        """Registers host memory as `Backend.register` does. Such ranges may overlap."""
        device_address = self._device.backend.register(address, size, exact=exact)
        if self._observers:
            self._observers.notify("registered", address, size)
        return device_address

    def unregister_range(self, address: int, size: int, *, exact: bool = False) -> None:
        if self._observers:
            self._observers.notify("unregistered", address, size)
        self._device.backend.unregister(address, size, exact=exact)

    def free(self, allocation: Allocation) -> None:
        """Waits for the device's work, and frees. Freeing twice, or after a reset, does nothing."""
        self._device.drain()
        self.release(allocation)

    def release(self, allocation: Allocation) -> None:
        """Frees at once, for a caller who knows that no queued work uses the memory."""
        if not self._space.discard(allocation):
            return
        if not allocation.backing:
            self.unregister_range(allocation.address, allocation.size)
            for remove in allocation.aliases:
                remove()
            return None
        if allocation.physical:
            return self._remove_mapping(allocation)
        if allocation.descriptor is not None:
            os.close(allocation.descriptor)
        if self._observers or allocation.quarantines:
            give_back = allocation.quarantine()
            allocation.unmap = partial(self._unmap, allocation.backing)
            self._observers.notify("freed", self._device, allocation)
            give_back()
        else:
            self._unmap(allocation.backing)
        if not allocation.on_host and not allocation.is_imported:
            with self._lock:
                self.used_bytes -= allocation.size

    def _remove_mapping(self, mapping: Allocation) -> None:
        self._observers.notify("freed", self._device, mapping)
        with self._lock:
            reservation = self._space.reservation_at(mapping.address)
            assert reservation
            assert mapping.physical
            self._device.backend.unmap(mapping.address)
            del reservation.mappings[mapping]
            mapping.physical.release(mapping)

    def _unmap(self, backing: int) -> None:
        self.after_queued_work(partial(self._device.backend.free, backing), but=self._streams)

    def after_queued_work(self, give_back: Callable[[], None], but: Streams | None = None) -> None:
        """Gives addresses back once the devices' work has run, which must not crash the process."""
        if ends := [end for peer in self.peers if peer is not but for end in peer.unreached_ends()]:
            self.unmapping.append((ends, give_back))
            WAITS.revoke()
        else:
            give_back()
        self.finish_unmapping()

    def finish_unmapping(self) -> None:
        """Frees what only work that has now run was keeping mapped."""
        if self.unmapping:
            with self._lock:
                while self.unmapping and all(end.reached() for end in self.unmapping[0][0]):
                    self.unmapping.popleft()[1]()

    def can_release(self) -> bool:
        """Whether `release` would return at once: a card frees memory only between kernels."""
        return self._device.backend.device_memory_is_host_visible or self._streams.idle()

    def abandon(self, *allocations: Allocation) -> None:
        """Leaves memory to be freed once the device is idle. A finaliser may call this."""
        if allocations:
            self.abandoned += allocations
            WAITS.revoke()

    def release_abandoned(self) -> None:
        with self._lock:
            count = len(self.abandoned)
            if count and self._streams.idle():
                for _ in range(count):
                    self.release(self.abandoned.pop(0))

    def reset(self, *, everything: bool) -> None:
        """Frees the allocations of an idle device."""
        for allocation in self._own_allocations():
            is_alias = allocation.host_address != allocation.address  # it goes with its original
            if (everything or not allocation.survives_reset) and not is_alias:
                self.release(allocation)
        self.graph_memory.clear()
        self.graph_bytes = Gauge()

    def write(self, address: int, data: bytes) -> None:
        """Writes any memory now, without waiting for the streams."""
        if self._device.backend.device_memory_is_host_visible:
            host_memory.write(address, data)
        else:
            buffer = HostBuffer(data)
            with suppress(KernelFault):  # as on the CPU, it is for the next wait to raise
                self._transfer(address, buffer.address, buffer.size)

    def read(self, address: int, size: int) -> bytes:
        """Reads any memory now, without waiting for the streams."""
        if self._device.backend.device_memory_is_host_visible:
            return host_memory.read(address, size)
        buffer = HostBuffer(size)
        self._transfer(buffer.address, address, size)
        return bytes(buffer)

    def _transfer(self, to: int, source: int, size: int) -> None:
        with self._lock:
            queue = self._transfers = self._transfers or self._device.backend.create_queue()
        queue.copy(Region(to), Region(source), size)
        queue.synchronize()
