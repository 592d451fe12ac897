"""Rules for integer arithmetic, comparisons and selects."""

from __future__ import annotations

from softwave.ir.builder import Builder
from softwave.ir.graph import Node
from softwave.ir.matching import is_const, with_const
from softwave.ir.ops import Op
from softwave.ir.rules.halves import is_from_memory, with_cross_term
from softwave.ir.rules.lanes import combine_masks
from softwave.ir.rules.registry import rule
from softwave.ir.types import INT1, INT32, Type

# The low bits of their results depend only on those of their operands.
_LOW_BITS_FIRST = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR})


@rule(Op.COPY)
def _copy(b: Builder, type: Type, attr: None, x: Node) -> Node:
    return x


@rule(Op.ADD)
def _add(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    """Reassociates a sum as (varying + uniform) + constant, which exposes affine addresses."""
    if is_const(y, 0):
        return x
    for inner, other in ((x, y), (y, x)):
        if inner.op is Op.HIGH and (product := with_cross_term(b, inner, other)):
            return product
        if with_const(inner, Op.ADD):
            term, constant = inner.args
            if other.op is Op.CONST:
                return b.binary(Op.ADD, term, constant.value + other.value)
            return b.binary(Op.ADD, b.binary(Op.ADD, term, other), constant)
    if x.op is Op.ADD and x.varying and not (x.rhs.varying or y.varying or y.op is Op.CONST):
        return b.binary(Op.ADD, x.lhs, b.binary(Op.ADD, x.rhs, y))
    return None


@rule(Op.SUB)
def _sub(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if x is y:
        return b.const(type, 0)
    if with_const(x, Op.ADD) and x.lhs is y:
        return x.rhs
    if y.op is Op.CONST or (x.varying and not y.varying):
        return b.binary(Op.ADD, x, b.binary(Op.SUB, b.const(type, 0), y))
    return None


def _exponent(node: Node) -> int | None:
    if node.op is Op.CONST and node.value.bit_count() == 1:
        return node.value.bit_length() - 1
    return None


@rule(Op.MUL)
def _mul(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    exponent = _exponent(y)
    return None if exponent is None else b.binary(Op.SHL, x, exponent)


@rule(Op.UDIV)
def _udiv(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    exponent = _exponent(y)
    return None if exponent is None else b.binary(Op.LSHR, x, exponent)


def _part_with_bits(node: Node, wanted: int) -> Node | None:
    """Returns the one side of an `or` that has any of the wanted bits."""
    if node.op is Op.OR:
        for kept, dropped in (node.args, node.args[::-1]):
            if not dropped.bits & wanted:
                return kept
    return None


@rule(Op.AND)
def _and(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if x is y:
        return x
    if y.op is Op.CONST:
        if not x.bits & ~y.value:
            return x
        if with_const(x, Op.AND):
            return b.binary(Op.AND, x.lhs, x.rhs.value & y.value)
        if kept := _part_with_bits(x, y.value):
            return b.binary(Op.AND, kept, y)
    return combine_masks(b, Op.AND, x, y)


@rule(Op.OR)
def _or(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if x is y or is_const(y, 0):
        return x
    if y.op is Op.CONST and not x.bits & ~y.value:
        return y
    return combine_masks(b, Op.OR, x, y)


@rule(Op.XOR)
def _xor(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if x is y:
        return b.const(type, 0)
    if is_const(y, 0):
        return x
    if y.op is Op.CONST and with_const(x, Op.XOR):
        return b.binary(Op.XOR, x.lhs, x.rhs.value ^ y.value)
    return combine_masks(b, Op.XOR, x, y)


@rule(Op.SHL)
def _shl(b: Builder, type: Type, attr: None, x: Node, count: Node) -> Node | None:
    return x if is_const(count, 0) else None


@rule(Op.LSHR)
def _lshr(b: Builder, type: Type, attr: None, x: Node, count: Node) -> Node | None:
    if count.op is not Op.CONST:
        return None
    if not count.value:
        return x
    if kept := _part_with_bits(x, -1 << count.value):
        return b.binary(Op.LSHR, kept, count)
    if with_const(x, Op.SHL) and x.lhs.bits << x.rhs.value <= type.mask:
        left = x.rhs.value - count.value
        return b.binary(Op.SHL if left > 0 else Op.LSHR, x.lhs, abs(left))
    if with_const(x, Op.LSHR) and x.rhs.value + count.value < type.bits:
        return b.binary(Op.LSHR, x.lhs, x.rhs.value + count.value)
    return None


@rule(Op.ASHR)
def _ashr(b: Builder, type: Type, attr: None, x: Node, count: Node) -> Node | None:
    if is_const(count, 0) or not x.bits >> type.bits - 1:
        return b.binary(Op.LSHR, x, count)
    # Compilers widen and scale an index at once, from the upper half of a pair of registers.
    if x.op is Op.PACK and is_const(x.lhs, 0) and count.op is Op.CONST and count.value <= 32:
        return b.binary(Op.SHL, b.make(Op.SEXT, type, x.rhs), 32 - count.value)
    return None


@rule(Op.EQ)
def _eq(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if x is y:
        return b.const(INT1, 1)
    if y.op is not Op.CONST:
        return None
    if y.value & ~x.bits:
        return b.const(INT1, 0)
    if x.type is INT1:
        return x if y.value else b.invert(x)
    if x.op is Op.ZEXT:
        return b.test(Op.EQ, x.operand, y.value)
    if x.op is Op.BALLOT and not y.value:
        return b.invert(b.make(Op.ANY, INT1, x.operand))
    if x.op is Op.SELECT and x.if_true.op is x.if_false.op is Op.CONST:
        return b.select(x.condition, b.test(Op.EQ, x.if_true, y), b.test(Op.EQ, x.if_false, y))
    return None


@rule(Op.ULT)
def _ult(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if y.op is Op.CONST and x.bits < y.value:
        return b.const(INT1, 1)
    if x is y or is_const(y, 0) or (x.op is Op.CONST and x.value >= y.bits):
        return b.const(INT1, 0)
    # Triton masks a buffer access by selecting an offset that is out of range. As a mask again, the
    # select can leave the address.
    if x.op is Op.SELECT and x.if_false.op is Op.CONST and x.if_false.value >= y.bits:
        return b.binary(Op.AND, x.condition, b.test(Op.ULT, x.if_true, y))
    # OpenMP compares an int counter with its bound in 64 bits. A negative one exceeds any bound.
    if (x.op, y.op) == (Op.ZEXT, Op.SEXT) and x.operand.type is y.operand.type is INT32:
        return b.test(Op.ULT, b.binary(Op.UMIN, x.operand, 0x7FFF_FFFF), y.operand)
    return None


@rule(Op.SLT)
def _slt(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    return None if (x.bits | y.bits) >> x.type.bits - 1 else b.test(Op.ULT, x, y)


@rule(Op.SELECT)
def _select(b: Builder, type: Type, attr: None, condition: Node, x: Node, y: Node) -> Node | None:
    if condition.op is Op.CONST:
        return x if condition.value else y
    if x is y or y.op is Op.UNDEF:
        return x
    if x.op is Op.UNDEF:
        return y
    if x.op is Op.SELECT and x.condition is condition:
        return b.select(condition, x.if_true, y)
    if y.op is Op.SELECT and y.condition is condition:
        return b.select(condition, x, y.if_false)
    if type is INT1 and x.op is y.op is Op.CONST:
        return condition if x.value else b.invert(condition)
    return None


@rule(Op.BITCAST)
def _bitcast(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    if x.type is type:
        return x
    if x.op is Op.UNDEF:
        return b.make(Op.UNDEF, type)
    if x.op in (Op.FNEG, Op.FABS):  # as bits, since an NVIDIA GPU's own would alter a NaN
        op, mask = (Op.XOR, ~(type.mask >> 1)) if x.op is Op.FNEG else (Op.AND, type.mask >> 1)
        return b.binary(op, b.make(Op.BITCAST, type, x.operand), mask)
    return b.make(Op.BITCAST, type, x.operand) if x.op is Op.BITCAST else None


@rule(Op.ZEXT)
def _zext(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    if x.op is Op.ZEXT:
        return b.make(Op.ZEXT, type, x.operand)
    if x.op is Op.TRUNC and x.operand.type is type:
        return b.binary(Op.AND, x.operand, x.type.mask)
    return None


@rule(Op.SEXT)
def _sext(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    if x.op is Op.SEXT:
        return b.make(Op.SEXT, type, x.operand)
    return None if x.bits >> x.type.bits - 1 else b.make(Op.ZEXT, type, x)


@rule(Op.TRUNC)
def _trunc(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    def narrowed(node: Node) -> Node:
        return b.make(Op.TRUNC, type, node)

    if x.type is type:
        return x
    if x.op is Op.UNDEF:
        return b.make(Op.UNDEF, type)
    if x.op in (Op.ZEXT, Op.SEXT) and x.operand.type.bits < type.bits:
        return b.make(x.op, type, x.operand)
    if x.op in (Op.ZEXT, Op.SEXT, Op.TRUNC, Op.PACK):
        return narrowed(x.args[0])
    if kept := _part_with_bits(x, type.mask):
        return narrowed(kept)
    if with_const(x, Op.AND) and x.rhs.value & type.mask == type.mask:
        return narrowed(x.lhs)
    if x.type.bits == 64 and type.bits == 32:
        if is_from_memory(x):
            return b.make(x.op, type, *x.args, attr=x.position)
        if x.op in _LOW_BITS_FIRST or (with_const(x, Op.SHL) and x.rhs.value < 32):
            return b.make(x.op, type, *map(narrowed, x.args))
    return None
