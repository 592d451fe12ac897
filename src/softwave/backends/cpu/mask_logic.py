"""Shortens the logic on a loop's lane masks, by resubstitution as in logic synthesis.

Compilers collect the lanes that have left a loop, and carry each flag of the source in a mask of
its own. The lanes that stay are then a long expression over several phis. Its BDD often shows it to
be a conjunction of a few values that are computed anyway. Only equal predicates are substituted.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from softwave.ir.analyses.lane_sets import ALL, NONE, TooComplex
from softwave.ir.analyses.predicates import LOGIC, Predicates
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.analyses.thread_facts import vote_of
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT1

_MOST_TERMS = 32


class _Literal(NamedTuple):
    node: Node
    is_negated: bool


def _is_logic(node: Node) -> bool:
    return node.type is INT1 and node.op in LOGIC


def _has_masks(block: Block) -> bool:
    return not block.is_cold and any(phi.type is INT1 and phi.varying for phi in block.phis)


def _factors(predicates: Predicates, node: Node, wanted: set[Node]) -> list[_Literal] | None:
    """Returns a conjunction that equals the node, if that takes fewer operations."""
    sets, lanes, home = predicates.sets, predicates.lanes[node], predicates.earliest[node]

    def is_inner(term: Node) -> bool:
        is_shared = term is not node and term in wanted
        return _is_logic(term) and not is_shared and predicates.earliest[term] is home

    terms = backward_slice([node], is_inner)
    operations = sum(map(is_inner, terms))
    if operations < 3 or len(terms) > _MOST_TERMS:
        return None
    supersets = {
        _Literal(term, is_negated): each
        for term in terms
        if not is_inner(term)
        for is_negated in (False, True)
        for own in [predicates.lanes[term]]
        for each in [sets.without(ALL, own) if is_negated else own]
        if sets.without(lanes, each) == NONE
    }
    if reduce(sets.both, supersets.values(), ALL) != lanes:
        return None
    for literal in sorted(supersets, key=lambda x: (x.node in wanted, not x.is_negated)):
        others = (each for other, each in supersets.items() if other != literal)
        if reduce(sets.both, others, ALL) == lanes:
            del supersets[literal]
    cost = len(supersets) - 1 + sum(literal.is_negated for literal in supersets)
    return [*supersets] if cost < operations else None


def _substitute(function: Function, block: Block, node: Node, factors: list[_Literal]) -> None:
    drafts = [product := function.draft(Op.CONST, INT1, attr=1)]
    for term, is_negated in factors:
        drafts.append(flip := function.draft(Op.CONST, INT1, attr=int(is_negated)))
        drafts.append(factor := function.draft(Op.XOR, INT1, term, flip))
        drafts.append(product := function.draft(Op.AND, INT1, product, factor))
    position = block.nodes.index(node)
    block.nodes[position:position] = drafts
    function.edit(node, Op.COPY, product)


def _invariant_masks(predicates: Predicates, header: Block, body: set[Block]) -> Iterator[Node]:
    """Yields the logic on a loop's phis that its back edge leaves as it is."""
    latch = max(header.predecessors, key=lambda block: block.index)
    staying, sets = vote_of(latch), predicates.sets
    if not staying or latch.successors[0] is not header or len(header.predecessors) > 2:
        return
    taken = predicates.uniform_part(predicates.lanes[staying])
    following = predicates.before_edge(header, header.predecessors.index(latch))
    of_phis = {phi for phi in header.phis if phi.type is INT1}
    for node in (x for block in sorted(body, key=lambda each: each.index) for x in block.nodes):
        carried = [arg for arg in node.args if predicates.earliest[arg] in body]
        if _is_logic(node) and carried and of_phis.issuperset(carried):
            of_phis.add(node)
            lanes = predicates.lanes[node]
            # Translation may give a superset, so the complement is asked about too.
            sides = lanes, sets.without(ALL, lanes)
            if all(sets.without(sets.both(following(x), taken), x) == NONE for x in sides):
                yield node


def _on_entry(function: Function, header: Block, node: Node, drafts: list[Node]) -> Node:
    if node in header.phis:
        return header.incoming(node, min(header.predecessors, key=lambda block: block.index))
    if not _is_logic(node) or set(header.phis).isdisjoint(backward_slice([node], _is_logic)):
        return node
    args = [_on_entry(function, header, arg, drafts) for arg in node.args]
    drafts.append(function.draft(node.op, INT1, *args))
    return drafts[-1]


@ir_pass("invariant-masks")
def hoist_invariant_masks(function: Function) -> None:
    """Replaces a mask by its first value, if by induction no iteration changes it.

    Such is that of the lanes which have finished, where the only varying exit is an `assert`. Votes
    must be isolated.
    """
    bodies = {x: body for x, body in loops(function.blocks).items() if _has_masks(x)}
    with suppress(TooComplex):
        predicates = Predicates(function) if bodies else None
        found = {
            node: header
            for header, body in bodies.items()
            for node in (_invariant_masks(predicates, header, body) if predicates else ())
        }
        firsts = {}
        for block in function.blocks if found else ():
            nodes, block.nodes = block.nodes, []
            for node in nodes:
                if node in found:
                    firsts[node] = _on_entry(function, found[node], node, block.nodes)
                block.nodes.append(node)
        for node, first in firsts.items():
            function.edit(node, Op.COPY, first)


@ir_pass("shorten-masks")
def shorten_masks(function: Function) -> None:
    looping = set().union(*loops(function.blocks).values())
    blocks = [block for block in function.blocks if block in looping and not block.is_cold]
    if not any(map(_has_masks, blocks)):
        return
    users = (x for x in function.nodes() if not _is_logic(x) and x.op is not Op.PHI)
    wanted = {arg for user in users for arg in user.args if arg.type is INT1}
    with suppress(TooComplex):
        predicates = Predicates(function)
        found = [
            (block, node, factors)
            for block in blocks
            for node in block.nodes
            if node.varying and _is_logic(node) and (factors := _factors(predicates, node, wanted))
        ]
        for each in found:
            _substitute(function, *each)
