"""Simplifies phis: removes trivial ones, and gives 64-bit values and lane masks their own types."""

from __future__ import annotations

from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT1, INT64


@ir_pass("trivial-phis")
def remove_trivial_phis(function: Function) -> None:
    """Replaces each phi that merges only itself and one other value by that value."""
    same: dict[Node, Node] = {}

    def resolve(node: Node) -> Node:
        while node in same:
            node = same[node]
        return node

    pending = list(function.phis())
    while True:
        for phi in pending:
            sources = {resolve(arg) for arg in phi.args} - {phi}
            if len(sources) == 1:
                same[phi] = sources.pop()
        left = [phi for phi in pending if phi not in same]
        if len(left) == len(pending):
            break
        pending = left
    for phi in same:
        function.edit(phi, Op.COPY, resolve(phi))


def _add_phi(function: Function, block: Block, incoming: list[Node], varying: bool) -> Node:
    """Adds a phi of drafts, and puts each of them at the end of its predecessor."""
    for predecessor, arg in zip(block.predecessors, incoming, strict=True):
        predecessor.nodes.append(arg)
    block.phis.append(function.new_node(Op.PHI, incoming[0].type, tuple(incoming), varying=varying))
    return block.phis[-1]


@ir_pass("fuse-halves")
def fuse_halves(function: Function) -> None:
    """Makes one 64-bit phi of two that are used as the halves of one value."""
    home = function.phis()
    pairs = [node.args for node in function.nodes() if node.op is Op.PACK]
    while pairs:
        low, high = pairs.pop()
        if low.op is high.op is Op.SELECT and low.condition is high.condition:
            pairs += [(low.if_true, high.if_true), (low.if_false, high.if_false)]
        if low is high or not low.op is high.op is Op.PHI or home[low] is not home[high]:
            continue
        if low.varying != high.varying:  # scalar code may use the uniform half
            continue
        halves = list(zip(low.args, high.args, strict=True))
        packed = [function.draft(Op.PACK, INT64, *pair) for pair in halves]
        whole = _add_phi(function, home[low], packed, low.varying)
        function.edit(low, Op.TRUNC, whole)
        function.edit(high, Op.HIGH, whole)
        pairs += halves


@ir_pass("mask-phis")
def convert_mask_phis(function: Function) -> None:
    """Turns each uniform phi of lane masks into a varying phi of each lane's bit."""
    home = function.phis()
    pending = [node.operand for node in function.nodes() if node.op is Op.LANEBIT]
    # A mask that is only searched, as by the scan before a wave's one atomic, is better as bits.
    searched = {node.operand for node in function.nodes() if node.op is Op.CTTZ}
    pending += [x for x in home if x not in searched and any(y.op is Op.BALLOT for y in x.args)]
    while pending:
        mask = pending.pop()
        if mask.op in (Op.AND, Op.OR, Op.XOR):
            pending += mask.args
        if mask.op is not Op.PHI or mask.varying:
            continue
        masks = mask.args
        bits = [function.draft(Op.LANEBIT, INT1, each) for each in masks]
        bit = _add_phi(function, home[mask], bits, varying=True)
        function.edit(mask, Op.BALLOT, bit)
        pending += masks
