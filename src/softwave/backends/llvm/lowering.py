"""Lowers the operations that a target has no instruction for to those that it has."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from math import inf
from operator import or_

from softwave.ir.attributes import FloatTest
from softwave.ir.builder import Builder
from softwave.ir.folding import signed
from softwave.ir.graph import Function, Node
from softwave.ir.ops import BYTE_DOTS, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.rebuild import Lowering, rebuild
from softwave.ir.rules.floats import is_flushed
from softwave.lift import floats
from softwave.lift.values import F32, F64, I32, U32, Value, clamp, fma, select, wrap

# The tests for a value in a set of classes that take a comparison or two.
_CLASSES_BY_COMPARISON: dict[int, Callable[[Value], Value]] = {
    0x003: floats.is_nan,
    0x060: lambda x: x == 0,
    0x0F0: lambda x: abs(x) < floats.smallest_normal(x.number),
    0x1F8: floats.is_finite,
    0x200: lambda x: x == inf,
    0x204: lambda x: abs(x) == inf,
    0x207: lambda x: abs(x).compare(FloatTest.UEQ, inf),
    0x180: lambda x: (x > 0) & (x < inf),
    0x198: lambda x: floats.is_finite(x) & (x != 0),
}


def _flush(x: Value) -> Value:
    is_tiny = abs(x) < floats.smallest_normal(x.number)
    return select(is_tiny, floats.sign_bit(x).view(x.number), x)


def _flushed_if_single(x: Value) -> Value:
    return x if x.number is not F32 or is_flushed(x.node, x.node.type) else _flush(x)


def _reciprocal(x: Value) -> Value:
    inverse = 1 / _flushed_if_single(x)
    return inverse if x.node.op in (Op.UITOFP, Op.SITOFP) else _flushed_if_single(inverse)


def refined_reciprocal_root(x: Value, estimate: Value) -> Value:
    """A Newton step brings the estimate within 1 ulp, unless it is 0, infinite or a NaN."""
    root = x * estimate
    residual = fma(-root, estimate, 1)
    if x.number is F64:
        residual = fma(fma(-x, estimate, root), estimate, residual)
    return select(abs(residual) < 1, fma(estimate * 0.5, residual, estimate), estimate)


def _signalling(x: Value) -> Value:
    return floats.is_nan(x) & ~x.raw.bit(x.number.fraction_bits - 1)


def _in_classes(x: Value, classes: Value) -> Value:
    """The classes are, from bit 0: signalling NaN, quiet NaN, then from -inf up to +inf."""
    found, known = [], classes.known
    if known is not None:
        for subset in sorted(_CLASSES_BY_COMPARISON, key=int.bit_count, reverse=True):
            if known & subset == subset:
                found.append(_CLASSES_BY_COMPARISON[subset](x))
                known &= ~subset
        classes = classes.like(known)
    signalling, quiet = classes.bit(0), classes.bit(1)
    found.append(floats.is_nan(x) & select(signalling == quiet, quiet, quiet ^ _signalling(x)))
    magnitude, negative, normal = abs(x), floats.is_negative(x), floats.smallest_normal(x.number)
    kinds = (
        magnitude == inf,
        (magnitude < inf) & (magnitude >= normal),
        (magnitude < normal) & (x != 0),
        x == 0,
    )
    for index, kind in enumerate(kinds):
        found.append(kind & select(negative, classes.bit(2 + index), classes.bit(9 - index)))
    return reduce(or_, found)


def normal_power_of_two(like: Value, exponent: Value) -> Value | None:
    """Returns 2 to the power, if that is known to be a normal number of the first value's type."""
    number, node = like.number, exponent.node
    if node.op is Op.SELECT:
        condition, *exponents = (wrap(like.builder, arg) for arg in node.args)
        if all(each.known is not None for each in exponents):
            a, b = (normal_power_of_two(like, each) for each in exponents)
            return None if a is None or b is None else select(condition, a, b)
    is_small_negative = node.op is Op.CONST and -number.bias < signed(node.value, 32) < 0
    if node.bits <= number.bias or is_small_negative:
        return floats.power_of_two(exponent.view(I32), number)
    return None


def ldexp_by_products(x: Value, exponent: Value) -> Value:
    """Expands `Op.LDEXP`."""
    if (factor := normal_power_of_two(x, exponent)) is not None:
        return x * factor
    # The first two steps are exact unless the result is 0 or infinite, so it is rounded once.
    number = x.number
    exponent = clamp(exponent.view(I32), 3 - 3 * number.bias, 3 * number.bias)
    last = clamp(exponent, 1 - number.bias, number.bias)
    first = exponent - last >> 1
    for step in (first, exponent - last - first, last):
        x *= floats.power_of_two(step, number)
    return x


def _dot4(signs: tuple[bool, bool], *words: Value) -> Value:
    a, b = (word.view(I32 if sign else U32) for word, sign in zip(words, signs, strict=True))
    return sum((a.field(low, 8) * b.field(low, 8) for low in range(0, 32, 8)), a.like(0))


_EXPANSIONS: dict[Op, Callable[..., Value]] = {
    **{op: partial(_dot4, signs) for op, signs in BYTE_DOTS.items()},
    Op.FLUSH: _flush,
    Op.QUIET: floats.quiet,
    Op.SIGNALLING: _signalling,
    Op.FCLASS: _in_classes,
    Op.LDEXP: ldexp_by_products,
    Op.APPROX_RCP: _reciprocal,
    Op.APPROX_SQRT: lambda x: _flushed_if_single(x).apply(Op.SQRT),
    Op.APPROX_RSQRT: lambda x: refined_reciprocal_root(x, 1 / _flushed_if_single(x).apply(Op.SQRT)),
}


def expand_missing_op(builder: Builder, node: Node) -> Node:
    """Expands the operations that LLVM lacks, or makes slow code of, on some target."""
    expansion = _EXPANSIONS.get(node.op)
    if not expansion:
        return node
    expanded = expansion(*(wrap(builder, arg) for arg in node.args)).node
    return expand_missing_op(builder, expanded)  # a product by 1 has become a `quiet`


@ir_pass("lower-operations")
def lower_operations(function: Function, lowering: Lowering) -> None:
    """Replaces each node by what a back end's `lowering` makes of it."""
    rebuild(function, lowering)
