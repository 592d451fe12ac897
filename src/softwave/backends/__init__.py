"""Back ends compile kernels, launch them and own the memory that they reach."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.errors import SetupError
from softwave.settings import BACKENDS

if TYPE_CHECKING:
    from softwave.backends.interface import Backend
    from softwave.settings import Settings
    from softwave.targets import Gpu


def open_backend(gpu: Gpu, settings: Settings, index: int, count: int) -> Backend:
    """Opens the back end of device `index`, one of `count` peers.

    Raises `SetupError`, with the remedy, where the back end cannot run on this machine.
    """
    if settings.backend == "cpu":
        from softwave.backends.cpu.backend import CpuBackend

        return CpuBackend(gpu, settings, index, count)
    if settings.backend == "cuda":
        from softwave.backends.cuda.backend import CudaBackend

        return CudaBackend(gpu, settings, index, count)
    raise SetupError(f"unknown back end {settings.backend!r}: choose {' or '.join(BACKENDS)}")


def describe_backend(name: str, host_isa: str = "") -> str:
    """Names the hardware that a back end would use. Raises `SetupError` where it has none."""
    if name == "cpu":
        from softwave.backends.cpu.host import describe_host

        return describe_host(host_isa)
    from softwave.backends.cuda.driver import describe_card

    return describe_card()
