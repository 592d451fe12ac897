"""The wait for a kernel's first launch, by its length and its kind, and for a large library."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

import softwave
from benchmarks.problem import WrongResult
from benchmarks.timing import CLOCKS
from softwave.codeobject.bundle import load_code_object
from softwave.lift.control import find_code
from softwave.targets import find_gpu
from softwave.toolchain import assemble, compile_code_object

SOURCES = Path(__file__).with_name("programs") / "large"
# Each kind with its flags, and the steps that make some 2,000, 10,000 and 50,000 instructions.
# Clang stops inlining printf before it gets that far.
KINDS = {
    "arithmetic": ("-O3", (450, 2200, 11_000)),
    "branches": ("-O3", (110, 550, 2750)),
    "loops": ("-O3", (80, 400, 2000)),
    "prints": ("-O3", (1, 6)),
    "pointers": ("-O0", (1, 10, 82)),
}
_LIBRARY_KERNELS, _LIBRARY_GPU = 10_000, "gfx1151"
_METADATA = """
  - {.name: NAME, .symbol: NAME.kd, .args: [{.offset: 0, .size: 8, .value_kind: global_buffer}],
     .kernarg_segment_size: 8, .kernarg_segment_align: 8, .group_segment_fixed_size: 0,
     .private_segment_fixed_size: 0, .max_flat_workgroup_size: 32, .wavefront_size: 32,
     .sgpr_count: 2, .vgpr_count: 2}"""
_THREADS = 64


def _step(kind: str, x: np.ndarray, table: np.ndarray, n: int) -> np.ndarray:
    if kind == "pointers":
        return _step(
            "branches", _step("arithmetic" if n % 2 else "branches", x, table, n), table, n
        )
    if kind == "branches":
        x = x + (x >> n % 8 & 1) * table[(np.arange(_THREADS) + n) % 256]
    if kind == "loops":
        turns = x & 3
        for turn in range(3):
            x = np.where(turn < turns, x * 3 + table[x >> 24], x)
    return (x ^ x >> 7) * 2654435761 + n


def _kernels(options: Namespace) -> Iterator[tuple[str, int, bytes]]:
    source = (SOURCES / "steps.hip").read_text()
    for kind, (level, counts) in KINDS.items():
        for steps in counts[: {"tiny": 1, "gpu": 2}.get(options.size)]:
            flags = [level, f"-DKIND={kind}", f"-DSTEPS={steps}"]
            yield kind, steps, compile_code_object(source, find_gpu(options.gpu), flags)


def _library(options: Namespace) -> bytes:
    """From assembly, as clang would take minutes."""
    count = 100 if options.size == "tiny" else _LIBRARY_KERNELS
    code = (SOURCES / "library.s").read_text().replace("COUNT", str(count))
    entries = "".join(_METADATA.replace("NAME", f"kernel{n}") for n in range(count))
    metadata = f".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels:{entries}"
    return assemble(f"{code}{metadata}\n.end_amdgpu_metadata\n", find_gpu(_LIBRARY_GPU))


@contextmanager
def _empty_cache() -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, SOFTWAVE_CACHE_DIR=folder),
    ):
        yield Path(folder)


def _time_kernel(options: Namespace, kind: str, steps: int, code: bytes) -> None:
    table = np.random.default_rng(1).integers(0, 1 << 32, 256, np.uint32)
    with _empty_cache():
        device = softwave.Device(options.gpu, backend=options.backend)
        out, given = device.zeros(_THREADS, np.uint32), device.array(table)
        start = CLOCKS[options.clock]()
        device.load(code)["steps"][1, _THREADS](out, given)
        device.synchronize()
        seconds = CLOCKS[options.clock]() - start
    expected = table[:_THREADS]
    for n in range(steps):
        expected = _step(kind, expected, table, n)
    if not np.array_equal(out.numpy(), expected):
        raise WrongResult(f"{steps} steps of {kind} differ from NumPy's")
    gpu = find_gpu(options.gpu)
    length = len(find_code(load_code_object(code, gpu).kernels["steps"], gpu).instructions)
    rate = f"{seconds / length * 2000:.2f} s for each 2,000"
    print(f"{kind:12}{length:6} instructions {seconds:6.2f} s | {rate}", flush=True)


def _time_library(options: Namespace, code: bytes) -> None:
    with _empty_cache() as cache:
        device = softwave.Device(_LIBRARY_GPU, backend=options.backend)
        start = CLOCKS[options.clock]()
        module = device.load(code)
        seconds = CLOCKS[options.clock]() - start
        at_load = len(list(cache.glob(f"{options.backend}/*.sum")))
        module["kernel77"][1, 1](out := device.zeros(1, np.uint32))
        if out.numpy()[0] != 77:
            raise WrongResult("the library's kernel gave a wrong value")
        at_launch = len(list(cache.glob(f"{options.backend}/*.sum")))
    counts = f"{at_load} translated, and {at_launch} after one launch"
    print(f"library     {len(module):6} kernels      {seconds:6.2f} s | {counts}", flush=True)


def measure(options: Namespace) -> None:
    _time_library(options, _library(options))  # first, so that it pays for the imports
    for kernel in _kernels(options):
        _time_kernel(options, *kernel)


def compile_only(options: Namespace) -> None:
    _library(options)
    list(_kernels(options))
