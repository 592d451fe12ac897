"""Regions of a wave's code that can be run for one sub-wave after another, by a `region` node.

A region is a set of blocks with one entry, whose exits all lead to one join. A sub-wave, which may
be a single lane, takes its own branches there. Each lane ends as it does in the whole wave if:

- every vote in the region is independent, as ir/analyses/thread_branches.py proves;
- no lane reads another's values;
- no lane can meet another in memory: either all its effects are `is_private`, or only one sub-wave
  runs it, or a test has shown so (disjoint_rows.py). So lanes that exchange data without a barrier
  still do so in lockstep;
- it is not part of a loop that may poll, which must stay in sight of the scheduler.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from softwave.ir.analyses.schedule import schedule
from softwave.ir.analyses.thread_branches import ThreadBranches, branch_votes, find_thread_branches
from softwave.ir.analyses.thread_facts import vote_of
from softwave.ir.attributes import Space
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import PINNED, Op
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.types import INT1

# For each block that ends in an independent vote, the lanes that vote for its first successor.
# While regions are outlined, such a block has no condition of its own.
Votes = dict[Block, Node]

_INDEXING = frozenset(
    {Op.ADD, Op.SUB, Op.MUL, Op.SHL, Op.LSHR, Op.ASHR, Op.AND, Op.OR, Op.XOR, Op.UDIV}
    | {Op.ZEXT, Op.SEXT, Op.TRUNC, Op.PACK, Op.HIGH, Op.EQ, Op.ULT, Op.SLT}
)
_ADDRESSING = frozenset({Op.ADD, Op.SHL, Op.ZEXT, Op.SEXT, Op.PACK})
FREE = frozenset({Op.PART, Op.BITCAST, Op.TRUNC, Op.ZEXT})  # they take no instruction
_MOST_INDEXING = 24  # operations for one value
DEEPEST_ADDRESSING = 6


def is_private(effect: Node) -> bool:
    """Returns whether lanes cannot tell in which order they perform effects like this one."""
    if effect.op not in (Op.LOAD, Op.STORE) or effect.access.rare:
        return False
    is_plain_load = effect.op is Op.LOAD and not effect.access.coherent
    return is_plain_load or effect.access.space is Space.SCRATCH


def lane_indices(function: Function) -> set[Node]:
    """Returns the varying integers that a few operations compute from the lane's number."""
    cost: dict[Node, int] = {}
    for node in function.nodes():
        if node.op is Op.LANE:
            cost[node] = 0
        elif node.varying and node.op in _INDEXING:
            total = 1 + sum(cost.get(arg, _MOST_INDEXING) for arg in node.args if arg.varying)
            if total < _MOST_INDEXING:
                cost[node] = total
    return set(cost)


def is_addressing(node: Node) -> bool:
    return node.op in _ADDRESSING and sum(arg.varying for arg in node.args) <= 1


def dependent_on(blocks: Sequence[Block], work: Container[Node] = ()) -> set[Node]:
    """Returns the blocks' phis, effects and nodes of `work`, and those that depend on them."""
    found: set[Node] = set()
    for block in blocks:
        found.update(block.phis)
        for node in block.nodes:
            if node.op in PINNED or node in work or not found.isdisjoint(node.args):
                found.add(node)
    return found


def implied_by(condition: Node, holds: bool) -> dict[Node, bool]:
    """Returns the values of other Booleans in a lane in which the condition has this one."""
    known, pending = {}, [(condition, holds)]
    while pending:
        node, value = pending.pop()
        if node not in known:
            known[node] = value
            if node.op is Op.XOR and is_const(node.rhs, 1):
                pending.append((node.lhs, not value))
            elif node.op is (Op.AND if value else Op.OR):
                pending += ((arg, value) for arg in node.args)
            elif node.op is Op.SELECT and value and is_const(node.if_false, 0):
                pending += ((arg, True) for arg in node.args[:2])
    return known


def split_block(block: Block, position: int) -> Block:
    """Moves the nodes from this position on, and the exit, to a new block, which it returns."""
    tail = Block(block.pc)
    tail.is_cold = block.is_cold
    block.nodes, tail.nodes = block.nodes[:position], block.nodes[position:]
    tail.exit, tail.condition, tail.cases = block.exit, block.condition, block.cases
    block.exit, block.condition, block.cases = Exit.JUMP, None, []
    tail.successors, block.successors = block.successors, []
    for successor in tail.successors:
        successor.predecessors[successor.predecessors.index(block)] = tail
    block.link(tail)
    return tail


class Outline(NamedTuple):
    """A region that is to be outlined."""

    source: Block  # from which it is entered
    blocks: list[Block]  # in order
    join: Block
    inside: set[Node]  # what the narrower function computes for itself

    def _users(self, function: Function) -> list[Node]:
        own, phis = set(self.blocks), set(self.join.phis)
        others = (block for block in function.blocks if block not in own)
        return [node for each in others for node in (*each.phis, *each.nodes) if node not in phis]

    def used_after(self, function: Function, votes: Votes) -> list[Node]:
        """Returns its values that are used past the join's phis."""
        own = set(self.blocks)
        used = [arg for node in self._users(function) for arg in node.args]
        used += filter(None, (votes.get(x, x.condition) for x in function.blocks if x not in own))
        return [node for node in dict.fromkeys(used) if node in self.inside]

    def arriving(self, phi: Node) -> list[Node]:
        """Returns the values that one of the join's phis takes from the region."""
        pairs = zip(self.join.predecessors, phi.args, strict=True)
        return list(dict.fromkeys(arg for source, arg in pairs if source in self.blocks))

    def results(self) -> list[Node]:
        """Returns those of the join's phis whose value the region computes or chooses."""
        arriving = {phi: self.arriving(phi) for phi in self.join.phis}
        return [phi for phi, values in arriving.items() if values[1:] or values[0] in self.inside]

    def close(self, function: Function, votes: Votes) -> None:
        """Lets its values leave only through the join's phis, as in loop-closed SSA."""
        join, own, users = self.join, set(self.blocks), self._users(function)
        outside: dict[Node, Node] = {}
        repeated: list[Node] = []

        def closed(node: Node, depth: int = DEEPEST_ADDRESSING) -> Node:
            if node in self.inside and node not in outside:
                if depth and node.varying and is_addressing(node):
                    args = tuple(closed(arg, depth - 1) for arg in node.args)
                    repeated.append(made := function.new_node(node.op, node.type, args))
                else:
                    args = (node,) * len(join.predecessors)
                    join.phis.append(made := function.new_node(Op.PHI, node.type, args))
                made.varying, made.bits = node.varying, node.bits
                outside[node] = made
            return outside.get(node, node)

        for node in users:
            if not self.inside.isdisjoint(node.args):
                node.args = tuple(map(closed, node.args))
        for block in (each for each in function.blocks if each not in own):
            block.condition = block.condition and closed(block.condition)
            if block in votes:
                votes[block] = closed(votes[block])
        join.nodes[:0] = repeated


def work_in(region: Outline) -> int:
    """Counts the nodes that a lane running alone spends an instruction on."""
    return sum(node.op not in FREE and node.type is not INT1 for node in region.inside)


def list_as_scheduled(function: Function) -> None:
    """Lists each node in the block that computes it."""
    for block, nodes in schedule(function, barriers_spill=True).items():
        block.nodes = nodes


def placed_without_votes(function: Function) -> dict[Block, list[Node]]:
    isolated, placed = branch_votes(function), schedule(function, barriers_spill=True)
    return {block: [x for x in nodes if x not in isolated] for block, nodes in placed.items()}


def independent_votes(function: Function, excluded: set[Block]) -> ThreadBranches:
    """Votes must be isolated. No region has an excluded block."""
    return find_thread_branches(function, placed_without_votes(function), excluded.isdisjoint)


def take_votes(function: Function, independent: Container[Block]) -> Votes:
    """Takes these blocks' votes off them, and lists each node in the block that computes it."""
    isolated = branch_votes(function)
    votes: Votes = {}
    for block, nodes in placed_without_votes(function).items():
        block.nodes = nodes
        if block in independent and (lanes := vote_of(block)):
            votes[block], block.condition = lanes, None
        elif block.condition in isolated:
            block.nodes.append(block.condition)
    return votes


def restore_votes(function: Function, votes: Votes) -> None:
    """Gives the blocks their conditions, and carries out all edits."""
    for block, lanes in votes.items():
        block.condition = function.draft(Op.ANY, INT1, lanes)
        block.nodes.append(block.condition)
    rebuild(function)
