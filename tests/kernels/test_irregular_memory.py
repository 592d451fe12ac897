from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import softwave
from softwave.backends.cpu.host import find_host
from softwave.backends.cpu.host.x86 import HOSTS, X86Host
from tests.kernels.harness import Kernels, random_integers, source_text

VARIANTS = "O3 O3-gfx942-avx2"
PAGE = 4096
LANES = np.arange(80)  # a partial wave too
INDICES = {"int": np.int32, "unsigned int": np.uint32, "long": np.int64}


@pytest.mark.parametrize(
    ("size", "index"),
    [*((size, "int") for size in (1, 2, 4, 8, 12, 16)), (4, "unsigned int"), (8, "long")],
)
def test_places_that_are_regular_only_at_run_time(kernels, size, index):
    random, count = np.random.RandomState(size), 3 * PAGE // size
    orders = [LANES * 0, LANES, LANES // 3, LANES * 2, LANES.clip(5, 60), -LANES, LANES ^ 16]
    orders = [order - order.min() for order in orders] + [random.randint(0, count, 80)]
    orders += [order + count - 1 - order.max() for order in orders]  # up to the last byte
    masks = [LANES >= 0, LANES % 16 > 0, LANES == 37, random.rand(80) < 0.5]
    places, on = np.repeat(orders, len(masks), axis=0), np.tile(masks, (len(orders), 1))
    items = random_integers((count, size), np.uint8)
    zero = 0 if index == "unsigned int" else count // 2
    given = np.where(on, places - zero, 1 << 30).astype(INDICES[index])
    out, held = np.zeros((*places.shape, size), np.uint8), kernels.device.array(items)
    kernels.run(f"fetch<{size}, {index}>", len(places), 80, out, held[zero:], given, on)
    assert_array_equal(out, items[places] * on[..., None])


@pytest.mark.parametrize("size", [4, 8])
def test_gather_instructions_where_the_host_would_not_choose_them(variant, backend, size):
    if backend != "cpu" or find_host().vector_bits < HOSTS[-1].vector_bits:
        pytest.skip("only AVX-512 has those instructions")
    with mock.patch.object(X86Host, "detect", lambda limit: HOSTS[-1]):
        kernels = Kernels(variant.device(backend), variant, source_text("irregular_memory"))
        test_places_that_are_regular_only_at_run_time(kernels, size, "int")


@pytest.mark.parametrize(
    ("name", "kind", "entries"),
    [("char", np.int8, 256), ("short", np.int16, 4), ("int", np.int32, 32)],
)
def test_small_tables_at_both_ends_of_an_allocation(kernels, name, kind, entries):
    data, keys = random_integers(PAGE, kind), random_integers(80, seed=1)
    held, out = kernels.device.array(data), np.zeros(80, kind)
    for first in (0, PAGE - entries):
        kernels.run(f"look_up<{name}, {entries}>", 1, 80, out, held[first:], keys)
        assert_array_equal(out, data[first + keys % entries] ^ data[first + (keys >> 16) % entries])


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("unsigned char, long", np.uint8),
        ("unsigned short, int", np.uint16),
        ("unsigned int, int", np.uint32),
        ("unsigned long, long", np.uint64),
    ],
)
@pytest.mark.parametrize("length", [1, 3, 37, 64])  # the longest rows fill their pages
def test_each_lane_walks_a_row_again_after_changing_it(kernels, name, kind, length):
    rows, expected = random_integers((64, length), kind), np.zeros(64, np.uint32)
    out = np.zeros_like(expected)
    kernels.run(f"walk<{name}>", 1, 64, out, rows.copy(), length, 5)
    for turn in range(5):
        for column in rows.T.astype(np.uint64):
            expected = expected * 31 + (column ^ column >> 32).astype(np.uint32)
        rows[:, turn % length] += 1
    assert_array_equal(out, expected)


@pytest.mark.parametrize("bins", [1, 5, 64])
def test_lanes_that_share_an_address_update_it_in_turn(kernels, backend, bins):
    count = kernels.wave_size
    places, x = random_integers(count, np.int32, bins), random_integers(count, np.int32, 99, seed=1)
    places[3::7] = -1
    olds, (counts, peaks, last), sums = (
        np.zeros((count, 4), np.int32),
        np.zeros((3, 64), np.int32),
        np.zeros(64, np.float32),
    )
    got = [counts.copy(), sums.copy(), peaks.copy()]
    kernels.run("collide", 1, count, olds, *got, places, x)
    expected = np.zeros_like(olds)
    for lane in np.flatnonzero(places >= 0):
        at, value = places[lane], x[lane]
        expected[lane] = counts[at], sums[at].view(np.int32), peaks[at], last[at]
        counts[at], sums[at] = counts[at] + value, sums[at] + value
        peaks[at], last[at] = max(peaks[at], value), value
    assert_array_equal(got, [counts, sums, peaks])
    if backend == "cpu":  # a card has an order of its own
        assert_array_equal(olds, expected)


@pytest.mark.parametrize(("size", "index", "wild"), [(4, "int", 1 << 30), (8, "long", 1 << 32)])
def test_an_offset_that_is_in_bounds_only_modulo_32_bits_faults(
    variant, backend, size, index, wild
):
    if backend != "cpu":
        pytest.skip("only the CPU back end checks addresses")
    kernels = Kernels(variant.device(backend, 1), variant, source_text("irregular_memory"))
    items, places = (
        kernels.device.zeros((80, size), np.uint8),
        np.tile(LANES, 2).astype(INDICES[index]),
    )
    places[80 + 37] += wild  # once the first workgroup has cached the bounds
    out, on = np.zeros((160, size), np.uint8), places >= 0
    with pytest.raises(softwave.MemoryFault, match=f"{items.address + (37 + wild) * size:#x}"):
        kernels.run(f"fetch<{size}, {index}>", 2, 80, out, items, places, on)
