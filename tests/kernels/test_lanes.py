import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.kernels.harness import random_integers

VARIANTS = "O3 O3-wave64 O2-gfx1201-wave64-avx2 O0 O3-gfx942"
GROUPS, BLOCK = 2, 128
COUNT = GROUPS * BLOCK


def masks(flags):
    """The ballot of each row."""
    return (flags.astype(np.uint64) << np.arange(flags.shape[-1], dtype=np.uint64)).sum(axis=-1)


@pytest.mark.parametrize(("name", "kind"), [("int", np.int32), ("double", np.float64)])
def test_shuffles_of_every_width(kernels, name, kind):
    values = np.random.RandomState(0).uniform(-1e9, 1e9, COUNT).astype(kind)
    sources, i = random_integers(COUNT, np.int32, 200), np.arange(COUNT)
    for width in (2, 8, 16, kernels.shuffle_width):
        for by in (0, 1, width // 2, width - 1):
            out, place = np.zeros((COUNT, 4), kind), i % width
            kernels.run(f"shuffles<{name}>", GROUPS, BLOCK, out, values, sources, by, width)
            chosen = i - place + sources % width
            up, down = np.where(place >= by, i - by, i), np.where(place + by < width, i + by, i)
            assert_array_equal(out.T, values[[chosen, up, down, i ^ by]], f"{width=} {by=}")


def test_reduction_by_shuffles_adds_in_the_order_written(kernels):
    kernels.need_whole_wave_shuffles()

    def wave_sum(rows):
        while rows.shape[-1] > 1:
            rows = np.add(*np.split(rows, 2, axis=-1))
        return rows[..., 0]

    values, sums = np.zeros(5 * 256, np.float32), np.zeros(5, np.float32)
    values[:1100] = np.random.RandomState(0).normal(size=1100)
    kernels.run("shuffle_sum", 5, 256, sums, values[:1100], 1100)
    assert_array_equal(sums, wave_sum(wave_sum(values.reshape(5, -1, kernels.wave_size))))


def test_votes_count_only_the_lanes_in_the_branch(kernels):
    values = random_integers((8, kernels.wave_size), np.int32, 1 << 20)
    values[1] = np.where(values[1] & 1, values[1] & ~4 | 8, 4)
    values[2] &= ~1
    values[3] = np.arange(kernels.wave_size) == kernels.wave_size - 1
    out = np.zeros((*values.shape, 4), np.uint64)
    kernels.run("votes_in_a_branch", 2, values.size // 2, out, values)
    for got, wave in zip(out, values, strict=True):
        inside = wave & 1 == 1
        assert not got[~inside].any()
        if inside.any():
            present = wave[inside]
            votes = [
                masks(inside & (wave & 2 != 0)),
                any(present & 4),
                all(present & 8),
                present[0],
            ]
            assert got[inside].tolist() == [[*map(int, votes)]] * len(present)


def test_loop_driven_by_ballots(kernels):
    kernels.need_whole_wave_shuffles()
    keys = random_integers(COUNT, np.int32, 9).reshape(-1, kernels.wave_size)
    peers = np.zeros(keys.shape, np.uint64)
    kernels.run("find_peers", GROUPS, BLOCK, peers, keys)
    assert_array_equal(peers, masks(keys[:, :, None] == keys[:, None, :]))


def test_compaction_with_one_atomic_for_each_wave(kernels):
    kernels.need_whole_wave_shuffles()
    values = random_integers(5000, np.int32, 1 << 30)
    out, total = np.zeros_like(values), np.zeros(1, np.int32)
    kernels.run("compact", 50, 101, out, total, values, len(values))
    assert_array_equal(np.sort(out[: total[0]]), np.sort(values[values % 3 == 0]))


def test_wave_reductions_and_scans_of_the_device_library(kernels):
    values = random_integers(COUNT, np.int32, 2000).reshape(-1, kernels.wave_size) - 1000
    out = np.zeros((*values.shape, 4), np.int32)
    kernels.run("library_scans", GROUPS, BLOCK, out, values)
    running = values.cumsum(axis=1)
    expected = (running[:, -1:], values.max(axis=1, keepdims=True), running, running - values)
    assert_array_equal(out, np.stack(np.broadcast_arrays(*expected), axis=-1))


def test_tiles_of_cooperative_groups(kernels):
    values = random_integers((COUNT // 8, 8), np.int32, 1000)
    out = np.zeros_like(values)
    kernels.run("tile_sums", GROUPS, BLOCK, out, values)
    assert_array_equal(out, values.sum(axis=1, keepdims=True) * 8 + np.arange(8))
