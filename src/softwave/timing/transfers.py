"""How long copies and fills take, and what they occupy. docs/timing.md gives the sources."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from softwave.timing.rates import memory_bytes_per_ns
from softwave.timing.timeline import Work

if TYPE_CHECKING:
    from softwave.targets import Gpu

_DMA_NS = 8000  # assumed: from an empty copy's submission until its signal
_HOST_COPY_BYTES_PER_NS = 10.3  # fitted: one core's copy of pageable memory
_STAGING_BYTES = 1 << 20  # assumed: the piece that the core copies while an engine moves the last


class Side(NamedTuple):
    """The source or the destination of a transfer."""

    device: int | None  # None is the host
    pageable: bool = False  # which no engine can reach
    address: int = 0


class TimedTransfer(NamedTuple):
    gpu: Gpu
    size: int
    source: Side | None  # None in a fill
    to: Side

    def work(self) -> Work:
        if self.source:
            return _copy_work(self.gpu, self.size, self.source, self.to)
        return _fill_work(self.gpu, self.size, self.to)


def _copy_work(gpu: Gpu, size: int, source: Side, to: Side) -> Work:
    links = gpu.rates.links
    if source.device is None and to.device is None:
        return Work(_DMA_NS + round(size / _HOST_COPY_BYTES_PER_NS), engine="host")
    if source.device == to.device:
        return _streaming_kernel(gpu, 2 * size / memory_bytes_per_ns(gpu))
    route = source.device, to.device
    moving = size / (links.host if None in route else links.peer)
    if source.pageable or to.pageable:
        staging = size / _HOST_COPY_BYTES_PER_NS
        pieces = max(size / _STAGING_BYTES, 1)
        moving = max(moving, staging) + min(moving, staging) / pieces
    return Work(_DMA_NS + round(moving), engine=(gpu, route if links.duplex else frozenset(route)))


def _fill_work(gpu: Gpu, size: int, to: Side) -> Work:
    if to.device is None:  # the kernel mostly waits for the link
        return Work(gpu.rates.launch_ns + round(size / gpu.rates.links.host), share=0)
    return _streaming_kernel(gpu, size / memory_bytes_per_ns(gpu, 1))


def _streaming_kernel(gpu: Gpu, nanoseconds: float) -> Work:
    duration = gpu.rates.launch_ns + round(nanoseconds)
    return Work(duration, share=nanoseconds / duration)
