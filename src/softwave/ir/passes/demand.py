"""Finds the lanes in which each value matters, and bypasses the selects that spare other lanes.

Every write to a vector register is lifted as a select between the new value and the old. Few of
them survive this pass.
"""

from __future__ import annotations

from collections.abc import Iterator

from softwave.ir.analyses.lane_sets import ALL, NONE, TooComplex
from softwave.ir.analyses.masks import Masks
from softwave.ir.graph import Node
from softwave.ir.ops import ACCESSES, EFFECTS, Op
from softwave.ir.types import INT1

_MOST_SWEEPS = 40


class _Demand:
    def __init__(self, masks: Masks) -> None:
        self.masks = masks
        self.sets = masks.sets
        self.needed: dict[Node, int] = {}

    def solve(self) -> None:
        masks, needed, sets = self.masks, self.needed, self.sets
        stale = {node for node in masks.order if node.op in EFFECTS}
        stale.update(block.condition for block in masks.function.blocks if block.condition)
        needed.update(dict.fromkeys(stale, ALL))
        for _ in range(_MOST_SWEEPS):
            for node in reversed(masks.order):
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
        """The last condition that is settled when the node is. A block's phis are set at once."""
        masks = self.masks
        return masks.position[masks.earliest[node].phis[-1] if node.op is Op.PHI else node]

    def uses(self, node: Node) -> Iterator[tuple[Node, int]]:
        """For each argument: the node that could stand for it, and the lanes needed of that."""
        for arg, lanes in zip(node.args, self._lanes_needed_by(node), strict=True):
            yield self.masks.chosen_in(lanes, arg), lanes

    def _lanes_needed_by(self, node: Node) -> list[int]:
        op, count = node.op, len(node.args)
        if op in ACCESSES or op is Op.PROBE:
            active = self.masks.lanes[node.args[1]] or ALL
            return [active, ALL] + [active] * (count - 2)
        needed = self.needed[node]
        if op is Op.PERMUTE:
            return [ALL, needed]
        if op in EFFECTS or node.crosses_lanes:
            return [ALL] * count
        if op is Op.SELECT:
            chosen = self.masks.lanes[node.args[0]]
            # Predicates stay exact, as the sets of other values are stated in terms of them.
            return [ALL, self.sets.both(needed, chosen), self.sets.without(needed, chosen)]
        if op is Op.PHI:
            block = self.masks.earliest[node]
            return [self.masks.before_edge(block, position)(needed) for position in range(count)]
        return [needed] * count


def drop_unneeded_merges(masks: Masks) -> None:
    demand = _Demand(masks)
    demand.solve()
    function = masks.function
    uses = {node: list(demand.uses(node)) for node in masks.order if node in demand.needed}
    undefined: dict[object, Node] = {}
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
