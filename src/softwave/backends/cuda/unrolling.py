"""Gives a divergent loop several turns for each vote, which also lets its loads overlap."""

from __future__ import annotations

from softwave.ir.graph import EFFECTS, Function, Node
from softwave.ir.passes.divergence import DivergentLoop, divergent_loops
from softwave.ir.passes.rebuild import rebuild

_TURNS = 4
_MOST_NODES = 48


def _is_short(loop: DivergentLoop) -> bool:
    return len(loop.nodes) <= _MOST_NODES and all(node.op != "call" for node in loop.nodes)


def _unroll(function: Function, loop: DivergentLoop) -> None:
    """The new turns go first, so that the loop's own nodes still give its results."""
    block, added = loop.block, []
    current: dict[Node, Node] = {}
    for _ in range(_TURNS - 1):
        for node in loop.nodes:
            args = tuple(map(current.get, node.args, node.args))
            current[node] = function.new_node(node.op, node.type, args, node.attr, node.varying)
            added.append(current[node])
        current = {phi: current.get(loop.next(phi), loop.next(phi)) for phi in block.phis}
    function.edited.update(node for node in added if node.op not in EFFECTS)
    for node in loop.nodes:
        function.edit(node, node.op, *map(current.get, node.args, node.args))
    block.nodes = loop.invariants + added + [x for x in block.nodes if x not in loop.invariants]


def unroll_divergent_loops(function: Function) -> None:
    for loop in divergent_loops(function, _is_short):
        _unroll(function, loop)
    if function.edited:
        rebuild(function)
