"""The simulated GPU behind the device, and each thread's current stream."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import torch

from softwave.errors import KernelTrap, SetupError
from softwave.runtime.clock import inside_softwave

if TYPE_CHECKING:
    from softwave.python.context import Context
    from softwave.python.device import Device
    from softwave.runtime.stream import Stream

NAME = "softwave"


class FailedAssertion(KernelTrap, IndexError, RuntimeError):
    """What PyTorch raises at once on the CPU, and at the next wait on a GPU."""


class _Current(threading.local):
    stream: Stream | None = None


class TorchGpu:
    def __init__(self) -> None:
        self._chosen: Device | None = None
        self.current = _Current()
        self.answers_to_cuda = False
        self.differentiated: set[Stream] = set()  # those that have run a forward pass

    def choose(self, device: Device | str) -> None:
        from softwave.python.device import as_device
        from softwave.runtime.platform import offer_to_libraries

        chosen = as_device(device)
        if self.is_open and chosen != self.device:
            raise SetupError(
                f"PyTorch already uses {self.device!r}, and keeps one GPU for a process: "
                "call use_torch before making tensors"
            )
        self._chosen = chosen
        offer_to_libraries(chosen._context.platform)

    @property
    def is_open(self) -> bool:
        return "device" in vars(self)

    @cached_property
    def device(self) -> Device:
        """The device, opened late because a process that only imports PyTorch may go on to fork."""
        from softwave.python.device import Device

        # That path makes nested tensors, which this device has not got.
        torch.backends.mha.set_fastpath_enabled(False)
        return self._chosen or Device()

    @cached_property
    def context(self) -> Context:
        return self.device._context

    @property
    def stream(self) -> Stream:
        default = self.context.stream  # which also notes that PyTorch has work on the device
        return self.current.stream or default

    @inside_softwave
    def wait(self, until: Callable[[], object] | None = None) -> None:
        """Waits, by default for all work, and raises a failed assertion as PyTorch would."""
        try:
            self.context.wait(until) if until else self.context.synchronize()
        except KernelTrap as trap:
            if not (ours := re.search(r"softwave::(\w+)_kernel", str(trap))):
                raise
            raise FailedAssertion(
                f"device-side assert in the {ours[1]} kernel: an index, a class label or a "
                "probability is out of range. The operations queued after it were dropped"
            ) from None


gpu = TorchGpu()
