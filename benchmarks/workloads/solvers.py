"""Dense and sparse linear algebra."""

import numpy as np
from numpy.random import Generator

from benchmarks.inputs import blocks, doubles, floats, integers, row, sample, zeros
from benchmarks.problem import Problem, workload


@workload(tiny=21, cpu=30_000, gpu=600_000)
def tridiagonal(random: Generator, n: int) -> Problem:
    lower, diagonal, upper, rhs = floats(random, 4, 32, n)
    diagonal += 4
    some = sample(n)

    def reference() -> np.ndarray:
        bands = zip((lower, diagonal, upper), (-1, 0, 1), strict=True)
        matrices = sum(band[:, some].T[..., None] * np.eye(32, k=k) for band, k in bands)
        return np.linalg.solve(matrices, rhs[:, some].T[..., None])[..., 0].T

    arguments = [zeros(32, n), lower, diagonal, upper, rhs, np.int32(n)]
    return Problem(blocks(n, 8), (8,), arguments, reference, 1e-5, np.s_[:, some])


@workload(tiny=5, cpu=60_000, gpu=1_000_000)
def block_inverse(random: Generator, n: int) -> Problem:
    matrices, some = floats(random, n, 4, 4) + 5 * np.eye(4, dtype=np.float32), sample(n)
    arguments = [zeros(n, 4, 4), matrices]
    return Problem((n,), (4, 4), arguments, lambda: np.linalg.inv(matrices[some]), 1e-5, some)


@workload(tiny=300, cpu=30_000, gpu=5_000_000)
def eigenvalues(random: Generator, n: int) -> Problem:
    tensors, some = doubles(random, 6, n), sample(n)

    def reference() -> np.ndarray:
        return np.linalg.eigvalsh(tensors[:, some].T[:, [[0, 3, 4], [3, 1, 5], [4, 5, 2]]]).T

    arguments = [zeros(3, n, dtype=np.float64), tensors, np.int32(n)]
    return Problem(blocks(n, 128), (128,), arguments, reference, 1e-11, np.s_[:, some])


@workload(tiny=32, cpu=1 << 15, gpu=1 << 20)
def pagerank(random: Generator, n: int) -> Problem:
    """The numbers of edges into the vertices have a long tail."""
    lengths = np.minimum(12 * (1 + random.pareto(1.5, n)), 2000).astype(np.uint64)
    offsets, some = np.insert(lengths.cumsum(), 0, 0), sample(n)
    sources = integers(random, 0, n, offsets[-1], dtype=np.uint64)
    ranks, degrees = (floats(random, n) + 1) / n, integers(random, 1, 60, n)

    def reference() -> np.ndarray:
        shares = ranks / degrees
        return 0.15 / n + 0.85 * np.array([shares[row(sources, offsets, i)].sum() for i in some])

    arguments = [zeros(n), offsets, sources, ranks, degrees, np.float32(0.85), np.uint64(n)]
    return Problem((n // 4,), (32, 4), arguments, reference, 1e-5, some)


@workload(tiny=32, cpu=1280, gpu=6144)
def jacobi_residual(random: Generator, n: int) -> Problem:
    u, source = floats(random, 2, n, n)

    def reference() -> np.ndarray:
        inner = (u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1] + source[1:-1, 1:-1]) / 4
        return np.append(np.pad(inner, 1), ((inner - u[1:-1, 1:-1]) ** 2).sum() / n**2)[some]

    arguments, some = [zeros(n, n), zeros(1), u, source, np.int32(n)], sample(n * n + 1)
    return Problem((n // 32, n // 8), (32, 8), arguments, reference, 1e-3, some, outputs=2)
