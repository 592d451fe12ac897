"""What the branches that lead to a block tell of its predicates."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import cache

from softwave.ir.analyses.lane_sets import ALL, NONE
from softwave.ir.analyses.predicates import Predicates
from softwave.ir.flow import block_dominators
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.types import INT1


def vote_of(block: Block) -> Node | None:
    """Returns the predicate of a block that ends in `branch any(predicate)`."""
    condition = block.condition
    is_vote = block.exit is Exit.BRANCH and condition and condition.op is Op.ANY
    return condition.operand if condition and is_vote else None


def _nonempty_if(condition: Node, holds: bool) -> Iterator[Node]:
    """Yields the predicates that are true in some lane, given the value of a uniform condition."""
    if condition.op is Op.ANY and holds:
        yield condition.operand
    elif condition.op is Op.XOR and is_const(condition.rhs, 1):
        yield from _nonempty_if(condition.lhs, not holds)
    elif condition.op is (Op.AND if holds else Op.OR):
        for arg in condition.args:
            yield from _nonempty_if(arg, holds)


def nonempty_predicates(function: Function) -> dict[Block, set[Node]]:
    """Returns those that hold in some lane, in each block. It is optimistic about phis."""
    dominators = block_dominators(function.blocks)
    claimed = {phi for phi in function.phis() if phi.type is INT1}
    known: dict[Block, set[Node]] = {}

    def on_edge(source: Block, target: Block) -> set[Node]:
        if source.exit is not Exit.BRANCH:
            return known[source]
        return known[source].union(_nonempty_if(*source.test_for(target)))

    while True:
        for block in function.blocks:
            parent = dominators.parent[block]
            entries = [x for x in block.predecessors if not dominators.dominates(block, x)]
            above = on_edge(parent, block) if entries == [parent] else known.get(parent, set())
            known[block] = above | claimed.intersection(block.phis)
        refuted = {
            phi
            for block in function.blocks
            for phi in claimed.intersection(block.phis)
            for source, arg in zip(block.predecessors, phi.args, strict=True)
            if not is_const(arg, 1) and arg not in on_edge(source, block)
        }
        if not refuted:
            return known
        claimed -= refuted


def lanes_on_edge(predicates: Predicates, source: Block, target: Block, is_own: bool) -> int:
    """Returns the lanes that may take an edge. With `is_own`, each lane decides its vote alone."""
    if not (vote := vote_of(source)):
        return ALL
    voting = predicates.lanes[vote]
    if target is source.successors[0]:
        return voting if is_own else ALL
    return predicates.sets.without(ALL, voting)


def lanes_reaching(
    predicates: Predicates, own: Collection[Block], inside: Collection[Block]
) -> dict[Block, int]:
    """Returns the lanes that may reach each block of `inside`, if each decides `own` alone.

    This is an optimistic forward data-flow analysis. A set that enters a join loses the conditions
    that do not dominate it, and gains those of the join's phis that it decides.
    """
    sets, lanes_of = predicates.sets, predicates.lanes
    blocks = [block for block in predicates.function.blocks if block in inside]
    reaching = dict.fromkeys(blocks, NONE)

    @cache
    def forgetter(block: Block) -> Callable[[int], int]:
        return sets.rewriter(
            lambda each: sets.where(each) if predicates.is_fixed_before(each, block) else None
        )

    def arriving(block: Block, position: int) -> int:
        source = block.predecessors[position]
        edge = lanes_on_edge(predicates, source, block, source in own)
        before = sets.both(reaching.get(source, ALL), edge)
        lanes = forgetter(block)(before) if len(block.predecessors) > 1 else before
        for phi in (phi for phi in block.phis if phi.type is INT1):
            holding = sets.both(before, lanes_of[phi.args[position]])
            if holding == before:
                lanes = sets.both(lanes, lanes_of[phi])
            elif holding == NONE:
                lanes = sets.without(lanes, lanes_of[phi])
        return lanes

    stale = set(blocks)
    while stale:
        for block in (each for each in blocks if each in stale):
            stale.remove(block)
            before = reaching[block]
            for position in range(len(block.predecessors)):
                reaching[block] = sets.either(reaching[block], arriving(block, position))
            if reaching[block] != before:
                stale.update(each for each in block.successors if each in reaching)
    return reaching
