"""Demanded lanes: LLVM's demanded-elements analysis, with symbolic sets of lanes.

Every write to a vector register is lifted as a select between the new value and the old. A backward
data-flow analysis finds the lanes in which each value matters. An operand then bypasses the selects
that those lanes all decide alike, and becomes `undef` if no lane needs it. Few selects survive.
"""

from __future__ import annotations

from collections.abc import Iterator

from softwave.ir.analyses.first_lanes import first_lane_reads
from softwave.ir.analyses.lane_sets import ALL, NONE, TooComplex
from softwave.ir.analyses.predicates import Predicates
from softwave.ir.graph import Function, Node
from softwave.ir.ops import ACCESSES, ACROSS_LANES, EFFECTS, PINNED, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT1, Type

_MOST_SWEEPS = 40
# Their operands are needed in the lanes in which their result is.
_LANEWISE = frozenset(Op) - PINNED - ACROSS_LANES - {Op.SELECT, Op.CALL}


class _Demand:
    def __init__(self, predicates: Predicates) -> None:
        self.predicates = predicates
        self.sets = predicates.sets
        self.needed: dict[Node, int] = {}
        self._first_lanes = first_lane_reads(predicates)

    def solve(self) -> None:
        predicates, needed, sets = self.predicates, self.needed, self.sets
        stale = {node for node in predicates.order if node.op in EFFECTS}
        stale.update(block.condition for block in predicates.function.blocks if block.condition)
        needed.update(dict.fromkeys(stale, ALL))
        for _ in range(_MOST_SWEEPS):
            for node in reversed(predicates.order):
                if node not in stale:
                    continue
                stale.remove(node)
                for arg, lanes in self.uses(node):
                    if lanes == NONE:
                        continue
                    before = needed.get(arg, NONE)
                    if before != ALL:
                        lanes = (
                            sets.forget_after(lanes, self._last_known(arg)) if arg.varying else ALL
                        )
                        needed[arg] = sets.either(before, lanes)
                        if needed[arg] != before:
                            stale.add(arg)
            if not stale:
                return
        raise TooComplex

    def _last_known(self, node: Node) -> int:
        """Returns the last condition that is settled when the node is. Phis are set all at once."""
        last = self.predicates.earliest[node].phis[-1] if node.op is Op.PHI else node
        return self.predicates.position[last]

    def uses(self, node: Node) -> Iterator[tuple[Node, int]]:
        """Yields, for each operand, the node that can replace it and the lanes needed of that."""
        for arg, lanes in zip(node.args, self._lanes_needed_by(node), strict=True):
            yield self.predicates.chosen_in(lanes, arg), lanes

    def _lanes_needed_by(self, node: Node) -> list[int]:
        op, count = node.op, len(node.args)
        if op in _LANEWISE:
            return [self.needed[node]] * count
        if op in ACCESSES or op is Op.PROBE:
            active = self.predicates.lanes[node.active] or ALL
            return [active, ALL] + [active] * (count - 2)
        needed = self.needed[node]
        if op is Op.PERMUTE:
            return [ALL, needed]
        if node in self._first_lanes:
            return [self._first_lanes[node], ALL]
        if op in EFFECTS or node.crosses_lanes:
            return [ALL] * count
        if op is Op.SELECT:
            chosen = self.predicates.lanes[node.condition]
            # Sets speak of the conditions as they were, so one may change where it is not needed.
            return [needed, self.sets.both(needed, chosen), self.sets.without(needed, chosen)]
        if op is Op.PHI:
            block, before_edge = self.predicates.earliest[node], self.predicates.before_edge
            return [before_edge(block, position)(needed) for position in range(count)]
        return [needed] * count  # a lanewise call


@ir_pass("demanded-lanes")
def simplify_demanded_lanes(function: Function) -> None:
    try:
        demand = _Demand(Predicates(function))
        demand.solve()
        uses = {node: list(demand.uses(node)) for node in function.nodes() if node in demand.needed}
    except TooComplex:
        return
    undefined: dict[Type, Node] = {}
    for node, its_uses in uses.items():
        args = []
        for arg, lanes in its_uses:
            if lanes == NONE and arg.type is not INT1:
                if arg.type not in undefined:
                    undefined[arg.type] = function.draft(Op.UNDEF, arg.type)
                arg = undefined[arg.type]
            args.append(arg)
        if tuple(args) != node.args:
            function.edit(node, node.op, *args)
    function.blocks[0].nodes[:0] = undefined.values()
