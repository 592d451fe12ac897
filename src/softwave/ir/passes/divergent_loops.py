"""Brings divergent loops to one block and one mask, which analyses/divergent_loops.py needs.

It if-converts a skipped block, simplifies the mask of the lanes that stay, and gives the code
after the loop only values that phis carry.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce

from softwave.ir.analyses.divergent_loops import (
    agree_in,
    are_within,
    only_loads,
    single_block_loops,
    staying_lanes,
    used_outside,
)
from softwave.ir.analyses.lane_sets import ALL, NONE, TooComplex
from softwave.ir.analyses.predicates import LOGIC, Predicates
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import EFFECTS, PINNED, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.ir.types import INT1, INT32, INT64

_MOST_TERMS = 24


def _loops_with_a_skip(function: Function) -> Iterator[tuple[Block, Block, Block]]:
    """Yields the header, the skipped block and the latch of each loop like `while (a && b)`."""
    for body in function.blocks:
        if len(body.predecessors) == 1 and body.exit is Exit.JUMP:
            [header], [latch] = body.predecessors, body.successors
            is_loop = set(latch.predecessors) == {header, body} and header in latch.successors
            is_divergent = is_loop and header.lanes_taking(body) and staying_lanes(latch, header)
            if is_divergent and only_loads(header, body, latch):
                yield header, body, latch


def _is_skip_needless(predicates: Predicates, header: Block, body: Block, latch: Block) -> bool:
    """Returns whether only the last iteration skips the body, which would do no harm then."""
    entering, staying = header.lanes_taking(body), staying_lanes(latch, header)
    assert entering and staying
    skip = latch.predecessors.index(header)
    if predicates.before_edge(latch, skip)(predicates.lanes[staying]) != NONE:
        return False
    inside = set(latch.nodes)
    roots = [staying, *(node for node in latch.nodes if node.op in EFFECTS)]
    roots += used_outside(predicates.function, header, body, latch)
    needed = set(backward_slice(roots, inside.__contains__))
    idle = predicates.sets.without(ALL, predicates.lanes[entering])
    return are_within(predicates, body.nodes, predicates.lanes[entering]) and all(
        agree_in(predicates, latch.incoming(phi, header), latch.incoming(phi, body), idle)
        for phi in latch.phis
        if phi in needed
    )


def _if_convert(function: Function, header: Block, body: Block, latch: Block) -> None:
    for phi in latch.phis:
        function.edit(phi, Op.COPY, latch.incoming(phi, body))
    header.nodes += body.nodes + latch.phis + latch.nodes
    header.condition, header.successors, header.pc = latch.condition, latch.successors, latch.pc
    for successor in latch.successors:
        successor.predecessors[successor.predecessors.index(latch)] = header
    function.set_blocks([block for block in function.blocks if block not in (body, latch)])


def _narrow_mask(predicates: Predicates, block: Block, staying: Node) -> None:
    """Writes the staying lanes as a conjunction, where compilers collect those that have left."""
    function, sets, lanes_of = predicates.function, predicates.sets, predicates.lanes
    wanted = lanes_of[staying]
    if staying.op not in LOGIC or staying not in block.nodes:
        return
    terms = backward_slice(
        [staying], lambda node: node.op in LOGIC and predicates.earliest[node] is block
    )
    supersets = {
        (node, negated): lanes
        for node in terms[1:_MOST_TERMS]
        for negated, lanes in enumerate((lanes_of[node], sets.without(ALL, lanes_of[node])))
        if sets.without(wanted, lanes) == NONE
    }
    if wanted == ALL or reduce(sets.both, supersets.values(), ALL) != wanted:
        return

    def is_simple(term: tuple[Node, int]) -> tuple[bool, bool]:
        return term[0].op not in LOGIC, staying in term[0].args

    for term in sorted(supersets, key=is_simple):
        others = (lanes for other, lanes in supersets.items() if other != term)
        if reduce(sets.both, others, ALL) == wanted:
            del supersets[term]
    drafts = [product := function.draft(Op.CONST, INT1, attr=1)]
    for node, negated in supersets:
        drafts.append(flip := function.draft(Op.CONST, INT1, attr=negated))
        drafts.append(factor := function.draft(Op.XOR, INT1, node, flip))
        drafts.append(product := function.draft(Op.AND, INT1, product, factor))
    position = block.nodes.index(staying)
    block.nodes[position:position] = drafts
    function.edit(staying, Op.COPY, product)


def _join_results(function: Function, loops: Iterable[Block]) -> None:
    """Makes code after a loop use a loop-carried 64-bit value, and not the halves beside it."""
    finder = SimplifyingBuilder(function, Block(0))
    for node in function.nodes():
        if node.op not in PINNED:
            finder.keep(node)
    for block in loops:
        halves = {}
        for phi in block.phis:
            whole = block.incoming(phi, block)
            is_masked = whole.op is Op.SELECT and whole.condition in block.phis
            if not is_masked or whole.type is not INT64:
                continue
            for op in (Op.TRUNC, Op.HIGH):
                arms = (finder.make(op, INT32, arm) for arm in (whole.if_true, whole.if_false))
                half = finder.select(whole.condition, *arms)
                if half.op is Op.SELECT and half in block.nodes and whole in block.nodes:
                    halves[half] = function.draft(op, INT32, whole)
        block.nodes += halves.values()
        for other in function.blocks if halves else ():
            for node in (*other.phis, *other.nodes) if other.index > block.index else ():
                if not halves.keys().isdisjoint(node.args):
                    function.edit(node, node.op, *map(halves.get, node.args, node.args))


@ir_pass("divergent-loops")
def canonicalise_divergent_loops(function: Function) -> None:
    with suppress(TooComplex):
        if candidates := list(_loops_with_a_skip(function)):
            predicates = Predicates(function)
            for loop in [each for each in candidates if _is_skip_needless(predicates, *each)]:
                _if_convert(function, *loop)
            rebuild(function)
        if single := single_block_loops(function):
            predicates = Predicates(function)
            for block, staying in single.items():
                _narrow_mask(predicates, block, staying)
            rebuild(function)
            _join_results(function, filter(only_loads, single_block_loops(function)))
