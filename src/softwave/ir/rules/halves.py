"""Rules that put 64-bit values back together, which machine code holds in pairs of registers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.graph import INT32, INT64, Node, Type
from softwave.ir.rules.registry import is_const, rule, with_const

if TYPE_CHECKING:
    from softwave.ir.builder import Builder


def _whole_of(b: Builder, low: Node, high: Node) -> Node | None:
    if high.op == "high" and b.make("trunc", INT32, high.args[0]) is low:
        return high.args[0]
    return None


def is_from_memory(node: Node) -> bool:
    return node.op == "launch_word" or (node.op == "part" and node.args[0].op == "load")


@rule("pack")
def _pack(b: Builder, type: Type, attr: None, low: Node, high: Node) -> Node | None:
    if whole := _whole_of(b, low, high):
        return whole
    if low.op == high.op == "undef":
        return b.make("undef", INT64)
    if is_const(high, 0) or high.op == "undef":
        return b.make("zext", INT64, low)
    if high.op == "ashr" and high.args[0] is low and is_const(high.args[1], 31):
        return b.make("sext", INT64, low)
    same_source = low.op == high.op and is_from_memory(low) and low.args == high.args
    if same_source and high.attr == low.attr + 4 and low.attr % 8 == 0:
        return b.make(low.op, INT64, *low.args, attr=low.attr)
    if low.op == high.op == "select" and low.args[0] is high.args[0]:
        arms = (b.make("pack", INT64, low.args[arm], high.args[arm]) for arm in (1, 2))
        return b.select(low.args[0], *arms)
    # An operation on the upper half alone: a product's cross terms, or a double's sign.
    if high.op == "add" or any(with_const(high, op) for op in ("and", "or", "xor")):
        for half, other in (high.args, high.args[::-1]):
            if whole := _whole_of(b, low, half):
                neutral = b.const(INT32, -1 if high.op == "and" else 0)
                return b.binary(high.op, whole, b.make("pack", INT64, neutral, other))
    return None


@rule("high")
def _high(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    if x.op == "pack":
        return x.args[1]
    if is_from_memory(x):
        return b.make(x.op, INT32, *x.args, attr=x.attr + 4)
    if x.op == "undef":
        return b.make("undef", INT32)
    if x.op == "sext":
        return b.binary("ashr", b.make("trunc", INT32, x), 31)
    return None


def _affinity(b: Builder, low: Node, high: Node) -> int:
    """How much two registers look like the halves of one value."""
    if b.make("pack", INT64, low, high).op != "pack":
        return 2
    return (low.varying == high.varying) + (low.op == high.op)


def _upper_half(b: Builder, op: str, x: Node, y: Node, flag: Node) -> Node:
    first, second = flag.args
    if op == "add":
        straight = _affinity(b, first, x) + _affinity(b, second, y)
        if _affinity(b, first, y) + _affinity(b, second, x) > straight:
            x, y = y, x
    whole = b.binary(op, b.make("pack", INT64, first, x), b.make("pack", INT64, second, y))
    return b.make("high", INT32, whole)


@rule("add_high")
def _add_high(b: Builder, type: Type, attr: None, x: Node, y: Node, carry: Node) -> Node | None:
    if carry.op == "const":
        return b.binary("add", b.binary("add", x, y), carry.attr)
    return _upper_half(b, "add", x, y, carry) if carry.op == "carry" else None


@rule("sub_high")
def _sub_high(b: Builder, type: Type, attr: None, x: Node, y: Node, borrow: Node) -> Node | None:
    if borrow.op == "const":
        return b.binary("sub", b.binary("sub", x, y), borrow.attr)
    return _upper_half(b, "sub", x, y, borrow) if borrow.op == "borrow" else None
