"""Folds the branches whose condition is constant, removes unreachable blocks, and merges blocks."""

from __future__ import annotations

from softwave.ir.flow import reverse_post_order
from softwave.ir.graph import Block, Exit, Function
from softwave.ir.ops import EFFECTS, Op


def _possible_successors(block: Block) -> list[Block]:
    condition = block.condition
    if (
        block.exit not in (Exit.BRANCH, Exit.SWITCH)
        or not condition
        or condition.op is not Op.CONST
    ):
        return block.successors
    cases = [1] if block.exit is Exit.BRANCH else block.cases
    return [block.successors[cases.index(condition.value) if condition.value in cases else -1]]


def fold_branches(function: Function) -> None:
    taken = {block: _possible_successors(block) for block in function.blocks}
    decided = [block for block in function.blocks if taken[block] is not block.successors]
    if not decided:
        return
    reachable = set(reverse_post_order(function.blocks[0], taken.__getitem__))
    # Closing one entry of an irreducible loop would leave the blocks out of order.
    entered = {each for block in reachable for each in taken[block] if each.index > block.index}
    if len(entered) + 1 < len(reachable):
        return
    for block in decided:
        for successor in [each for each in block.successors if each not in taken[block]]:
            block.unlink(successor)
        block.exit, block.condition, block.cases = Exit.JUMP, None, []

    kept: list[Block] = []
    for block in function.blocks:
        if block in reachable:
            kept.append(block)
            continue
        # Its pure nodes may be shared with blocks that stay.
        kept[-1].nodes += [node for node in block.nodes if node.op not in EFFECTS]
        for successor in block.successors[:]:
            block.unlink(successor)
    function.set_blocks(kept)


def merge_straight_blocks(function: Function) -> None:
    """Joins each block to the one before it, if that alone leads there and leads nowhere else."""
    kept = function.blocks[:1]
    for block in function.blocks[1:]:
        before = kept[-1]
        if before.exit is not Exit.JUMP or block.predecessors != [before] or block.phis:
            kept.append(block)
            continue
        before.nodes += block.nodes
        before.pc, before.exit, before.condition = block.pc, block.exit, block.condition
        before.cases, before.successors = block.cases, block.successors
        for successor in block.successors:
            successor.predecessors[successor.predecessors.index(block)] = before
    function.set_blocks(kept)
