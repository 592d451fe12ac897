import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.kernels.harness import random_integers

VARIANTS = "O3 O0-gfx942-avx2"
COUNT = 150


@pytest.fixture(autouse=True)
def _roomy_stack(device):
    device.stack_bytes = 16384


def test_recursion_whose_shape_differs_by_lane(kernels):
    ns = random_integers(COUNT, np.int32, 11)
    ks = random_integers(COUNT, np.int32, 100, seed=1) % (ns + 1)
    assert kernels.map("binomials", np.int32, ns, ks).tolist() == [*map(math.comb, ns, ks)]


def test_mutual_recursion(kernels):
    @functools.cache
    def term(female, n):
        return n - term(not female, term(female, n - 1)) if n else int(female)

    ns = random_integers(COUNT, np.int32, 14)
    expected = [term(i % 3 != 0, n) for i, n in enumerate(ns.tolist())]
    assert kernels.map("hofstadter", np.int32, ns).tolist() == expected


def test_frames_reach_their_callers_arrays(kernels):
    def descend(above, depth):
        own = [(above[(k + depth) % 4] * 3 + k) % 2**32 for k in range(4)]
        return (descend(own, depth - 1) if depth else 0) ^ own[depth % 4]

    depths = random_integers(COUNT, np.int32, 100)
    expected = [descend([i, 1, 2, 3], depth) for i, depth in enumerate(depths.tolist())]
    assert kernels.map("deep_frames", np.uint32, depths).tolist() == expected


def test_barriers_inside_a_recursion(kernels):
    data = random_integers((3, 256), np.int32, 1000)
    totals = data.sum(axis=1) + sum(2**level for level in range(1, 9))
    kernels.run("recursion_with_barriers", 3, 256, data)
    assert_array_equal(data, np.repeat(totals[:, None], 256, axis=1))


def test_each_lane_calls_through_its_own_pointer(kernels):
    a, b = random_integers((2, COUNT), np.int32, 5000) + 1
    choices = random_integers(COUNT, np.int32, 4, seed=1)
    expected = np.choose(choices, [a + b, a // b, np.gcd(a, b), b // a])
    assert_array_equal(kernels.map("from_table", np.int32, choices, a, b), expected)


def test_function_pointer_that_passed_through_the_host(kernels):
    pointer, (a, b) = np.zeros(1, np.uint64), random_integers((2, COUNT), np.int32)
    kernels.run("publish", 1, 1, pointer)
    assert_array_equal(kernels.map("from_argument", np.int32, a, b, pointer[0]), np.maximum(a, b))


def descriptions(sizes):
    return np.where(sizes % 2, sizes * sizes * 10 + 4, (3 * sizes + sizes % 5) * 10)


def test_virtual_functions_of_objects_on_the_stack(kernels):
    sizes = random_integers(COUNT, np.int32, 1000)
    assert_array_equal(kernels.map("local_shapes", np.int32, sizes), descriptions(sizes))


def test_virtual_functions_of_objects_that_another_kernel_made(kernels):
    sizes = random_integers(COUNT, np.int32, 1000)
    space = kernels.device.empty(COUNT * 32, np.uint8)
    shapes = kernels.map("make_shapes", np.uint64, sizes, space)
    assert_array_equal(kernels.map("use_shapes", np.int32, shapes), descriptions(sizes))


def test_arguments_and_results_on_the_stack(kernels):
    rows = random_integers((70, 40), np.int32, 1000)
    expected = [-2 * np.roll(row, -1 - i) for i, row in enumerate(rows)]
    kernels.run("large_values", 1, 70, rows)
    assert_array_equal(rows, expected)


def test_frame_whose_size_is_known_only_at_run_time(kernels):
    n = random_integers(COUNT, np.int32, 200) + 1
    assert_array_equal(
        kernels.map("sized_at_run_time", np.int32, n), (n - 1) * n * (2 * n - 1) // 6
    )
