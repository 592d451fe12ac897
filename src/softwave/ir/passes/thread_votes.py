"""Brings branches on votes to the form in which analyses/thread_branches.py can reason about them.

Each pass keeps the wave's meaning exactly, and none depends on how its lanes are run.
"""

from __future__ import annotations

from softwave.ir.analyses.schedule import schedule
from softwave.ir.analyses.thread_facts import nonempty_predicates
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.passes.dead_code import eliminate_dead_code
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT1

_CONNECTIVES = (Op.AND, Op.OR, Op.XOR)
_DEEPEST_CONDITION = 6


def _with_votes_won(function: Function, block: Block, node: Node, nonempty: set[Node]) -> Node:
    if node.op is Op.ANY and node.operand in nonempty:
        block.nodes.append(function.draft(Op.CONST, INT1, attr=1))
        return block.nodes[-1]
    if node.op not in _CONNECTIVES:
        return node
    args = tuple(_with_votes_won(function, block, arg, nonempty) for arg in node.args)
    if args == node.args:
        return node
    block.nodes.append(function.draft(node.op, INT1, *args))
    return block.nodes[-1]


def _first_lane_of(lane: Node) -> Node | None:
    """Returns the predicate, if this is the number of the first lane in which it holds."""
    while lane.op is Op.TRUNC or (lane.op is Op.AND and lane.rhs.op is Op.CONST):
        if lane.op is Op.AND and lane.rhs.value != lane.lhs.bits >> 1:
            return None
        lane = lane.lhs
    return lane.operand.operand if lane.op is Op.CTTZ and lane.operand.op is Op.BALLOT else None


def _is_small(node: Node, depth: int = _DEEPEST_CONDITION) -> bool:
    """Returns whether a condition's logic is shallow enough to walk as a tree."""
    if node.op not in _CONNECTIVES:
        return True
    return depth > 0 and all(_is_small(arg, depth - 1) for arg in node.args)


@ir_pass("nonempty-masks")
def fold_nonempty_masks(function: Function) -> None:
    """Removes the votes and the reads of a first lane that only ask whether EXEC has a lane.

    Compilers branch on a uniform condition by testing it under EXEC, and bring a uniform result of
    the vector unit back by `v_readfirstlane`.
    """
    nonempty = nonempty_predicates(function)
    for block, nodes in schedule(function).items():
        for node in nodes:
            if node.op is Op.READ_LANE and node.lhs.op is Op.SELECT:
                lanes, value, _ = node.lhs.args
                if lanes in nonempty[block] and lanes is _first_lane_of(node.rhs):
                    function.edit(node, Op.READ_LANE, value, node.rhs)
        if block.exit is Exit.BRANCH and block.condition and _is_small(block.condition):
            block.condition = _with_votes_won(function, block, block.condition, nonempty[block])


def _as_vote(function: Function, block: Block, node: Node) -> tuple[Node, bool] | None:
    """Returns a predicate, and what the uniform condition is when that holds in some lane."""

    def make(op: Op, *args: Node, attr: int | None = None) -> Node:
        varying = any(arg.varying for arg in args)
        block.nodes.append(function.new_node(op, INT1, args, attr, varying))
        return block.nodes[-1]

    if node.op is Op.ANY:
        return node.operand, True
    if node.op not in _CONNECTIVES:
        return None
    first, second = (_as_vote(function, block, arg) for arg in node.args)
    if first and second:
        is_union = first[1] == second[1] and node.op is (Op.OR if first[1] else Op.AND)
        return (make(Op.OR, first[0], second[0]), first[1]) if is_union else None
    vote, other = first or second, node.rhs if first else node.lhs
    if vote is None:
        return None
    lanes, holds = vote
    if node.op is Op.XOR:
        return (lanes, not holds) if is_const(other, 1) else None
    if holds:
        return make(node.op, lanes, other), True
    opposite = make(Op.XOR, other, make(Op.CONST, attr=1))
    return make(Op.OR if node.op is Op.AND else Op.AND, lanes, opposite), False


@ir_pass("isolate-votes")
def isolate_votes(function: Function) -> None:
    """Gives each branch on a vote the form `branch any(predicate)`, with an `any` of its own.

    The next rebuild may undo that.
    """
    for block in function.blocks:
        if block.exit is not Exit.BRANCH or not block.condition or not _is_small(block.condition):
            continue
        if vote := _as_vote(function, block, block.condition):
            block.condition = function.new_node(Op.ANY, INT1, vote[:1])
            block.nodes.append(block.condition)
            if not vote[1]:
                block.successors.reverse()
    eliminate_dead_code(function)
