"""Bit manipulations that scalar and vector instructions share."""

from __future__ import annotations

from softwave.ir.ops import Op
from softwave.lift.values import I32, U32, U64, Value, minimum, select


def population(x: Value) -> Value:
    return x.raw.apply(Op.CTPOP).to(U32)


def reverse(x: Value) -> Value:
    return x.apply(Op.BITREVERSE)


def trailing_zeros(x: Value) -> Value:
    """Counts the zeros below the lowest 1. Like the other counts, it is -1 if there is none."""
    return select(x == 0, -1, x.raw.apply(Op.CTTZ).to(U32))


def leading_zeros(x: Value) -> Value:
    return select(x == 0, -1, x.raw.apply(Op.CTLZ).to(U32))


def leading_sign_bits(x: Value) -> Value:
    return leading_zeros(x ^ x >> x.number.bits - 1)


def low_ones(model: Value, width: Value) -> Value:
    return (model.like(1) << width) - 1


def extract(x: Value, offset: Value, width: Value) -> Value:
    """Returns a bit field, sign-extended if `x` is signed. The width may exceed that of `x`."""
    bits = x.number.bits
    if not x.number.signed:
        return x >> offset & select(width.raw < bits, low_ones(x, width), -1)
    unused = bits - minimum(width.raw, bits)
    return select(width == 0, 0, x >> offset << unused >> unused)


def multiply_high(a: Value, b: Value) -> Value:
    return (a.to(U64) * b.to(U64)).piece(I32, 1)
