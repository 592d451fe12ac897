"""Finds the `read_lane` nodes that read the first of some lanes, of which there is always one.

`v_readfirstlane_b32` reads lane 0 if no lane is active, so on its face it needs what every earlier
write has left in the inactive lanes. It does not if a branch on `any` has shown a subset of its
lanes not to be empty, on each path to all of its uses.
"""

from __future__ import annotations

from softwave.ir.analyses.lane_sets import ALL, NONE
from softwave.ir.analyses.predicates import Predicates
from softwave.ir.analyses.schedule import schedule
from softwave.ir.graph import Block, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.types import INT1

_MOST_DOMINATORS = 100  # that are searched for a branch
_MOST_PHIS = 6  # one behind another


def first_among(read: Node, wave_size: int) -> Node | None:
    """Returns the predicate of the lanes whose first is read."""
    lane = read.rhs
    if lane.op is not Op.AND or not is_const(lane.rhs, wave_size - 1):
        return None
    count = lane.lhs.operand if lane.lhs.op is Op.TRUNC else lane.lhs
    return count.operand.operand if count.op is Op.CTTZ and count.operand.op is Op.BALLOT else None


class _Occupancy:
    def __init__(self, predicates: Predicates) -> None:
        self._predicates = predicates
        self._occupied: dict[Node, bool] = {}  # phis

    def _is_within(self, predicate: Node, lanes: int) -> bool:
        return self._predicates.sets.without(self._predicates.lanes[predicate], lanes) == NONE

    def _on_edge(self, lanes: int, source: Block, target: Block) -> bool:
        taking = source.lanes_taking(target)
        return taking is not None and self._is_within(taking, lanes)

    def _of_phi(self, phi: Node, block: Block, depth: int) -> bool:
        if phi not in self._occupied:
            self._occupied[phi] = False
            inputs = zip(
                (self._predicates.lanes[x] for x in phi.args), block.predecessors, strict=True
            )
            self._occupied[phi] = all(
                self._on_edge(lanes, source, block) or self.has_any(lanes, source, depth - 1)
                for lanes, source in inputs
            )
        return self._occupied[phi]

    def has_any(self, lanes: int, block: Block, depth: int = _MOST_PHIS) -> bool:
        for _ in range(_MOST_DOMINATORS):
            if lanes == ALL or not block.predecessors:
                break
            if all(self._on_edge(lanes, source, block) for source in block.predecessors):
                return True
            for phi in block.phis if depth else ():
                is_subset = phi.type is INT1 and self._is_within(phi, lanes)
                if is_subset and self._of_phi(phi, block, depth):
                    return True
            block = self._predicates.dominators.parent[block]
        return lanes == ALL


def first_lane_reads(predicates: Predicates) -> dict[Node, int]:
    """Returns each such node with its set of lanes."""
    function = predicates.function
    reads = {
        node: predicates.lanes[among]
        for node in predicates.order
        if node.op is Op.READ_LANE and (among := first_among(node, function.wave_size))
    }
    occupancy = _Occupancy(predicates)
    return {
        node: reads[node]
        for block, nodes in (schedule(function) if reads else {}).items()
        for node in nodes
        if node in reads and occupancy.has_any(reads[node], block)
    }
