import math
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import softwave
from tests.kernels.harness import Kernels, random_integers, source_text

VARIANTS = "O3 O3-gfx942-avx2"
SMALL_BLOCKS = [(1, 1), (3, 1), (4, 4), (24, 1)]
GRID = (37, 3)  # so that packs are cut short by the end of each row
GROUPS = GRID[0] * GRID[1]


@pytest.mark.parametrize("block", SMALL_BLOCKS)
def test_each_thread_of_small_workgroups_runs_once(kernels, block):
    threads = block[0] * block[1]
    out, count = np.full(GROUPS * threads + 64, 7, np.int32), GROUPS * threads - 2
    kernels.run("numbers", GRID, block, out, count)
    group, thread = np.divmod(np.arange(len(out)), threads)
    assert_array_equal(out, 7 + (1000 * group + thread) * (np.arange(len(out)) < count))


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("grid", [GRID, (1, GROUPS)])
def test_workgroups_that_return_early(kernels, grid, threads):
    groups, values = 103, random_integers(GROUPS, np.int32, 100)
    out, digests = np.zeros((GROUPS, threads), np.int32), values[:groups]
    kernels.run("by_group", grid, threads, out, values, groups)
    for turn in range(groups % 7):
        digests = 3 * digests + values[turn : turn + groups]
    assert_array_equal(out[:groups], digests[:, None] + np.arange(threads))
    assert not out[groups:].any()


def chains(count):
    """Most are short, and a few are long enough to be left on their own."""
    onward = np.where(np.arange(count) % 53 < 40, 1, -count)
    skips = random_integers(count, np.int32, 3) * 9 + 1
    return np.int32(np.maximum(np.arange(count) - skips * onward, -1) * (onward > 0) - (onward < 0))


@pytest.mark.parametrize("threads", [1, 4, 100])
def test_walks_of_very_different_lengths(kernels, threads):
    following, out = chains(800), np.zeros(800, np.int32)
    kernels.run("chase", 800 // threads, threads, out, following)
    for start, got in enumerate(out):
        hops, at = 0, start
        while following[at] >= 0:
            hops, at = hops + 1, following[at]
        assert got == 1000 * hops + at


@pytest.mark.parametrize("threads", [1, 4, 100])
def test_a_fault_names_its_workgroup_and_its_thread(kernels, backend, threads):
    if backend != "cpu":
        pytest.skip("only the CPU back end tells where a fault was")
    following = np.full(1000, -1, np.int32)
    following[[590, 900, 901, 902]] = 900, 901, 902, 1 << 30
    group, thread = divmod(590, threads)
    with pytest.raises(softwave.MemoryFault) as fault:
        kernels.run("chase", 800 // threads, threads, np.zeros(800, np.int32), following)
    assert re.search(rf"workgroup \({group}, 0, 0\).*work-item {thread};", str(fault.value))


@pytest.mark.parametrize("threads", [1, 8, 100])
def test_private_arrays(kernels, threads):
    values, out = random_integers((400, 70), np.int32), np.zeros(400, np.int32)
    kernels.run("sorted", 400 // threads, threads, out, values, 70)
    assert_array_equal(out, np.sort(values)[np.arange(400), np.arange(400) % 70])


@pytest.mark.parametrize("block", SMALL_BLOCKS)
def test_lds_ballots_and_atomics_in_a_small_workgroup(kernels, block):
    values = random_integers((GROUPS, block[0] * block[1]), np.int32, 1000)
    out, total = np.zeros_like(values), np.zeros(1, np.int32)
    kernels.run("counted", GRID, block, out, total, values)
    assert_array_equal(out, values[:, ::-1] * 100 + (values & 1).sum(1, keepdims=True))
    assert total == values.sum()


def test_nested_divergent_loops(kernels):
    random = np.random.default_rng(0)
    rows = [np.unique(random.integers(0, 150, size)) for size in random.geometric(0.1, 150) - 1]
    starts, out = np.int32([0, *np.cumsum([*map(len, rows)])]), np.zeros(150, np.int32)
    kernels.run("common", 2, 96, out, starts, np.int32(np.concatenate(rows)), 150)
    assert_array_equal(out, [sum(len({*row} & {*rows[each]}) for each in row) for row in rows])


def uneven_starts(count):
    return np.int32([0, *np.cumsum(np.random.default_rng(0).geometric(0.1, count) - 1)])


def test_a_loop_around_a_scan(kernels):
    starts, out = uneven_starts(100), np.zeros(100, np.uint32)
    text = random_integers(starts[-1], np.uint8, 4)
    kernels.run("words", 1, 100, out, text, starts)
    lines = (bytes(line) for line in np.split(text, starts[1:-1]))
    words = (line.removesuffix(b"\0").split(b"\0") if line else [] for line in lines)
    assert_array_equal(out, [sum(map(math.prod, line)) % 2**32 for line in words])


@pytest.mark.parametrize(("name", "size"), [("char, 1", 1), ("int, 2", 8), ("int, 3", 12)])
def test_gathers_for_fewer_and_fewer_lanes(kernels, name, size):
    starts, items = uneven_starts(100), random_integers((4096, size), np.uint8)
    to, out = random_integers(starts[-1], np.int32, 4096), np.zeros((starts[-1], size), np.uint8)
    kernels.run(f"follow<Item<{name}> >", 1, 100, out, items, starts, to)
    assert_array_equal(out, items[to])


@pytest.mark.parametrize("lane", [0, 77])
def test_a_lone_lane_with_stores_and_atomics(kernels, lane):
    values = random_integers((5, 96), np.int32, 1000)
    out, total = np.zeros_like(values), np.zeros(2, np.int32)
    kernels.run("lone_scan", 5, 96, out, total, values, lane, 90)
    expected, running = values.copy(), values[:, lane]
    for at in range(90):
        expected[:, at] = running = running // 2 + values[:, at]
    assert_array_equal(out, expected)
    assert total.sum() == (expected[:, :90] % 5 == 0).sum()


@pytest.mark.parametrize("threads", [8, 32])
def test_lanes_of_a_divergent_loop_exchange_data_in_lockstep(kernels, threads):
    cells, turns = random_integers(threads, np.int32, 1000), np.full(threads, 2, np.int32)
    turns[[2, 3, 4]] = 9, 12, 20
    expected = cells.copy()
    kernels.run("relay", 1, threads, cells, turns)
    for turn in range(turns.max()):
        expected = np.where(turn < turns, np.roll(expected, 1) + turn + 1, expected)
    assert_array_equal(cells, expected)


@pytest.mark.parametrize("missing", [0, 5])
def test_rows_that_are_apart_or_only_just_overlap(kernels, missing):
    lanes, length = np.arange(kernels.wave_size - missing), 9
    span = lanes[-1] * 12 + length
    shifts = [0, 1, 3, 4, 12, span - 1, span]
    layouts = [(12, 1000 + sign * shift, 12) for shift in shifts for sign in (1, -1)]
    layouts += [(pitch, 1000, pitch) for pitch in (1, 8, 9, -8, -9)]
    layouts += [(0, 1000, 9), (9, 1000, 10), (10, 1000, 9), (12, 0, 1), (12, 0, 8), (1, 0, 9)]
    for from_pitch, to, to_pitch in layouts:
        cells, totals = random_integers(3000, np.int32, 100), np.zeros(len(lanes), np.int32)
        expected, sums = cells.copy(), totals.copy()
        layout = 1000, from_pitch, to, to_pitch, length
        kernels.run("running_sums", 1, len(lanes), totals, cells, *map(int, layout))
        for at in range(length):
            sums += expected[1000 + lanes * from_pitch + at]
            expected[to + lanes * to_pitch + at] = sums
        assert_array_equal(cells, expected, str(layout))
        assert_array_equal(totals, sums)


def test_a_store_past_the_last_row_faults(variant, backend):
    if backend != "cpu":
        pytest.skip("only the CPU back end checks addresses")
    kernels = Kernels(variant.device(backend, 1), variant, source_text("widths"))
    totals, cells = np.zeros(128, np.int32), np.zeros(1 << 14, np.int32)
    end = len(cells) + 1024  # an overrun of a page is forgiven
    with pytest.raises(softwave.MemoryFault, match="work-item 127;"):
        kernels.run("running_sums", 1, 128, totals, cells, 0, 9, end - 128 * 9 + 1, 9, 9)


def test_all_lanes_load_before_any_stores(kernels):
    lanes = kernels.wave_size
    cells, places = np.arange(lanes) % 5.0, np.int32(np.roll(np.arange(lanes), 1))
    expected = sum(np.polyval(np.arange(k, k + 6), cells[places]) for k in range(12))
    kernels.run("moments", 1, lanes, cells, places, 6)
    assert_array_equal(cells, expected)


def test_a_fault_in_a_sub_wave_names_its_thread(kernels, backend):
    if backend != "cpu":
        pytest.skip("only the CPU back end tells where a fault was")
    places = np.zeros(kernels.wave_size, np.int32)
    places[-3] = 1 << 30
    with pytest.raises(softwave.MemoryFault, match=f"work-item {len(places) - 3};"):
        kernels.run("moments", 1, len(places), np.zeros(64), places, 6)


def test_a_lone_lanes_wide_load_faults_where_it_crosses_into_the_next_page(kernels, backend):
    if backend != "cpu":
        pytest.skip("only the CPU back end tells where a fault was")
    words, out = kernels.device.zeros(1 << 14, np.uint32), np.zeros(1, np.uint32)
    with pytest.raises(softwave.MemoryFault) as fault:
        kernels.run("lone_lines", 1, 32, out, words[8:], 1 << 20)
    assert int(re.search(r"0x[0-9a-f]{9,}", str(fault.value))[0], 16) % 4096 == 4096 - 32
