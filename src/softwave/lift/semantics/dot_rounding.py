"""How RDNA's dot and matrix products round an f16 or bf16 result: block floating point, by steps.

A step adds a few exact products to the sum. Each term is cut to a whole number of units of a grid,
the integers are added, and their total is rounded. The unit is 2^-26 of the greatest exponent among
the terms. A product's exponent is two more than those of its factors together, where a denormal has
that of the least normal number, and a zero product has none. The rounding and denormal modes have
no effect, and a total of zero is +0.

These are the rules that AMD's rocjitsu records from a Radeon Pro W7900 and a Radeon AI Pro R9700.
The cards round f32 results in the same way, but following them makes a GEMM 3 to 15 times slower.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from math import inf
from typing import NamedTuple

from softwave.ir.ops import Op
from softwave.lift import floats
from softwave.lift.values import F16, F32, F64, I32, Value, clamp, maximum, minimum, select
from softwave.targets.features import DotRounding

_GRID_BITS = 26
_BIAS = F32.bias
_EXPONENT_FIELD, _SIGN = 0xFF << 23, 1 << 31
_LARGEST_HALF = 65504.0


class Term(NamedTuple):
    """A factor, a product or the sum. Its value is infinite or a NaN if the real one is."""

    value: Value
    exponent: Value


class Halves:
    """Terms of f16, for which an f32 has room. An exponent is the bits of that power of two."""

    position = 23  # of the biased exponent
    least = 1 - F16.bias + _BIAS << position

    def __init__(self, saturates: Value) -> None:
        self._saturates = saturates

    def factor(self, x: Value) -> Term:
        return Term(x, select(x == 0, 0, self.sum(x).exponent + (1 << 23)))

    def product(self, a: Term, b: Term) -> Term:
        return Term(a.value * b.value, (a.exponent.view(F32) * b.exponent.view(F32)).view(I32))

    def sum(self, c: Value) -> Term:
        return Term(c, maximum(c.view(I32) & _EXPONENT_FIELD, self.least))

    def units(self, term: Term, top: Value, sign: Value | int = 0) -> Value:
        """Returns the term in units of the grid for the exponent `top`, with `sign` flipped."""
        return term.value * ((2 * _BIAS + _GRID_BITS << 23) - (top | sign)).view(F32)

    def rounded(self, total: Value, top: Value, sign: Value | int = 0) -> Value:
        """Rounds once, to nearest even: the step through f32 is exact or rounds to odd."""
        odd = (total | (total & 63) + 63) & -64
        x = select(abs(total) < 1 << 24, total, odd).to(F32)
        x *= (top - (_GRID_BITS << 23) | sign).view(F32)
        limit = select(self._saturates, x.like(_LARGEST_HALF), inf)
        return select(x > limit, limit, select(x < -limit, -limit, x)).to(F16).to(F32) + 0.0


class Bfloats:
    """Terms of bf16, whose products can leave an f32's range: a significand and a biased exponent.

    The value of a term is its significand times 2^(exponent - 129).
    """

    position = 0
    least = 1

    def __init__(self, flushes: bool) -> None:
        self._flushes = flushes

    def factor(self, x: Value) -> Term:
        value, exponent = self.sum(x)
        return Term(value * 0.25, select(x == 0, -1024, exponent))

    def product(self, a: Term, b: Term) -> Term:
        return Term(a.value * b.value, a.exponent + (b.exponent + (2 - _BIAS)))

    def sum(self, c: Value) -> Term:
        exponent = clamp(floats.biased_exponent(c), 1, 254)
        return Term(c * (255 - exponent << 23).view(F32) * 2, exponent)

    def units(self, term: Term, top: Value, sign: Value | int = 0) -> Value:
        """Far below a unit, only a term's sign matters, so that must not underflow."""
        exponent = maximum(term.exponent + (_BIAS + _GRID_BITS - 2 - top), 64)
        return term.value * (exponent << 23 | sign).view(F32)

    def rounded(self, total: Value, top: Value, sign: Value | int = 0) -> Value:
        """Rounds to the nearest f32, and truncates that. Flushing follows rounding to 24 bits."""
        wide = (total.to(F32) if self._flushes else total).to(F64)
        wide *= floats.power_of_two(top - (_BIAS + _GRID_BITS), F64)
        if self._flushes:
            wide = select(abs(wide) < floats.smallest_normal(F32), 0, wide)
        x = (wide.to(F32).view(I32) ^ sign).view(F32) + 0.0
        return (x.raw & 0xFFFF_0000).view(F32)


TermFormat = Halves | Bfloats


def _whole(x: Value) -> Value:
    """Truncates. Only a step with an infinity or a NaN is out of range, and its total is unused."""
    return x.apply(Op.FPTOSI, to=I32, attr=True)


def _greatest(terms: Sequence[Term]) -> Value:
    return reduce(maximum, [term.exponent for term in terms])


def _truncate(format: TermFormat, products: Sequence[Term], c: Term) -> Value:
    """The total is counted in the direction of the sum's sign, even if that is the sign of a zero.

    Terms are cut towards zero. One of the other sign is a ones' complement: a unit too far out.
    """
    top, sign = _greatest([*products, c]), c.value.view(I32) & _SIGN
    total = _whole(format.units(c, top, sign))
    for product in products:
        units = format.units(product, top, sign)
        total += _whole(units) + (units.view(I32) >> 31)
    return format.rounded(total, top, sign)


def _floor_pairs(format: TermFormat, products: Sequence[Term], c: Term) -> Value:
    """Each pair of products is first added on a grid of its own, and every cut is a floor.

    A sum of less than a unit is dropped, unless the unit is no more than the least normal number.
    """
    top = _greatest([*products, c])
    units = format.units(c, top)
    is_coarse = top > format.least + (_GRID_BITS << format.position)
    total = _whole(select(is_coarse & (abs(units) < 1), 0, units.apply(Op.FLOOR)))
    for pair in zip(products[::2], products[1::2], strict=True):
        own = _greatest(pair)
        first, second = (_whole(format.units(each, own).apply(Op.FLOOR)) for each in pair)
        total += first + second >> minimum(top - own >> format.position, 31)
    return format.rounded(total, top)


def add_step(rule: DotRounding, format: TermFormat, products: Sequence[Term], c: Value) -> Value:
    """Returns the next sum. Like `c`, it is an f32 that the format holds exactly."""
    term = format.sum(c)
    finite = {"truncate": _truncate, "floor_pairs": _floor_pairs}[rule](format, products, term)
    special = reduce(operator.add, [each.value for each in (*products, term)])
    return select(floats.is_finite(special), finite, special)
