"""Bounds the counters of loops with a constant trip count, and so the addresses made of them."""

from __future__ import annotations

from softwave.arithmetic import align_up
from softwave.ir.graph import Block, Exit, Node
from softwave.ir.known_bits import low_zeros, span
from softwave.ir.matching import split_offset
from softwave.ir.ops import Op
from softwave.ir.types import INT32

_LARGEST = 1 << 28  # so that nothing wraps, signed or not


def counter_bits(header: Block, phi: Node) -> int | None:
    """Returns the bits that can be 1, if the phi rises evenly from one constant to another."""
    if phi.type is not INT32 or len(phi.args) != 2:
        return None
    back = max((0, 1), key=lambda position: header.predecessors[position].index)
    latch, first = header.predecessors[back], phi.args[1 - back]
    counter, stride = split_offset(phi.args[back])
    if counter is not phi or first.op is not Op.CONST or latch.exit is not Exit.BRANCH:
        return None
    test, holds = latch.test_for(header)
    if test.op not in (Op.EQ, Op.ULT, Op.SLT) or holds == (test.op is Op.EQ):
        return None
    (tested, ahead), end = split_offset(test.lhs), test.rhs
    if (
        tested is not phi
        or end.op is not Op.CONST
        or max(first.value, stride, ahead, end.value) > _LARGEST
    ):
        return None
    distance = end.value - ahead - first.value
    if not stride or distance < 0 or (test.op is Op.EQ and distance % stride):
        return None
    return span(low_zeros(first.value | stride), first.value + align_up(distance, stride))
