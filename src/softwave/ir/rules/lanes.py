"""Rules for what crosses lanes. Logic on lane masks becomes logic on each lane's own bit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.graph import Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.rules.registry import rule
from softwave.ir.types import INT1, Type

if TYPE_CHECKING:
    from softwave.ir.builder import Builder


def _bit(b: Builder, mask: Node) -> Node:
    return b.make(Op.LANEBIT, INT1, mask)


def combine_masks(b: Builder, op: str, x: Node, y: Node) -> Node | None:
    if "ballot" in (x.op, y.op) and not (x.varying or y.varying):
        return b.make(Op.BALLOT, x.type, b.binary(op, _bit(b, x), _bit(b, y)))
    return None


@rule(Op.LANEBIT)
def _lanebit(b: Builder, type: Type, attr: None, mask: Node) -> Node | None:
    if mask.op is Op.BALLOT:
        return mask.args[0]
    if mask.op is Op.UNDEF or is_const(mask, 0) or is_const(mask, -1):
        return b.const(INT1, is_const(mask, -1))
    if mask.op in (Op.AND, Op.OR, Op.XOR):
        return b.binary(mask.op, _bit(b, mask.args[0]), _bit(b, mask.args[1]))
    if mask.op is Op.SELECT:
        return b.select(mask.args[0], _bit(b, mask.args[1]), _bit(b, mask.args[2]))
    return None


@rule(Op.BALLOT)
def _ballot(b: Builder, type: Type, attr: None, bit: Node) -> Node | None:
    if bit.op is Op.CONST:
        return b.const(type, -bit.attr)
    if bit.op is Op.LANES:
        return b.const(type, sum(value << lane for lane, value in enumerate(bit.attr)))
    return bit.args[0] if bit.op is Op.LANEBIT else None


@rule(Op.ANY)
def _any(b: Builder, type: Type, attr: None, bit: Node) -> Node | None:
    if not bit.varying:
        return bit
    if bit.op is Op.LANES:
        return b.const(INT1, 1)
    if bit.op is Op.LANEBIT:
        return b.invert(b.test(Op.EQ, bit.args[0], 0))
    conjunction = bit.op is Op.AND or (bit.op is Op.SELECT and is_const(bit.args[2], 0))
    if conjunction and not bit.args[1].varying:
        return b.binary(Op.AND, b.make(Op.ANY, INT1, bit.args[0]), bit.args[1])
    return None


@rule(Op.PERMUTE)
def _permute(b: Builder, type: Type, attr: None, value: Node, source: Node) -> Node | None:
    if not value.varying or source.op is Op.LANE:
        return value
    if not source.varying:
        return b.make(Op.READ_LANE, type, value, source)
    if source.op is value.op is Op.LANES:
        return b.lanes(type, [value.attr[lane] for lane in source.attr])
    return None


@rule(Op.READ_LANE)
def _read_lane(b: Builder, type: Type, attr: None, value: Node, lane: Node) -> Node | None:
    """Sees through the lanes in which compilers spill scalar registers."""
    source = value
    while source.op is Op.WRITE_LANE and source.args[2].op is lane.op is Op.CONST:
        if source.args[2] is lane:
            return source.args[1]
        source = source.args[0]
    if not source.varying:
        return source
    if source.op is Op.LANES and lane.op is Op.CONST:
        return b.const(type, source.attr[lane.attr])
    return None if source is value else b.make(Op.READ_LANE, type, source, lane)
