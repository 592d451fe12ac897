"""Finds divergent loops: each lane leaves in its own time, and the wave iterates for the last.

If an iteration does nothing to the lanes that have left, a back end is free to give them more
iterations, or none. passes/divergent_loops.py brings loops to the form that is looked for here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from softwave.ir.analyses.lane_sets import ALL, NONE, TooComplex
from softwave.ir.analyses.polling import polling_loops
from softwave.ir.analyses.predicates import Predicates
from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import EFFECTS, Op
from softwave.ir.types import INT1


class DivergentLoop(NamedTuple):
    """A loop of one block that only computes and loads, and changes nothing in an idle lane."""

    block: Block
    active: Node  # the phi of the lanes that run an iteration
    invariants: list[Node]  # the block's nodes that are loop-invariant
    nodes: list[Node]  # those that an iteration computes
    afterwards: list[Node]  # those that only what follows the loop has a use for
    results: dict[Node, Node]  # each value used afterwards, and the phi that carries it

    def first(self, phi: Node) -> Node:
        return phi.args[1 - self.block.predecessors.index(self.block)]

    def next(self, phi: Node) -> Node:
        return self.block.incoming(phi, self.block)


def _is_any_of(condition: Node, lanes: Node) -> bool:
    if condition.op is lanes.op is Op.AND:  # a uniform factor has been taken out of the vote
        pairs = (condition.args, condition.args[::-1])
        return any(a is lanes.rhs and _is_any_of(b, lanes.lhs) for a, b in pairs)
    return condition.op is Op.ANY and condition.operand is lanes


def staying_lanes(latch: Block, header: Block) -> Node | None:
    """Returns the lanes that take the back edge, if one of the header's phis receives them."""
    if latch.exit is not Exit.BRANCH:
        return None
    condition, holds = latch.test_for(header)
    incoming = (header.incoming(phi, latch) for phi in header.phis)
    return next((lanes for lanes in incoming if holds and _is_any_of(condition, lanes)), None)


def only_loads(*blocks: Block) -> bool:
    effects = (node for block in blocks for node in block.nodes if node.op in EFFECTS)
    return all(node.op is Op.LOAD and not node.access.coherent for node in effects)


def are_within(predicates: Predicates, accesses: Iterable[Node], lanes: int) -> bool:
    """Returns whether the accesses among these nodes are active in no other lanes."""
    used = (predicates.lanes[node.active] for node in accesses if node.op in EFFECTS)
    return all(predicates.sets.without(each, lanes) == NONE for each in used)


def agree_in(predicates: Predicates, value: Node, other: Node, lanes: int) -> bool:
    """Returns whether two values are known to be equal in these lanes."""
    if value.type is INT1:
        both, lanes_of = predicates.sets.both, predicates.lanes
        return both(lanes_of[value], lanes) == both(lanes_of[other], lanes)
    return predicates.chosen_in(lanes, value) is predicates.chosen_in(lanes, other)


def used_outside(function: Function, *loop: Block) -> set[Node]:
    used: set[Node] = set()
    for block in function.blocks:
        if block not in loop:
            used.update(arg for node in (*block.phis, *block.nodes) for arg in node.args)
            used.update([block.condition] if block.condition else ())
    return used


def single_block_loops(function: Function) -> dict[Block, Node]:
    """Returns the divergent loops of one block, each with the lanes that take its back edge."""
    return {
        block: staying
        for block in function.blocks
        if block in block.successors and (staying := staying_lanes(block, block))
    }


def _leaves_idle_lanes(predicates: Predicates, loop: DivergentLoop) -> bool:
    active = predicates.lanes[loop.active]
    idle = predicates.sets.without(ALL, active)
    return (
        predicates.sets.both(predicates.lanes[loop.next(loop.active)], idle) == NONE
        and are_within(predicates, loop.nodes, active)
        and all(agree_in(predicates, value, phi, idle) for value, phi in loop.results.items())
    )


def _describe(
    function: Function, block: Block, staying: Node, earliest: dict[Node, Block]
) -> DivergentLoop | None:
    nexts = {phi: block.incoming(phi, block) for phi in block.phis}
    carriers = {value: phi for phi, value in nexts.items() if phi.varying}
    inside = {node for node in block.nodes if earliest[node] is block}
    needed = set(backward_slice(nexts.values(), inside.__contains__))
    later = inside - needed
    used = set(backward_slice(used_outside(function, block), later.__contains__))
    nodes = [node for node in block.nodes if node in inside and node in needed]
    results = [node for node in (*block.phis, *nodes) if node in used]
    if not {staying, *results} <= carriers.keys() & inside:
        return None
    if any(node.crosses_lanes for node in nodes) or any(node.op in EFFECTS for node in later):
        return None
    invariants = [node for node in block.nodes if node not in inside]
    afterwards = [node for node in block.nodes if node in later and node in used]
    carried = {node: carriers[node] for node in results}
    return DivergentLoop(block, carriers[staying], invariants, nodes, afterwards, carried)


def find_divergent_loops(
    function: Function, is_wanted: Callable[[DivergentLoop], bool]
) -> list[DivergentLoop]:
    """Returns the wanted loops for which it can be shown that idle lanes are left alone."""
    single = single_block_loops(function)
    if not single:
        return []
    polling, earliest = polling_loops(function), earliest_blocks(function)
    described = (
        _describe(function, block, staying, earliest)
        for block, staying in single.items()
        if block not in polling and len(block.predecessors) == 2 and only_loads(block)
    )
    found = [loop for loop in described if loop and is_wanted(loop)]
    with suppress(TooComplex):
        if found:
            predicates = Predicates(function)
            return [loop for loop in found if _leaves_idle_lanes(predicates, loop)]
    return []
