"""Types and tolerances."""

import numpy as np
import pytest

from softwave.observers.compare import store
from softwave.report.compare.elements import Stretch, Tolerance, element_type, mismatch

NAN, INFINITY = float("nan"), float("inf")


@pytest.fixture
def first_mismatch(tmp_path):
    """The index of the first element that differs, or None."""
    store.prepare(folder := tmp_path / "run", 1 << 30)
    writer = store.Store(folder)

    def stretch(array):
        data = memoryview(array.tobytes())
        starts = range(0, len(data), store.PIECE_BYTES)
        pieces = [writer.keep(data[start : start + store.PIECE_BYTES]) for start in starts]
        return Stretch(folder, pieces, 0, None)

    def find(a, b, spelling, before=None, **tolerance):
        kind, earlier = element_type(spelling), before and tuple(map(stretch, before))
        pair = stretch(a), stretch(b)
        found = mismatch(pair, earlier, range(a.nbytes), kind, Tolerance(**tolerance))
        return found and found.offset // a.itemsize

    return find


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("float const* restrict", ("float32", 1)),
        ("unsigned long long*", ("uint64", 1)),
        ("double (*) [16]", ("float64", 1)),
        ("HIP_vector_type<float, 4u>*", ("float32", 4)),
        ("_Float16 __vector(8)*", ("float16", 8)),
        ("std::complex<double>*", ("float64", 2)),
        ("__hip_bfloat162*", ("bfloat16", 2)),
        ("*bf16", ("bfloat16", 1)),
        ("*u16", ("uint16", 1)),
        ("*fp8e4nv", ("uint8", 1)),
        ("complex64", ("float32", 2)),
        ("float**", ("", 1)),
        ("Particle*", ("", 1)),
        ("c8*", ("", 1)),
    ],
)
def test_types(spelling, expected):
    assert element_type(spelling, pointee=True) == expected


@pytest.mark.parametrize(
    ("a", "b", "tolerance", "expected"),
    [
        ([1, 2, 3], [1.00001, 2, 3.001], {}, 2),
        ([1, 2, 3], [1.00001, 2, 3.001], {"relative": 1e-3}, None),
        ([1, 2, 3], [1.00001, 2, 3.001], {"relative": 0}, 0),
        ([1, 2, 3], [1.4, 2, 3.6], {"relative": 0, "absolute": 0.5}, 2),
        ([NAN, INFINITY, 0.0, 1], [-NAN, INFINITY, -0.0, NAN], {}, 3),
        ([INFINITY], [3e38], {}, 0),
        ([5, 1e-7, 4], [5, -1e-7, 4], {}, None),  # a sum that cancels
        ([5, 1e-7, 4], [5, -1e-7, 4], {"absolute": 0}, 1),
        ([1e-20, 2e-20], [1e-20, 3e-20], {}, 1),
        ([3e38, 3e38, 3e38, 1], [3e38, 3e38, 3e38, 2], {}, 3),  # as shortest paths start
        ([1e9, 1e9, 1e9, 1], [1e9, 1e9, 1e9, 2], {}, 3),
    ],
)
def test_floats(first_mismatch, a, b, tolerance, expected):
    assert first_mismatch(np.float32(a), np.float32(b), "float", **tolerance) == expected


def test_integers_are_exact(first_mismatch):
    a = np.full(700_001, 2**62)
    b = a.copy()
    b[-1] += 1
    assert first_mismatch(a, b, "long", relative=0.1) == 700_000


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_of_an_unknown_type(first_mismatch, dtype):
    a = np.random.default_rng(0).normal(size=100).astype(dtype)
    b = np.nextafter(a, 9)
    assert first_mismatch(a, b, "Particle") is None
    b[40] *= 1.01
    assert first_mismatch(a, b, "Particle") == 40


def test_integers_beside_floats_in_a_record(first_mismatch):
    a = np.array([(n, n + 0.5) for n in range(9)], "i4,f4")
    b = a.copy()
    b["f0"][6] += 1
    assert first_mismatch(a, b, "Pair") == 6


def test_what_neither_run_changed_does_not_count(first_mismatch):
    before = np.int8([1, 1, 1]), np.int8([2, 2, 2])
    assert first_mismatch(np.int8([1, 5, 1]), np.int8([2, 5, 2]), "char", before) is None
    assert first_mismatch(np.int8([1, 5, 5]), np.int8([2, 5, 2]), "char", before) == 2
