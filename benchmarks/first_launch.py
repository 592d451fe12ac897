"""What an empty cache costs: the wait for a first launch, and a whole run as its tier changes."""

import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from math import inf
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
_ROOT = Path(__file__).parent.parent
# Each kind with clang's flag, unless it is assembly, and the steps that make some 2,000, 10,000 and
# 50,000 instructions. Clang stops inlining printf before it gets that far.
KINDS = {
    "arithmetic": ("", (500, 2500, 12_495)),
    "branches": ("", (133, 666, 3332)),
    "loops": ("", (95, 476, 2380)),
    "barriers": ("", (153, 769, 3844)),
    "prints": ("-O3", (1, 6)),
    "pointers": ("-O0", (1, 10, 82)),
}
# The work in a whole run. In a medium one, the baseline tier takes about as long as optimising.
_WORKGROUP_ROUNDS = {
    "cpu": {"short": 1, "medium": 8000, "long": 100_000},
    "cuda": {"short": 1, "medium": 400_000, "long": 8_000_000},
}
_WORKGROUPS = {"cpu": (1, 400), "cuda": (4000, 400_000)}
_LIBRARY_KERNELS, _GPU = 10_000, "gfx1151"
_METADATA = """
  - {.name: NAME, .symbol: NAME.kd, .args: [{.offset: 0, .size: 8, .value_kind: global_buffer}],
     .kernarg_segment_size: 8, .kernarg_segment_align: 8, .group_segment_fixed_size: 0,
     .private_segment_fixed_size: 0, .max_flat_workgroup_size: 32, .wavefront_size: 32,
     .sgpr_count: 2, .vgpr_count: 2}"""
_THREADS = 64
_TABLE = np.random.default_rng(1).integers(0, 1 << 32, 256, np.uint32)


def _step(kind: str, x: np.ndarray, table: np.ndarray, n: int) -> np.ndarray:
    if kind == "pointers":
        return _step(
            "branches", _step("arithmetic" if n % 2 else "branches", x, table, n), table, n
        )
    if kind == "branches":
        x = x + (x >> n % 8 & 1) * table[(np.arange(_THREADS) + n) % 256]
    if kind == "barriers":
        x = x + x[np.arange(_THREADS) ^ n % 64]
    if kind == "loops":
        turns = x & 3
        for turn in range(3):
            x = np.where(turn < turns, x * 3 + table[x >> 24], x)
    return (x ^ x >> 7) * 2654435761 + n


def _build(kind: str, steps: int) -> bytes:
    if level := KINDS[kind][0]:
        flags = [level, f"-DKIND={kind}", f"-DSTEPS={steps}"]
        return compile_code_object((SOURCES / "steps.hip").read_text(), find_gpu(_GPU), flags)
    source = (SOURCES / "steps.s").read_text()
    return assemble(source.replace("KIND", kind).replace("STEPS", str(steps)), find_gpu(_GPU))


def _kernels(options: Namespace) -> Iterator[tuple[str, int, bytes]]:
    for kind, (_, counts) in KINDS.items():
        for steps in counts[: {"tiny": 1, "gpu": 2}.get(options.size)]:
            yield kind, steps, _build(kind, steps)


def _library(options: Namespace) -> bytes:
    """From assembly, as clang would take minutes."""
    count = 100 if options.size == "tiny" else _LIBRARY_KERNELS
    code = (SOURCES / "library.s").read_text().replace("COUNT", str(count))
    entries = "".join(_METADATA.replace("NAME", f"kernel{n}") for n in range(count))
    metadata = f".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels:{entries}"
    return assemble(f"{code}{metadata}\n.end_amdgpu_metadata\n", find_gpu(_GPU))


@contextmanager
def _empty_cache() -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, SOFTWAVE_CACHE_DIR=folder, CUDA_CACHE_PATH=f"{folder}/driver"),
    ):
        yield Path(folder)


def _launch(device: softwave.Device, code: bytes, groups: int, rounds: int) -> np.ndarray:
    device.stack_bytes = 16 << 10  # for the longest kernel at -O0
    out = device.zeros(groups * _THREADS, np.uint32)
    device.load(code)["steps"][groups, _THREADS](out, device.array(_TABLE), np.uint32(rounds))
    return out.numpy()


def _time_kernel(options: Namespace, kind: str, steps: int, code: bytes) -> None:
    with _empty_cache():
        device = softwave.Device(_GPU, backend=options.backend)
        start = CLOCKS[options.clock]()
        out = _launch(device, code, 1, 1)
        seconds = CLOCKS[options.clock]() - start
    expected = _TABLE[:_THREADS]
    for n in range(steps):
        expected = _step(kind, expected, _TABLE, n)
    if not np.array_equal(out, expected):
        raise WrongResult(f"{steps} steps of {kind} differ from NumPy's")
    print(f"{kind:12}{_length(code):6} instructions {seconds:6.2f} s", flush=True)


def _length(code: bytes) -> int:
    gpu = find_gpu(_GPU)
    return len(find_code(load_code_object(code, gpu).kernels["steps"], gpu).instructions)


def _run_program(
    code: bytes, backend: str, tier: str, groups: int, rounds: int, limit: float | None = None
) -> tuple[float, bytes]:
    """Returns the seconds that a new process takes with an empty cache, and its result."""
    command = [sys.executable, "-m", __spec__.name, backend, str(groups), str(rounds)]
    with _empty_cache(), mock.patch.dict(os.environ, SOFTWAVE_HOST_TIER=tier):
        start = time.perf_counter()
        try:
            result = subprocess.check_output(command, input=code, timeout=limit, cwd=_ROOT)
        except subprocess.TimeoutExpired:
            return inf, b""
        return time.perf_counter() - start, result


def _time_run(backend: str, kind: str, code: bytes, name: str, groups: int) -> None:
    """Sets a whole run against the better tier. The baseline is stopped once it has lost."""
    rounds = max(_WORKGROUP_ROUNDS[backend][name] // groups, 1)
    optimised, expected = _run_program(code, backend, "optimised", groups, rounds)
    baseline, _ = _run_program(code, backend, "quick", groups, rounds, limit=optimised)
    auto, result = _run_program(code, backend, "auto", groups, rounds)
    if result != expected:
        raise WrongResult(f"{kind} gives other results when the tier changes")
    case = f"{kind:12}{_length(code):6} instructions, {name:6} run of {groups:6} workgroups"
    forced = f"baseline {baseline:5.2f} s, optimised {optimised:5.2f} s"
    ratio = auto / min(baseline, optimised)
    print(f"{case} {auto:6.2f} s | {forced} | ratio {ratio:.2f}", flush=True)


def _time_library(options: Namespace, code: bytes) -> None:
    with _empty_cache() as cache:
        device = softwave.Device(_GPU, backend=options.backend)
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
    if options.size != "tiny":
        backend = options.backend
        for kind, (_, counts) in KINDS.items():
            code = _build(kind, counts[backend == "cuda"])  # the shortest that has two tiers
            for name, groups in product(_WORKGROUP_ROUNDS[backend], _WORKGROUPS[backend]):
                _time_run(backend, kind, code, name, groups)


def compile_only(options: Namespace) -> None:
    _library(options)
    list(_kernels(options))


if __name__ == "__main__":  # as one of the whole runs
    device = softwave.Device(_GPU, backend=sys.argv[1])
    sys.stdout.buffer.write(_launch(device, sys.stdin.buffer.read(), *map(int, sys.argv[2:])).data)
