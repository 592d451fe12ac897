import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.kernels.harness import random_integers
from tests.programs.variants import Variant

VARIANTS = "O3 O3-wave64 O1-avx2 O0"
COUNT = 333
WORD = 0xFFFFFFFF


def test_each_lane_loops_as_long_as_it_needs(kernels):
    def steps(x):
        taken = 0
        while x != 1:
            x, taken = 3 * x + 1 if x % 2 else x // 2, taken + 1
        return taken

    starts = random_integers(COUNT, np.uint64, 1 << 36) + 1
    starts[::7] = 1
    assert kernels.map("collatz", np.int32, starts).tolist() == [*map(steps, starts.tolist())]


def test_loop_around_a_branching_division(kernels):
    a, b = random_integers((2, COUNT), np.uint64) >> random_integers((2, COUNT), np.uint64, 64, 1)
    assert_array_equal(kernels.map("euclid", np.uint64, a, b), np.gcd(a, b))


def test_return_from_inside_a_loop(kernels):
    table = np.unique(random_integers(500, np.int32, 1000))
    keys = random_integers(COUNT, np.int32, 1100, seed=1) - 50
    places = np.searchsorted(table, keys)
    got = kernels.map("search", np.int32, keys, table, len(table))
    assert_array_equal(got, np.where(np.isin(keys, table), places, ~places))


def test_break_continue_and_goto_in_nested_loops(kernels):
    def two_squares(number):
        roots = [root for root in range(50) if root * root <= number]
        pairs = ((a, b) for a in roots for b in roots[a:] if a % 5 != 3)
        return next((a * 1000 + b for a, b in pairs if a * a + b * b == number), -len(roots))

    numbers = random_integers(COUNT, np.int32, 2000)
    got = kernels.map("two_squares", np.int32, numbers)
    assert got.tolist() == [*map(two_squares, numbers.tolist())]


def test_loop_with_two_entries(kernels):
    def irreducible(x):
        left, at_first = x % 11, not x & 16
        while left >= 0:
            if at_first:
                x, left, at_first = (x * 5 + 1) & WORD, left - 1, False
            else:
                x ^= x >> 7
                at_first = bool(x & 1)
                left -= not at_first
        return x

    seeds = random_integers(COUNT)
    got = kernels.map("irreducible", np.uint32, seeds)
    assert got.tolist() == [*map(irreducible, seeds.tolist())]


def check_interpreter(kernels):
    def interpret(a, program):
        b, at = 1, 0
        while at < len(program):
            operation = program[at]
            at += 1
            if operation == 0:
                a += b
            elif operation in (1, 2):
                a, b = a * 3, b ^ a if operation == 1 else b
            elif operation == 3:
                at += a & 3
                continue
            elif operation == 4:
                a //= b | 1
            elif operation != 5:
                b = a - b
            elif a % 7 == 0:
                at = len(program)
            a, b = a & WORD, (b + 1) & WORD
        return a ^ b

    programs = random_integers((COUNT, 40), np.uint8, 8)
    got = kernels.map("interpret", np.uint32, programs, 40)
    assert got.tolist() == [interpret(*each) for each in enumerate(programs.tolist())]


def test_each_lane_interprets_its_own_program(kernels):
    check_interpreter(kernels)


@pytest.fixture(scope="module")
def with_short_branches(build, variant):
    if variant != Variant("O3"):
        pytest.skip("one build of this is enough")
    return build("-mllvm", "-amdgpu-s-branch-bits=5")


def test_branches_too_long_for_their_field(with_short_branches):
    check_interpreter(with_short_branches)


def test_lanes_keep_the_uniform_values_that_they_left_a_loop_with(kernels):
    table = np.cumsum(random_integers(100, np.int32, 9), dtype=np.int32)
    limits = random_integers(COUNT, np.int32, table[-1], seed=1)
    places = np.searchsorted(table, limits, side="right")
    got = kernels.map("first_above", np.int32, limits, table)
    assert_array_equal(got, places << 16 | table[places])


def test_ragged_loop_in_a_grid_stride_loop(kernels):
    matrix = random_integers((COUNT, 50), np.int32, 100)
    matrix[random_integers(matrix.shape, below=50, seed=1) >= np.arange(COUNT)[:, None] % 17] = 0
    rows, columns = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(COUNT + 1)).astype(np.int32)
    x, out = random_integers(50, np.int32, 100, seed=2), np.full(COUNT, -1, np.int32)
    sparse = (starts, columns.astype(np.int32), matrix[rows, columns])
    kernels.run("sparse_rows", 2, 70, out, COUNT, *sparse, x)
    assert_array_equal(out, matrix @ x)


def test_loop_that_ends_on_a_float_comparison(kernels):
    cx, cy = np.random.RandomState(0).uniform(-1.5, 1, (2, COUNT)).astype(np.float32)
    x, y = np.zeros((2, COUNT), np.float32)
    expected = np.zeros(COUNT, np.int32)
    for _ in range(60):
        inside = x * x + y * y < 4
        x, y = np.where(inside, (x * x - y * y + cx, 2 * x * y + cy), (x, y))
        expected += inside
    assert_array_equal(kernels.map("escape_time", np.int32, cx, cy), expected)


def test_branch_that_no_lane_takes_has_no_effect(kernels):
    flags = random_integers(COUNT, np.int32, 100)
    assert_array_equal(kernels.map("untaken", np.int32, flags, None), flags + 1)
