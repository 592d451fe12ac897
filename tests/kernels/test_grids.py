from math import prod

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.kernels.harness import random_integers

VARIANTS = "O3 O1-gfx1030-wave64-avx2 O3-gfx1201"
FLAGS = ("-fno-offload-uniform-block",)
TRIPLES = [(name, "u4", 3) for name in ("thread", "block", "block_size")]
SEEN = np.dtype([("visits", "u4"), *TRIPLES, ("lane", "u4"), ("live_lanes", "u4")])


def launch_threads(kernels, name, extent, block, *arguments):
    """The Python API counts whole blocks; HSA and hipExtModuleLaunchKernel count threads."""
    kernel = kernels.module[name]
    command = kernel._function.launch_workitems(extent, block, kernel._signature.pack(arguments))
    kernel._context.stream.submit(command)


def check_identities(kernels, extent, block):
    out = kernels.device.zeros(prod(extent) + 64, SEEN)
    sizes = (np.array(each, np.uint32) for each in (block, extent))
    launch_threads(kernels, "identify", extent, block, out, *sizes)
    seen, beyond = np.split(out.numpy(), [prod(extent)])

    position = np.indices(extent[::-1]).reshape(3, -1)[::-1].T
    group, thread = np.divmod(position, block)
    size = np.minimum(block, extent - group * block)
    flat = (thread[:, 2] * size[:, 1] + thread[:, 1]) * size[:, 0] + thread[:, 0]
    lane = flat % kernels.wave_size
    assert_array_equal(seen["visits"], 1)
    assert_array_equal(beyond["visits"], 0)
    assert_array_equal(seen["thread"], thread)
    assert_array_equal(seen["block"], group)
    assert_array_equal(seen["block_size"], size)
    assert_array_equal(seen["lane"], lane)
    rest = size.prod(axis=1) - (flat - lane)
    assert_array_equal(seen["live_lanes"], np.minimum(kernels.wave_size, rest))


@pytest.mark.parametrize(
    ("grid", "block"),
    [
        ((5, 1, 1), (1, 1, 1)),
        ((3, 1, 1), (65, 1, 1)),
        ((2, 1, 1), (1024, 1, 1)),
        ((3, 4, 1), (16, 16, 1)),
        ((2, 3, 4), (5, 3, 7)),
        ((1, 2, 1), (1, 1024, 1)),
        ((1, 1, 2), (1, 1, 1024)),
    ],
    ids=str,
)
def test_every_thread_runs_once_and_knows_its_place(kernels, grid, block):
    check_identities(kernels, tuple(g * b for g, b in zip(grid, block, strict=True)), block)


@pytest.mark.parametrize(
    ("extent", "block"),
    [((1000, 1, 1), (256, 1, 1)), ((37, 21, 1), (32, 8, 1)), ((11, 7, 5), (8, 4, 4))],
    ids=str,
)
def test_last_groups_may_be_partial(kernels, extent, block):
    check_identities(kernels, extent, block)


def test_barrier_counts_only_the_waves_of_a_partial_group(kernels):
    out = kernels.device.zeros(4, np.uint32)
    launch_threads(kernels, "census", (70, 11, 1), (64, 8, 1), out)
    assert out.numpy().tolist() == [64 * 8, 6 * 8, 64 * 3, 6 * 3]


@pytest.mark.parametrize(
    "grid", [(70001, 1, 1), (1, 65536, 1), (1, 1, 65536), (17, 19, 23)], ids=str
)
def test_long_grids(kernels, grid):
    visits, sizes = np.zeros(prod(grid), np.uint32), np.zeros(4, np.uint32)
    kernels.run("count_groups", grid, 2, visits, sizes)
    assert_array_equal(visits, 1)
    assert sizes.tolist() == [*grid, kernels.wave_size]


def test_arguments_of_every_size_and_a_table_indexed_by_lane(kernels):
    layout = np.dtype([("tag", "i1"), ("scale", "f8"), ("entries", "i2", 1000)], align=True)
    entries = random_integers(1000, np.int16)
    table = np.array((-9, 0.25, entries), layout)[()]
    scalars, out = [-3, 1e100, -30000, True, -(1 << 40), 2.5], np.zeros(200)
    kernels.run("mixed_arguments", 1, 200, out, *scalars, table, 250)
    assert out[:7].tolist() == [*scalars, -9]
    assert_array_equal(out[7:], entries[np.arange(7, 200) * 7 % 1000] * 0.25 + 250)
