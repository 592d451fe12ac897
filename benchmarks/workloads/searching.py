"""Sorting, searching and hashing."""

import re
from functools import reduce

import numpy as np
from numpy.random import Generator

from benchmarks.inputs import (
    blocks,
    floats,
    integers,
    letters,
    row,
    row_starts,
    sample,
    zeros,
)
from benchmarks.problem import Problem, workload


@workload(tiny=2, cpu=1000, gpu=100_000)
def counting_sort(random: Generator, n: int) -> Problem:
    keys, some = integers(random, 0, 250, n, 1024, dtype=np.uint8), sample(n)
    arguments = [zeros(n, 1024, dtype=np.uint8), keys, np.int32(250)]
    return Problem((n,), (256,), arguments, lambda: np.sort(keys[some]), 0, some)


@workload(tiny=300, cpu=100_000, gpu=20_000_000)
def table_lookup(random: Generator, n: int) -> Problem:
    grid = np.unique(np.float32([-1, 1, *floats(random, 50_000)]))
    energies, table, some = floats(random, n), floats(random, len(grid)), sample(n)
    arguments = [zeros(n), energies, grid, table, np.int32(len(grid)), np.int32(n)]
    return Problem(
        blocks(n, 256),
        (256,),
        arguments,
        lambda: np.interp(energies[some], grid, table),
        1e-5,
        some,
    )


@workload(tiny=2000, cpu=500_000, gpu=20_000_000)
def hash_join(random: Generator, n: int) -> Problem:
    """The table is 60% full, and has half of the keys that are looked up."""
    slots = 1 << 17
    universe = slots * 6 // 5
    present = np.uint32(random.permutation(universe)[: universe // 2] + 1)
    hashes = present * np.uint32(0x9E3779B1)
    homes = (hashes ^ hashes >> 15) % slots
    order, rank = homes.argsort(), np.arange(len(present))
    places = np.maximum.accumulate(homes[order] - rank) + rank
    order, places = order[places < slots], places[places < slots]
    keys, rows = zeros(slots, dtype=np.uint32), zeros(slots, dtype=np.int32)
    keys[places], rows[places] = present[order], order
    row_of = np.full(universe + 1, -1, np.int32)
    row_of[present[order]] = order
    probes = integers(random, 1, universe + 1, n, dtype=np.uint32)
    arguments = [zeros(n, dtype=np.int32), probes, keys, rows, np.uint32(slots - 1), np.int32(n)]
    return Problem(blocks(n, 1024), (256,), arguments, lambda: row_of[probes])


@workload(tiny=200, cpu=30_000, gpu=3_000_000)
def word_hash(random: Generator, n: int) -> Problem:
    starts, some = row_starts(random, 10, 120, n), sample(n)
    text = letters(random, 8 * b"etaoinshrdlucmfwypTA    ," + b"#", starts[-1])

    def fingerprint(line: bytes) -> int:
        words = re.findall(b"[a-z]+", line.partition(b"#")[0].lower())
        hashes = (reduce(lambda h, c: (h ^ c) * 16777619 % 2**32, w, 2166136261) for w in words)
        return sum(hashes) % 2**32

    def reference() -> np.ndarray:
        return np.array([fingerprint(row(text, starts, i).tobytes()) for i in some])

    arguments = [zeros(n, dtype=np.uint32), text, starts, np.int32(n)]
    return Problem(blocks(n, 256), (256,), arguments, reference, 0, some)


@workload(tiny=200, cpu=6000, gpu=600_000)
def nearest_neighbours(random: Generator, n: int) -> Problem:
    queries, points, k, some = floats(random, n, 3), floats(random, 400, 3), 8, sample(n)

    def reference() -> np.ndarray:
        return np.sort(np.linalg.norm(queries[some, None] - points, axis=2))[:, :k]

    arguments = [zeros(n, k), queries, points, *np.int32([len(points), k, n])]
    return Problem(blocks(n, 128), (128,), arguments, reference, 1e-5, some)
