"""Dead code elimination (DCE), by marking from the effects, the branches and the results."""

from __future__ import annotations

from softwave.ir.graph import Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import ACCESSES, EFFECTS, Op


def _is_needed_itself(node: Node) -> bool:
    if node.op in ACCESSES and is_const(node.active, 0):
        return False
    return node.access.coherent if node.op is Op.LOAD else node.op not in (Op.GET, Op.CLOCK)


def eliminate_dead_code(function: Function) -> None:
    pending = list(function.results)
    for block in function.blocks:
        pending += [node for node in block.nodes if node.op in EFFECTS and _is_needed_itself(node)]
        if block.condition:
            pending.append(block.condition)
    live = set()
    while pending:
        node = pending.pop()
        if node not in live:
            live.add(node)
            pending += node.args
    for block in function.blocks:
        block.phis = [phi for phi in block.phis if phi in live]
        block.nodes = [node for node in block.nodes if node in live]
