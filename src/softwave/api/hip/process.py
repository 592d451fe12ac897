"""What HIP keeps for the whole process, on top of the platform."""

from __future__ import annotations

import resource
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from softwave.abi.process import the_platform
from softwave.api.hip.status import HipError, Status
from softwave.backends.leases import EVERYTHING
from softwave.errors import KernelFault
from softwave.native import bridge
from softwave.progress import say, say_once
from softwave.runtime.exiting import report_fault
from softwave.runtime.observers import PROCESS
from softwave.runtime.visibility import NO_DEVICE

if TYPE_CHECKING:
    from softwave.runtime.capture import Capture
    from softwave.runtime.device import Device
    from softwave.runtime.platform import Platform
    from softwave.runtime.pool import Pool

_SCHEDULE_SPIN = 1


class PrimaryContext:
    """One visible device, and what a program has set on it."""

    def __init__(self, platform: Platform, device: Device) -> None:
        self.platform = platform
        self.device = device
        self.heap_bytes = 8 << 20
        self.scratch_limit: int | None = None
        self.forget_settings()

    def forget_settings(self) -> None:
        self.flags = _SCHEDULE_SPIN
        self.pools: list[Pool] = []  # the default one comes first
        self.chosen_pool: Pool | None = None
        null = self.device.streams.null  # it outlasts a reset
        self._submitted_at_reset = null.submitted if null else 0

    @property
    def is_active(self) -> bool:
        """Whether the program has used the device since it was last reset."""
        return bool(self.device.memory.used_bytes) or any(
            not stream.null or stream.submitted != self._submitted_at_reset
            for stream in list(self.device.streams.open)
        )

    @property
    def has_memory_to_free(self) -> bool:
        """Whether a wait might be followed by any freeing. What makes that so revokes `WAITS`."""
        if self.device.memory.unmapping or self.platform.has_unclaimed(self.device):
            return True
        return any(pool.has_spares for pool in self.pools)

    def after_waiting(self) -> None:
        self.platform.reclaim(self.device)
        for pool in self.pools:
            pool.trim(pool.release_threshold)


class HipProcess:
    current: HipProcess | None = None  # once a call has needed a device

    def __init__(self, platform: Platform) -> None:
        self.platform = platform
        self.address_space = platform.address_space
        self.contexts = [PrimaryContext(platform, device) for device in platform.devices]
        self.captures: list[Capture] = []
        self.fault: KernelFault | None = None  # of any device; from then on every call fails
        settings = platform.settings
        self.serialises = settings.serialises_kernels or settings.serialises_copies
        if self.serialises:
            from softwave.observers.serialising import Serialiser

            for device in platform.devices:
                device.attach(Serialiser())

    def find_fault(self) -> KernelFault | None:
        """Returns a fault that has happened, without waiting for any kernel."""
        try:
            for device in self.platform.devices:
                if device.existing_backend:
                    device.existing_backend.raise_fault()
        except KernelFault as fault:
            return self.fault or fault
        return self.fault

    def allows_replays(self) -> bool:
        """Whether C may serve calls unseen. What makes that untrue revokes `EVERYTHING`."""
        if PROCESS.hears_calls or self.platform.settings.trace or not self.contexts:
            return False
        for device in self.platform.devices:
            if device.observers or device.streams.capturing or device.clock.is_modelled:
                return False
        return self.find_fault() is None

    def fail(self, fault: KernelFault, release: int) -> None:
        """Makes a fault that a call is about to return the end of HIP in this process."""
        fault.was_returned = True
        report_fault(fault)
        if self.fault is None:
            self.fault = fault
            EVERYTHING.revoke()
            self.abort_if_rocm_would(release)

    def reason_to_abort(self, release: int) -> str | None:
        """Returns why ROCm would abort for a kernel's fault, if it would."""
        if release < 7:
            return f"the program is linked to ROCm {release}"
        if self.platform.settings.aborts_on_fault:
            return "HIP_SKIP_ABORT_ON_GPU_ERROR is 0"
        if resource.getrlimit(resource.RLIMIT_CORE)[0]:
            return "core dumps are on; after `ulimit -c 0` the call returns an error"
        return None

    def abort_if_rocm_would(self, release: int) -> None:
        """Aborts for a fault as this call ends, once the observers have saved what they saw."""
        if reason := self.reason_to_abort(release):
            say(f"aborting as ROCm does, since {reason}")
            PROCESS.finish()
            bridge().softwave_abort_on_return()

    def context(self, index: int) -> PrimaryContext:
        if 0 <= index < len(self.contexts):
            return self.contexts[index]
        if not self.contexts:
            say_once(NO_DEVICE)
            raise HipError(Status.NoDevice, NO_DEVICE)
        raise HipError(Status.InvalidDevice, f"there is no device {index}")

    def reset(self, context: PrimaryContext) -> None:
        """Destroys HIP's memory and streams. Modules stay, as does all of HSA's and Python's."""
        context.device.synchronize()
        context.device.reset()
        for hook in reset_hooks:
            hook(context.device)
        context.forget_settings()


reset_hooks: list[Callable[[Device], None]] = []
"""Each area forgets its own handles when a device is reset."""

_starting = threading.Lock()


def the_process() -> HipProcess:
    with _starting:
        if HipProcess.current is None:
            HipProcess.current = HipProcess(the_platform())
        return HipProcess.current
