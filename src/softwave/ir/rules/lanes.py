"""Rules for what crosses lanes. Logic on lane masks becomes logic on each lane's own bit."""

from __future__ import annotations

from softwave.ir.builder import Builder
from softwave.ir.graph import Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.rules.registry import rule
from softwave.ir.types import INT1, Type


def _bit(b: Builder, mask: Node) -> Node:
    return b.make(Op.LANEBIT, INT1, mask)


def combine_masks(b: Builder, op: Op, x: Node, y: Node) -> Node | None:
    if Op.BALLOT in (x.op, y.op) and not (x.varying or y.varying):
        return b.make(Op.BALLOT, x.type, b.binary(op, _bit(b, x), _bit(b, y)))
    return None


@rule(Op.LANEBIT)
def _lanebit(b: Builder, type: Type, attr: None, mask: Node) -> Node | None:
    if mask.op is Op.BALLOT:
        return mask.operand
    if mask.op is Op.UNDEF or is_const(mask, 0) or is_const(mask, -1):
        return b.const(INT1, is_const(mask, -1))
    if mask.op in (Op.AND, Op.OR, Op.XOR):
        return b.binary(mask.op, _bit(b, mask.lhs), _bit(b, mask.rhs))
    if mask.op is Op.SELECT:
        return b.select(mask.condition, _bit(b, mask.if_true), _bit(b, mask.if_false))
    return None


@rule(Op.BALLOT)
def _ballot(b: Builder, type: Type, attr: None, bit: Node) -> Node | None:
    if bit.op is Op.CONST:
        return b.const(type, -bit.value)
    if bit.op is Op.LANES:
        return b.const(type, sum(value << lane for lane, value in enumerate(bit.values)))
    return bit.operand if bit.op is Op.LANEBIT else None


@rule(Op.ANY)
def _any(b: Builder, type: Type, attr: None, bit: Node) -> Node | None:
    if not bit.varying:
        return bit
    if bit.op is Op.LANES:
        return b.const(INT1, 1)
    if bit.op is Op.LANEBIT:
        return b.invert(b.test(Op.EQ, bit.operand, 0))
    if bit.op is Op.AND or (bit.op is Op.SELECT and is_const(bit.if_false, 0)):
        first, second = bit.args[:2]
        if not second.varying:
            return b.binary(Op.AND, b.make(Op.ANY, INT1, first), second)
    return None


@rule(Op.PERMUTE)
def _permute(b: Builder, type: Type, attr: None, value: Node, source: Node) -> Node | None:
    if not value.varying or source.op is Op.LANE:
        return value
    if not source.varying:
        return b.make(Op.READ_LANE, type, value, source)
    if source.op is value.op is Op.LANES:
        return b.lanes(type, [value.values[lane] for lane in source.values])
    return None


@rule(Op.READ_LANE)
def _read_lane(b: Builder, type: Type, attr: None, value: Node, lane: Node) -> Node | None:
    """Sees through the lanes in which compilers spill scalar registers."""
    source = value
    while source.op is Op.WRITE_LANE and lane.op is Op.CONST:
        before, written, target = source.args
        if target is lane:
            return written
        if target.op is not Op.CONST:
            break
        source = before
    if not source.varying:
        return source
    if source.op is Op.LANES and lane.op is Op.CONST:
        return b.const(type, source.values[lane.value])
    return None if source is value else b.make(Op.READ_LANE, type, source, lane)
