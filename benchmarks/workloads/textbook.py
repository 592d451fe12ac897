"""The kernels of every GPU course."""

import numpy as np
from numpy.random import Generator

from benchmarks.inputs import blocks, floats, sample, zeros
from benchmarks.problem import Problem, workload


@workload(tiny=1000, cpu=10_000_000, gpu=1 << 27)
def vector_add(random: Generator, n: int) -> Problem:
    a, b = floats(random, 2, n)
    return Problem(blocks(n, 256), (256,), [zeros(n), a, b, np.int32(n)], lambda: a + b)


@workload(tiny=1 << 10, cpu=1 << 24, gpu=1 << 27)
def reduction(random: Generator, n: int) -> Problem:
    x = floats(random, n // 256, 256)
    arguments = [zeros(len(x)), x, np.int32(n)]
    return Problem((len(x),), (256,), arguments, lambda: x.sum(1, dtype=np.float64), 1e-5)


def _square_product(random: Generator, n: int, tile: int) -> Problem:
    a, b = floats(random, 2, n, n)
    arguments = [zeros(n, n), a, b, np.int32(n)]
    grid = (n // tile, n // tile)
    return Problem(grid, (16, 16), arguments, lambda: np.float64(a) @ b, 1e-4, flops=2 * n**3)


@workload(tiny=48, cpu=512, cores=1536, gpu=4096)
def sgemm(random: Generator, n: int) -> Problem:
    return _square_product(random, n, 16)


@workload(tiny=128, cpu=512, cores=1536, gpu=4096)
def sgemm_registers(random: Generator, n: int) -> Problem:
    return _square_product(random, n, 64)


@workload(tiny=96, cpu=4000, gpu=12_000)
def transpose(random: Generator, n: int) -> Problem:
    x = floats(random, n, n)
    return Problem((n // 32, n // 32), (32, 8), [zeros(n, n), x, np.int32(n)], lambda: x.T)


@workload(tiny=32, cpu=256, gpu=512)
def stencil(random: Generator, n: int) -> Problem:
    x = floats(random, n, n, n)

    def reference() -> np.ndarray:
        around = sum(np.roll(x, shift, axis) for axis in range(3) for shift in (-1, 1))
        return np.pad((0.4 * x + 0.1 * around)[1:-1, 1:-1, 1:-1], 1)

    arguments = [zeros(n, n, n), x, np.int32(n)]
    return Problem((n // 32, n // 4, n // 2), (32, 4, 2), arguments, reference, 1e-5)


@workload(tiny=50_000, cpu=1 << 24, gpu=1 << 29)
def histogram(random: Generator, n: int) -> Problem:
    data = random.integers(0, 256, n, np.uint8)
    arguments = [zeros(256, dtype=np.uint32), data, np.int32(n)]
    return Problem((n >> 14,), (256,), arguments, lambda: np.bincount(data, minlength=256))


@workload(tiny=1 << 10, cpu=1 << 23, gpu=1 << 27)
def scan(random: Generator, n: int) -> Problem:
    x = random.integers(-1000, 1000, (n // 256, 256), np.int32)
    return Problem((len(x),), (256,), [np.zeros_like(x), x], lambda: x.cumsum(1, np.int32))


@workload(tiny=3, cpu=1 << 13, gpu=1 << 17)
def softmax(random: Generator, rows: int) -> Problem:
    x = 4 * floats(random, rows, 1024)

    def reference() -> np.ndarray:
        powers = np.exp(x)
        return powers / powers.sum(1, keepdims=True)

    return Problem((rows,), (256,), [np.zeros_like(x), x], reference, 1e-5)


@workload(tiny=512, cpu=1 << 13, cores=1 << 15, gpu=132 << 11)
def nbody(random: Generator, n: int) -> Problem:
    bodies, some = random.random((n, 4), np.float32), sample(n, 61)

    def reference() -> np.ndarray:
        offsets = np.float64(bodies[:, :3]) - bodies[some, None, :3]
        pulls = bodies[:, 3] * ((offsets**2).sum(2) + 0.01) ** -1.5
        return np.einsum("ijk,ij->ki", offsets, pulls)

    arguments = [zeros(3, n), bodies, np.int32(n)]
    return Problem((n // 256,), (256,), arguments, reference, 1e-3, np.s_[:, some], 0, 20 * n * n)


@workload(tiny=1000, cpu=500_000, gpu=4_000_000)
def spmv(random: Generator, n: int) -> Problem:
    """Rows of 1 to 31 entries, within 2,000 columns of the diagonal."""
    lengths = random.integers(1, 32, n)
    rows = np.repeat(np.arange(n, dtype=np.int32), lengths)
    columns = (rows + random.integers(-2000, 2000, len(rows), np.int32)) % n
    row_starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    values, x = floats(random, len(rows)), floats(random, n)
    arguments = [zeros(n), row_starts, columns, values, x, np.int32(n)]
    return Problem(
        blocks(n, 256), (256,), arguments, lambda: np.bincount(rows, values * x[columns]), 1e-5
    )


@workload(tiny=64, cpu=1024, cores=4096, gpu=8192)
def mandelbrot(_: Generator, n: int) -> Problem:
    pixel, limit, some = 2.5 / n, 256, sample(n, 61)

    def reference() -> np.ndarray:
        c = (np.arange(n) * pixel - 2) + 1j * (some[:, None] * pixel - 1.25)
        z, counts = np.zeros_like(c), np.zeros(c.shape, int)
        for _ in range(limit):
            inside = np.abs(z) <= 2
            counts += inside
            z = np.where(inside, z * z + c, z)
        return counts

    arguments = [zeros(n, n, dtype=np.int32), np.int32(n), np.float32(pixel), np.int32(limit)]
    # At the set's edge, rounding decides when a point escapes.
    return Problem((n // 32, n // 8), (32, 8), arguments, reference, 0, some, share_wrong=0.01)


@workload(tiny=128, cpu=512, gpu=4096, matrix_cores=True, opencl=False)
def hgemm(random: Generator, n: int) -> Problem:
    a, b = floats(random, 2, n, n).astype(np.float16)
    arguments = [zeros(n, n), a, b, np.int32(n)]
    return Problem(
        (n // 128, n // 64), (256,), arguments, lambda: np.float64(a) @ b.T, 1e-4, flops=2 * n**3
    )
