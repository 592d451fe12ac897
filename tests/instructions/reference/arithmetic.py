"""IEEE 754 operations without their rounding, and LLVM's rules for minima and conversions."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction

from tests.instructions.reference.formats import (
    CANCELLED,
    DEFAULT_MODE,
    Around,
    Float,
    Integer,
    Mode,
    OneOf,
    Signalling,
    Untouched,
    is_finite,
    is_negative,
)

ORDERINGS = {
    "lt": operator.lt,
    "eq": operator.eq,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_ORDERED = ORDERINGS | {"lg": lambda a, b: a < b or a > b}
FLOAT_COMPARES = {
    **_ORDERED,
    **{f"n{name}": lambda a, b, test=test: not test(a, b) for name, test in _ORDERED.items()},
    "o": lambda a, b: a == a and b == b,
    "u": lambda a, b: a != a or b != b,
}


def multiply(a: float, b: float) -> float | Fraction:
    if a and b and math.isfinite(a) and math.isfinite(b):
        return Fraction(a) * Fraction(b)
    return a * b


def add(a: float | Fraction, b: float | Fraction) -> float | Fraction:
    if not (is_finite(a) and is_finite(b)):
        return sum(x for x in (a, b) if not is_finite(x))
    if not a and not b and is_negative(a) == is_negative(b):
        return a
    return Fraction(a) + Fraction(b) or CANCELLED


def subtract(a: float, b: float) -> float | Fraction:
    return add(a, -b)


def fma(a: float, b: float, c: float) -> float | Fraction:
    return add(multiply(a, b), c)


def scale(x: float, power: int) -> float | Fraction:
    if not x or not math.isfinite(x):
        return x
    return Fraction(x) * Fraction(2) ** min(max(power, -2200), 2200)


def _extreme(choose: Callable) -> Callable[[float, float, Mode], float]:
    def extreme(a: float, b: float, mode: Mode) -> float:
        if mode.ieee_mode and (isinstance(a, Signalling) or isinstance(b, Signalling)):
            return math.nan
        if a != a and b != b:
            return Untouched("nan") if mode.ieee_mode == 0 else math.nan
        if a != a or b != b:
            return a if a == a else b
        return choose(a, b, key=lambda x: (x, not is_negative(x)))

    return extreme


minimum, maximum = _extreme(min), _extreme(max)


def median(a: float, b: float, c: float, mode: Mode) -> float | OneOf:
    if a != a or b != b or c != c:
        return minimum(minimum(a, b, mode), c, mode)
    middle = sorted((a, b, c))[1]
    return OneOf(x for x in (a, b, c) if x == middle)  # either zero, if both are there


def _to_whole(direction: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(direction(x), x) if math.isfinite(x) else x


TO_WHOLE = {
    "ceil": _to_whole(math.ceil),
    "floor": _to_whole(math.floor),
    "trunc": _to_whole(math.trunc),
    "rndne": _to_whole(round),
}


def to_integer(x: float | Fraction, format: Integer, direction: Callable = math.trunc) -> int:
    """Conversions saturate, and NaN gives 0."""
    return 0 if x != x else format.saturate(direction(x) if is_finite(x) else x)


def within(x: float | Fraction | OneOf, format: Float, ulps: float):
    """An approximation of `x`. Zeros, infinities and NaN must be met exactly."""
    if isinstance(x, OneOf) or not x or not is_finite(x):
        return x
    # The ends are rounded to nearest, which adds up to half a unit.
    error = format.ulp(x) * Fraction(max(ulps - 0.5, 0))
    return Around(Fraction(x) - error, Fraction(x) + error)


def inner_product(left: list[float], right: list[float], start: float, precision: int = 24):
    """A sum of products whose order and intermediate rounding are the hardware's own affair.

    The error allowed is that of adding the terms one by one, to `precision` bits.
    """
    terms = [*map(operator.mul, left, right), start]  # exact, for factors as short as an f32
    if not all(map(math.isfinite, terms)):
        return sum(terms)
    total, size = math.fsum(terms), math.fsum(map(abs, terms))
    if size < 2**24 and all(term.is_integer() for term in terms):
        return Around(total, total)
    error = len(left) * size * 2**-precision
    return Around(total - error, total + error)


def rounded(x: float | Fraction, format: Float, mode: Mode = DEFAULT_MODE) -> float:
    if not x or not is_finite(x):
        return x
    return format.decode(format.round(x, format.rounding(mode)))


def _propagating(choose):
    """IEEE 754's minimum and maximum of 2019, in which a NaN wins."""

    def compute(a: float, b: float) -> float:
        return math.nan if a != a or b != b else choose(a, b, key=lambda x: (x, not is_negative(x)))

    return compute


NAN_WINS = {"minimum": _propagating(min), "maximum": _propagating(max)}
