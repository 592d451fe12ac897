"""Carries a pass's edits through a function, as LLVM's InstCombine and SimplifyCFG would.

One forward sweep makes each node again that was edited or whose operands have changed, which
applies CSE, constant folding and the rules to it. Then branches are folded and dead code goes.
"""

from __future__ import annotations

from collections.abc import Callable

from softwave.ir.attributes import Space
from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node
from softwave.ir.ops import ACCESSES, EFFECTS, Op
from softwave.ir.passes.address_spaces import infer_address_space
from softwave.ir.passes.branch_folding import fold_branches
from softwave.ir.passes.dead_code import eliminate_dead_code
from softwave.ir.simplifier import SimplifyingBuilder

# Sees each node once its operands are final, and returns it or its replacement.
Lowering = Callable[[Builder, Node], Node]


def rebuild(function: Function, lower: Lowering | None = None) -> None:
    builder = SimplifyingBuilder(function, function.blocks[0])
    edited, function.edited = function.edited, set()
    changed: dict[Node, Node] = {}
    current = changed.get

    for block in function.blocks:
        builder.block = block
        nodes = [phi for phi in block.phis if phi.op is not Op.PHI] + block.nodes
        block.phis = [phi for phi in block.phis if phi.op is Op.PHI]
        block.nodes = []
        changed.update((phi, phi) for phi in block.phis if phi in edited)
        for node in nodes:
            args = node.args
            touched = node in edited or not changed.keys().isdisjoint(args)
            if touched:
                args = tuple(map(current, args, args))
            if node.op in EFFECTS:
                node.args = args
                if node.op in ACCESSES and node.access.space is Space.FLAT:
                    infer_address_space(builder, node)
                result = node
            elif touched:
                result = builder.make(node.op, node.type, *args, attr=node.attr)
            else:
                result = builder.keep(node)
            if lower:
                varied = node.varying
                result = lower(builder, result)
                touched |= varied != node.varying
            if node.op in EFFECTS:
                block.nodes.append(node)
            if touched or result is not node:
                changed[node] = result
        if block.condition:
            block.condition = current(block.condition, block.condition)

    for block in function.blocks:
        for phi in block.phis:
            phi.args = tuple(map(current, phi.args, phi.args))
    function.results = tuple(map(current, function.results, function.results))
    fold_branches(function)
    eliminate_dead_code(function)
