"""Float arithmetic under the MODE register. Where that is a constant, only its case is built."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from math import inf
from typing import TYPE_CHECKING

from softwave.ir.ops import Op
from softwave.lift import floats
from softwave.lift.values import (
    BOOL,
    F16,
    F32,
    F64,
    U32,
    Number,
    Outlined,
    Value,
    clamp,
    first_of,
    fma,
    maximum,
    minimum,
    select,
)

if TYPE_CHECKING:
    from softwave.codeobject.descriptor import Descriptor
    from softwave.targets import Features

_DX10_CLAMP, _IEEE, _FP16_OVERFLOW = 8, 9, 23
NAN_MODES = 1 << _DX10_CLAMP | 1 << _IEEE
_UP, _DOWN = 1, 2  # 0 is to nearest, and 3 towards zero
_LARGEST_HALF = 65504.0


def initial_mode(descriptor: Descriptor) -> int:
    return (
        descriptor.float_mode
        | descriptor.dx10_clamp << _DX10_CLAMP
        | descriptor.ieee_mode << _IEEE
        | descriptor.fp16_overflow << _FP16_OVERFLOW
    )


def _if(condition: Value, changed: Callable[[], Value], otherwise: Value) -> Value:
    return otherwise if condition.known == 0 else select(condition, changed(), otherwise)


def _rounding_error(nearest: Value, a: Value, b: Value, c: Value) -> Value:
    """Returns a number with the sign of a * b + c - nearest, by way of terms scaled near 1."""
    (a, a_power), (b, b_power), (c, c_power) = map(floats.frexp, (a, b, c))
    nearest, nearest_power = floats.frexp(nearest)
    # Far apart, the smaller term counts only by its sign.
    unit = select(c == 0, a_power + b_power, maximum(a_power + b_power, c_power - 300))
    c = c * floats.power_of_two(clamp(c_power - unit, -300, 300), F64)
    nearest = nearest * floats.power_of_two(clamp(nearest_power - unit, -600, 600), F64)
    # Boldo and Muller's exact error of a fused multiply-add.
    fused, product = fma(a, b, c), a * b
    partial, small = floats.two_sum(c, fma(a, b, -product))
    total, lost = floats.two_sum(product, partial)
    error = (fused - nearest) + (((total - fused) + lost) + small)
    return select(a * b == 0, 0, error)


def _redirect(nearest: Value, a: Value, b: Value, c: Value, direction: Value) -> Value:
    """Turns a * b + c rounded to nearest into the same rounded in a direction."""
    wide, bits = nearest.to(F64), nearest.raw
    error = select(floats.is_finite(wide), _rounding_error(wide, a, b, c), -wide)
    finite = floats.is_finite(a) & floats.is_finite(b) & floats.is_finite(c)
    negative = floats.is_negative(nearest)
    outward = select(negative, direction == _DOWN, direction == _UP)
    short = floats.is_negative(error) == negative
    inexact = finite & (error != 0)
    opposed = (floats.is_negative(a) ^ floats.is_negative(b)) != floats.is_negative(c)
    return first_of(
        (inexact & short & outward, bits + 1),
        (inexact & ~short & ~outward, bits - 1),
        ((error == 0) & (wide == 0) & opposed & (direction == _DOWN), nearest.like(-0.0).raw),
        otherwise=bits,
    ).view(nearest.number)


@cache
def _redirection(number: Number) -> Outlined:
    return Outlined(f"round_{number.name}", (number, F64, F64, F64, U32), (number,), _redirect)


class Mode:
    """Float operations that round, flush and clamp as a value of the MODE register says."""

    def __init__(self, register: Value, features: Features) -> None:
        self.register = register
        self._features = features
        self._flags: dict[int, Value] = {}

    def _flag(self, position: int) -> Value:
        if position not in self._flags:
            self._flags[position] = self.register.bit(position)
        return self._flags[position]

    @property
    def saturates(self) -> Value:
        """Whether a narrow float that overflows becomes the largest finite one."""
        return self._flag(_FP16_OVERFLOW)

    def keeps_denormals(self, number: Number, of_results: bool) -> Value:
        return self._flag((4 if number is F32 else 6) + of_results)

    def operand(self, x: Value) -> Value:
        return _if(~self.keeps_denormals(x.number, False), lambda: floats.flush(x), x)

    def result(self, x: Value, fields: Mapping[str, int] | None = None) -> Value:
        """Applies an instruction's output modifiers, and the denormal mode."""
        flushes = ~self.keeps_denormals(x.number, True)
        if fields and fields.get("omod"):
            factor = (2.0, 4.0, 0.5)[fields["omod"] - 1]
            applies = flushes & ~self._flag(_IEEE) | self._features.omod_in_any_mode
            x = _if(applies, lambda: self._scaled(x, factor), x)
        x = _if(flushes, lambda: floats.flush(x), x)
        if fields and fields.get("clamp"):
            limited = select(x > 0, select(x < 1, x, 1), 0)
            x = select(~self._flag(_DX10_CLAMP) & floats.is_nan(x), x, limited)
        return x

    def _scaled(self, x: Value, factor: float) -> Value:
        """Applies omod. A zero or denormal gives +0, but an underflow keeps its sign."""
        least = floats.smallest_normal(x.number)
        return first_of(
            (abs(x) < least, x.like(0)),
            (abs(x) < least / factor, floats.sign_bit(x).view(x.number)),
            otherwise=self.multiply(x, x.like(factor)),
        )

    def _direction(self, number: Number) -> Value:
        return self.register.field(0 if number is F32 else 2, 2)

    def to_whole(self, x: Value) -> Value:
        """Rounds to a whole number in the mode's direction."""
        direction = self._direction(x.number)
        ways = enumerate((Op.CEIL, Op.FLOOR, Op.FTRUNC), _UP)
        return first_of(
            *((direction == n, x.apply(op)) for n, op in ways), otherwise=x.apply(Op.RINT)
        )

    def rounded(self, nearest: Value, exact: Callable[[], tuple[Value, Value, Value]]) -> Value:
        """Applies the rounding mode. `exact` gives a, b and c, the true result being a * b + c."""
        direction = self._direction(nearest.number)

        def redirected() -> Value:
            terms = [each.to(F64) for each in exact()]
            return _redirection(nearest.number)(nearest, *terms, direction)

        def kept_finite() -> Value:
            a, b, c = map(floats.is_finite, exact())
            overflowed = a & b & c & (abs(result) == inf)
            largest = floats.with_sign(result.like(_LARGEST_HALF), floats.sign_bit(result))
            return select(overflowed, largest, result)

        result = _if(direction != 0, redirected, nearest)
        return (
            _if(self._flag(_FP16_OVERFLOW), kept_finite, result) if result.number is F16 else result
        )

    def add(self, a: Value, b: Value) -> Value:
        return self.rounded(a + b, lambda: (a, a.like(1), b))

    def subtract(self, a: Value, b: Value) -> Value:
        return self.rounded(a - b, lambda: (a, a.like(1), -b))

    def multiply(self, a: Value, b: Value) -> Value:
        product = a * b
        return self.rounded(product, lambda: (a, b, floats.sign_bit(product).view(a.number)))

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        return self.rounded(fma(a, b, c), lambda: (a, b, c))

    def convert(self, x: Value, number: Number) -> Value:
        return self.approximate(x.to(number), lambda: x.to(F64))

    def approximate(self, nearest: Value, exact: Callable[[], Value]) -> Value:
        def terms() -> tuple[Value, Value, Value]:
            x = exact()
            return x, x.like(1), floats.sign_bit(x).view(x.number)

        return self.rounded(nearest, terms)

    def minimum(self, a: Value, b: Value) -> Value:
        return self._extreme(minimum, a, b)

    def maximum(self, a: Value, b: Value) -> Value:
        return self._extreme(maximum, a, b)

    def _extreme(self, choose: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
        """Returns a minimum or maximum. In IEEE mode a signalling NaN wins, made quiet."""
        ieee = self._flag(_IEEE)
        if a.node is b.node:
            return a.apply(Op.QUIET)
        cases = [(ieee & x.apply(Op.SIGNALLING, to=BOOL), x.apply(Op.QUIET)) for x in (a, b)]
        if not ieee.known:  # of two NaNs, either may be chosen
            a, b = a.apply(Op.QUIET), b.apply(Op.QUIET)
        return first_of(*cases, otherwise=choose(a, b))
