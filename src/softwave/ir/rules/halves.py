"""Rules that put 64-bit values back together, which machine code holds in pairs of registers."""

from __future__ import annotations

from softwave.ir.builder import Builder
from softwave.ir.graph import Node
from softwave.ir.matching import is_const, with_const
from softwave.ir.ops import Op
from softwave.ir.rules.registry import rule
from softwave.ir.types import INT32, INT64, Type

_LOGIC = (Op.AND, Op.OR, Op.XOR)


def _whole_of(b: Builder, low: Node, high: Node) -> Node | None:
    if high.op is Op.HIGH and b.make(Op.TRUNC, INT32, high.operand) is low:
        return high.operand
    return None


def is_from_memory(node: Node) -> bool:
    return node.op is Op.LAUNCH_WORD or (node.op is Op.PART and node.whole.op is Op.LOAD)


def _whole_logic(b: Builder, low: Node, high: Node) -> Node | None:
    """Returns one operation for the two, if the operands of both are the halves of whole values."""
    for own_low, other_low in (low.args, low.args[::-1]):
        for own_high, other_high in (high.args, high.args[::-1]):
            if own := _whole_of(b, own_low, own_high):
                other = b.make(Op.PACK, INT64, other_low, other_high)
                return None if other.op is Op.PACK else b.binary(low.op, own, other)
    return None


def with_cross_term(b: Builder, high: Node, term: Node) -> Node | None:
    """Returns the sum as the upper half of a wider product, if the term is a cross term of that.

    A 64-bit product is that of the low halves, plus each low half times the other high half.
    """
    if term.op is Op.ADD and term.lhs.op is term.rhs.op is Op.MUL:
        first = with_cross_term(b, high, term.lhs)
        return first and b.binary(Op.ADD, first, term.rhs)
    if term.op is not Op.MUL:
        return None
    whole = high.operand
    pairs = (whole.args, whole.args[::-1]) if whole.op is Op.ADD else [(whole, b.const(INT64, 0))]
    for product, addend in pairs:
        for factor, narrow in (product.args, product.args[::-1]) if product.op is Op.MUL else ():
            low = b.make(Op.TRUNC, INT32, factor)
            if low in term.args and not narrow.bits >> 32:
                upper = term.rhs if term.lhs is low else term.lhs
                wide = b.make(Op.PACK, INT64, b.make(Op.TRUNC, INT32, narrow), upper)
                total = b.binary(Op.ADD, b.binary(Op.MUL, factor, wide), addend)
                return b.make(Op.HIGH, INT32, total)
    return None


@rule(Op.PACK)
def _pack(b: Builder, type: Type, attr: None, low: Node, high: Node) -> Node | None:
    if whole := _whole_of(b, low, high):
        return whole
    if low.op is high.op is Op.UNDEF:
        return b.make(Op.UNDEF, INT64)
    if is_const(high, 0) or high.op is Op.UNDEF:
        return b.make(Op.ZEXT, INT64, low)
    if high.op is Op.ASHR and high.lhs is low and is_const(high.rhs, 31):
        return b.make(Op.SEXT, INT64, low)
    same_source = low.op is high.op and is_from_memory(low) and low.args == high.args
    if same_source and high.position == low.position + 4 and low.position % 8 == 0:
        return b.make(low.op, INT64, *low.args, attr=low.position)
    if low.op is high.op is Op.SELECT and low.condition is high.condition:
        if_true = b.make(Op.PACK, INT64, low.if_true, high.if_true)
        return b.select(low.condition, if_true, b.make(Op.PACK, INT64, low.if_false, high.if_false))
    if low.op is high.op and low.op in _LOGIC and (whole := _whole_logic(b, low, high)):
        return whole
    # An operation on the upper half alone, as on a double's sign.
    if high.op is Op.ADD or any(with_const(high, op) for op in _LOGIC):
        for half, other in (high.args, high.args[::-1]):
            if whole := _whole_of(b, low, half):
                neutral = b.const(INT32, -1 if high.op is Op.AND else 0)
                return b.binary(high.op, whole, b.make(Op.PACK, INT64, neutral, other))
    return None


@rule(Op.HIGH)
def _high(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    if x.op is Op.PACK:
        return x.rhs
    if is_from_memory(x):
        return b.make(x.op, INT32, *x.args, attr=x.position + 4)
    if x.op is Op.UNDEF:
        return b.make(Op.UNDEF, INT32)
    if x.op is Op.SEXT:
        return b.binary(Op.ASHR, b.make(Op.TRUNC, INT32, x), 31)
    return None


def _affinity(b: Builder, low: Node, high: Node) -> int:
    """Returns how much two registers look like the halves of one value."""
    if b.make(Op.PACK, INT64, low, high).op is not Op.PACK:
        return 2
    return (low.varying == high.varying) + (low.op is high.op)


def _upper_half(b: Builder, op: Op, x: Node, y: Node, flag: Node) -> Node:
    first, second = flag.args
    if op is Op.ADD:
        straight = _affinity(b, first, x) + _affinity(b, second, y)
        if _affinity(b, first, y) + _affinity(b, second, x) > straight:
            x, y = y, x
    whole = b.binary(op, b.make(Op.PACK, INT64, first, x), b.make(Op.PACK, INT64, second, y))
    return b.make(Op.HIGH, INT32, whole)


@rule(Op.ADD_HIGH)
def _add_high(b: Builder, type: Type, attr: None, x: Node, y: Node, carry: Node) -> Node | None:
    if carry.op is Op.CONST:
        return b.binary(Op.ADD, b.binary(Op.ADD, x, y), carry.value)
    return _upper_half(b, Op.ADD, x, y, carry) if carry.op is Op.CARRY else None


@rule(Op.SUB_HIGH)
def _sub_high(b: Builder, type: Type, attr: None, x: Node, y: Node, borrow: Node) -> Node | None:
    if borrow.op is Op.CONST:
        return b.binary(Op.SUB, b.binary(Op.SUB, x, y), borrow.value)
    return _upper_half(b, Op.SUB, x, y, borrow) if borrow.op is Op.BORROW else None
