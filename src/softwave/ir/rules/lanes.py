"""Rules for what crosses lanes. Logic on lane masks becomes logic on each lane's own bit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.graph import INT1, Node, Type
from softwave.ir.rules.registry import is_const, rule

if TYPE_CHECKING:
    from softwave.ir.builder import Builder


def _bit(b: Builder, mask: Node) -> Node:
    return b.make("lanebit", INT1, mask)


def combine_masks(b: Builder, op: str, x: Node, y: Node) -> Node | None:
    if "ballot" in (x.op, y.op) and not (x.varying or y.varying):
        return b.make("ballot", x.type, b.binary(op, _bit(b, x), _bit(b, y)))
    return None


@rule("lanebit")
def _lanebit(b: Builder, type: Type, attr: None, mask: Node) -> Node | None:
    if mask.op == "ballot":
        return mask.args[0]
    if mask.op == "undef" or is_const(mask, 0) or is_const(mask, -1):
        return b.const(INT1, is_const(mask, -1))
    if mask.op in ("and", "or", "xor"):
        return b.binary(mask.op, _bit(b, mask.args[0]), _bit(b, mask.args[1]))
    if mask.op == "select":
        return b.select(mask.args[0], _bit(b, mask.args[1]), _bit(b, mask.args[2]))
    return None


@rule("ballot")
def _ballot(b: Builder, type: Type, attr: None, bit: Node) -> Node | None:
    if bit.op == "const":
        return b.const(type, -bit.attr)
    if bit.op == "lanes":
        return b.const(type, sum(value << lane for lane, value in enumerate(bit.attr)))
    return bit.args[0] if bit.op == "lanebit" else None


@rule("any")
def _any(b: Builder, type: Type, attr: None, bit: Node) -> Node | None:
    if not bit.varying:
        return bit
    if bit.op == "lanes":
        return b.const(INT1, 1)
    if bit.op == "lanebit":
        return b.invert(b.test("eq", bit.args[0], 0))
    conjunction = bit.op == "and" or (bit.op == "select" and is_const(bit.args[2], 0))
    if conjunction and not bit.args[1].varying:
        return b.binary("and", b.make("any", INT1, bit.args[0]), bit.args[1])
    return None


@rule("permute")
def _permute(b: Builder, type: Type, attr: None, value: Node, source: Node) -> Node | None:
    if not value.varying or source.op == "lane":
        return value
    if not source.varying:
        return b.make("read_lane", type, value, source)
    if source.op == value.op == "lanes":
        return b.lanes(type, [value.attr[lane] for lane in source.attr])
    return None


@rule("read_lane")
def _read_lane(b: Builder, type: Type, attr: None, value: Node, lane: Node) -> Node | None:
    """Sees through the lanes in which compilers spill scalar registers."""
    source = value
    while source.op == "write_lane" and source.args[2].op == lane.op == "const":
        if source.args[2] is lane:
            return source.args[1]
        source = source.args[0]
    if not source.varying:
        return source
    if source.op == "lanes" and lane.op == "const":
        return b.const(type, source.attr[lane.attr])
    return None if source is value else b.make("read_lane", type, source, lane)
