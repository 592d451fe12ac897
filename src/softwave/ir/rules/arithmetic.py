"""Rules for integer arithmetic, comparisons and selects."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.graph import INT1, INT32, Node, Type
from softwave.ir.rules.halves import is_from_memory
from softwave.ir.rules.lanes import combine_masks
from softwave.ir.rules.registry import is_const, rule, with_const

if TYPE_CHECKING:
    from softwave.ir.builder import Builder


@rule("copy")
def _copy(b: Builder, type: Type, attr: None, x: Node) -> Node:
    return x


@rule("add")
def _add(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    """Sums take the form (varying + uniform) + constant, in which addresses are easy to read."""
    if is_const(y, 0):
        return x
    for inner, other in ((x, y), (y, x)):
        if with_const(inner, "add"):
            term, constant = inner.args
            if other.op == "const":
                return b.binary("add", term, constant.attr + other.attr)
            return b.binary("add", b.binary("add", term, other), constant)
    if x.op == "add" and x.varying and not (x.args[1].varying or y.varying or y.op == "const"):
        return b.binary("add", x.args[0], b.binary("add", x.args[1], y))
    return None


@rule("sub")
def _sub(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if x is y:
        return b.const(type, 0)
    if y.op == "const" or (x.varying and not y.varying):
        return b.binary("add", x, b.binary("sub", b.const(type, 0), y))
    return None


def _exponent(node: Node) -> int | None:
    if node.op == "const" and node.attr.bit_count() == 1:
        return int(node.attr.bit_length()) - 1
    return None


@rule("mul")
def _mul(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    exponent = _exponent(y)
    return None if exponent is None else b.binary("shl", x, exponent)


@rule("udiv")
def _udiv(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    exponent = _exponent(y)
    return None if exponent is None else b.binary("lshr", x, exponent)


def _part_with_bits(node: Node, wanted: int) -> Node | None:
    """The one side of an `or` that has any of the wanted bits."""
    if node.op == "or":
        for kept, dropped in (node.args, node.args[::-1]):
            if not dropped.bits & wanted:
                return kept
    return None


@rule("and")
def _and(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if x is y:
        return x
    if y.op == "const":
        if not x.bits & ~y.attr:
            return x
        if with_const(x, "and"):
            return b.binary("and", x.args[0], x.args[1].attr & y.attr)
        if kept := _part_with_bits(x, y.attr):
            return b.binary("and", kept, y)
    return combine_masks(b, "and", x, y)


@rule("or")
def _or(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if x is y or is_const(y, 0):
        return x
    if y.op == "const" and not x.bits & ~y.attr:
        return y
    return combine_masks(b, "or", x, y)


@rule("xor")
def _xor(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if x is y:
        return b.const(type, 0)
    if is_const(y, 0):
        return x
    if y.op == "const" and with_const(x, "xor"):
        return b.binary("xor", x.args[0], x.args[1].attr ^ y.attr)
    return combine_masks(b, "xor", x, y)


@rule("shl")
def _shl(b: Builder, type: Type, attr: None, x: Node, count: Node) -> Node | None:
    return x if is_const(count, 0) else None


@rule("lshr")
def _lshr(b: Builder, type: Type, attr: None, x: Node, count: Node) -> Node | None:
    if count.op != "const":
        return None
    if not count.attr:
        return x
    if kept := _part_with_bits(x, -1 << count.attr):
        return b.binary("lshr", kept, count)
    if with_const(x, "shl") and x.args[0].bits << x.args[1].attr <= type.mask:
        left = x.args[1].attr - count.attr
        return b.binary("shl" if left > 0 else "lshr", x.args[0], abs(left))
    if with_const(x, "lshr") and x.args[1].attr + count.attr < type.bits:
        return b.binary("lshr", x.args[0], x.args[1].attr + count.attr)
    return None


@rule("ashr")
def _ashr(b: Builder, type: Type, attr: None, x: Node, count: Node) -> Node | None:
    if is_const(count, 0) or not x.bits >> type.bits - 1:
        return b.binary("lshr", x, count)
    return None


@rule("eq")
def _eq(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if x is y:
        return b.const(INT1, 1)
    if y.op != "const":
        return None
    if y.attr & ~x.bits:
        return b.const(INT1, 0)
    if x.type is INT1:
        return x if y.attr else b.invert(x)
    if x.op == "zext":
        return b.test("eq", x.args[0], y.attr)
    if x.op == "ballot" and not y.attr:
        return b.invert(b.make("any", INT1, x.args[0]))
    if x.op == "select" and x.args[1].op == x.args[2].op == "const":
        return b.select(x.args[0], b.test("eq", x.args[1], y), b.test("eq", x.args[2], y))
    return None


@rule("ult")
def _ult(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    if y.op == "const" and x.bits < y.attr:
        return b.const(INT1, 1)
    if x is y or is_const(y, 0) or (x.op == "const" and x.attr >= y.bits):
        return b.const(INT1, 0)
    # Triton masks a buffer access by selecting an offset that is out of range. As a mask again, the
    # select can leave the address.
    if x.op == "select" and x.args[2].op == "const" and x.args[2].attr >= y.bits:
        return b.binary("and", x.args[0], b.test("ult", x.args[1], y))
    # OpenMP compares an int counter with its bound in 64 bits. A negative one exceeds any bound.
    if (x.op, y.op) == ("zext", "sext") and x.args[0].type is y.args[0].type is INT32:
        return b.test("ult", b.binary("umin", x.args[0], 0x7FFF_FFFF), y.args[0])
    return None


@rule("slt")
def _slt(b: Builder, type: Type, attr: None, x: Node, y: Node) -> Node | None:
    return None if (x.bits | y.bits) >> x.type.bits - 1 else b.test("ult", x, y)


@rule("select")
def _select(b: Builder, type: Type, attr: None, condition: Node, x: Node, y: Node) -> Node | None:
    if condition.op == "const":
        return x if condition.attr else y
    if x is y or y.op == "undef":
        return x
    if x.op == "undef":
        return y
    if x.op == "select" and x.args[0] is condition:
        return b.select(condition, x.args[1], y)
    if y.op == "select" and y.args[0] is condition:
        return b.select(condition, x, y.args[2])
    if type is INT1 and x.op == y.op == "const":
        return condition if x.attr else b.invert(condition)
    return None


@rule("bitcast")
def _bitcast(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    if x.type is type:
        return x
    if x.op == "undef":
        return b.make("undef", type)
    if x.op in ("fneg", "fabs"):  # as bits, since an NVIDIA GPU's own would alter a NaN
        op, mask = ("xor", ~(type.mask >> 1)) if x.op == "fneg" else ("and", type.mask >> 1)
        return b.binary(op, b.make("bitcast", type, x.args[0]), mask)
    return b.make("bitcast", type, x.args[0]) if x.op == "bitcast" else None


@rule("zext")
def _zext(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    if x.op == "zext":
        return b.make("zext", type, x.args[0])
    if x.op == "trunc" and x.args[0].type is type:
        return b.binary("and", x.args[0], x.type.mask)
    return None


@rule("sext")
def _sext(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    if x.op == "sext":
        return b.make("sext", type, x.args[0])
    return None if x.bits >> x.type.bits - 1 else b.make("zext", type, x)


@rule("trunc")
def _trunc(b: Builder, type: Type, attr: None, x: Node) -> Node | None:
    def narrowed(node: Node) -> Node:
        return b.make("trunc", type, node)

    if x.type is type:
        return x
    if x.op == "undef":
        return b.make("undef", type)
    if x.op in ("zext", "sext") and x.args[0].type.bits < type.bits:
        return b.make(x.op, type, x.args[0])
    if x.op in ("zext", "sext", "trunc", "pack"):
        return narrowed(x.args[0])
    if kept := _part_with_bits(x, type.mask):
        return narrowed(kept)
    if with_const(x, "and") and x.args[1].attr & type.mask == type.mask:
        return narrowed(x.args[0])
    if x.type.bits == 64 and type.bits == 32:
        if is_from_memory(x):
            return b.make(x.op, type, *x.args, attr=x.attr)
        if x.op in ("add", "sub", "mul") or (with_const(x, "shl") and x.args[1].attr < 32):
            return b.make(x.op, type, *map(narrowed, x.args))
    return None
