"""Makes phis say what they hold: nothing new, a 64-bit value, a lane's bit or a uniform value."""

from __future__ import annotations

from collections.abc import Callable

from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT64, Type


def blocks_of_phis(function: Function) -> dict[Node, Block]:
    return {phi: block for block in function.blocks for phi in block.phis}


def remove_trivial_phis(function: Function) -> None:
    same: dict[Node, Node] = {}

    def resolve(node: Node) -> Node:
        while node in same:
            node = same[node]
        return node

    pending = list(blocks_of_phis(function))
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


def add_phi(
    function: Function, block: Block, type: Type, incoming: Callable[[int], Node], varying: bool
) -> Node:
    """`incoming` drafts the value that comes from the predecessor at each position."""
    phi = function.new_node(Op.PHI, type, tuple(map(incoming, range(len(block.predecessors)))))
    phi.varying = varying
    for predecessor, arg in zip(block.predecessors, phi.args, strict=True):
        predecessor.nodes.append(arg)
    block.phis.append(phi)
    return phi


def fuse_halves(function: Function) -> None:
    """Two phis that are used as, or fed by, the halves of one value become one phi."""
    home = blocks_of_phis(function)
    pairs = [node.args for node in function.nodes() if node.op is Op.PACK]
    while pairs:
        low, high = pairs.pop()
        if low.op is high.op is Op.SELECT and low.args[0] is high.args[0]:
            pairs += zip(low.args[1:], high.args[1:], strict=True)
        if low is high or not low.op is high.op is Op.PHI or home[low] is not home[high]:
            continue
        if low.varying != high.varying:  # scalar code may use the uniform half
            continue
        halves = list(zip(low.args, high.args, strict=True))
        whole = add_phi(
            function,
            home[low],
            INT64,
            lambda position, halves=halves: function.draft(Op.PACK, INT64, *halves[position]),  # type: ignore[misc]
            low.varying,
        )
        function.edit(low, Op.TRUNC, whole)
        function.edit(high, Op.HIGH, whole)
        pairs += halves


def convert_masks(function: Function) -> None:
    """A phi of lane masks becomes a phi of each lane's bit."""
    home = blocks_of_phis(function)
    pending = [node.args[0] for node in function.nodes() if node.op is Op.LANEBIT]
    pending += [phi for phi in home if any(arg.op is Op.BALLOT for arg in phi.args)]
    while pending:
        mask = pending.pop()
        if mask.op in (Op.AND, Op.OR, Op.XOR):
            pending += mask.args
        if mask.op is not Op.PHI or mask.varying:
            continue
        masks = mask.args
        bit = add_phi(
            function,
            home[mask],
            INT1,
            lambda position, masks=masks: function.draft(Op.LANEBIT, INT1, masks[position]),  # type: ignore[misc]
            varying=True,
        )
        function.edit(mask, Op.BALLOT, bit)
        pending += masks


def find_uniform_phis(function: Function) -> None:
    from softwave.ir.passes.uniformity import infer_uniformity

    infer_uniformity(function)


def find_aligned_phis(function: Function) -> None:
    from softwave.ir.passes.phi_bits import infer_known_bits

    infer_known_bits(function)
