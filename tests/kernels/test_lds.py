import numpy as np
import pytest
from numpy.testing import assert_array_equal

import softwave
from tests.kernels.harness import random_integers

VARIANTS = "O3 O1-wave64-avx2 O0 O3-gfx1201-cumode"


@pytest.mark.parametrize("block", [2, 64, 256, 1024])
def test_tree_reduction_adds_in_the_order_written(kernels, block):
    count, groups = 9 * block + 1, 5
    values = np.zeros(groups * 2 * block, np.float32)
    values[:count] = np.random.RandomState(0).normal(size=count)
    sums = np.zeros(groups, np.float32)
    kernels.run("tree_sum", groups, block, sums, values[:count], count, lds_bytes=4 * block)
    expected = values.reshape(groups, -1)
    while expected.shape[1] > 1:
        expected = np.add(*np.hsplit(expected, 2))
    assert_array_equal(sums, expected[:, 0])


def test_lanes_of_a_wave_exchange_without_a_barrier(kernels):
    values, sums = random_integers((20, 128), np.int32, 1000), np.zeros(20, np.int32)
    kernels.run("lockstep_sum", 20, 128, sums, values)
    assert_array_equal(sums, values.sum(axis=1))


def test_tiled_matrix_product_with_ragged_edges(kernels):
    a = random_integers((37, 50), below=64).astype(np.float32)
    b = random_integers((50, 43), below=64, seed=1).astype(np.float32)
    c = np.zeros((37, 43), np.float32)
    kernels.run("tiled_product", (3, 3), (16, 16), c, a, b, 37, 50, 43)
    assert_array_equal(c, a @ b)


@pytest.mark.parametrize("size", [1, 2, 3, 8, 12, 16])
def test_transpose_with_elements_of_each_size(kernels, size):
    matrix, out = random_integers((45, 70, size), np.uint8), np.zeros((70, 45, size), np.uint8)
    kernels.run(f"transpose<{size}>", (3, 2), (32, 8), out, matrix, 45, 70)
    assert_array_equal(out, matrix.swapaxes(0, 1))


def test_barriers_inside_a_called_function(kernels):
    values = random_integers((3, 200), np.int32, 100)
    data = values.copy()
    kernels.run("scan_twice", 3, 200, data, lds_bytes=800)
    assert_array_equal(data, values.cumsum(axis=1).cumsum(axis=1) - values)


def test_bitonic_sort(kernels):
    data = random_integers((3, 512), np.int32)
    expected = np.sort(data)
    kernels.run("bitonic_sort", 3, 512, data, lds_bytes=2048)
    assert_array_equal(data, expected)


def test_static_and_dynamic_parts_fill_all_of_lds(kernels):
    gpu = kernels.gpu
    count = gpu.max_lds_bytes // 4
    values = random_integers((6, count), np.int32)
    data = values.copy()
    kernels.run("reverse", 6, 192, data, count, lds_bytes=gpu.max_lds_bytes - 1024)
    assert_array_equal(data, values[:, ::-1])


def test_waves_that_have_ended_do_not_hold_a_barrier(kernels):
    values = random_integers((4, 1024), np.int32, 1000)
    sums = np.zeros((4, kernels.wave_size), np.int32)
    kernels.run("shrinking_sum", 4, 1024, sums, values, lds_bytes=4096)
    assert_array_equal(sums, values.reshape(4, -1, kernels.wave_size).sum(axis=1))


def test_waves_meet_at_different_barrier_instructions(kernels):
    out = np.zeros(64, np.int32)
    kernels.run("two_roles", 1, 128, out, 9, lds_bytes=512)
    assert_array_equal(out, sum(range(9)) * np.arange(64)[::-1])


def test_barriers_that_count_and_vote(kernels):
    flags = random_integers((4, 150), np.int32, 2)
    flags[1], flags[2], flags[3] = 0, 1, np.arange(150) == 149
    out = np.zeros((4, 150, 3), np.int32)
    kernels.run("group_votes", 4, 150, out, flags)
    expected = np.stack([flags.sum(axis=1), flags.all(axis=1), flags.any(axis=1)], axis=1)
    assert_array_equal(out, np.broadcast_to(expected[:, None], out.shape))


def test_barriers_order_global_memory(kernels):
    expected = random_integers((5, 160), np.int32, 1000)
    data = expected.copy()
    kernels.run("rotate_in_global_memory", 5, 160, data, 11)
    for _ in range(11):
        expected = np.roll(expected, -37, axis=1) + expected % 2
    assert_array_equal(data, expected)


@pytest.fixture
def racing(kernels, backend, variant):
    """For races that a card's waves win, as rocSOLVER's own tests of `potf2` and `stedc` show."""
    if backend != "cpu" or variant.level == "O0":
        pytest.skip("only the CPU back end orders waves, and -O0 hides that an access is to LDS")
    return kernels


def test_waves_read_a_broadcast_before_one_overwrites_it(racing):
    values, sums = random_integers(16, np.int32, 1000), np.zeros(256, np.int32)
    racing.run("replace_pivots", 1, 256, sums, values, 16)
    assert_array_equal(sums, values.sum() + np.tile(values, 16))
    racing.run("reuse_results", 1, 256, sums, values, 16)
    assert_array_equal(sums, values.sum())


def test_waves_read_a_broadcast_whose_address_they_looked_up(racing):
    sums = np.zeros(256, np.int32)
    racing.run("count_through_table", 1, 256, sums, np.int32([5, 2, 3]), 16)
    assert_array_equal(sums, sum(range(16)))


def test_waves_read_a_broadcast_before_a_loop_overwrites_it(racing):
    values, sums = random_integers(16, np.int32, 1000), np.zeros(256, np.int32)
    racing.run("replace_in_loop", 1, 256, sums, values, 16)
    assert_array_equal(sums, np.tile(values, 16))


def test_waves_read_a_broadcast_though_their_time_slice_ends(racing):
    sums = np.zeros(256, np.int32)
    racing.run("count_for_long", 1, 256, sums, 1000)
    assert_array_equal(sums, sum(range(1001)))


def test_the_sanitizer_reports_a_race_that_the_readers_would_win(racing):
    device = softwave.Device(racing.gpu.target, backend="cpu", check=True, shared=False)
    kernel = device.load(racing.code_object)["replace_in_loop"]
    kernel[1, 256](device.zeros(256, np.int32), device.array(np.int32([3, 4])), 2)
    assert [finding.kind for finding in device.findings()] == ["lds-race"]
