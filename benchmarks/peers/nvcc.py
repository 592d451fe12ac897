"""The same source, compiled by nvcc and launched through NVIDIA's driver."""

import functools
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver

from benchmarks.problem import Problem, Workload
from benchmarks.timing import CARD_BATCH, Loaded

_HEADER = Path(__file__).with_name("hip_in_cuda.h")


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{function.__name__}: {status.name}")
    return results[0] if results else None


@functools.cache
def compile_kernel(path: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        flags = ["-O3", "-arch=native", "-cubin", "-x", "cu", "-include", _HEADER]
        subprocess.run(["nvcc", *flags, path, "-o", cubin], check=True)
        return cubin.read_bytes()


@contextmanager
def load(workload: Workload, problem: Problem) -> Iterator[Loaded]:
    _call(driver.cuInit, 0)
    context = _call(driver.cuDevicePrimaryCtxRetain, _call(driver.cuDeviceGet, 0))
    _call(driver.cuCtxSetCurrent, context)
    module = _call(driver.cuModuleLoadData, compile_kernel(workload.path))
    function = _call(driver.cuModuleGetFunction, module, workload.name.encode())
    start, end = (_call(driver.cuEventCreate, 0) for _ in range(2))
    with ExitStack() as cleanup:

        def upload(array: np.ndarray) -> np.uint64:
            address = _call(driver.cuMemAlloc, array.nbytes)
            cleanup.callback(driver.cuMemFree, address)
            _call(driver.cuMemcpyHtoD, address, array.ctypes.data, array.nbytes)
            return np.uint64(int(address))

        values = [np.array(upload(a) if np.ndim(a) else a) for a in problem.arguments]
        pointers = np.array([value.ctypes.data for value in values], np.uint64)
        grid, block = problem.shape

        def launch() -> None:
            _call(driver.cuLaunchKernel, function, *grid, *block, 0, 0, pointers.ctypes.data, 0)

        def run() -> float:
            launch()  # keeps the card busy while the rest is queued
            _call(driver.cuEventRecord, start, 0)
            for _ in range(CARD_BATCH):
                launch()
            _call(driver.cuEventRecord, end, 0)
            _call(driver.cuEventSynchronize, end)
            return _call(driver.cuEventElapsedTime, start, end) / 1e3 / CARD_BATCH

        def read(position: int) -> np.ndarray:
            result = np.empty_like(problem.arguments[position])
            _call(driver.cuMemcpyDtoH, result.ctypes.data, int(values[position]), result.nbytes)
            return result

        yield Loaded(run, lambda: problem.output(read), launch)
