import numpy as np
import pytest
from numpy.testing import assert_array_equal

import softwave
from tests.kernels.harness import Kernels, random_integers, source_text

VARIANTS = "O3-avx2 O3-gfx942"


def starts_of(lengths):
    return np.int32([0, *np.cumsum(lengths)])


def edit_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a):
        before, row = row, [i + 1]
        for j, y in enumerate(b):
            row.append(min(before[j + 1] + 1, row[j] + 1, before[j] + (x != y)))
    return row[-1]


@pytest.mark.parametrize(("kind", "elements"), [("unsigned char", 24), ("int", 20)])
def test_an_array_that_all_lanes_index_alike(kernels, kind, elements):
    count, out = 150, np.full(192, -1, np.int32)
    starts = starts_of(random_integers(2 * count, np.int32, elements))
    text = random_integers(starts[-1], np.uint8, 3)
    kernels.run(f"distances<{kind}, {elements}>", 2, 96, out, text, starts, count)
    words = np.split(text, starts[1:-1])
    assert_array_equal(out[:count], list(map(edit_distance, words[::2], words[1::2])))
    assert (out[count:] == -1).all()


@pytest.mark.parametrize(("kind", "bits"), [("unsigned short", 16), ("unsigned int", 32)])
def test_an_array_that_each_lane_indexes_by_itself(kernels, kind, bits):
    starts, out = starts_of(random_integers(100, np.int32, 30)), np.zeros(100, np.uint32)
    text = random_integers(starts[-1], np.uint8)
    kernels.run(f"tallies<{kind}>", 1, 100, out, text, starts, 3)
    for got, line in zip(out, np.split(text, starts[1:-1]), strict=True):
        counts, digest = [0] * 12, 0
        for turn in range(3):
            for byte in map(int, line):
                digest = 3 * digest + counts[3]
                counts[(byte + turn) % 12] += byte if byte % 5 else 0
        for each in counts:
            digest = 5 * digest + each % 2**bits
        assert got == digest % 2**32


@pytest.mark.parametrize(("kind", "bits"), [("unsigned int", 32), ("unsigned long", 64)])
def test_an_array_that_takes_a_counter_and_is_read_by_halves(kernels, kind, bits):
    values, out, turns = random_integers(128, np.uint32), np.zeros(100, np.uint32), 21
    kernels.run(f"stamps<{kind}>", 1, 100, out, values, turns)
    for first, got in enumerate(out):
        own = values[first:].tolist()
        slots, digest = own[:16], 0
        for turn in range(turns):
            slots[0], at = turn, (5 * turn + turns) % 16
            slots[at] = (slots[at] + own[turn] * 0x9E3779B1) % 2**bits
            digest = 3 * digest + (slots[3] >> bits // 2)
        for each in slots:
            digest = 5 * digest + (each ^ each >> bits // 2)
        assert got == digest % 2**32


@pytest.mark.parametrize("limit", [0, 1, 5, 40])
def test_a_loop_with_a_second_exit(kernels, limit):
    values, weights = random_integers(400, np.int32, 8), random_integers(40, np.int32, 9)
    starts, out = random_integers(100, np.int32, 300), np.zeros(100, np.int32)
    kernels.run("until_zero", 1, 100, out, values, starts, weights, limit)
    for got, start in zip(out, starts, strict=True):
        length = min(limit, np.flatnonzero(values[start:] == 0)[0])
        assert got == 100 * values[start : start + length] @ weights[:length] + length


def test_nothing_is_loaded_after_every_lane_has_left(kernels):
    zeros, out = np.zeros(64, np.int32), np.ones(64, np.int32)
    kernels.run("until_zero", 1, 64, out, zeros, zeros, 0, 10)
    assert not out.any()


def states_after(turns, count):
    states = np.arange(count, dtype=np.uint32)
    for turn in range(turns):
        states = states * np.uint32(1664525) + np.uint32(turn)
    return states


def on_its_own(variant, backend):
    if backend != "cpu":
        pytest.skip("only the CPU back end goes on after a fault")
    return Kernels(variant.device(backend, 1), variant, source_text("divergence"))


def test_an_assertion_in_a_loop(variant, backend, capfd):
    kernels, out = on_its_own(variant, backend), np.zeros(96, np.uint32)
    kernels.run("asserting", 1, 96, out, 20, 12345, 70)
    assert_array_equal(out, [*states_after(20, 70), *[0] * 26])
    with pytest.raises(softwave.SoftwaveError):
        kernels.run("asserting", 1, 96, out, 20, int(states_after(9, 70)[41]), 70)
    assert "".join(capfd.readouterr()).count("state != forbidden") == 1


def sparse_graph(lanes):
    """Few lanes have edges, and fewer and fewer, down to one."""
    lengths = random_integers(lanes, np.int32, 12) * (np.arange(lanes) % 3 == 1)
    lengths[lanes - 4] = 30
    starts = starts_of(lengths)
    return starts, random_integers(starts[-1], np.int32, 6)


def run_spread(kernels, marks, starts, edges):
    """Returns the tickets, which follow four counters."""
    device = kernels.device
    memory, copy = device.array(np.zeros(4 + len(edges), np.int32)), device.array(marks)
    arrays = device.array(starts), device.array(edges)
    kernels.module["spread"][1, len(starts) - 1](copy, memory.address + 16, *arrays)
    device.synchronize()
    marks[:] = copy.numpy()
    return memory.numpy()[4:]


def test_the_last_lanes_of_a_loop_stay_in_lockstep(kernels, backend):
    if backend != "cpu":
        pytest.skip("which lane wins is the hardware's choice")
    starts, edges = sparse_graph(kernels.wave_size)
    marks, expected, tickets, counters = np.zeros(6, np.int32), np.zeros(6, int), {}, [0] * 4
    got = run_spread(kernels, marks, starts, edges)
    for step in range(30):
        before = expected.copy()
        for lane in np.flatnonzero(np.diff(starts) > step):
            vertex = edges[at := starts[lane] + step]
            if before[vertex] % 3 != 2:
                expected[vertex] = (before[vertex] + lane + 1) % 1000
            tickets[at] = counters[vertex % 4]
            counters[vertex % 4] += 1
    assert_array_equal(marks, expected)
    assert_array_equal(got, [tickets[at] for at in range(len(edges))])


@pytest.mark.parametrize("step", [7, 25])
def test_a_fault_among_them_names_its_thread(variant, backend, step):
    kernels = on_its_own(variant, backend)
    starts, edges = sparse_graph(kernels.wave_size)
    edges[starts[kernels.wave_size - 4] + step] = 1 << 30
    with pytest.raises(softwave.MemoryFault, match=f"work-item {kernels.wave_size - 4};"):
        run_spread(kernels, np.zeros(6, np.int32), starts, edges)
