"""hipRAND against the generators' definitions, which rocRAND's own tests here also meet."""

import ctypes

import numpy as np

from tests.cases import choose, run
from tests.libraries.cases.harness import Library, OnDevice, close
from tests.targets.generators import philox, xorwow

rand = Library("libhiprand.so.1")
XORWOW, PHILOX, SEED, ENGINES = 401, 405, 0x1234_5678_9ABC_DEF0, 512 * 256
STEPS = xorwow(SEED, ENGINES, 6)
WORDS = {XORWOW: STEPS.ravel(), PHILOX: philox(SEED, 2 * ENGINES)}


def seeded(kind, creator="hiprandCreateGenerator"):
    generator = rand.create(creator, kind)
    rand.hiprandSetPseudoRandomGeneratorSeed(generator, SEED)
    return generator


def drawn(generator, name, dtype, count, *shape):
    rand.call(
        f"hiprandGenerate{name}", generator, out := OnDevice(np.zeros(count, dtype)), count, *shape
    )
    return out.get()


def case_sequences_continue_and_skip():
    for kind, words in WORDS.items():
        generator = seeded(kind)
        parts = [drawn(generator, "", np.uint32, count) for count in (5, ENGINES + 2, 1001)]
        np.testing.assert_array_equal(np.concatenate(parts), words[: ENGINES + 1008])
        rand.hiprandSetGeneratorOffset(generator, offset := 3 * ENGINES + 77)
        found = drawn(generator, "", np.uint32, ENGINES)
        np.testing.assert_array_equal(found, words[offset : offset + ENGINES])
        rand.hiprandDestroyGenerator(generator)
    rand.hiprandGenerate(seeded(PHILOX, "hiprandCreateGeneratorHost"), out := np.zeros(9, "I"), 9)
    np.testing.assert_array_equal(out, WORDS[PHILOX][:9])


def case_distributions():
    for kind in choose(XORWOW, PHILOX):
        # A row for each draw, with the words that it takes.
        def taken(count, kind=kind):
            rows = STEPS[:count].T if kind == XORWOW else WORDS[kind].reshape(-1, count)
            return rows[:5000].astype(np.uint64).T

        close(drawn(seeded(kind), "Uniform", np.float32, 5000), (taken(1)[0] + 1) / 2**32, 1)
        low, high = taken(2)
        expected = ((low | high >> 11 << 32) + 1) / 2**53
        close(drawn(seeded(kind), "UniformDouble", np.float64, 5000), expected, 1)

        def box_muller(u, v):
            pairs = np.sqrt(-2 * np.log(u)) * np.stack(
                [np.sin(2 * np.pi * v), np.cos(2 * np.pi * v)]
            )
            return pairs.T.ravel()[:9999]

        moments = (ctypes.c_float(3), ctypes.c_float(2))
        found = drawn(seeded(kind), "Normal", np.float32, 9999, *moments)
        close(found, 3 + 2 * box_muller(*(taken(2) + 1) / 2**32))
        assert abs(found.mean() - 3) < 0.1 and abs(found.std() - 2) < 0.1
        words = taken(4)
        expected = np.exp(1 + box_muller(*((words[::2] ^ words[1::2] << 21) + 1) / 2**53) / 2)
        close(drawn(seeded(kind), "LogNormalDouble", np.float64, 9999, 1.0, 0.5), expected)


def case_unaligned_outputs():
    """rocRAND's kernels draw what lies before their first aligned vector apart."""

    def unaligned(kind, name, dtype, count, *shape):
        out = OnDevice(np.zeros(count + 1, dtype))
        address = out.address + np.dtype(dtype).itemsize
        rand.call(f"hiprandGenerate{name}", seeded(kind), address, count, *shape)
        return out.get()[1:]

    def pair(first, second):
        u, v = (np.float64([first, second]) + 1) / 2**32
        return np.sqrt(-2 * np.log(u)) * np.array([np.sin(2 * np.pi * v), np.cos(2 * np.pi * v)])

    np.testing.assert_array_equal(unaligned(PHILOX, "", np.uint32, 13), WORDS[PHILOX][:13])
    moments, words = (ctypes.c_float(0), ctypes.c_float(1)), WORDS[PHILOX]
    # A head of three takes four words. The first vector follows those, and the next is at 4 + 3.
    pairs = [pair(*words[n : n + 2]) for n in (0, 2, 4, 6, 7, 9)]
    close(unaligned(PHILOX, "Normal", np.float32, 11, *moments), np.delete(np.ravel(pairs), 3))
    # Two engines fill the pairs, and the third the head and then the tail.
    head, tail = pair(*STEPS[:2, 2])[0], pair(*STEPS[2:4, 2])[0]
    expected = np.array([head, *pair(*STEPS[:2, 0]), *pair(*STEPS[:2, 1]), tail])
    close(unaligned(XORWOW, "Normal", np.float32, 6, *moments), expected)


def case_statuses():
    assert rand.status("hiprandSetGeneratorOrdering", seeded(PHILOX), 102) == 104
    on_host = seeded(XORWOW, "hiprandCreateGeneratorHost")
    assert rand.status("hiprandSetGeneratorOrdering", on_host, 104) == 104
    assert rand.status("hiprandCreateGenerator", np.zeros(1), 501) == 1000
    assert rand.status("hiprandGenerateUniform", 0, 0, 1) == 101


run(globals())
