"""Makes phis say what they hold: nothing new, a 64-bit value, a lane's bit or a uniform value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from softwave.ir.graph import ACROSS_LANES, INT1, INT32, INT64, Block, Function, Node, Type
from softwave.ir.known_bits import low_zeros, possible_bits
from softwave.ir.passes.counters import counter_bits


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
        function.edit(phi, "copy", resolve(phi))


def add_phi(
    function: Function, block: Block, type: Type, incoming: Callable[[int], Node], varying: bool
) -> Node:
    """`incoming` drafts the value that comes from the predecessor at each position."""
    phi = function.new_node("phi", type, tuple(map(incoming, range(len(block.predecessors)))))
    phi.varying = varying
    for predecessor, arg in zip(block.predecessors, phi.args, strict=True):
        predecessor.nodes.append(arg)
    block.phis.append(phi)
    return phi


def fuse_halves(function: Function) -> None:
    """Two phis that are used as, or fed by, the halves of one value become one phi."""
    home = blocks_of_phis(function)
    pairs = [node.args for node in function.nodes() if node.op == "pack"]
    while pairs:
        low, high = pairs.pop()
        if low.op == high.op == "select" and low.args[0] is high.args[0]:
            pairs += zip(low.args[1:], high.args[1:], strict=True)
        if low is high or not low.op == high.op == "phi" or home[low] is not home[high]:
            continue
        if low.varying != high.varying:  # scalar code may use the uniform half
            continue
        halves = list(zip(low.args, high.args, strict=True))
        whole = add_phi(
            function,
            home[low],
            INT64,
            lambda position, halves=halves: function.draft("pack", INT64, *halves[position]),  # type: ignore[misc]
            low.varying,
        )
        function.edit(low, "trunc", whole)
        function.edit(high, "high", whole)
        pairs += halves


def convert_masks(function: Function) -> None:
    """A phi of lane masks becomes a phi of each lane's bit."""
    home = blocks_of_phis(function)
    pending = [node.args[0] for node in function.nodes() if node.op == "lanebit"]
    pending += [phi for phi in home if any(arg.op == "ballot" for arg in phi.args)]
    while pending:
        mask = pending.pop()
        if mask.op in ("and", "or", "xor"):
            pending += mask.args
        if mask.op != "phi" or mask.varying:
            continue
        masks = mask.args
        bit = add_phi(
            function,
            home[mask],
            INT1,
            lambda position, masks=masks: function.draft("lanebit", INT1, masks[position]),  # type: ignore[misc]
            varying=True,
        )
        function.edit(mask, "ballot", bit)
        pending += masks


def _users(nodes: Iterable[Node]) -> dict[Node, list[Node]]:
    users = defaultdict(list)
    for node in nodes:
        for arg in node.args:
            users[arg].append(node)
    return users


def find_uniform_phis(function: Function) -> None:
    """Assumes that no phi varies, and lets what does vary prove otherwise."""
    nodes = [node for node in function.nodes() if node.varying]
    users = _users(nodes)
    pending = [
        node
        for node in nodes
        if node.op in ACROSS_LANES - {"permute"}
        or node.op in ("load", "atomic", "probe", "get", "call", "lane", "lanes")
    ]
    varying = set(pending)
    while pending:
        for user in users[pending.pop()]:
            if user not in varying:
                varying.add(user)
                pending.append(user)
    for node in nodes:
        if node.op == "phi" and node not in varying:
            node.varying = False
            function.edited.add(node)


def find_aligned_phis(function: Function) -> None:
    """Finds the bits that stay 0 around loops, which make an address aligned and in range."""
    home = blocks_of_phis(function)
    phis = [phi for phi in home if phi.type in (INT32, INT64)]
    if not phis:
        return
    for phi in phis:
        if (bits := counter_bits(home[phi], phi)) is not None:
            phi.bits &= bits
    before = {node: node.bits for node in function.nodes()}
    for phi in phis:
        phi.bits &= -16
    while True:
        for node in before:
            if node.op != "phi" and node.args:
                node.bits = before[node] & _bits_afresh(node)
        settled = True
        for phi in phis:
            zeros = min(low_zeros(arg.bits) for arg in (phi, *phi.args) if arg.op != "undef")
            if zeros < low_zeros(phi.bits):
                phi.bits, settled = before[phi] >> zeros << zeros, False
        if settled:
            return


def _bits_afresh(node: Node) -> int:
    node.bits = node.type.mask
    return possible_bits(node)
