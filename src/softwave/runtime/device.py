"""One simulated GPU. It joins a back end, memory, streams and observers, from start to end."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

from softwave.backends import open_backend
from softwave.backends.leases import EVERYTHING
from softwave.errors import KernelFault, SetupError
from softwave.runtime.clock import Clock
from softwave.runtime.device_memory import DeviceMemory
from softwave.runtime.exiting import report_fault
from softwave.runtime.memory import AddressSpace
from softwave.runtime.observer import Observer
from softwave.runtime.observers import PROCESS, Observers
from softwave.runtime.streams import Streams

if TYPE_CHECKING:
    from softwave.backends.interface import Backend, Dispatch, Marker
    from softwave.settings import Settings
    from softwave.targets import Gpu

DEFAULT_STACK_BYTES = 1024


class Service(Protocol):
    """Something that serves a device's running kernels."""

    def restart(self) -> None:
        """Forgets the kernels that have been stopped."""

    def close(self) -> None: ...


S = TypeVar("S", bound=Service)
W = TypeVar("W", bound=Observer)


class Device:
    """A GPU whose back end is opened on first use, so that asking about it costs nothing."""

    def __init__(
        self,
        gpu: Gpu,
        settings: Settings,
        *,
        index: int = 0,
        address_space: AddressSpace | None = None,
    ) -> None:
        self.gpu, self.settings, self.index = gpu, settings, index
        self.backend_name = settings.backend
        self.xnack = bool(gpu.xnack or settings.xnack)
        self.address_space = address_space or AddressSpace()
        self.lock = self.address_space.device_lock
        self.peers: tuple[Device, ...] = (self,)  # all of its address space, by index
        self.clock = Clock()
        self._stack_bytes = DEFAULT_STACK_BYTES
        self.resets = 0
        # Receives what kernels print, and whether it is for stderr. None means C's own streams.
        self.output: Callable[[bytes, bool], None] | None = None
        self.failed_assertion = b""  # what a kernel printed of it
        self.existing_backend: Backend | None = None
        self.observers = Observers()
        self.streams = Streams(self, self.observers)
        self.memory = DeviceMemory(self.streams)
        self._services: dict[object, Service] = {}

    @property
    def stack_bytes(self) -> int:
        """The stack of each lane, for kernels with a dynamic one."""
        return self._stack_bytes

    @stack_bytes.setter
    def stack_bytes(self, size: int) -> None:
        self._stack_bytes = size
        EVERYTHING.revoke()

    @property
    def backend(self) -> Backend:
        return self.existing_backend or self._open_backend()

    def _open_backend(self) -> Backend:
        with self.lock:
            if self.existing_backend is None:
                backend = open_backend(self.gpu, self.settings, self.index, len(self.peers))
                if self.xnack:
                    backend.reach_all_host_memory()
                self.existing_backend = backend
                EVERYTHING.revoke()
            return self.existing_backend

    def service(self, kind: Callable[[Device], S]) -> S:
        """Returns the one service of a kind, which lasts from its first use to the next reset."""
        if kind not in self._services:
            with self.lock:
                if kind not in self._services:
                    self._services[kind] = kind(self)
        return cast(S, self._services[kind])

    def prepare(self, dispatch: Dispatch) -> None:
        """Translates what a launch would, without running it."""
        probes = self.observers.probes(dispatch.kernel, self)
        self.backend.prepare(dispatch, tuple(probes.values()))

    def attach(self, observer: Observer) -> None:
        """Shows an observer what happens from now on. Raises `SetupError` if it cannot be."""
        if not isinstance(observer, Observer):
            raise SetupError(f"{observer!r} is no instance of a subclass of softwave.Observer")
        with self.lock:
            attachment = self.observers.add(observer, self.backend_name)
            EVERYTHING.revoke()
            attachment.hook("attached")(self)
            if observer.is_built_in:
                self.clock = observer.clock_for(self) or self.clock
            for stream in list(self.streams.open):
                stream.follow_observers()
                attachment.hook("opened")(stream.view)

    def detach(self, observer: Observer) -> None:
        """Waits for the work that an observer watches, and removes it. Raises its error, if any."""
        try:
            self.drain()
        finally:
            with self.lock:
                attachment = self.observers.discard(observer)
                for stream in self.streams.open:
                    stream.follow_observers()
            PROCESS.leave(attachment)
        attachment.raise_error()

    def wait_for(self, marker: Marker) -> None:
        """Waits for a marker. Raises the device's `KernelFault`, or an `ObserverError`."""
        self.streams.wait_for(marker)
        if self.observers:
            self.observers.raise_error()

    def synchronize(self) -> None:
        """Waits for every stream. Raises the device's `KernelFault`, or an `ObserverError`."""
        fault = self.streams.settle()
        if self.memory.unmapping:
            self.memory.finish_unmapping()
        if fault is not None:
            raise fault
        if self.existing_backend is not None:
            self.existing_backend.raise_fault()
        if self.observers:
            self.observers.raise_error()

    def drain(self) -> None:
        """Waits for every stream, and leaves any error for the next `synchronize` to raise."""
        self.streams.settle()
        self.memory.finish_unmapping()

    def recover(self) -> None:
        """Stops the kernels, drops queued ones and forgets a fault. Memory and modules stay."""
        if self.observers.holds_up_a_stream():
            return  # it would wait for itself
        if self.existing_backend is not None:
            try:
                self.existing_backend.raise_fault()
            except KernelFault as fault:
                if not fault.was_returned:
                    report_fault(fault)
            self.existing_backend.reset()
            EVERYTHING.revoke()
            self.drain()
        for service in list(self._services.values()):
            service.restart()
        self.failed_assertion = b""

    def reset(self, *, everything: bool = False) -> None:
        """Recovers, and frees the streams, memory and modules that do not survive a reset."""
        self.recover()
        while self._services:
            self._services.popitem()[1].close()
        for stream in list(self.streams.open):
            if stream.survives_reset and not everything:
                stream.reset()
            else:
                stream.close()
        self.drain()
        self.memory.reset(everything=everything)
        self.resets += 1
        EVERYTHING.revoke()

    def close(self) -> None:
        """Frees all that the device holds."""
        self.reset(everything=True)
        self.streams.null = None


def open_devices(gpu: Gpu, settings: Settings, count: int) -> tuple[Device, ...]:
    """Returns devices that are each other's peers, in one address space."""
    space = AddressSpace()
    devices = tuple(Device(gpu, settings, index=n, address_space=space) for n in range(count))
    for device in devices:
        device.peers = devices
        device.memory.peers = tuple(peer.streams for peer in devices)
    return devices


@contextmanager
def observing(devices: Sequence[Device], observer: W) -> Iterator[W]:
    """Attaches an observer to devices, until the block has ended and their work has run."""
    with ExitStack() as stack:
        for device in devices:
            device.attach(observer)
            stack.callback(device.detach, observer)
        yield observer
