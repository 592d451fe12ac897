"""Runs kernels on PoCL's CPU device, in the Python that has pyopencl.

Each pickle on its input names a method of `Worker` and its arguments. Results go back likewise.
"""

import pickle
import sys
from typing import Any

import numpy as np
import pyopencl as cl

from benchmarks.timing import CLOCKS


class Worker:
    def __init__(self) -> None:
        (platform,) = (p for p in cl.get_platforms() if "Portable" in p.name)
        self._context = cl.Context(platform.get_devices(cl.device_type.CPU)[:1])
        self._queue = cl.CommandQueue(self._context)

    def set_up(self, grid: tuple[int, ...], block: tuple[int, ...], arguments: list[Any]) -> None:
        copied = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self._initial = arguments
        self._arguments = [
            cl.Buffer(self._context, copied, hostbuf=a) if np.ndim(a) else a for a in arguments
        ]
        self._shape = tuple(groups * size for groups, size in zip(grid, block, strict=True)), block
        self._kernels: dict[str, cl.Kernel] = {}

    def clear(self, outputs: int) -> None:
        for position in range(outputs):
            cl.enqueue_copy(self._queue, self._arguments[position], self._initial[position])

    def run(self, source: str, clock: str) -> float:
        if source not in self._kernels:
            program = cl.Program(self._context, source).build("-cl-std=CL3.0")
            (self._kernels[source],) = program.all_kernels()
            self._kernels[source].set_args(*self._arguments)
        start = CLOCKS[clock]()
        cl.enqueue_nd_range_kernel(self._queue, self._kernels[source], *self._shape).wait()
        return CLOCKS[clock]() - start

    def read(self, position: int) -> np.ndarray:
        result = np.empty_like(self._initial[position])
        cl.enqueue_copy(self._queue, result, self._arguments[position])
        return result


def main() -> None:
    worker = Worker()
    while sys.stdin.buffer.peek(1):
        method, *arguments = pickle.load(sys.stdin.buffer)
        try:
            result = getattr(worker, method)(*arguments)
        except cl.Error as error:
            result = RuntimeError(str(error))
        pickle.dump(result, sys.stdout.buffer, protocol=5)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
