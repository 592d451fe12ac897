"""The hand-written vector code of simd.c."""

import ctypes
import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.problem import Problem, Workload
from benchmarks.timing import Loaded, on_host

KERNELS = ("reduction", "sgemm")


@functools.cache
def _library() -> ctypes.CDLL:
    flags = ["-O3", "-march=native", "-mprefer-vector-width=512", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/simd.so"
        command = [sys.executable, "-m", "ziglang", "cc", *flags, source, "-o", library]
        subprocess.run(command, check=True)
        return ctypes.CDLL(library)


def _aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts a cache line, as the others' buffers do."""
    room = np.empty(array.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def load(workload: Workload, problem: Problem, clock: str) -> Loaded:
    *inputs, n = problem.arguments
    function, arrays = _library()[workload.name], list(map(_aligned, inputs))
    return on_host(lambda: function(*(a.ctypes for a in arrays), int(n)), arrays[0].copy, clock)
