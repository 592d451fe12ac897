"""Narrows a kernel whose waves use only their first lanes, as in a workgroup smaller than a wave.

The other lanes can be dropped if they take part in no effect, cast no vote, and are never read. A
forward data-flow analysis finds the lanes in which each Boolean may hold, and those in which it may
fail. It starts from comparisons of the lane's number, and is optimistic about phis. The lanes that
remain still run in lockstep.
"""

from __future__ import annotations

from functools import reduce
from operator import or_

from softwave.ir.analyses.first_lanes import first_among
from softwave.ir.analyses.polling import polling_loops
from softwave.ir.graph import Exit, Function, Node
from softwave.ir.known_bits import low_zeros
from softwave.ir.ops import ACCESSES, EFFECTS, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT1
from softwave.lift.variant import BLOCK_OFFSET

_WIDTHS = (1, 8, 16, 32)
_OF_NO_LANE = frozenset({Op.FENCE, Op.CLOCK, Op.SLEEP})


def _ends_in_lane_number(node: Node, lanes: int) -> bool:
    """Returns whether the lowest bits of an integer are the lane's number."""
    while node.op in (Op.OR, Op.ADD) and not node.rhs.varying:
        if 1 << low_zeros(node.rhs.bits) < lanes:
            return False
        node = node.lhs
    return node.op is Op.LANE


def tests_lane_number(node: Node, lanes: int) -> bool:
    """Returns whether it is one of the comparisons from which `PossibleLanes` starts."""
    is_compared = node.op in (Op.EQ, Op.ULT) and node.rhs.op is Op.CONST
    return is_compared and _ends_in_lane_number(node.lhs, lanes)


class PossibleLanes:
    """`holding` and `failing` give each Boolean a bit for each lane in which it may do so."""

    def __init__(self, function: Function) -> None:
        self._lanes, self._all = function.wave_size, function.mask_type.mask
        tests = [node for node in function.nodes() if node.type is INT1]
        self.holding, self.failing = dict.fromkeys(tests, 0), dict.fromkeys(tests, 0)
        changed = True
        while changed:
            changed = False
            for node in tests:
                holding, failing = self._evaluate(node)
                changed |= (holding, failing) != (self.holding[node], self.failing[node])
                self.holding[node], self.failing[node] = holding, failing

    def _evaluate(self, node: Node) -> tuple[int, int]:
        op, everywhere = node.op, self._all
        if op is Op.CONST:
            return (everywhere, 0) if node.value else (0, everywhere)
        if op is Op.UNDEF:
            return 0, everywhere
        if tests_lane_number(node, self._lanes):
            bound = node.rhs.value
            below = (1 << min(bound, self._lanes)) - 1
            return (1 << bound % self._lanes if op is Op.EQ else below), everywhere
        if op not in (Op.PHI, Op.AND, Op.OR, Op.XOR, Op.SELECT):
            return everywhere, everywhere
        yes, no = ([known[arg] for arg in node.args] for known in (self.holding, self.failing))
        if op is Op.AND:
            return yes[0] & yes[1], no[0] | no[1]
        if op is Op.OR:
            return yes[0] | yes[1], no[0] & no[1]
        if op is Op.XOR:
            return yes[0] & no[1] | no[0] & yes[1], yes[0] & yes[1] | no[0] & no[1]
        if op is Op.SELECT:
            return yes[0] & yes[1] | no[0] & yes[2], yes[0] & no[1] | no[0] & no[2]
        return reduce(or_, yes), reduce(or_, no)


def _lanes_needed(node: Node, possible: PossibleLanes, lanes: int) -> int:
    """Returns the lanes without which the node would not do the same."""
    if node.op in ACCESSES:
        is_scalar = node.op is Op.LOAD and not node.varying and node.active.op is Op.CONST
        return 0 if is_scalar else possible.holding[node.active]
    if node.op in (Op.ANY, Op.BALLOT):
        return possible.holding[node.operand]
    if node.op is Op.READ_LANE:
        return 1 if first_among(node, lanes) else 1 << min(node.rhs.bits, lanes - 1)
    is_unknown = node.crosses_lanes or (node.op in EFFECTS and node.op not in _OF_NO_LANE)
    return 1 << lanes - 1 if is_unknown and node.op is not Op.LANEBIT else 0


def _narrow(function: Function, node: Node) -> list[Node]:
    """Edits a node for the function's new wave size. Returns the drafts that must precede it."""
    mask_type, is_scalar = function.mask_type, function.wave_size == 1
    if node.op is Op.BALLOT:
        mask = function.draft(Op.ANY if is_scalar else Op.BALLOT, mask_type, node.operand)
        function.edit(node, Op.ZEXT, mask)
        return [mask]
    if node.op is Op.LANEBIT:
        mask = function.draft(Op.TRUNC, mask_type, node.operand)
        function.edit(node, Op.COPY if is_scalar else Op.LANEBIT, mask)
        return [mask]
    if node.op is Op.LANES:
        node.attr = node.values[: function.wave_size]
    if node.op in (Op.LANE, Op.LANES):
        function.edited.add(node)
    return []


def lanes_used(function: Function) -> int:
    """Returns how many of its first lanes a wave needs."""
    possible = PossibleLanes(function)
    needed = (_lanes_needed(node, possible, function.wave_size) for node in function.nodes())
    return reduce(or_, needed, 0).bit_length()


def threads_in_group(function: Function) -> int | None:
    """Returns the size of a workgroup, if the translation is for one size only."""
    constants = dict(function.facts.constants)
    if BLOCK_OFFSET not in constants:
        return None
    height, width = divmod(constants[BLOCK_OFFSET], 1 << 16)
    return width * height * constants[BLOCK_OFFSET + 4]


@ir_pass("drop-barriers")
def drop_barriers(function: Function) -> None:
    """Removes the barriers of a workgroup of one wave, which has no other to wait for."""
    threads = threads_in_group(function)
    barriers = [block for block in function.blocks if block.exit is Exit.BARRIER]
    # A barrier is among the signs by which a loop is known to poll.
    if barriers and threads and threads <= function.wave_size and not polling_loops(function):
        for block in barriers:
            block.exit = Exit.JUMP


@ir_pass("narrow-waves")
def narrow_waves(function: Function, may_be_scalar: bool) -> None:
    """Gives the function the least wave size that holds all the lanes that it needs."""
    lanes, least = function.wave_size, max(lanes_used(function), 1 if may_be_scalar else 2)
    width = next((each for each in _WIDTHS if each >= least), lanes)
    if width < lanes:
        function.wave_size = width
        for block in function.blocks:
            block.nodes = [x for node in block.nodes for x in (*_narrow(function, node), node)]
