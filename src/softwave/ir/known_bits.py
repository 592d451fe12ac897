"""Known bits: which bits of an integer can be 1. Read as a number, that is also an upper bound.

This is the known-zero half of LLVM's `KnownBits`, complemented. Each node holds it in `bits`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import or_

from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op


def low_zeros(bits: int) -> int:
    return (bits & -bits).bit_length() - 1 if bits else 64


def span(zeros: int, highest: int) -> int:
    """Returns the bits of the multiples of 2 ** zeros up to `highest`."""
    return (1 << highest.bit_length()) - 1 >> zeros << zeros


def _shifted_left(node: Node, a: int, b: int) -> int:
    return a << b if node.rhs.op is Op.CONST else span(low_zeros(a), a << min(b, 64))


# Each is given the node, and the bits of its first and last operands.
TRANSFER_FUNCTIONS: dict[Op, Callable[[Node, int, int], int]] = {
    Op.ADD: lambda _, a, b: span(low_zeros(a | b), a + b) if a & b else a | b,
    Op.SUB: lambda _, a, b: -1 << low_zeros(a | b),
    Op.MUL: lambda _, a, b: span(low_zeros(a) + low_zeros(b), a * b),
    Op.UDIV: lambda node, a, b: span(0, a // b if node.rhs.op is Op.CONST else a),
    Op.AND: lambda _, a, b: a & b,
    **dict.fromkeys((Op.OR, Op.XOR, Op.UMAX, Op.SMIN, Op.SMAX), lambda _, a, b: a | b),
    Op.UMIN: lambda _, a, b: span(low_zeros(a | b), min(a, b)),
    Op.SELECT: lambda node, _, b: node.if_true.bits | b,
    Op.SHL: _shifted_left,
    Op.LSHR: lambda node, a, b: a >> b if node.rhs.op is Op.CONST else span(0, a),
    **dict.fromkeys((Op.ZEXT, Op.TRUNC, Op.PERMUTE, Op.READ_LANE), lambda _, a, b: a),
    Op.SEXT: lambda node, a, _: a | ~node.operand.type.mask,
    Op.PACK: lambda _, a, b: a | b << 32,
    Op.HIGH: lambda _, a, b: a >> 32,
    **dict.fromkeys((Op.CTPOP, Op.CTLZ, Op.CTTZ), lambda node, a, b: 2 * node.type.bits - 1),
}


def possible_bits(node: Node) -> int:
    """Returns the node's bits, given those of its operands. The caller cuts them to its width."""
    transfer = TRANSFER_FUNCTIONS.get(node.op)
    return transfer(node, node.args[0].bits, node.args[-1].bits) if transfer else node.type.mask


def source_bits(node: Node, function: Function) -> int:
    """Returns the bits of a node that has no operands."""
    match node.op:
        case Op.CONST:
            return node.value
        case Op.LANES:
            return reduce(or_, node.values)
        case Op.LANE:
            return function.wave_size - 1
        case Op.INPUT:
            return node.input.bits
        case Op.LAUNCH_WORD if node.position in function.facts.aligned:
            return -16
    return node.type.mask


def _limits(predicate: Node, depth: int = 4) -> dict[Node, int]:
    """Returns the upper bounds that a predicate implies."""
    op = predicate.op
    if op in (Op.ULT, Op.EQ) and predicate.rhs.op is Op.CONST:
        return {predicate.lhs: predicate.rhs.value - (op is Op.ULT)}
    if depth and (op is Op.AND or (op is Op.SELECT and not predicate.if_false.bits)):
        first, second = predicate.args[:2]
        return _limits(first, depth - 1) | _limits(second, depth - 1)
    return {}


def highest_where(node: Node, predicate: Node) -> int:
    """Returns an upper bound of an integer, in the lanes in which the predicate holds."""
    limits = _limits(predicate)

    def highest(node: Node, depth: int) -> int:
        bound = node.bits
        if depth and node.op in (Op.ADD, Op.OR, Op.MUL, Op.SHL):
            a, b = (highest(arg, depth - 1) for arg in node.args)
            bound = min(bound, {Op.MUL: a * b, Op.SHL: a << min(b, 64)}.get(node.op, a + b))
        return min(bound, limits.get(node, bound))

    return highest(node, 4)
