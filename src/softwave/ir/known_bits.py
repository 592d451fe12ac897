"""Which bits of an integer can be 1. Read as a number, that is also an upper bound."""

from __future__ import annotations

from softwave.ir.graph import Node
from softwave.ir.ops import Op


def low_zeros(bits: int) -> int:
    return (bits & -bits).bit_length() - 1 if bits else 64


def span(zeros: int, highest: int) -> int:
    return (1 << highest.bit_length()) - 1 >> zeros << zeros


def possible_bits(node: Node) -> int:
    """From the `bits` of the arguments; the caller cuts it to the node's width."""
    op, args = node.op, node.args
    if not args:
        return node.bits
    a, b = args[0].bits, args[-1].bits
    match op:
        case "add":
            return span(low_zeros(a | b), a + b) if a & b else a | b
        case "sub":
            return -1 << low_zeros(a | b)
        case "mul":
            return span(low_zeros(a) + low_zeros(b), a * b)
        case "and":
            return a & b
        case "or" | "xor" | "umax" | "smin" | "smax":
            return a | b
        case "umin":
            return span(low_zeros(a | b), min(a, b))
        case "select":
            return args[1].bits | b
        case "shl":
            return a << b if args[1].op is Op.CONST else span(low_zeros(a), a << min(b, 64))
        case "lshr":
            return a >> b if args[1].op is Op.CONST else span(0, a)
        case "udiv":
            return span(0, a // b if args[1].op is Op.CONST else a)
        case "zext" | "trunc" | "permute" | "read_lane":
            return a
        case "sext":
            return a | ~args[0].type.mask
        case "pack":
            return a | b << 32
        case "high":
            return a >> 32
        case "ctpop" | "ctlz" | "cttz":
            return 2 * node.type.bits - 1
    return node.bits


def _limits(predicate: Node, depth: int = 4) -> dict[Node, int]:
    """The upper bounds that a predicate implies."""
    op, args = predicate.op, predicate.args
    if op in (Op.ULT, Op.EQ) and args[1].op is Op.CONST:
        return {args[0]: args[1].attr - (op is Op.ULT)}
    if depth and (op is Op.AND or (op is Op.SELECT and not args[2].bits)):
        return _limits(args[0], depth - 1) | _limits(args[1], depth - 1)
    return {}


def highest_where(node: Node, predicate: Node) -> int:
    """An upper bound of an integer, in the lanes in which the predicate holds."""
    limits = _limits(predicate)

    def highest(node: Node, depth: int) -> int:
        bound = node.bits
        if depth and node.op in (Op.ADD, Op.OR, Op.MUL, Op.SHL):
            a, b = (highest(arg, depth - 1) for arg in node.args)
            bound = min(bound, {"mul": a * b, "shl": a << min(b, 64)}.get(node.op, a + b))
        return min(bound, limits.get(node, bound))

    return highest(node, 4)
