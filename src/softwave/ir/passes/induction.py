"""Splits varying induction variables into a varying start and a uniform distance.

That applies where loops only add uniform strides. It keeps an address affine across the lanes, and
its arithmetic scalar.
"""

from __future__ import annotations

from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.flow import block_dominators
from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT32, INT64


def _without_strides(node: Node) -> tuple[Node, list[Node]]:
    strides = []
    while node.op is Op.ADD and node.varying and not node.rhs.varying:
        node, stride = node.args
        strides.append(stride)
    return node, strides


def _find_starts(function: Function) -> dict[Node, Node]:
    """Returns each induction variable's start: its first input's, if no other input disagrees."""
    home = function.phis()
    phis = [phi for phi in home if phi.varying and phi.type in (INT32, INT64)]
    if not phis:
        return {}
    dominators = block_dominators(function.blocks)
    earliest = earliest_blocks(function)

    def start_of(node: Node) -> Node:
        root = _without_strides(node)[0]
        return starts.get(root, root)

    while True:
        starts: dict[Node, Node] = {}
        for phi in phis:
            block = home[phi]
            for predecessor, arg in zip(block.predecessors, phi.args, strict=True):
                if predecessor.index < block.index and arg.op is not Op.UNDEF:
                    start = start_of(arg)
                    # Without its phi, one side's value would be computed on the other side too.
                    is_one_sided = _without_strides(arg)[0] not in starts and any(
                        each.op is Op.UNDEF for each in phi.args
                    )
                    is_ready = earliest[start] is not block and dominators.dominates(
                        earliest[start], block
                    )
                    if is_ready and not is_one_sided:
                        starts[phi] = start
                    break
        wrong = {
            phi
            for phi, start in starts.items()
            if any(arg.op is not Op.UNDEF and start_of(arg) is not start for arg in phi.args)
        }
        if not wrong:
            return starts
        phis = [phi for phi in phis if phi not in wrong]


@ir_pass("induction-variables")
def split_induction_variables(function: Function) -> None:
    starts = _find_starts(function)
    home = function.phis()
    distances = {phi: function.new_node(Op.PHI, phi.type, ()) for phi in starts}
    for phi, distance in distances.items():
        incoming = []
        for predecessor, arg in zip(home[phi].predecessors, phi.args, strict=True):
            root, strides = _without_strides(arg)
            total = distances.get(root)
            if total is None:
                total = function.draft(Op.CONST, phi.type, attr=0)
                predecessor.nodes.append(total)
            for stride in strides:
                total = function.draft(Op.ADD, phi.type, total, stride)
                predecessor.nodes.append(total)
            incoming.append(total)
        distance.args = tuple(incoming)
        home[phi].phis.append(distance)
    for phi, start in starts.items():
        function.edit(phi, Op.ADD, start, distances[phi])
