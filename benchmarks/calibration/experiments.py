"""Our own programs, written to the descriptions of the measured ones.

Each sets up its buffers and returns one repeat of what was timed. Buffers stay untouched unless
their values steer a kernel, so that the largest cost no memory.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from softwave import Device, Module
from softwave.arithmetic import ceil_div

Repeat = Callable[[], None]
EXPERIMENTS: dict[str, Callable[..., Repeat]] = {}
BLOCK = 256


def experiment(function: Callable[..., Repeat]) -> Callable[..., Repeat]:
    EXPERIMENTS[function.__name__] = function
    return function


def _compile(gpu: Device, file: str, level: int = 3, **macros: int) -> Module:
    flags = [f"-O{level}", *(f"-D{name.upper()}={value}" for name, value in macros.items())]
    return gpu.compile(Path(__file__).parent / "kernels" / f"{file}.hip", flags)


def _blocks(n: int, each: int = BLOCK) -> int:
    return ceil_div(n, each)


def _buffers(gpu: Device, count: int, n: int, dtype: type = np.float32) -> list:
    return [gpu.empty(n, dtype) for _ in range(count)]


@experiment
def in_place(gpu: Device, kernel: str, n: int) -> Repeat:
    return partial(_compile(gpu, "in_place")[kernel][_blocks(n), BLOCK], gpu.empty(n), n)


@experiment
def triad(gpu: Device, n: int) -> Repeat:
    launch = _compile(gpu, "elementwise")["triad"][_blocks(n), BLOCK]
    return partial(launch, *_buffers(gpu, 3, n), n, 2.0)


@experiment
def add(gpu: Device, kernel: str, n: int, grid: int, level: int = 3) -> Repeat:
    launch = _compile(gpu, "elementwise", level)[kernel][grid, BLOCK]
    return partial(launch, *_buffers(gpu, 3, n), n)


@experiment
def gather(gpu: Device, n: int, stride: int) -> Repeat:
    launch = _compile(gpu, "elementwise", stride=stride)["gather"][_blocks(n), BLOCK]
    return partial(launch, *_buffers(gpu, 2, n), n)


@experiment
def stream(gpu: Device, kernel: str, n: int, block: int, share: int) -> Repeat:
    """Takes the least LDS, in steps of 256 bytes, of which 64 KiB hold only `share` workgroups.

    The measured program asked HIP, which assumed 64 KiB on RDNA too. A WGP has twice that, so it
    held 3 workgroups for a share of 1, and 5 for a share of 2.
    """
    lds_bytes = (65536 // (share + 1) // 256 + 1) * 256
    launch = _compile(gpu, "stream")[f"stream_{kernel}"][n // block + 1, block, lds_bytes]
    return partial(launch, *_buffers(gpu, 4, n, np.float64), n, False)


@experiment
def chase(gpu: Device, lines: int, loads: int) -> Repeat:
    """One thread goes round and round a random cycle of 128-byte lines."""
    order = np.random.default_rng(0).permutation(lines).astype(np.uint64)
    chain = gpu.empty((lines, 16), np.uint64)
    successors = np.empty((lines, 1), np.uint64)
    successors[order, 0] = chain.address + 128 * np.roll(order, -1)
    chain.set(successors)
    return partial(_compile(gpu, "latency")["chase"][1, 1], chain, None, loads)


@experiment
def tiny_scale(gpu: Device, n: int, block: int) -> Repeat:
    launch = _compile(gpu, "latency")["tiny_scale"][n // block + 1, block]
    buffers = _buffers(gpu, 2, n, np.float64)

    def repeat() -> None:
        launch(*buffers, n)
        buffers.reverse()

    return repeat


@experiment
def reread(gpu: Device, kib: int, grid: int, passes: int) -> Repeat:
    """The cards made hundreds of times as many passes, at a rate that does not depend on it.

    Ours leave the same remainder by 32, so that clang unrolls them alike. Others can make it spill.
    """
    launch = _compile(gpu, "cache", quads=32 * kib, passes=passes)["reread"][grid, 512]
    return partial(launch, *_buffers(gpu, 2, 256 * kib), 0)


@experiment
def sweep(gpu: Device, period: int, grid: int) -> Repeat:
    launch = _compile(gpu, "cache")["sweep"][grid, 1024]
    return partial(launch, *_buffers(gpu, 2, 65536 * period, np.float64), period)


@experiment
def fma_chains(gpu: Device, fmas: int, grid: int) -> Repeat:
    launch = _compile(gpu, "arithmetic", fmas=fmas)["fma_chains"][grid, BLOCK]
    return partial(launch, gpu.empty(grid), *_buffers(gpu, 2, grid * BLOCK * 4000))


@experiment
def lds_ring(gpu: Device, stride: int, reads: int) -> Repeat:
    launch = _compile(gpu, "lds", stride=stride)["lds_ring"][1, BLOCK]
    return partial(launch, gpu.empty(BLOCK), gpu.empty(2048), reads)


@experiment
def lds_tables(gpu: Device, stride: int, n: int) -> Repeat:
    launch = _compile(gpu, "lds", stride=stride)["lds_tables"][_blocks(n), BLOCK]
    return partial(launch, *_buffers(gpu, 2, n), n)


@experiment
def atomic_sum(gpu: Device, per: str, n: int) -> Repeat:
    """Clearing the total is timed too."""
    lds_bytes = 4 * BLOCK if per == "group" else 0
    launch = _compile(gpu, "sums", 2)[f"atomic_per_{per}"][_blocks(n), BLOCK, lds_bytes]
    terms = gpu.empty(n)
    return lambda: launch(gpu.zeros(1), terms, n)


@experiment
def two_stage_sum(gpu: Device, n: int, grid: int) -> Repeat:
    """Clearing the total is timed too."""
    module, terms, partials = _compile(gpu, "sums", 2), gpu.empty(n), gpu.empty(grid)

    def repeat() -> None:
        total = gpu.zeros(1)
        module["first_stage"][grid, BLOCK, 4 * BLOCK](partials, terms, n)
        module["second_stage"][1, BLOCK, 4 * BLOCK](total, partials, grid)

    return repeat


@experiment
def sum_in_passes(gpu: Device, kernel: str, n: int) -> Repeat:
    one_pass = _compile(gpu, "sums")[f"{kernel}_pass"]
    lds_bytes = 4 * (BLOCK if kernel == "tree" else BLOCK // 32)
    terms, spares = gpu.empty(n), _buffers(gpu, 2, _blocks(n, 2 * BLOCK))

    def repeat() -> None:
        source, left, (target, other) = terms, n, spares
        while left > 1:
            grid = _blocks(left, 2 * BLOCK)
            one_pass[grid, BLOCK, lds_bytes](target, source, left)
            source, left, target, other = target, grid, other, target

    return repeat


@experiment
def gemm(gpu: Device, kernel: str, n: int) -> Repeat:
    side = _blocks(n, 64 if kernel == "patches" else 16)
    launch = _compile(gpu, "gemm")[f"gemm_{kernel}"][(side, side), (16, 16)]
    weights = (1.0, 0.0) if kernel == "blend" else ()
    return partial(launch, *_buffers(gpu, 3, n * n), n, n, n, *weights)


@experiment
def laplacian(gpu: Device, n: int) -> Repeat:
    launch = _compile(gpu, "laplacian")["laplacian"][(_blocks(n), n, n), BLOCK]
    return partial(launch, *_buffers(gpu, 2, n**3, np.float64), n, n, n, 1.0, 1.0, 1.0, -6.0)
