"""What HIP keeps for the whole process, on top of the platform."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from softwave.abi.process import the_platform
from softwave.api.hip.status import HipError, Status

if TYPE_CHECKING:
    from softwave.runtime.capture import Capture
    from softwave.runtime.device import Device
    from softwave.runtime.platform import Platform
    from softwave.runtime.pool import Pool


class PrimaryContext:
    """One visible device, and what a program has set on it."""

    def __init__(self, platform: Platform, device: Device) -> None:
        self.platform = platform
        self.device = device
        self.forget_settings()

    def forget_settings(self) -> None:
        self.flags = 0
        self.heap_bytes = 8 << 20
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

    def after_waiting(self) -> None:
        self.platform.reclaim(self.device)
        for pool in self.pools:
            pool.trim(pool.release_threshold)


class HipProcess:
    def __init__(self, platform: Platform) -> None:
        self.platform = platform
        self.address_space = platform.address_space
        self.contexts = [PrimaryContext(platform, device) for device in platform.devices]
        self.captures: list[Capture] = []

    def context(self, index: int) -> PrimaryContext:
        if 0 <= index < len(self.contexts):
            return self.contexts[index]
        if not self.contexts:
            raise HipError(Status.NoDevice, "the *_VISIBLE_DEVICES variables hide every device")
        raise HipError(Status.InvalidDevice, f"there is no device {index}")

    def reset(self, context: PrimaryContext) -> None:
        """Destroys what was made through HIP. What belongs to HSA or to Python stays."""
        self.platform.drain(context.device)
        context.device.reset()
        for hook in reset_hooks:
            hook(context.device)
        context.forget_settings()


reset_hooks: list[Callable[[Device], None]] = []
"""Each area forgets its own handles when a device is reset."""

_process: HipProcess | None = None
_starting = threading.Lock()


def the_process() -> HipProcess:
    global _process
    with _starting:
        if _process is None:
            _process = HipProcess(the_platform())
        return _process
