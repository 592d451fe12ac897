import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.kernels.harness import assert_same_floats, random_integers
from tests.programs.variants import THOROUGH

VARIANTS = "O3 O2-gfx90a-avx2"
COUNT = 500_000 if THOROUGH else 50_000
ALL_HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def operands(kind):
    """Every pair of edge values, then random bits, then numbers of like size."""
    limits = np.finfo(kind)
    edges = [0, 1, 3, 1 - limits.epsneg, limits.max, limits.tiny, limits.smallest_subnormal, np.inf]
    edges = np.array([*edges, *np.negative(edges), np.nan], kind)
    pairs = np.reshape(np.meshgrid(edges, edges), (2, -1))
    bits = random_integers((2, COUNT * limits.bits // 8), np.uint8).view(kind)
    alike = np.random.RandomState(0).normal(size=(2, COUNT)).astype(kind)
    return np.hstack([pairs, bits, alike])


def arithmetic(a, b):
    return np.stack([a + b, a - b, a * b, a / b, np.sqrt(a), np.where(a < b, a, -b)], axis=1)


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_arithmetic_is_correctly_rounded(kernels, name):
    a, b = operands(name)
    assert_same_floats(kernels.map(f"{name}_arithmetic", (name, 6), a, b), arithmetic(a, b))


@pytest.fixture(scope="module")
def flushing(build):
    return build("-fgpu-flush-denormals-to-zero")


def test_flushing_denormals_affects_floats_only(flushing):
    def flushed(x):
        return np.where(abs(x) < np.finfo(np.float32).tiny, x * 0, x)

    a, b = operands(np.float32)
    got = flushing.map("float32_arithmetic", (np.float32, 6), a, b)[:, :4]
    expected = flushed(arithmetic(flushed(a), flushed(b)))[:, :4]
    # Processors differ on a result that becomes normal only by rounding.
    clear = abs(expected) != np.finfo(np.float32).tiny
    assert_same_floats(got[:, :3][clear[:, :3]], expected[:, :3][clear[:, :3]])
    # Division turns denormals on for its middle steps.
    ordinary = (flushed(a) == a) & (flushed(b) == b) & clear[:, 3]
    assert_same_floats(got[ordinary, 3], expected[ordinary, 3])
    for name in ("float16", "float64"):
        a, b = operands(name)
        assert_same_floats(flushing.map(f"{name}_arithmetic", (name, 6), a, b), arithmetic(a, b))


@pytest.mark.parametrize("spelling", ["hip", "builtin"])
def test_bfloat16_arithmetic_is_correctly_rounded(kernels, spelling):
    def widened(bits):
        return (bits.astype(np.uint32) << 16).view(np.float32)

    def rounded(x):
        step = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 8, -133))
        return (np.rint(x / step) * step).astype(np.float32)

    a, b = (operands(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    got = kernels.map(f"{spelling}_bfloat16_arithmetic", (np.uint16, 6), a, b)
    assert_same_floats(widened(got), rounded(arithmetic(widened(a), widened(b))))


def test_packed_halves(kernels):
    a, b = operands(np.float16)[:, 1:].reshape(2, -1, 2)
    addends = np.stack([a[:, 0], b[:, 0]], axis=1)
    fused = (a.astype(np.longdouble) * b + addends).astype(float).astype(np.float16)
    expected = np.stack([a + b[:, ::-1], -a * b[:, 1:], a / b, fused], axis=1)
    assert_same_floats(kernels.map("pairs", (np.float16, (4, 2)), a, b), expected)


def test_every_half_widens_exactly(kernels):
    got = kernels.map("widen_halves", np.float32, ALL_HALVES)
    assert_same_floats(got, ALL_HALVES.astype(np.float32))


def around_halves(kind):
    """Each half, each tie between two, and the numbers next to those."""
    low = ALL_HALVES.astype(kind)
    points = np.concatenate([low, (low + np.roll(low, -1)) / 2, kind([65520, -65520, 1e30])])
    return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf)])


def test_floats_narrow_in_each_direction(kernels):
    x = around_halves(np.float32)
    nearest = x.astype(np.float16)
    down = np.where(nearest > x, np.nextafter(nearest, -np.inf), nearest)
    up = np.where(nearest < x, np.nextafter(nearest, np.inf), nearest)
    expected = np.stack([nearest, down, up, np.where(x < 0, up, down)], axis=1)
    assert_same_floats(kernels.map("narrow_to_halves", (np.float16, 4), x), expected)


def test_doubles_narrow_with_one_rounding(kernels):
    x = around_halves(np.float64)
    got = kernels.map("convert<_Float16, double>", np.float16, x)
    assert_same_floats(got, x.astype(np.float16))
    x = np.ldexp(operands(float)[0, -COUNT:], random_integers(COUNT, np.int32, 300) - 160)
    assert_same_floats(kernels.map("convert<float, double>", np.float32, x), x.astype(np.float32))


def test_conversions_of_64_bit_integers(kernels):
    shifts = random_integers(COUNT, np.uint8, 64, seed=1)
    signed, unsigned = (random_integers(COUNT, kind) >> shifts for kind in (np.int64, np.uint64))
    floats = kernels.map("convert<float, long>", np.float32, signed)
    doubles = kernels.map("convert<double, unsigned long>", float, unsigned)
    assert_same_floats(floats, signed.astype(np.float32))
    assert_same_floats(doubles, unsigned.astype(float))
    floats, doubles = floats * 0.7, doubles * 0.7
    got = kernels.map("convert<long, float>", np.int64, floats)
    assert_array_equal(got, floats.astype(np.int64))
    got = kernels.map("convert<unsigned long, double>", np.uint64, doubles)
    assert_array_equal(got, doubles.astype(np.uint64))


def test_products_of_halves_accumulate_in_floats(kernels):
    a, b = random_integers((2, 500, 2), np.int32, 2000) - 1000
    got = kernels.map("mixed_dot", np.float32, a.astype(np.float16), b.astype(np.float16))
    assert_array_equal(got, (a * b).sum(axis=1) + np.arange(500) + a[:, 0] * b[:, 1] + 0.5)


def test_fast_intrinsics_are_near(kernels):
    x = np.random.RandomState(0).uniform(0.01, np.pi, COUNT).astype(np.float32)
    got, x = kernels.map("fast_functions", (np.float32, 7), x), x.astype(float)
    expected = [np.sin(x), np.cos(x), np.exp(x), np.log(x), 3 / x, x**-0.5, np.clip(x - 1, 0, 1)]
    assert_allclose(got.T, expected, rtol=2**-21, atol=2**-20)


def hardest_roots(bits):
    """Integers that are all but the square of a tie between two floats, by Hensel's lifting."""
    for excess in range(-799, 800, 8):
        root = 1
        for bit in range(3, bits + 2):
            root += (root * root - excess >> bit & 1) << bit - 1
        for tie in (each % 2**bits + 2**bits for each in (root, -root)):
            yield tie * tie - excess


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_roots_that_are_hardest_to_round(kernels, name):
    a = np.array([*map(float, hardest_roots(np.finfo(name).nmant + 1))], name)
    a = np.concatenate([a, a * np.finfo(name).smallest_subnormal])
    assert_same_floats(kernels.map(f"{name}_arithmetic", (name, 6), a, a)[:, 4], np.sqrt(a))


def test_integer_division_is_exact_and_by_zero_gives_what_the_sequence_does(kernels):
    a, b = random_integers((2, COUNT)) >> random_integers((2, COUNT), np.uint8, 32, seed=1)
    a[:4], b[:4] = (0, 1, 2**32 - 1, 2**32 - 1), (0, 0, 0, 2**32 - 1)
    got = kernels.map("divisions", (np.uint32, 4), a, b, np.uint32(0)).T
    assert_array_equal(got[:2], np.where(b == 0, got[2:], np.divmod(a, b)))


def test_the_cpu_rounds_approximate_reciprocals_and_roots_correctly(kernels, backend):
    x = abs(operands(np.float32)[0, -COUNT:])
    got, exact = kernels.map("approximations", (np.float32, 2), x).T, [1 / x, np.sqrt(x)]
    assert_allclose(got, exact, rtol=0 if backend == "cpu" else 2**-22)
