"""Finds the lanes in which each value may matter, by their numbers.

The demanded-lanes pass keeps sets of lanes as symbols, and gives up at a shuffle. This backward
analysis keeps them as bit masks and follows constant shuffles, so it can tell that all of a
reduction ends in lane 0. It serves a warning, and so may guess at what idle lanes hold.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import cast

from softwave.ir.folding import fold
from softwave.ir.graph import Node
from softwave.ir.matching import is_const
from softwave.ir.ops import ACCESSES, EFFECTS, PINNED, Op
from softwave.ir.types import INT1

_DEPTH = 16  # of the expressions that are looked into
_ROOTS = EFFECTS - {Op.PROBE}
_KEEPS_LOW_BITS = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
}


def _inputs(phi: Node) -> set[Node]:
    """Leaves out what registers happen to hold on a path that only skips the code ahead."""
    inputs = {arg for arg in phi.args if arg.op is not Op.UNDEF and arg is not phi}
    is_index = phi.type is not INT1 and any(arg.varying for arg in inputs)
    return {arg for arg in inputs if arg.varying or not is_index}


class KnownLanes:
    """What follows from a lane's number, which is also the low bits of its thread's index.

    A merge under one of the `execs` is taken for what it writes, as only active lanes compute.
    """

    def __init__(self, wave_size: int, execs: set[Node]) -> None:
        self._execs = execs
        self._size, self.all = wave_size, (1 << wave_size) - 1
        self._lanes: dict[tuple[Node, bool], int] = {}
        self._values: dict[Node, tuple[int, ...] | None] = {}

    def _fold(self, node: Node, depth: int) -> tuple[int, ...] | None:
        lanes = range(self._size)
        if node.op is Op.LANE:
            return tuple(lanes)
        if node.op in (Op.CONST, Op.LANES):
            return node.values if node.varying else (node.value,) * self._size
        if node.op is Op.PHI:
            inputs = {self.values(arg, depth - 1) for arg in _inputs(node)}
            return inputs.pop() if len(inputs) == 1 else None
        if node.op is Op.SELECT and node.type is not INT1 and node.condition in self._execs:
            return self.values(node.if_true, depth - 1)
        if node.op in PINNED or not node.args:
            return None
        columns = []
        for arg in node.args:
            if (column := self.values(arg, depth - 1)) is None:
                return None
            columns.append(column)
        if node.op is Op.LANEBIT:
            return tuple(columns[0][0] >> lane & 1 for lane in lanes)
        if node.op in (Op.ADD_HIGH, Op.SUB_HIGH):
            sign = 1 if node.op is Op.ADD_HIGH else -1
            rows = zip(*columns, strict=True)
            return tuple(a + sign * (b + carry) & node.type.mask for a, b, carry in rows)
        known = zip(node.args, columns, strict=True)
        args = tuple(Node(Op.LANES, arg.type, (), column, True, 0) for arg, column in known)
        return cast("tuple[int, ...] | None", fold(node.op, node.type, args, self._size))

    def values(self, node: Node, depth: int = _DEPTH) -> tuple[int, ...] | None:
        """Returns the value in each lane, if it depends on nothing else."""
        if depth and node not in self._values:
            self._values[node] = None  # for a loop that leads back here
            self._values[node] = self._fold(node, depth)
        return self._values.get(node)

    def _low_bits(self, node: Node, depth: int = 6) -> list[int] | None:
        size = self._size
        if values := self.values(node):
            return [each % size for each in values]
        if not node.bits % size:
            return [0] * size
        if depth and node.op is Op.PHI and (inputs := _inputs(node)):
            first, *others = (self._low_bits(arg, depth // 2) for arg in inputs)
            return first if all(each == first for each in others) else None
        if depth and node.op in _KEEPS_LOW_BITS:
            a, b = (self._low_bits(arg, depth - 1) for arg in node.args)
            return a and b and [each % size for each in map(_KEEPS_LOW_BITS[node.op], a, b)]
        return None

    def _compared(self, node: Node) -> int:
        a, b = (self._low_bits(arg) for arg in node.args)
        if a and b and node.op is Op.EQ:
            return sum((x == y) << lane for lane, (x, y) in enumerate(zip(a, b, strict=True)))
        is_unsigned = node.op is Op.ULT or node.lhs.bits <= node.lhs.type.mask >> 1
        if a and node.op is not Op.EQ and is_unsigned:
            return sum((x < node.rhs.bits) << lane for lane, x in enumerate(a))
        return self.all

    def _evaluate(self, node: Node, truth: bool, depth: int) -> int:
        def where(arg: Node, holds: bool = truth) -> int:
            return self.where(arg, holds, depth - 1)

        if values := self.values(node):
            return sum((each == truth) << lane for lane, each in enumerate(values))
        match node.op:
            case Op.XOR if is_const(node.rhs, 1):
                return where(node.lhs, not truth)
            case Op.AND | Op.OR:
                both = operator.and_ if truth == (node.op is Op.AND) else operator.or_
                return int(both(where(node.lhs), where(node.rhs)))
            case Op.SELECT:
                chosen = where(node.condition, True) & where(node.if_true)
                return chosen | where(node.condition, False) & where(node.if_false)
            case Op.EQ | Op.ULT | Op.SLT if truth and node.varying:
                return self._compared(node)
        return self.all

    def where(self, node: Node, truth: bool = True, depth: int = _DEPTH) -> int:
        """Returns the lanes in which a Boolean may have this value."""
        if depth and (node, truth) not in self._lanes:
            self._lanes[node, truth] = self._evaluate(node, truth, depth)
        return self._lanes.get((node, truth), self.all)


def _operands(node: Node, lanes: int, known: KnownLanes) -> Iterator[tuple[Node, int]]:
    """Yields each operand with the lanes that are needed of it, for these of the node."""
    where = known.where
    if node.op in ACCESSES:
        yield node.active, known.all
        yield from ((arg, where(node.active)) for arg in (node.address, *node.data))
    elif node.op is Op.PROBE:  # a marker of absent_lanes.py
        yield node.data[0], lanes
    elif node.op is Op.SELECT:
        yield node.condition, lanes
        yield node.if_true, lanes & where(node.condition)
        yield node.if_false, lanes & where(node.condition, False)
    elif node.op is Op.AND and node.type is INT1:
        yield from ((node.lhs, lanes & where(node.rhs)), (node.rhs, lanes & where(node.lhs)))
    elif node.op in (Op.PERMUTE, Op.READ_LANE) and (sources := known.values(node.rhs)):
        yield node.lhs, sum({1 << each for lane, each in enumerate(sources) if lanes >> lane & 1})
    else:
        is_lanewise = not (node.crosses_lanes or node.op in EFFECTS)
        yield from ((arg, lanes if is_lanewise else known.all) for arg in node.args)


def demanded_lanes(
    nodes: Iterable[Node], known: KnownLanes, readers: Mapping[Node, Node]
) -> dict[Node, int]:
    """Returns the mask of each node that is needed at all.

    `readers` has the condition of the lanes among which a `read_lane` chooses.
    """
    pending = [node for node in nodes if node.op in _ROOTS or not node.varying]
    needed = dict.fromkeys(pending, known.all)
    while pending:
        if (node := pending.pop()) in readers:
            operands = [(node.lhs, known.where(readers[node]))]
        else:
            operands = list(_operands(node, needed[node], known))
        for arg, lanes in operands:
            if lanes & ~needed.get(arg, 0):
                needed[arg] = needed.get(arg, 0) | lanes
                pending.append(arg)
    return needed
