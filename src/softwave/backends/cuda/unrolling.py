"""Unrolls short divergent loops, so that several iterations share a vote and overlap their loads.

No remainder loop is needed: `find_divergent_loops` has proven that a surplus iteration changes
nothing in a lane that has left.
"""

from __future__ import annotations

from softwave.ir.analyses.divergent_loops import DivergentLoop, find_divergent_loops
from softwave.ir.graph import Function, Node
from softwave.ir.ops import EFFECTS, Op
from softwave.ir.passes.manager import ir_pass

_ITERATIONS_PER_VOTE = 4
_MOST_NODES = 48


def _is_short(loop: DivergentLoop) -> bool:
    return len(loop.nodes) <= _MOST_NODES and all(node.op is not Op.CALL for node in loop.nodes)


def _unroll(function: Function, loop: DivergentLoop) -> None:
    """Puts the copies first, so that the loop's own nodes still give its results."""
    block, added = loop.block, []
    current: dict[Node, Node] = {}
    for _ in range(_ITERATIONS_PER_VOTE - 1):
        for node in loop.nodes:
            args = tuple(map(current.get, node.args, node.args))
            current[node] = function.new_node(node.op, node.type, args, node.attr, node.varying)
            added.append(current[node])
        current = {phi: current.get(loop.next(phi), loop.next(phi)) for phi in block.phis}
    function.edited.update(node for node in added if node.op not in EFFECTS)
    for node in loop.nodes:
        function.edit(node, node.op, *map(current.get, node.args, node.args))
    block.nodes = loop.invariants + added + [x for x in block.nodes if x not in loop.invariants]


@ir_pass("unroll-divergent-loops")
def unroll_divergent_loops(function: Function) -> None:
    for loop in find_divergent_loops(function, _is_short):
        _unroll(function, loop)
