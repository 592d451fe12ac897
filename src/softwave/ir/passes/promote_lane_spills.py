"""Turns the scalars that are spilled to the lanes of a vector register back into scalar values.

A rule already forwards a `write_lane` to a `read_lane` in straight-line code. This follows one
through phis, and makes a scalar phi for each lane that is read. It only moves a `read_lane` up
through operations whose effect on that lane is exact, so it holds for any code.
"""

from __future__ import annotations

from softwave.ir.analyses.slices import forward_slice
from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT32

# Through shared callees, a lane may need a phi at every join. Then it stays where it is.
_MOST_PHIS_FOR_A_READ = 100
_MOST_PHIS_TRIED = 30_000


def _is_at_fixed_lane(node: Node, op: Op) -> bool:
    return node.op is op and node.args[-1].op is Op.CONST


def _source(vector: Node, lane: int) -> Node:
    """Returns the scalar in one lane, or else the last vector that is known to have it there."""
    while _is_at_fixed_lane(vector, Op.WRITE_LANE):
        vector, written, target = vector.args
        if target.value == lane:
            return written
    return vector


class _ScalarPhis:
    """Makes a phi for one lane of each of the `carriers`, when that is first read."""

    def __init__(self, function: Function, carriers: dict[Node, Block]) -> None:
        self._function, self._carriers = function, carriers
        self._made: dict[tuple[Node, int], Node] = {}
        self._tried = 0

    def _lacking(self, first: Node, lane: int) -> dict[Node, list[Node]]:
        """Returns the carriers that need a new phi, with their sources. None do if too many do."""
        found: dict[Node, list[Node]] = {}
        pending = [first]
        while pending:
            vector = pending.pop()
            if (
                vector in self._carriers
                and vector not in found
                and (vector, lane) not in self._made
            ):
                self._tried += 1
                if len(found) == _MOST_PHIS_FOR_A_READ or self._tried > _MOST_PHIS_TRIED:
                    return {}
                found[vector] = [_source(arg, lane) for arg in vector.args]
                pending += found[vector]
        return found

    def _scalar(self, source: Node, lane: int, block: Block) -> Node:
        """Returns the lane's value at the end of a block."""
        if not source.varying or (source, lane) in self._made:
            return self._made.get((source, lane), source)
        number = self._function.draft(Op.CONST, INT32, attr=lane)
        block.nodes += [number, self._function.draft(Op.READ_LANE, source.type, source, number)]
        return block.nodes[-1]

    def of(self, vector: Node, lane: int) -> Node | None:
        source = _source(vector, lane)
        lacking = self._lacking(source, lane)
        for carrier in lacking:
            self._made[carrier, lane] = self._function.new_node(Op.PHI, carrier.type, ())
            self._carriers[carrier].phis.append(self._made[carrier, lane])
        for carrier, sources in lacking.items():
            inputs = zip(sources, self._carriers[carrier].predecessors, strict=True)
            self._made[carrier, lane].args = tuple(self._scalar(x, lane, at) for x, at in inputs)
        return self._made.get((source, lane)) if source.varying else source


@ir_pass("lane-spills")
def forward_lane_spills(function: Function) -> int:
    """Returns how many reads have got their value."""
    spills = [node for node in function.nodes() if _is_at_fixed_lane(node, Op.WRITE_LANE)]
    if not spills:
        return 0
    phis = function.phis()
    reached = forward_slice(spills, phis)
    scalars = _ScalarPhis(function, {phi: block for phi, block in phis.items() if phi in reached})
    reads = [node for node in function.nodes() if _is_at_fixed_lane(node, Op.READ_LANE)]
    for node in reads:
        if value := scalars.of(node.lhs, node.rhs.value):
            function.edit(node, Op.COPY, value)
    return sum(node.op is Op.COPY for node in reads)
