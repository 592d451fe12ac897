"""Liveness by lanes: at the start of each block, the lanes in which each value may still matter.

Unlike passes/demanded_lanes.py, it follows one lane through the control-flow graph. So it is as
exact about uniform values and predicates as about the rest, and a branch that each lane decides
alone hides its side from the lanes that do not take it.

It is a backward data-flow analysis. A block's state maps nodes to sets of lanes, in terms of the
conditions that are settled once its phis are. A pure node counts as computed in its earliest block.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from softwave.ir.analyses.lane_sets import ALL, NONE
from softwave.ir.analyses.predicates import Predicates
from softwave.ir.analyses.thread_facts import lanes_on_edge, vote_of
from softwave.ir.graph import Block, Node
from softwave.ir.matching import with_const
from softwave.ir.ops import ACCESSES, EFFECTS, Op

Demand = dict[Node, int]
_MOST_CASES = 8


def reads_other_lanes(node: Node) -> bool:
    return node.crosses_lanes and node.op not in (Op.LANEBIT, Op.WRITE_LANE)


def _cases(nodes: list[Node]) -> set[Node]:
    """Returns the tests of a value against one of many constants, as of an index into registers.

    Sets of lanes do not know that those exclude each other, and would grow exponentially.
    """
    tests = [x for x in nodes if with_const(x, Op.EQ)]
    counts = Counter(x.lhs for x in tests)
    return {x for x in tests if counts[x.lhs] > _MOST_CASES}


def _masks(predicates: Predicates) -> set[Node]:
    """Returns the predicates that serve as EXEC, and their complements."""
    nodes = predicates.order
    masks = {x.active for x in nodes if x.op in ACCESSES}
    masks.update(x.operand for x in nodes if x.op is Op.ANY)
    masks |= {x.condition for x in nodes if x.op is Op.SELECT} - _cases(nodes)
    return masks | {x for x in nodes if with_const(x, Op.XOR) and x.lhs in masks}


def _uses(
    predicates: Predicates, masks: set[Node], node: Node, lanes: int
) -> Iterator[tuple[Node, int]]:
    """Yields each operand with the lanes that need it, given those that need the node."""
    sets = predicates.sets
    if node.op in ACCESSES:
        yield node.active, ALL
        yield from ((arg, predicates.lanes[node.active]) for arg in (node.address, *node.args[2:]))
    elif node.op in EFFECTS or reads_other_lanes(node):
        yield from ((arg, ALL) for arg in node.args)
    elif node.op is Op.SELECT and lanes != NONE and node.condition in masks:
        chosen = predicates.lanes[node.condition]
        yield node.condition, lanes
        yield node.if_true, sets.both(lanes, chosen)
        yield node.if_false, sets.without(lanes, chosen)
    elif node.op in (Op.AND, Op.OR) and (node.lhs in masks) != (node.rhs in masks):
        # Either operand could excuse the other, but not both at once. Stale bits are not in masks.
        mask, other = node.args if node.lhs in masks else node.args[::-1]
        undecided = sets.both if node.op is Op.AND else sets.without
        yield mask, lanes
        yield other, undecided(lanes, predicates.lanes[mask])
    elif lanes != NONE:
        yield from ((arg, lanes) for arg in node.args)


def demanded_lanes(
    predicates: Predicates, home: dict[Node, Block], own: Collection[Block], tracked: set[Node]
) -> dict[Block, Demand]:
    """Returns each block's state, for the `tracked` nodes, which must include all their users.

    `home` has the block of each node, in the order of computation. Each lane decides `own` alone.
    """
    sets, blocks = predicates.sets, predicates.function.blocks
    nodes: dict[Block, list[Node]] = defaultdict(list)
    for node, block in home.items():
        if node.op is not Op.PHI and node in tracked:
            nodes[block].append(node)
    states: dict[Block, Demand] = {block: {} for block in blocks}
    masks = _masks(predicates)

    def need(live: Demand, node: Node, lanes: int) -> None:
        if lanes != NONE and node in tracked:
            live[node] = sets.either(live.get(node, NONE), lanes)

    def at_start(block: Block) -> Demand:
        live: Demand = {}
        for successor in block.successors:
            position, phis = successor.predecessors.index(block), set(successor.phis)
            translate = predicates.before_edge(successor, position)
            edge = lanes_on_edge(predicates, block, successor, block in own)
            for node, lanes in states[successor].items():
                source = node.args[position] if node in phis else node
                need(live, source, sets.both(translate(lanes), edge))
        if block.condition:
            need(live, vote_of(block) or block.condition, ALL)
        for node in reversed(nodes[block]):
            for arg, lanes in _uses(predicates, masks, node, live.pop(node, NONE)):
                need(live, arg, lanes)
        return live

    stale = set(blocks)
    while stale:
        for block in (each for each in reversed(blocks) if each in stale):
            stale.remove(block)
            if (live := at_start(block)) != states[block]:
                states[block] = live
                stale.update(block.predecessors)
    return states
