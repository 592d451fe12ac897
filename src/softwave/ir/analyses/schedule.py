"""Global code motion, after Click: gives each floating node a block.

A node may go anywhere in the dominator tree between its earliest block, where its operands are
ready, and its latest, which dominates all its uses. It takes the latest among those in the fewest
loops, which is both loop-invariant code motion (LICM) and sinking. Nothing is hoisted out of cold
code, or out of one of the callees between which a switch chooses.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from softwave.ir.flow import block_dominators, loops
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import PINNED, Op

_NOT_FREE = PINNED | {Op.PART}


def earliest_blocks(function: Function) -> dict[Node, Block]:
    """Returns the first block in which each node can be computed."""
    earliest: dict[Node, Block] = {}
    entry = function.blocks[0]
    for block in function.blocks:
        earliest.update(dict.fromkeys(block.phis, block))
        for node in block.nodes:
            latest = block
            if node.op not in PINNED:
                # Its operands' blocks all dominate its uses, so they lie on one path.
                latest = entry
                for arg in node.args:
                    if earliest[arg].index > latest.index:
                        latest = earliest[arg]
            earliest[node] = latest
    return earliest


def _is_seldom_reached(block: Block) -> bool:
    """Whether it is cold or one case of a switch, so that to hoist its work would add to it."""
    source = block.predecessors[0]
    return block.is_cold or (source.exit is Exit.SWITCH and block is not source.successors[-1])


def schedule(
    function: Function,
    operands: Callable[[Node], Sequence[Node]] = lambda node: node.args,
    barriers_spill: bool = False,
    moves: bool = True,
) -> dict[Block, list[Node]]:
    """Returns the nodes of each block, in order. A pure node that is nobody's operand is left out.

    Where barriers spill the live values, a node that combines several is not sunk past one. Without
    `moves`, a node stays where it is written if it can, so that no more is live than in the source.
    """
    dominators = block_dominators(function.blocks)
    earliest = earliest_blocks(function)
    bodies = loops(function.blocks).values() if moves else ()
    depth = Counter(block for body in bodies for block in body)
    outside: dict[Block, Block] = {}  # the nearest dominator that is in fewer loops
    for block in function.blocks:
        if depth[block] and not _is_seldom_reached(block):
            above = dominators.parent[block]
            while depth[above] >= depth[block] and above in outside:
                above = outside[above]
            if depth[above] < depth[block]:
                outside[block] = above
    latest: dict[Node, Block] = dict.fromkeys(function.results, function.blocks[-1])

    def use(node: Node, block: Block) -> None:
        if latest.setdefault(node, block) is not block:
            latest[node] = dominators.common(latest[node], block)

    for block in function.blocks:
        if block.condition:
            use(block.condition, block)
        for phi in block.phis:
            for predecessor, arg in zip(block.predecessors, phi.args, strict=True):
                use(arg, predecessor)

    def before_barriers(node: Node, written: Block, home: Block) -> Block:
        block = home
        while block.index > written.index and block is not earliest[node]:
            block = dominators.parent[block]
            if block.exit is Exit.BARRIER and block.index >= written.index:
                home = block if depth[block] <= depth[home] else home
        return home

    spills = barriers_spill and any(block.exit is Exit.BARRIER for block in function.blocks)
    placed: dict[Block, list[Node]] = {block: [] for block in function.blocks}
    in_order = [(node, block) for block in function.blocks for node in block.nodes]
    for node, written in reversed(in_order):
        if node.op in _NOT_FREE:
            home = earliest[node]
            if node.op is Op.PART and node.whole.op is Op.CALL:
                home = latest.get(node, home)
        elif node in latest:
            home = latest[node]
            if not moves and home is not written and written.index >= earliest[node].index:
                home = written if dominators.dominates(written, home) else home
            while home in outside and outside[home].index >= earliest[node].index:
                home = outside[home]
            if spills and sum(arg.varying and bool(arg.args) for arg in node.args) > 1:
                home = before_barriers(node, written, home)
        else:
            continue
        placed[home].append(node)
        for arg in operands(node):
            use(arg, home)
    return {block: nodes[::-1] for block, nodes in placed.items()}
