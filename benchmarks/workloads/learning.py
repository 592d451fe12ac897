"""Machine learning."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from benchmarks.inputs import blocks, floats, integers, row, row_starts, sample, zeros
from benchmarks.problem import Problem, workload


@workload(tiny=3, cpu=10_000, gpu=200_000)
def argmax(random: Generator, n: int) -> Problem:
    logits = floats(random, n, 500)
    arguments = [zeros(n, dtype=np.int32), logits, np.int32(500)]
    return Problem((n,), (128,), arguments, lambda: logits.argmax(1))


@workload(tiny=8, cpu=1 << 13, gpu=1 << 17)
def quantised_matvec(random: Generator, n: int) -> Problem:
    matrix = np.zeros((n, 128), [("scale", "f4"), ("nibbles", "16u1")])
    matrix["scale"] = floats(random, n, 128)
    matrix["nibbles"] = integers(random, 0, 256, n, 128, 16, dtype=np.uint8)
    x, some = np.zeros(128, [("scale", "f4"), ("values", "32i1")]), sample(n, 200)
    x["scale"], x["values"] = floats(random, 128), integers(random, -127, 128, 128, 32)

    def reference() -> np.ndarray:
        nibbles = matrix["nibbles"][some]
        weights = (np.dstack([nibbles & 15, nibbles >> 4]) - 8.0) * matrix["scale"][some, :, None]
        return (weights * x["values"] * x["scale"][:, None]).sum((1, 2))

    arguments = [zeros(n), matrix, x, *np.int32([128, n])]
    return Problem((n // 4,), (128,), arguments, reference, 1e-5, some)


@workload(tiny=10, cpu=8000, gpu=400_000)
def embedding_bag(random: Generator, n: int) -> Problem:
    table, starts, some = floats(random, 10_000, 64), row_starts(random, 1, 40, n), sample(n)
    indices = integers(random, 0, len(table), starts[-1], dtype=np.int64)

    def reference() -> np.ndarray:
        return np.array([table[row(indices, starts, i)].mean(0) for i in some])

    arguments = [zeros(n, 64), table, indices, starts, np.int64(len(table)), *np.int32([64, n])]
    return Problem(blocks(n, 4), (64, 4), arguments, reference, 1e-5, some)


@workload(tiny=1, cpu=256, gpu=8192)
def max_pool(random: Generator, planes: int) -> Problem:
    x, some, total = floats(random, planes, 112, 112), sample(planes, 20), planes * 56 * 56

    def reference() -> np.ndarray:
        padded = np.pad(x[some], [(0, 0), (1, 1), (1, 1)], "edge")
        return sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2].max((3, 4))

    arguments = [zeros(planes, 56, 56), x, *np.int32([112, 56, 3, 2, 1, total])]
    return Problem(blocks(total, 256), (256,), arguments, reference, 0, some)
