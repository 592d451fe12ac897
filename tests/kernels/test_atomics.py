import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.kernels.harness import random_integers

VARIANTS = "O3 O3-gfx90a-avx2 O0-gfx1201"
GROUPS, BLOCK, BINS = 400, 100, 8
COUNT = GROUPS * BLOCK
TYPES = {
    "int": np.int32,
    "unsigned int": np.uint32,
    "unsigned long long": np.uint64,
    "float": np.float32,
    "double": np.float64,
}


@pytest.mark.parametrize("name", TYPES)
def test_operations_in_global_memory_and_lds(kernels, name):
    kind, operations = TYPES[name], [np.add, np.minimum, np.maximum]
    if np.issubdtype(kind, np.integer):
        operations += [np.bitwise_and, np.bitwise_or, np.bitwise_xor]
        values, limits = random_integers((COUNT, 6), kind), np.iinfo(kind)
        # Few threads change a bit, or every bit would end the same.
        bit = (kind(1) << random_integers(COUNT, kind, limits.bits)) * (values[:, 0] % 300 == 0)
        values[:, 3], values[:, 4] = ~bit, bit
        neutral = np.array([0, limits.max, limits.min, ~kind(0), 0, 0], kind)
    else:
        # Sums of these are exact in any order.
        values = (random_integers((COUNT, 6), np.int32, 2000) - 1000).astype(kind) / 4
        values[:, 1:3] = np.random.RandomState(0).normal(size=(COUNT, 2))
        neutral = np.array([0, np.inf, -np.inf, 0, 0, 0], kind)
    bins = random_integers(COUNT, np.int32, BINS, seed=1)
    totals = np.repeat(neutral[:, None], BINS, axis=1)
    expected = totals.copy()
    for row, operation in enumerate(operations):
        operation.at(expected[row], bins, values[:, row])
    kernels.run(f"fold<{name}>", GROUPS, BLOCK, totals, neutral, values, bins)
    assert_array_equal(totals, expected)


def test_each_old_value_goes_to_exactly_one_thread(kernels):
    out, counters, limit = np.zeros((COUNT, 5), np.uint32), np.zeros(5, np.uint32), 776
    kernels.run("take_tickets", GROUPS, BLOCK, out, counters, limit)
    seen, steps = np.vstack([out, counters]), np.arange(COUNT + 1)
    seen[-1:, 1] = -seen[-1:, 1]
    expected = [steps, steps, steps, steps % (limit + 1), -steps % (limit + 1)]
    assert_array_equal(np.sort(seen.T), np.sort(expected))


def test_reserved_ranges_neither_overlap_nor_leave_gaps(kernels):
    lengths = random_integers(COUNT, below=5)
    starts, end = np.zeros(COUNT, np.uint32), np.zeros(1, np.uint32)
    kernels.run("reserve", GROUPS, BLOCK, starts, end, lengths)
    starts, lengths = starts[lengths > 0], lengths[lengths > 0]
    assert_array_equal(np.sort([*starts, *end]), np.sort([0, *(starts + lengths)]))


def test_compare_and_swap_loop_on_one_address(kernels):
    factors, product = random_integers(40 * BLOCK, np.uint64) | 1, np.ones(1, np.uint64)
    kernels.run("multiply", 40, BLOCK, product, factors)
    assert product[0] == factors.prod()


def test_bytes_and_shorts_wrap_without_touching_their_neighbours(kernels):
    bins = random_integers(COUNT, np.int32, 37)
    narrow, wider = np.zeros(40, np.uint8), np.full(40, 65000, np.uint16)
    kernels.run("narrow_counts", GROUPS, BLOCK, narrow, wider, bins)
    counts = np.bincount(bins, minlength=40)
    assert_array_equal(narrow, counts % 256)
    assert_array_equal(wider, (65000 + 3 * counts) % 65536)


def test_one_flat_atomic_reaches_both_spaces(kernels):
    choices = random_integers((GROUPS, BLOCK), np.int32, 2)
    total, of_group = np.zeros(1, np.int32), np.zeros(GROUPS, np.int32)
    kernels.run("either_space", GROUPS, BLOCK, total, of_group, choices)
    assert total[0] == (choices @ np.arange(BLOCK)).sum()
    assert_array_equal(of_group, (1 - choices) @ np.arange(BLOCK))


def test_hash_set_holds_each_key_once(kernels):
    keys, table = random_integers(COUNT, below=9000) * 7919 + 1, np.zeros(12000, np.uint32)
    kernels.run("insert", GROUPS, BLOCK, table, len(table), keys)
    assert_array_equal(np.sort(table[table != 0]), np.unique(keys))


def test_masked_stores_leave_the_bytes_between_them_alone(kernels):
    counts = np.zeros(64, np.uint8)
    kernels.run("interleaved_counts", 4, 64, counts, 20_001)
    assert_array_equal(counts, 20_001 % 256)


def test_fence_publishes_partial_sums_to_the_last_group(kernels):
    values, total = random_integers(COUNT, np.int32, 1 << 20), np.zeros(1, np.int64)
    partial, finished = np.zeros(GROUPS, np.int32), np.zeros(1, np.uint32)
    kernels.run("last_group_sums", GROUPS, BLOCK, total, partial, finished, values)
    assert (total[0], finished[0]) == (values.sum(), 0)


def test_fence_keeps_a_load_behind_a_store(kernels):
    rounds = 64 * 300
    saw, flags = np.zeros((2, 2, rounds), np.int32)
    kernels.run("raise_and_look", 2, 1, saw, flags, np.zeros(1, np.int32), rounds)
    assert saw.any(axis=0).all()
