"""Back ends compile kernels, launch them and own the memory that they reach."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.errors import SetupError

if TYPE_CHECKING:
    from softwave.backends.interface import Backend
    from softwave.targets import Gpu

BACKEND_NAMES = ("cpu", "cuda")


def open_backend(name: str, gpu: Gpu, threads: int | None, index: int, count: int) -> Backend:
    """Opens the back end of device `index`, one of `count` peers.

    Raises `SetupError`, with the remedy, where the back end cannot run on this machine.
    """
    if name == "cpu":
        from softwave.backends.cpu.backend import CpuBackend

        return CpuBackend(gpu, threads, index, count)
    if name == "cuda":
        from softwave.backends.cuda.backend import CudaBackend

        return CudaBackend(gpu, index, count)
    raise SetupError(f"unknown back end {name!r}: choose {' or '.join(BACKEND_NAMES)}")


def describe_backend(name: str) -> str:
    """The hardware that a back end would use. Raises `SetupError` where it has none."""
    if name == "cpu":
        from softwave.backends.cpu.host import describe_host

        return describe_host()
    from softwave.backends.cuda.driver import describe_card

    return describe_card()
