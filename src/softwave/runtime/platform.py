"""The simulated machine: its GPUs, their address space and observers, and how the process ends.

HIP, HSA, the Python API, PyTorch and Triton each ask `platform_for` with their settings. Equal
settings give the same `Platform`, so they all work on the same memory and streams. A Python program
that names another GPU or back end gets another platform beside it, which is closed once nothing
refers to it.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from softwave.errors import KernelFault, OutOfMemoryError, SetupError, SoftwaveError
from softwave.runtime import exiting
from softwave.runtime.cautions import warn_if_exit_is_held_up
from softwave.runtime.device import Device, open_devices
from softwave.runtime.garbage import Garbage
from softwave.runtime.host_memory import host_bytes
from softwave.runtime.memory import AddressSpace, Allocation, MemoryKind
from softwave.runtime.observers import PROCESS
from softwave.runtime.visibility import visible_devices
from softwave.settings import Settings
from softwave.targets import Gpu, selected_gpu

if TYPE_CHECKING:
    from softwave.runtime.observer import Observer
    from softwave.runtime.stream import Stream

# Observers lie in a higher layer, so whoever asks for a platform says how to make them.
ObserverFactory = Callable[[Settings], Sequence["Observer"]]

_FIRST_PCI_BUS = 3
_FIRST_STREAM_HANDLE = 0x5058_0000_0000  # apart from the handles that the C libraries make


class Client(Protocol):
    """A user of a device, with things to do around the process's last wait for its kernels."""

    device: Device

    def prepare_exit(self) -> None: ...

    def kernels_finished(self, *, has_fault: bool) -> None: ...


class Platform:
    """Identical GPUs in one address space. Opening them costs nothing until they are used."""

    def __init__(self, gpu: Gpu, settings: Settings, observers: Sequence[Observer]) -> None:
        self.gpu = gpu
        self.settings = settings
        self.xnack = gpu.xnack or settings.xnack
        self._physical_indices = visible_devices(
            settings.devices, settings.rocr_visible_devices, settings.hip_visible_devices
        )
        self.devices = open_devices(gpu, settings, len(self._physical_indices))
        self.address_space = self.devices[0].address_space if self.devices else AddressSpace()
        self.garbage = {device: Garbage() for device in self.devices}
        self.clients = weakref.WeakSet[Client]()
        self.exported_streams = weakref.WeakValueDictionary[int, "Stream"]()
        self.is_inherited = False  # from the parent of a fork, whose threads are not here
        for device in self.devices:
            for observer in observers:
                device.attach(observer)
        self._closer = weakref.finalize(self, _close, self.garbage)
        self._closer.atexit = False

    def physical_index(self, device: Device) -> int:
        """Returns the device's index before the *_VISIBLE_DEVICES variables have selected."""
        return self._physical_indices[device.index]

    def pci_bus(self, device: Device) -> int:
        return _FIRST_PCI_BUS + self.physical_index(device)

    def device_of(self, allocation: Allocation) -> Device:
        return self.devices[allocation.device_index]

    def export(self, stream: Stream) -> int:
        """Returns a hipStream_t for a stream of Python's, valid for as long as that lives."""
        if stream.null:
            return 0
        handle = _FIRST_STREAM_HANDLE + 16 * stream.number
        self.exported_streams[handle] = stream
        return handle

    def allocate(self, device: Device, size: int, kind: MemoryKind) -> Allocation:
        """Allocates memory. Rather than fail, it waits until dropped objects can be freed."""
        try:
            return device.memory.allocate(size, kind)
        except OutOfMemoryError:
            if not self.garbage[device].dropped:
                raise
        self.garbage[device].collect_after(device.drain)
        return device.memory.allocate(size, kind)

    def reclaim(self, device: Device) -> None:
        """Frees what nobody owns any more, if the device is idle."""
        if device.memory.abandoned:
            device.memory.release_abandoned()
        if (garbage := self.garbage[device]).dropped:
            garbage.collect_if(device.streams.idle)

    def has_unclaimed(self, device: Device) -> bool:
        """Whether `reclaim` might free anything."""
        return bool(device.memory.abandoned or self.garbage[device].dropped)

    def free_bytes(self, device: Device) -> int:
        """Returns the free memory. Programs fill it, so on the CPU it is within the machine's."""
        for stream in device.streams.busy_streams():
            stream.let_go()
        self.reclaim(device)
        capacity = self.gpu.memory_bytes
        if self.settings.backend == "cpu":
            capacity = min(capacity, host_bytes())
        return max(capacity - device.memory.used_bytes, 0)

    def drain(self, device: Device) -> bool:
        """Waits for a caller that cannot fail. Returns whether it printed a fault."""
        device.drain()
        try:
            if device.existing_backend:
                device.existing_backend.raise_fault()
        except KernelFault as fault:
            exiting.report_fault(fault)
            return True
        return False

    def stop_kernels(self) -> None:
        for device in self.devices:
            device.recover()

    def _finish_kernels(self) -> None:
        """Lets queued kernels finish, as ROCm does. After Ctrl-C it stops them instead."""
        # After an exit from a second thread, NVIDIA's driver has closed already.
        with suppress(SoftwaveError):
            with suppress(KeyboardInterrupt):
                if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
                    for client in (clients := list(self.clients)):
                        client.prepare_exit()
                    faults = {}
                    for device in self.devices:
                        warn_if_exit_is_held_up(device)
                        faults[device] = self.drain(device)
                    for client in clients:
                        client.kernels_finished(has_fault=faults[client.device])
                    return
            self.stop_kernels()


def _close(garbage: dict[Device, Garbage]) -> None:
    for device, dropped in garbage.items():
        device.close()
        dropped.close()


class _Registry:
    """The platforms of one process. A forked child starts a registry of its own."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.platforms = weakref.WeakValueDictionary[object, Platform]()
        self.offered: Platform | None = None
        self.of_libraries: Platform | None = None
        self.has_exit_handler = self.is_opening = False
        exiting.after_exit_handlers(finish)


def platform_for(
    settings: Settings, make_observers: ObserverFactory, *, shared: bool = True
) -> Platform:
    """Returns the process's platform for these settings, or else one for the caller alone."""
    gpu = selected_gpu(settings)
    # What only concerns a compiler or PyTorch, or is another name for the GPU, makes no difference.
    settings = settings._replace(
        gpu=gpu.selector, cflags=(), torch_cuda=False, torch_fallback=False
    )
    key = (gpu, settings) if shared else object()
    with _registry.lock:
        platform = _registry.platforms.get(key)
        if platform is None:
            platform = _registry.platforms[key] = _open(gpu, settings, make_observers)
        return platform


def _open(gpu: Gpu, settings: Settings, make_observers: ObserverFactory) -> Platform:
    if _registry.is_opening:
        raise SetupError("an observer cannot open a device in `__init__` or `attached`")
    if not _registry.has_exit_handler:
        _registry.has_exit_handler = True
        atexit.register(_finish_work)
        # A forked worker of multiprocessing runs no exit handlers but these.
        if settings.observers and (workers := sys.modules.get("multiprocessing.util")):
            workers.Finalize(None, _finish_work, exitpriority=0)
    _registry.is_opening = True
    try:
        return Platform(gpu, settings, make_observers(settings))
    except SetupError:
        # A program that ignores statuses must not pass without having been watched.
        PROCESS.could_not_start |= bool(settings.observers)
        raise
    finally:
        _registry.is_opening = False


def offer_to_libraries(platform: Platform) -> None:
    """Makes the C libraries serve this platform, unless they have started with another."""
    _registry.offered = platform


def known_library_platform() -> Platform | None:
    """Returns the C libraries' platform, if it has been decided or offered."""
    return _registry.of_libraries or _registry.offered


def library_platform(make_observers: ObserverFactory, read: Callable[[], Settings]) -> Platform:
    """Returns the C libraries' platform: one that was offered, or else the one for `read()`."""
    with _registry.lock:
        if _registry.of_libraries is None:
            _registry.of_libraries = _registry.offered or platform_for(read(), make_observers)
        return _registry.of_libraries


def _finish_work() -> bool:
    """Waits for the kernels and then for their observers. Returns whether those all succeeded."""
    for platform in list(_registry.platforms.values()):
        platform._finish_kernels()
    return PROCESS.finish()


def finish() -> None:
    """Ends the process's work, in the only order there is.

    1. Kernels finish, before the program frees what they use. They may still print, or fault.
    2. Observers finish, having seen all of that.
    3. A fault that no call returned to the program, or an observer's error, sets the exit code.

    The first two steps also run as an exit handler. All three run after the last handler, and
    again after each later call into a C library, as any of those may launch kernels.
    """
    if not _finish_work() or exiting.has_unseen_fault():
        exiting.fail_at_exit()


def _start_afresh() -> None:
    global _registry
    for platform in _registry.platforms.values():
        platform.is_inherited = True
        platform._closer.detach()
    _registry = _Registry()


_registry = _Registry()
os.register_at_fork(after_in_child=_start_afresh)
