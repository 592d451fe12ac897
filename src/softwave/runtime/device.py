"""One simulated GPU: its memory, its streams and its limits."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from softwave.backends import open_backend
from softwave.backends.interface import Backend, Marker, Queue, Region
from softwave.errors import KernelFault, OutOfMemoryError
from softwave.runtime import host_memory
from softwave.runtime.cautions import warn_if_overcommitted
from softwave.runtime.clock import Clock
from softwave.runtime.exiting import report_fault
from softwave.runtime.host_memory import HostBuffer
from softwave.runtime.memory import HOST_KINDS, AddressSpace, Allocation, Gauge, MemoryKind
from softwave.runtime.stream import OrderWatcher, Stream
from softwave.runtime.stream_sets import StreamSets

if TYPE_CHECKING:
    from softwave.codeobject.kernel import Kernel
    from softwave.probes import Observer
    from softwave.runtime.hostcall import HostcallListener
    from softwave.runtime.memory import MemoryWatcher
    from softwave.targets import Gpu

BACKEND_ALIGNMENT = 256
DEFAULT_STACK_BYTES = 1024


class Device:
    """The back end is opened on first use, so asking about the GPU costs nothing."""

    def __init__(
        self,
        gpu: Gpu,
        backend: str = "cpu",
        threads: int | None = None,
        *,
        index: int = 0,
        address_space: AddressSpace | None = None,
        xnack: bool = False,
        trace: Callable[[str], None] | None = None,
    ) -> None:
        self.gpu = gpu
        self.backend_name = backend
        self.index = index
        self.address_space = address_space or AddressSpace()
        self.xnack = xnack
        self.trace = trace
        # An observer sets these before the device is first used. The second gives each new stream
        # a queue that stands in front of its own.
        self.observer: Observer | None = None
        self.wrap_queue: Callable[[Stream], Queue] | None = None
        self.clock = Clock()
        self.memory_watcher: MemoryWatcher | None = None
        self.order_watcher: OrderWatcher | None = None
        # Hears, before a launch from Python, each argument's name and type.
        self.describe_arguments: Callable[[Kernel, list[tuple[str, str]]], None] | None = None
        self.stack_bytes = DEFAULT_STACK_BYTES  # per lane, for kernels with a dynamic stack
        self.used_bytes = 0
        self.graph_memory: set[object] = set()  # what launched graphs have allocated
        self.graph_bytes = Gauge()
        self.abandoned: list[Allocation] = []  # owned by nobody, but queued work may use them
        # Receives what kernels print, and whether it is for stderr. None means C's own streams.
        self.output: Callable[[bytes, bool], None] | None = None
        self.failed_assertion = b""  # what a kernel printed of it
        self.streams = StreamSets()
        self.peers: tuple[Device, ...] = (self,)  # all of its address space, by index
        self.opened_by: set[Device] = set()  # the peers that have enabled access to its memory
        # Memory that is freed, but stays mapped until the peers' earlier work has run.
        self._unmapping: deque[tuple[list[Marker], int]] = deque()
        self.lock = self.address_space.device_lock
        self._threads = threads
        self.existing_backend: Backend | None = None
        self.existing_null_stream: Stream | None = None
        self._transfers: Queue | None = None
        self._listener: HostcallListener | None = None

    @property
    def backend(self) -> Backend:
        return self.existing_backend or self._open_backend()

    def _open_backend(self) -> Backend:
        with self.lock:
            if self.existing_backend is None:
                backend = open_backend(
                    self.backend_name, self.gpu, self._threads, self.index, len(self.peers)
                )
                if self.xnack:
                    backend.reach_all_host_memory()
                if self.observer:
                    backend.observer = self.observer  # type: ignore[attr-defined]
                if self.memory_watcher:
                    backend.loan_watcher = self.memory_watcher  # type: ignore[attr-defined]
                self.existing_backend = backend
            return self.existing_backend

    @property
    def null_stream(self) -> Stream:
        if self.existing_null_stream is None:
            with self.lock:
                self.existing_null_stream = self.existing_null_stream or Stream(self, null=True)
        return self.existing_null_stream

    @property
    def listener(self) -> HostcallListener:
        """Serves the kernels that call the host, to print or to allocate."""
        if self._listener is None:
            from softwave.runtime.hostcall import HostcallListener

            with self.lock:
                self._listener = self._listener or HostcallListener(self)
        return self._listener

    def allocate(
        self,
        size: int,
        kind: MemoryKind = MemoryKind.DEVICE,
        alignment: int = BACKEND_ALIGNMENT,
        *,
        internal: bool = False,
    ) -> Allocation:
        """`size` is at least 1; `internal` means the runtime's own. Raises `OutOfMemoryError`."""
        host = kind in HOST_KINDS
        free_bytes = self.gpu.memory_bytes - self.used_bytes
        if size > (1 << 47 if host else free_bytes):
            raise OutOfMemoryError(
                f"cannot allocate {size:,} bytes: the {self.gpu.product} has {free_bytes:,} free"
            )
        backing = self.backend.allocate(size + max(alignment - BACKEND_ALIGNMENT, 0), host=host)
        address = backing + -backing % alignment
        allocation = Allocation(self, kind, address, size, address, backing)
        if self.memory_watcher:
            self.memory_watcher.allocated(allocation, internal)
        if not host:
            with self.lock:
                self.used_bytes += size
            warn_if_overcommitted(self)
        self.address_space.add(allocation)
        if self.opened_by:
            self.share(allocation, self.peers)
        return allocation

    def share(self, allocation: Allocation, devices: Iterable[Device]) -> None:
        """Lets these devices' kernels reach an allocation too. Host memory is open to all."""
        if not allocation.on_host:
            self.backend.share(allocation.backing, {device.index for device in devices})

    def open_to(self, peer: Device) -> None:
        """As in ROCm, this maps the memory for every peer, and it stays so until it is freed."""
        self.opened_by.add(peer)
        for allocation in self.address_space.allocations():
            if allocation.device is self:
                self.share(allocation, self.peers)

    def register(
        self, address: int, size: int, kind: MemoryKind = MemoryKind.REGISTERED
    ) -> Allocation:
        """Lets kernels reach the caller's memory, at `device_address`, until it is freed here."""
        device_address = self.backend.register(address, size)
        allocation = Allocation(self, kind, address, size, device_address, backing=0)
        self.address_space.add(allocation)
        return allocation

    def free(self, allocation: Allocation) -> None:
        """Waits for the device's work first. Freeing twice, or after `reset`, does nothing."""
        self.drain()
        self.release(allocation)

    def release(self, allocation: Allocation) -> None:
        """`free`, for a caller who knows that no queued work uses the memory."""
        if not self.address_space.discard(allocation):
            return
        if not allocation.backing:
            self.backend.unregister(allocation.address, allocation.size)
            return
        if self.memory_watcher:
            self.memory_watcher.freed(allocation, partial(self._unmap, allocation.backing))
        else:
            self._unmap(allocation.backing)
        if not allocation.on_host:
            with self.lock:
                self.used_bytes -= allocation.size

    def _unmap(self, backing: int) -> None:
        """Nothing waits for the peers, whose copies and kernels must not crash the process."""
        ends = [end for peer in self.peers if peer is not self for end in peer.unreached_ends()]
        if ends:
            self._unmapping.append((ends, backing))
        else:
            self.backend.free(backing)
        self._finish_unmapping()

    def _finish_unmapping(self) -> None:
        with self.lock:
            while self._unmapping and all(end.reached() for end in self._unmapping[0][0]):
                self.backend.free(self._unmapping.popleft()[1])

    def busy_streams(self) -> list[Stream]:
        with self.lock:
            return list(self.streams.busy)

    def unreached_ends(self) -> list[Marker]:
        """Returns a marker after the queued work of each stream that has any."""
        with self.lock:
            busy = self.busy_streams()
            return [stream.mark_end() for stream in busy if not stream.leave_busy_if_finished()]

    def idle(self) -> bool:
        with self.lock:
            return all(stream.finished() for stream in self.busy_streams())

    def can_release(self) -> bool:
        """Whether `release` would return at once: a card frees memory only between kernels."""
        return self.backend.device_memory_is_host_visible or self.idle()

    def release_abandoned(self) -> None:
        with self.lock:
            count = len(self.abandoned)
            if count and self.idle():
                for _ in range(count):
                    self.release(self.abandoned.pop(0))

    def write(self, address: int, data: bytes) -> None:
        """Writes any memory now, without waiting for the streams."""
        if self.backend.device_memory_is_host_visible:
            host_memory.write(address, data)
        else:
            buffer = HostBuffer(data)
            with suppress(KernelFault):  # as on the CPU, it is for the next wait to raise
                self._transfer(address, buffer.address, buffer.size)

    def read(self, address: int, size: int) -> bytes:
        """Reads any memory now, without waiting for the streams."""
        if self.backend.device_memory_is_host_visible:
            return host_memory.read(address, size)
        buffer = HostBuffer(size)
        self._transfer(buffer.address, address, size)
        return bytes(buffer)

    def _transfer(self, to: int, source: int, size: int) -> None:
        with self.lock:
            queue = self._transfers = self._transfers or self.backend.create_queue()
        queue.copy(Region(to), Region(source), size)
        queue.synchronize()

    def synchronize(self) -> None:
        """Waits for every stream. Raises the device's `KernelFault`, if it has one."""
        fault = None
        for stream in self.busy_streams():
            try:
                stream.settle()
            except KernelFault as error:
                fault = error
        if self._unmapping:
            self._finish_unmapping()
        if fault is not None:
            raise fault
        if self.existing_backend is not None:
            self.existing_backend.raise_fault()

    def drain(self) -> None:
        """Waits for every stream, and leaves a fault for the next `synchronize` to raise."""
        with suppress(KernelFault):
            self.synchronize()

    def recover(self) -> None:
        """Stops the kernels, drops queued ones and forgets a fault. Memory and modules stay."""
        if self.existing_backend is not None:
            try:
                self.existing_backend.raise_fault()
            except KernelFault as fault:
                if not fault.was_returned:
                    report_fault(fault)
            self.existing_backend.reset()
            self.drain()
        if self._listener is not None:
            self._listener.restart()
        self.failed_assertion = b""

    def reset(self) -> None:
        """`recover`, and then frees the device's streams, memory and modules."""
        self.recover()
        if self._listener is not None:
            self._listener.close()
        for stream in list(self.streams.open):
            stream.close()
        self._listener = self.existing_null_stream = None
        self.drain()
        for allocation in self.address_space.allocations():
            if allocation.device is self and not allocation.survives_reset:
                self.release(allocation)
        self.graph_memory.clear()
        for peer in self.peers:
            peer.opened_by.discard(self)
        self.graph_bytes = Gauge()
        self.stack_bytes = DEFAULT_STACK_BYTES
