"""Sums of products with an f16 or bf16 result, as RDNA 3 and RDNA 4 were measured to round them.

The rules are those that AMD's rocjitsu reports. They are worked here in exact fractions.
"""

import math
from fractions import Fraction

from tests.instructions.reference.expected import Loose
from tests.instructions.reference.formats import BF16, F16, F32, Float, is_negative

Pair = tuple[float, float]


def _power(x: float | Fraction, least: int = -1000) -> Fraction:
    """The greatest power of two within the magnitude, and no less than 2^least."""
    return Fraction(2) ** (max(math.frexp(x)[1] - 1, least) if x else least)


def _unit(pairs: list[Pair], format: Float) -> Fraction:
    least = 1 - format.bias
    powers = [_power(a, least) * _power(b, least) for a, b in pairs if a and b]
    return max(powers, default=_power(0)) / 2**24


def _truncate(pairs: list[Pair], c: float, unit: Fraction, format: Float) -> Fraction:
    direction = -1 if is_negative(c) else 1
    count = abs(Fraction(c)) // unit
    for a, b in pairs:
        size = abs(Fraction(a * b)) // unit
        count += size if is_negative(a * b) == is_negative(c) else -size - 1
    return direction * count * unit


def _floor_pairs(pairs: list[Pair], c: float, unit: Fraction, format: Float) -> Fraction:
    is_lost = abs(c) < unit and unit > _power(0, 1 - format.bias)
    count = 0 if is_lost else Fraction(c) // unit
    for first in range(0, len(pairs), 2):
        two = pairs[first : first + 2]
        own = _unit(two, format)
        count += sum(Fraction(a * b) // own for a, b in two) * own // unit
    return count * unit


def _step(rule: str, format: Float, pairs: list[Pair], c: float, saturates: bool) -> float:
    flushes = rule == "truncate" and format is BF16
    if flushes:
        c, *flat = (x * 0 if abs(x) < 2**-126 else x for x in (c, *sum(pairs, ())))
        pairs = list(zip(flat[::2], flat[1::2], strict=True))
    if not math.isfinite(plain := sum(a * b for a, b in pairs) + c):
        return plain
    unit = max(_unit(pairs, format), _power(c, 1 - format.bias) / 2**26)
    total = (_truncate if rule == "truncate" else _floor_pairs)(pairs, c, unit, format)
    if format is F16:
        x = F16.decode(F16.round(total)) + 0.0
        return math.copysign(65504, x) if saturates and math.isinf(x) else x
    if flushes and abs(total) < Fraction(2**25 - 1, 2**151):  # it rounds to below 2^-126
        return 0.0
    return BF16.decode(F32.round(F32.decode(F32.round(total)) + 0.0) >> 16)


def narrow_sum(
    rule: str, format: Float, left: list[float], right: list[float], c: float, saturates: bool
) -> Loose:
    """The factors are in the order in which the card adds them."""
    pairs, size = list(zip(left, right, strict=True)), 2 if rule == "truncate" else 4
    for first in range(0, len(pairs), size):
        c = _step(rule, format, pairs[first : first + size], c, saturates)
    if math.isnan(c):
        return format.quiet_nan
    bits = format.round(c)
    return Loose(bits.__eq__, f"{bits:#x}")
