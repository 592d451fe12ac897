"""The devices of this process, as HIP sees them."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from softwave.api.hip.status import HipError, Status
from softwave.errors import KernelFault, SoftwaveError
from softwave.progress import say
from softwave.runtime.cautions import warn_if_exit_is_held_up
from softwave.runtime.device import Device
from softwave.runtime.exiting import at_exit, report_fault
from softwave.runtime.memory import AddressSpace
from softwave.runtime.visibility import visible_devices
from softwave.settings import Settings
from softwave.targets import find_gpu, reaches_host_memory

if TYPE_CHECKING:
    from softwave.runtime.capture import Capture
    from softwave.runtime.pool import Pool


class Context:
    """One visible device, and what a program has set on it."""

    def __init__(self, device: Device, physical_index: int) -> None:
        self.device = device
        self.physical_index = physical_index
        self.forget_settings()

    @property
    def pci_bus(self) -> int:
        return 3 + self.physical_index

    def forget_settings(self) -> None:
        self.flags = 0
        self.heap_bytes = 8 << 20
        self.pools: list[Pool] = []  # the default one comes first
        self.chosen_pool: Pool | None = None

    def after_waiting(self) -> None:
        if self.device.abandoned:
            self.device.release_abandoned()
        for pool in self.pools:
            pool.trim(pool.release_threshold)


class Process:
    def __init__(self) -> None:
        settings = Settings.from_environment()
        self.gpu = find_gpu(settings.gpu)
        self.xnack = reaches_host_memory(self.gpu)
        self.address_space = AddressSpace()
        self.contexts = [
            Context(self._device(settings, index), physical_index)
            for index, physical_index in enumerate(
                visible_devices(
                    settings.devices, settings.rocr_visible_devices, settings.hip_visible_devices
                )
            )
        ]
        devices = tuple(context.device for context in self.contexts)
        for device in devices:
            device.peers = devices
        self.captures: list[Capture] = []
        self._owner = os.getpid()
        at_exit(self._finish)

    def _device(self, settings: Settings, index: int) -> Device:
        device = Device(
            self.gpu,
            settings.backend,
            settings.threads,
            index=index,
            address_space=self.address_space,
            xnack=self.xnack,
            trace=say if settings.trace else None,
        )
        if settings.observer or settings.clock == "model":
            from softwave.observers import observe

            observe(device, settings)
        return device

    def context(self, index: int) -> Context:
        if 0 <= index < len(self.contexts):
            return self.contexts[index]
        if not self.contexts:
            raise HipError(Status.NoDevice, "the *_VISIBLE_DEVICES variables hide every device")
        raise HipError(Status.InvalidDevice, f"there is no device {index}")

    def drain(self, device: Device) -> None:
        """Waits for a device, for a caller that does not fail on a fault."""
        try:
            device.synchronize()
        except KernelFault as fault:
            report_fault(fault)

    def reset(self, context: Context) -> None:
        self.drain(context.device)
        context.device.reset()
        for hook in reset_hooks:
            hook(context.device)
        context.forget_settings()

    def stop_kernels(self) -> None:
        for context in self.contexts:
            context.device.recover()

    def _finish(self) -> None:
        """Like ROCm, lets queued kernels finish: they may still print, or fault.

        A Python program that ends on Ctrl-C stops them instead.
        """
        if os.getpid() != self._owner:
            return
        # After an exit from a second thread, NVIDIA's driver has closed already.
        with suppress(SoftwaveError):
            with suppress(KeyboardInterrupt):
                if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
                    for context in self.contexts:
                        warn_if_exit_is_held_up(context.device)
                        self.drain(context.device)
                    return
            self.stop_kernels()


reset_hooks: list[Callable[[Device], None]] = []
"""Each area forgets its own handles when a device is reset."""

_process: Process | None = None
_starting = threading.Lock()


def the_process() -> Process:
    global _process
    with _starting:
        if _process is None:
            _process = Process()
        return _process
