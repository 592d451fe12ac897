"""Splits the 64-bit values of a loop that are only two registers side by side.

Two registers become one value if any code uses them so, be it the cold code of an `assert`. A loop
that computes them apart then joins and parts them in each iteration. So does one in which an index
into registers can reach them. Each half of such a phi or select gets a node of its own.
"""

from __future__ import annotations

from softwave.ir.analyses.register_arrays import case_of
from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.analyses.slices import backward_slice, forward_slice
from softwave.ir.flow import loops
from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT32, INT64

_HALVES = (Op.TRUNC, Op.HIGH)


def _is_choice(node: Node) -> bool:
    return node.op in (Op.PHI, Op.SELECT) and node.type is INT64 and node.varying


def _find_pairs(function: Function) -> set[Node]:
    """Returns the phis and selects that a needless `pack` leads to."""
    looping = {x for body in loops(function.blocks).values() for x in body if not x.is_cold}
    hot = [node for node, home in earliest_blocks(function).items() if home in looping]
    whole_users = (node for node in hot if node.op not in _HALVES and not _is_choice(node))
    used_whole = set(backward_slice((x for node in whole_users for x in node.args), _is_choice))
    packs = {
        node
        for node in hot
        if node.op is Op.PACK
        and (node not in used_whole or any(case_of(x, lambda _: True) for x in node.args))
    }
    return forward_slice(packs, filter(_is_choice, function.nodes())) - packs


@ir_pass("split-pairs")
def split_register_pairs(function: Function) -> None:
    pairs = _find_pairs(function)
    home = {phi: block for phi, block in function.phis().items() if phi in pairs}
    if not home:
        return
    halves = {
        phi: [function.new_node(Op.PHI, INT32, (), varying=True) for _ in _HALVES] for phi in home
    }

    def halves_of(node: Node, listed: list[Node]) -> list[Node]:
        if node in halves:
            return halves[node]
        listed += (function.draft(op, INT32, node) for op in _HALVES)
        return listed[-2:]

    for block in function.blocks:
        nodes, block.nodes = block.nodes, []
        for node in nodes:
            if node in pairs:
                arms = zip(*(halves_of(arm, block.nodes) for arm in node.args[1:]), strict=True)
                halves[node] = [function.draft(Op.SELECT, INT32, node.condition, *x) for x in arms]
                block.nodes += halves[node]
            elif node.op in _HALVES and node.operand in pairs:
                function.edit(node, Op.TRUNC, halves[node.operand][node.op is Op.HIGH])
            block.nodes.append(node)
    for phi, block in home.items():
        sources = zip(phi.args, block.predecessors, strict=True)
        incoming = [halves_of(arg, source.nodes) for arg, source in sources]
        for half, args in zip(halves[phi], zip(*incoming, strict=True), strict=True):
            half.args = args
        block.phis += halves[phi]
        function.edit(phi, Op.PACK, *halves[phi])
