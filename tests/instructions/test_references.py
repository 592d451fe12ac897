"""The references' own arithmetic, against NumPy and the formats' published limits."""

import math
from fractions import Fraction
from random import Random

import numpy as np
import pytest

from tests.instructions.reference.formats import F16, F32, F64, Rounding
from tests.instructions.reference.fp8 import float8


@pytest.mark.parametrize(("format", "type"), [(F16, np.float16), (F32, np.float32)])
def test_rounding_agrees_with_numpy(format, type):
    rng = Random(0)
    for _ in range(3000):
        exponent = rng.randint(-format.bias - format.fraction_bits - 30, format.bias)
        x = math.ldexp(rng.getrandbits(rng.randint(1, 30)), exponent) * rng.choice((1, -1))
        with np.errstate(over="ignore"):
            nearest = type(x)
            below = nearest if float(nearest) <= x else np.nextafter(nearest, type(-np.inf))
            above = nearest if float(nearest) >= x else np.nextafter(nearest, type(np.inf))
        expected = nearest, above, below, below if x > 0 else above
        for rounding in Rounding:
            assert format.round(x, rounding) == expected[rounding].view(f"u{format.bits // 8}")
            assert format.decode(format.round(x, rounding)) == expected[rounding]


def test_quotients_round_as_python_divides():
    rng = Random(0)
    for _ in range(1000):
        a, b = (rng.getrandbits(rng.randint(1, 200)) + 1 for _ in range(2))
        assert F64.decode(F64.round(Fraction(a, b))) == a / b


@pytest.mark.parametrize(
    ("name", "family", "smallest", "largest", "nans"),
    [
        ("fp8", "ocp", 2**-9, 448, 2),
        ("bf8", "ocp", 2**-16, 57344, 6),
        ("fp8", "fnuz", 2**-10, 240, 1),
        ("bf8", "fnuz", 2**-17, 57344, 1),
    ],
)
def test_the_limits_of_8_bit_floats(name, family, smallest, largest, nans):
    values = list(map(float8(name, family).decode, range(256)))
    assert (values[1], max(filter(math.isfinite, values))) == (smallest, largest)
    assert sum(map(math.isnan, values)) == nans
