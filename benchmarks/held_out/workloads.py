"""The inputs of each kernel in this folder's kernels/, and NumPy's answer."""

import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from benchmarks.inputs import (
    blocks,
    doubles,
    floats,
    integers,
    letters,
    row,
    row_starts,
    sample,
    zeros,
)
from benchmarks.problem import Problem, workload


@workload(tiny=5, cpu=10_000, gpu=400_000)
def alignment(random: Generator, n: int) -> Problem:
    first, second = integers(random, 0, 20, 2, n, 16, dtype=np.uint8)
    substitution, gap, some = integers(random, -4, 9, 20, 20), 3, sample(n)

    def reference() -> np.ndarray:
        table = -gap * np.indices((17, 17, len(some)))[:2].sum(0)
        for i, j in np.ndindex(16, 16):
            matched = table[i, j] + substitution[first[some, i], second[some, j]]
            skipped = np.maximum(table[i, j + 1], table[i + 1, j]) - gap
            table[i + 1, j + 1] = np.maximum(matched, skipped)
        return table[16, 16]

    arguments = [zeros(n, dtype=np.int32), first, second, substitution, np.int32(gap)]
    return Problem((n,), (16,), arguments, reference, 0, some)


@workload(tiny=2, cpu=1000, gpu=50_000)
def cholesky(random: Generator, n: int) -> Problem:
    x, some = floats(random, n, 24, 24), sample(n)
    matrices = x + x.transpose(0, 2, 1) + 30 * np.eye(24, dtype=np.float32)
    arguments = [zeros(n, 24, 24), matrices, np.int32(24)]
    return Problem((n,), (64,), arguments, lambda: np.linalg.cholesky(matrices[some]), 1e-5, some)


@workload(tiny=200, cpu=12_000, gpu=2_000_000)
def decision_forest(random: Generator, n: int) -> Problem:
    """Trees of 3 to 9 levels."""
    trees, features, size = 16, 12, 1023
    nodes = np.zeros(trees * size, "i4,f4,i4,i4")
    feature, value, left, right = (nodes[name] for name in nodes.dtype.names)
    place = np.arange(len(nodes)) % size
    is_leaf = (place >= size // 2) | ((place >= 7) & (random.random(len(nodes)) < 0.2))
    feature[:] = np.where(is_leaf, -1, integers(random, 0, features, len(nodes)))
    value[:] = floats(random, len(nodes)) / 2
    left[:] = np.arange(len(nodes)) + place + 1
    right[:] = left + 1
    samples, roots, some = floats(random, n, features), np.int32(range(trees)) * size, sample(n)

    def reference() -> np.ndarray:
        at = np.tile(roots, (len(some), 1))
        while not is_leaf[at].all():
            child = np.where(samples[some[:, None], feature[at]] < value[at], left[at], right[at])
            at = np.where(is_leaf[at], at, child)
        return value[at].mean(1)

    arguments = [zeros(n), samples, nodes, roots, *np.int32([trees, features, n])]
    return Problem(blocks(n, 128), (128,), arguments, reference, 1e-5, some)


@workload(tiny=32, cpu=768, gpu=3072)
def lattice_boltzmann(random: Generator, n: int) -> Problem:
    cells, solid = floats(random, n, n, 9) / 20 + 0.1, np.uint8(floats(random, n, n) > 0.96)
    omega, rows = np.float32(1.7), sample(n, 30)

    def reference() -> np.ndarray:
        q = np.arange(9)
        cx, cy = q % 3 - 1, q // 3 - 1
        f = np.float64(cells[(rows[:, None, None] - cy) % n, (np.arange(n)[:, None] - cx) % n, q])
        density = f.sum(2, keepdims=True)
        ux, uy = (f @ c[:, None] / density for c in (cx, cy))
        along, weights = cx * ux + cy * uy, np.outer([1, 4, 1], [1, 4, 1]).ravel() / 36
        settled = weights * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2))
        return np.where(solid[rows, :, None], f[..., ::-1], f + omega * (settled - f))

    arguments = [zeros(n, n, 9), cells, solid, omega, np.int32(n)]
    return Problem((n // 32, n // 4), (32, 4), arguments, reference, 1e-5, rows)


@workload(tiny=6, cpu=36, gpu=128)
def lennard_jones(random: Generator, side: int) -> Problem:
    """Atoms near the points of a cubic lattice, with 18 to 26 neighbours each."""
    n, cutoff, shift = side**3, 1.9, 0.01
    lattice = np.indices((side,) * 3).reshape(3, n).T
    positions = 1.1 * np.ascontiguousarray(lattice) + doubles(random, n, 3) / 10
    steps = np.delete(np.indices((3, 3, 3)).reshape(3, 27).T - 1, 13, 0) @ [side**2, side, 1]
    neighbours = (np.int32(steps)[:, None] + np.arange(n, dtype=np.int32)) % n
    counts, some = integers(random, 18, 27, n), sample(n)

    def reference() -> np.ndarray:
        offsets = positions[some] - positions[neighbours[:, some]]
        r = np.linalg.norm(offsets, axis=2)
        counted = (np.arange(26)[:, None] < counts[some]) & (r < cutoff)
        return np.einsum("kid,ki->id", offsets, counted * (48 / r**14 - 24 / r**8 - shift / r))

    arguments = [zeros(n, 3, dtype=np.float64), positions, counts, neighbours]
    arguments += [np.float64(cutoff), np.float64(shift), np.int32(n)]
    return Problem(blocks(n, 128), (128,), arguments, reference, 1e-11, some)


@workload(tiny=300, cpu=12_000, gpu=3_000_000)
def haversine(random: Generator, n: int) -> Problem:
    places, sites = doubles(random, 2, n) * [[1.5], [3]], doubles(random, 8, 2) * [1.5, 3]
    some = sample(n)

    def reference() -> np.ndarray:
        (north, east), (site_north, site_east) = places[:, some], sites.T[..., None]
        across = np.cos(north) * np.cos(site_north) * np.cos(east - site_east)
        return 6371 * np.arccos(np.sin(north) * np.sin(site_north) + across)

    arguments = [zeros(8, n, dtype=np.float64), *places, sites, *np.int32([8, n])]
    return Problem(blocks(n, 256), (256,), arguments, reference, 1e-10, np.s_[:, some])


@workload(tiny=300, cpu=5000, gpu=2_000_000)
def monte_carlo(random: Generator, n: int) -> Problem:
    seeds, some = integers(random, 0, 1 << 64, n, dtype=np.uint64), sample(n)
    drift, volatility, steps = 0.001, 0.04, 24

    def reference() -> np.ndarray:
        states = [seeds[some]]
        for _ in range(2 * steps):
            states.append(states[-1] * 6364136223846793005 + 1442695040888963407)
        uniform = ((np.stack(states[1:]) >> 11) + 0.5) / 2**53
        normal = np.sqrt(-2 * np.log(uniform[::2])) * np.cos(2 * np.pi * uniform[1::2])
        return np.maximum(np.exp((drift + volatility * normal).cumsum(0)).mean(0) - 0.95, 0)

    arguments = [zeros(n, dtype=np.float64), seeds, *np.float64([drift, volatility])]
    arguments += [np.int32(steps), np.int32(n)]
    return Problem(blocks(n, 128), (128,), arguments, reference, 1e-11, some)


@workload(tiny=200, cpu=12_000, gpu=1_000_000)
def motif_search(random: Generator, n: int) -> Problem:
    starts, some = row_starts(random, 20, 100, n), sample(n)
    reads, motifs = letters(random, b"ACGT", starts[-1]), [b"GATC", b"TATAAT", b"CCG", b"AGGAGG"]

    def reference() -> np.ndarray:
        pattern = re.compile(b"(?=%b)" % b"|".join(motifs))
        return np.array([len(pattern.findall(row(reads, starts, i).tobytes())) for i in some])

    table = np.array(motifs, "S8").view(np.int8)
    arguments = [zeros(n, dtype=np.int32), reads, starts, table, *np.int32([len(motifs), n])]
    return Problem(blocks(n, 128), (128,), arguments, reference, 0, some)


@workload(tiny=200, cpu=25_000, gpu=2_000_000)
def edit_distance(random: Generator, n: int) -> Problem:
    starts, some = row_starts(random, 3, 24, n + 1), sample(n, 300)
    text = letters(random, b"etaoinsh", starts[-1])

    def distance(a: np.ndarray, b: np.ndarray) -> int:
        costs = steps = np.arange(len(b) + 1)
        for letter in a:
            costs = np.append(costs[0] + 1, np.minimum(costs[1:] + 1, costs[:-1] + (b != letter)))
            costs = np.minimum.accumulate(costs - steps) + steps
        return costs[-1]

    def reference() -> np.ndarray:
        return np.array([distance(row(text, starts, i), row(text, starts, i + 1)) for i in some])

    arguments = [zeros(n, dtype=np.int32), text, starts, np.int32(n)]
    return Problem(blocks(n, 64), (64,), arguments, reference, 0, some)


@workload(tiny=32, cpu=1 << 15, gpu=1 << 19)
def spmv_wave(random: Generator, n: int) -> Problem:
    starts, some = np.int64(row_starts(random, 5, 150, n)), sample(n)
    columns = integers(random, 0, n, starts[-1], dtype=np.int64)
    values, x = doubles(random, starts[-1]), doubles(random, n)

    def reference() -> np.ndarray:
        return np.array([row(values, starts, i) @ x[row(columns, starts, i)] for i in some])

    arguments = [zeros(n, dtype=np.float64), starts, columns, values, x, np.int64(n)]
    return Problem((n // 16,), (256,), arguments, reference, 1e-12, some)


@workload(tiny=3, cpu=4000, gpu=100_000)
def layer_norm(random: Generator, n: int) -> Problem:
    x, (gain, bias), some = floats(random, n, 768), floats(random, 2, 768), sample(n)

    def reference() -> np.ndarray:
        centred = x[some] - x[some].mean(1, np.float64, keepdims=True)
        return centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5) * gain + bias

    arguments = [zeros(n, 768), x, gain, bias, np.int32(768)]
    return Problem((n,), (128,), arguments, reference, 1e-5, some)


@workload(tiny=500, cpu=400_000, gpu=6_000_000)
def bfs_step(random: Generator, n: int) -> Problem:
    """A quarter of the vertices are in the frontier, and a quarter unvisited."""
    levels, offsets = integers(random, -1, 3, n), row_starts(random, 1, 16, n)
    targets = random.integers(0, n, offsets[-1], np.int32)

    def reference() -> np.ndarray:
        degrees, frontier = np.diff(offsets), levels == 2
        sources = np.repeat(np.int32(np.flatnonzero(frontier)), degrees[frontier])
        parents = zeros(n, dtype=np.int32)
        np.maximum.at(parents, targets[np.repeat(frontier, degrees)], sources + 1)
        return parents * (levels < 0)

    arguments = [zeros(n, dtype=np.int32), levels, offsets, targets, *np.int32([2, n])]
    return Problem(blocks(n, 256), (256,), arguments, reference)


@workload(tiny=300, cpu=50_000, gpu=4_000_000)
def reaction_rates(random: Generator, n: int) -> Problem:
    temperatures, species, some = floats(random, n) + 2, floats(random, 8, n) + 1, sample(n)
    reactions = np.zeros(30, [("constants", "3f4"), ("species", "2i4")])
    reactions["constants"] = floats(random, 30, 3) + 1
    reactions["species"] = integers(random, 0, 8, 30, 2)

    def reference() -> np.ndarray:
        factor, activation, heat = np.float64(reactions["constants"]).T[..., None]
        amounts = species[:, some][reactions["species"]].prod(1)
        return (heat * factor * np.exp(-activation / temperatures[some]) * amounts).sum(0)

    arguments = [zeros(n), temperatures, species, reactions, *np.int32([30, n])]
    return Problem(blocks(n, 256), (256,), arguments, reference, 1e-5, some)


@workload(tiny=16, cpu=192, gpu=2048)
def ray_march(random: Generator, n: int) -> Problem:
    spheres, rows = floats(random, 6, 4), sample(n, 16)
    spheres[:, 3] = 0.4

    def reference() -> np.ndarray:
        u, v = (np.stack(np.meshgrid(np.arange(n), rows)) + 0.5) / n - 0.5
        directions = np.dstack([u, v, np.ones_like(u)]) / np.sqrt(u * u + v * v + 1)[..., None]
        depths = np.zeros_like(u)
        for _ in range(48):
            p = directions * depths[..., None] - [0, 0, 4]
            gaps = np.linalg.norm(p[:, :, None] - spheres[:, :3], axis=3) - spheres[:, 3]
            free = np.minimum(gaps.min(2), p[..., 1] + 1)
            depths += free * ((free >= 1e-3) & (depths < 10))
        return np.minimum(depths, 10)

    arguments = [zeros(n, n), spheres, *np.int32([len(spheres), n])]
    return Problem((n // 16, n // 8), (16, 8), arguments, reference, 1e-3, rows)


@workload(tiny=10, cpu=84, gpu=1000)
def convolution(random: Generator, n: int) -> Problem:
    x, weights, bias = floats(random, 16, n, n), floats(random, 12, 16, 3, 3), floats(random, 12)
    rows = sample(n, 20)

    def reference() -> np.ndarray:
        windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
        sums = np.einsum("cyxij,fcij->fyx", windows[:, rows], np.float64(weights), optimize=True)
        return np.maximum(sums + bias[:, None, None], 0)

    arguments, grid = [zeros(12, n, n), x, weights, bias, *np.int32([16, n])], blocks(n, 16)
    return Problem((*grid, *grid, 12), (16, 16, 1), arguments, reference, 1e-5, np.s_[:, rows])


@workload(tiny=2, cpu=400, gpu=40_000)
def bitonic_sort(random: Generator, n: int) -> Problem:
    keys, some = integers(random, 0, 1 << 32, n, 512, dtype=np.uint32), sample(n)
    arguments = [zeros(n, 512, dtype=np.uint32), keys]
    return Problem((n,), (256,), arguments, lambda: np.sort(keys[some]), 0, some)
