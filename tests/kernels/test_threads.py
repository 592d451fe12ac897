"""Lanes that take their own ways through a loop, and then depend on each other."""

import numpy as np
import pytest

import softwave
from tests.kernels.harness import random_integers

VARIANTS = "O3 O3-gfx942"
COUNT = 3 * 1024
STARTS = random_integers(COUNT, below=2000)
BLOCKS = [64, 192, 512, 1024]


def collatz(value: int) -> int:
    steps = 0
    while value > 1:
        value, steps = 3 * value + 1 if value & 1 else value // 2, steps + 1
    return steps


STEPS = np.array([collatz(int(each)) for each in STARTS], np.uint32)


def by_wave(kernels, name, block):
    out = np.zeros(COUNT, np.uint32)
    kernels.run(name, COUNT // block, block, out, STARTS)
    return out.reshape(-1, kernels.wave_size)


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("way", ["through_lds", "through_memory", "by_shuffle"])
def test_lanes_exchange_in_lockstep_after_a_divergent_loop(kernels, way, block):
    got = by_wave(kernels, f"mirror_{way}", block)
    np.testing.assert_array_equal(got, STEPS.reshape(got.shape)[:, ::-1])


@pytest.mark.parametrize("block", BLOCKS[:2])
def test_votes_that_the_source_asks_for_are_the_whole_waves(kernels, block):
    got = by_wave(kernels, "slowest_lane", block)
    expected = STEPS.reshape(got.shape).max(1) + 1000 * (STARTS.reshape(got.shape) & 1).sum(1)
    np.testing.assert_array_equal(got, np.broadcast_to(expected[:, None], got.shape))


@pytest.mark.parametrize("block", [8, 96])
def test_contended_float_atomics_each_see_another_sum(kernels, block):
    sums, wide, out, n = np.zeros(3, np.float32), np.zeros(1), np.zeros(COUNT, np.uint32), 900
    kernels.run("sum_of_steps", COUNT // block, block, sums, wide, out, STARTS, np.int32(n))
    assert (sums.tolist(), wide[0]) == ([n / 3] * 3, STEPS[:n].sum())
    np.testing.assert_array_equal(np.sort(out[:n].reshape(-1, 3), 0).T, [np.arange(n // 3)] * 3)


@pytest.mark.parametrize(
    ("kind", "size"), [("int8", 32), ("int32", 32), ("float32", 16), ("float64", 16)]
)
def test_lanes_insert_into_arrays_of_registers(kernels, kind, size):
    rows = random_integers((150, 40), below=127).astype(kind)
    seen = np.arange(40) < 40 - np.arange(150)[:, None] % 5
    for k in (1, 7, size):
        out = np.zeros((150, k), kind)
        kernels.run(f"least_{kind}", 2, 75, out, rows, np.int32(40), np.int32(k))
        np.testing.assert_array_equal(out, np.sort(np.where(seen, rows, 127))[:, :k])


@pytest.mark.parametrize(("block", "n"), [(8, 21), (96, 131)])
def test_lanes_that_stay_see_what_those_that_left_have_stored(kernels, block, n):
    index, expected = np.arange(192), STARTS[:192].astype(np.uint32)
    sums = expected.copy()
    kernels.run("leave_in_turn", 192 // block, block, sums, STARTS, np.int32(n))
    for turn in range(7):
        expected += expected[index ^ 1] * ((index < n) & (STARTS[:192] % 7 >= turn))
    np.testing.assert_array_equal(sums, expected)


@pytest.mark.parametrize("first", [32, 63])
def test_a_fault_in_half_a_wave_leaves_no_lane_waiting(kernels, first):
    with pytest.raises(softwave.KernelFault):
        kernels.run(
            "fault_between_meetings", 1, 64, np.zeros(64, np.uint32), STARTS, np.int32(first)
        )
