"""Exact operations on floats that the IR has no node for, or that some back end lacks."""

from __future__ import annotations

from math import inf

from softwave.ir.attributes import FloatTest
from softwave.ir.ops import Op
from softwave.lift.values import (
    F16,
    F32,
    F64,
    I32,
    SIGNED,
    U32,
    Number,
    Value,
    clamp,
    constant,
    select,
)


def is_nan(x: Value) -> Value:
    return x.compare(FloatTest.UNO, x)


def is_finite(x: Value) -> Value:
    return abs(x) < inf


def is_negative(x: Value) -> Value:
    """Tests the sign bit, so it holds for -0 and for some NaNs."""
    return x.view(SIGNED[x.number.bits]) < 0


def sign_bit(x: Value) -> Value:
    return x.raw & 1 << x.number.bits - 1


def with_sign(magnitude: Value, sign: Value) -> Value:
    return (abs(magnitude).raw | sign).view(magnitude.number)


def biased_exponent(x: Value) -> Value:
    number = x.number
    top = x.piece(U32, 1) if number is F64 else x.raw.to(U32)
    return top.field(number.fraction_bits % 32, number.bits - number.fraction_bits - 1).view(I32)


def smallest_normal(number: Number) -> float:
    return float(2.0 ** (1 - number.bias))


def power_of_two(exponent: Value, number: Number) -> Value:
    """Returns 2 to a power, which must be that of a normal number."""
    return ((exponent + number.bias).raw.to(SIGNED[number.bits]) << number.fraction_bits).view(
        number
    )


def ldexp(x: Value, exponent: Value) -> Value:
    number = x.number
    if number is F16:
        return (x.to(F32) * power_of_two(clamp(exponent, -64, 64), F32)).to(F16)
    return x.apply(Op.LDEXP, exponent)


def frexp(x: Value) -> tuple[Value, Value]:
    """Splits into mantissa and exponent. Zeros, infinities and NaNs stay, with the exponent 0."""
    number = x.number
    shift = number.fraction_bits + 1
    tiny = abs(x) < smallest_normal(number)
    normal = select(tiny, x * 2.0**shift, x)
    exponent = biased_exponent(normal) - select(tiny, number.bias - 1 + shift, number.bias - 1)
    kept = 1 << number.bits - 1 | (1 << number.fraction_bits) - 1
    mantissa = (normal.raw & kept | x.like(0.5).raw).view(number)
    ordinary = is_finite(x) & (x != 0)
    return select(ordinary, mantissa, x), select(ordinary, exponent, 0)


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """Returns the rounded sum and what rounding lost, by Knuth's TwoSum."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def truncate_to_half(x: Value) -> Value:
    nearest = x.to(F16)
    return (nearest.raw - (abs(nearest.to(F32)) > abs(x)).to(nearest.raw.number)).view(F16)


def round_to_odd(nearest: Value, error: Value) -> Value:
    """Rounding the result again, to two bits fewer or less, is as good as rounding once."""
    inexact = error.compare(FloatTest.ONE, 0)
    overshot = inexact & (is_negative(error) != is_negative(nearest))
    bits = nearest.raw
    return (bits - overshot.to(bits.number) | inexact.to(bits.number)).view(nearest.number)


def half_fma(a: Value, b: Value, c: Value) -> Value:
    return round_to_odd(*two_sum(a.to(F32) * b.to(F32), c.to(F32))).to(F16)


def quiet(x: Value) -> Value:
    """Sets a NaN's quiet bit."""
    return select(is_nan(x), (x.raw | 1 << x.number.fraction_bits - 1).view(x.number), x)


def flush(x: Value) -> Value:
    """A denormal becomes a zero of its sign."""
    return x.apply(Op.FLUSH)


def from_bfloat16(bits: Value) -> Value:
    return (bits.raw.to(U32) << 16).view(F32)


def to_bfloat16(x: Value) -> Value:
    """Rounds to nearest even, into the low half of a dword."""
    bits = x.raw
    return select(is_nan(x), bits >> 16 | 0x40, bits + 0x7FFF + (bits >> 16 & 1) >> 16)


def not_a_number(model: Value) -> Value:
    return constant(model.builder, model.number, float("nan"))
