"""Loops that each lane leaves in its own time, while the wave goes round for the last of them.

Such a loop is brought down to one block and one mask. If it can then be shown that a turn does
nothing to the lanes that have left, a back end is free to give them more turns, or none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from softwave.ir.analyses.lane_sets import ALL, NONE, TooComplex
from softwave.ir.analyses.masks import Masks
from softwave.ir.analyses.polling import polling_loops
from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.builder import Builder
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import EFFECTS, PINNED, Op
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.types import INT1, INT32, INT64

_LOGIC = ("and", "or", "xor", "select")
_MOST_TERMS = 24


class DivergentLoop(NamedTuple):
    """One block that only computes and loads, and that changes nothing in an idle lane."""

    block: Block
    active: Node  # the phi of the lanes that take a turn
    invariants: list[Node]  # the block's nodes that are the same in every turn
    nodes: list[Node]  # those that a turn computes
    afterwards: list[Node]  # those that only what follows the loop has a use for
    results: dict[Node, Node]  # each value used afterwards, and the phi that carries it round

    def first(self, phi: Node) -> Node:
        return phi.args[1 - self.block.predecessors.index(self.block)]

    def next(self, phi: Node) -> Node:
        return phi.args[self.block.predecessors.index(self.block)]


def _is_any_of(condition: Node, lanes: Node) -> bool:
    if condition.op is lanes.op is Op.AND:  # a uniform factor has been taken out of the vote
        pairs = (condition.args, condition.args[::-1])
        return any(a is lanes.args[1] and _is_any_of(b, lanes.args[0]) for a, b in pairs)
    return condition.op is Op.ANY and condition.args[0] is lanes


def _staying(latch: Block, header: Block) -> Node | None:
    """The lanes that go round again, if one of the header's phis receives them."""
    if latch.exit is not Exit.BRANCH:
        return None
    condition, holds = latch.test_for(header)
    incoming = (phi.args[header.predecessors.index(latch)] for phi in header.phis)
    return next((lanes for lanes in incoming if holds and _is_any_of(condition, lanes)), None)


def _only_loads(*blocks: Block) -> bool:
    effects = (node for block in blocks for node in block.nodes if node.op in EFFECTS)
    return all(node.op is Op.LOAD and not node.access.coherent for node in effects)


def _are_within(masks: Masks, accesses: Iterable[Node], lanes: int) -> bool:
    used = (masks.lanes[node.args[1]] for node in accesses if node.op in EFFECTS)
    return all(masks.sets.without(each, lanes) == NONE for each in used)


def _agree(masks: Masks, value: Node, other: Node, lanes: int) -> bool:
    if value.type is INT1:
        return len({masks.sets.both(masks.lanes[each], lanes) for each in (value, other)}) == 1
    return masks.chosen_in(lanes, value) is masks.chosen_in(lanes, other)


def _used_outside(function: Function, *loop: Block) -> set[Node]:
    used: set[Node] = set()
    for block in function.blocks:
        if block not in loop:
            used.update(arg for node in (*block.phis, *block.nodes) for arg in node.args)
            used.update([block.condition] if block.condition else ())
    return used


def _sources(nodes: Iterable[Node], is_step: Callable[[Node], bool]) -> list[Node]:
    """The nodes, and what they are computed from by such steps. The nearest come first."""
    found = list(dict.fromkeys(nodes))
    seen = set(found)
    for node in found:
        for arg in node.args if is_step(node) else ():
            if arg not in seen:
                seen.add(arg)
                found.append(arg)
    return found


def _loops_with_a_skip(function: Function) -> Iterator[tuple[Block, Block, Block]]:
    """As `while (a && b)` is compiled: a header, a block skipped when no lane needs it, a latch."""
    for body in function.blocks:
        if len(body.predecessors) == 1 and body.exit is Exit.JUMP:
            [header], [latch] = body.predecessors, body.successors
            is_loop = set(latch.predecessors) == {header, body} and header in latch.successors
            is_divergent = is_loop and header.lanes_taking(body) and _staying(latch, header)
            if is_divergent and _only_loads(header, body, latch):
                yield header, body, latch


def _is_skip_needless(masks: Masks, header: Block, body: Block, latch: Block) -> bool:
    """Whether it is taken only in the last turn, and running the body then would do no harm."""
    entering, staying = header.lanes_taking(body), _staying(latch, header)
    assert entering and staying
    skip = latch.predecessors.index(header)
    if masks.before_edge(latch, skip)(masks.lanes[staying]) != NONE:
        return False
    inside = set(latch.nodes)
    roots = [staying, *(node for node in latch.nodes if node.op in EFFECTS)]
    roots += _used_outside(masks.function, header, body, latch)
    needed = set(_sources(roots, inside.__contains__))
    idle = masks.sets.without(ALL, masks.lanes[entering])
    return _are_within(masks, body.nodes, masks.lanes[entering]) and all(
        _agree(masks, phi.args[0], phi.args[1], idle) for phi in latch.phis if phi in needed
    )


def _join(function: Function, header: Block, body: Block, latch: Block) -> None:
    for phi in latch.phis:
        function.edit(phi, Op.COPY, phi.args[latch.predecessors.index(body)])
    header.nodes += body.nodes + latch.phis + latch.nodes
    header.condition, header.successors, header.pc = latch.condition, latch.successors, latch.pc
    for successor in latch.successors:
        successor.predecessors[successor.predecessors.index(latch)] = header
    function.blocks = [block for block in function.blocks if block not in (body, latch)]
    for index, block in enumerate(function.blocks):
        block.index = index


def _single_blocks(function: Function) -> dict[Block, Node]:
    """The loops of one block, each with the lanes that go round again."""
    return {
        block: staying
        for block in function.blocks
        if block in block.successors and (staying := _staying(block, block))
    }


def _restate(masks: Masks, block: Block, staying: Node) -> None:
    """Compilers collect the lanes that have left. Mostly it will do to narrow those that stay."""
    function, sets, wanted = masks.function, masks.sets, masks.lanes[staying]
    if staying.op not in _LOGIC or staying not in block.nodes:
        return
    terms = _sources([staying], lambda node: node.op in _LOGIC and masks.earliest[node] is block)
    supersets = {
        (node, negated): lanes
        for node in terms[1:_MOST_TERMS]
        for negated, lanes in enumerate((masks.lanes[node], sets.without(ALL, masks.lanes[node])))
        if sets.without(wanted, lanes) == NONE
    }
    if wanted == ALL or reduce(sets.both, supersets.values(), ALL) != wanted:
        return

    def is_simple(term: tuple[Node, int]) -> tuple[bool, bool]:
        return term[0].op not in _LOGIC, staying in term[0].args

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
    """Code after a loop takes a 64-bit value from what goes round, not from halves beside it."""
    finder = Builder(function, Block(0))
    for node in function.nodes():
        if node.op not in PINNED:
            finder.keep(node)
    for block in loops:
        halves = {}
        for phi in block.phis:
            whole = phi.args[block.predecessors.index(block)]
            if (
                whole.op is not Op.SELECT
                or whole.type is not INT64
                or whole.args[0] not in block.phis
            ):
                continue
            for op in (Op.TRUNC, Op.HIGH):
                arms = (finder.make(op, INT32, arm) for arm in whole.args[1:])
                half = finder.select(whole.args[0], *arms)
                if half.op is Op.SELECT and half in block.nodes and whole in block.nodes:
                    halves[half] = function.draft(op, INT32, whole)
        block.nodes += halves.values()
        for other in function.blocks if halves else ():
            for node in (*other.phis, *other.nodes) if other.index > block.index else ():
                if not halves.keys().isdisjoint(node.args):
                    function.edit(node, node.op, *map(halves.get, node.args, node.args))


def canonicalise_divergent_loops(function: Function) -> None:
    with suppress(TooComplex):
        if candidates := list(_loops_with_a_skip(function)):
            masks = Masks(function)
            for loop in [each for each in candidates if _is_skip_needless(masks, *each)]:
                _join(function, *loop)
            rebuild(function)
        if single := _single_blocks(function):
            masks = Masks(function)
            for block, staying in single.items():
                _restate(masks, block, staying)
            rebuild(function)
            _join_results(function, filter(_only_loads, _single_blocks(function)))
    if function.edited:
        rebuild(function)


def _proven(masks: Masks, loop: DivergentLoop) -> bool:
    active = masks.lanes[loop.active]
    idle = masks.sets.without(ALL, active)
    return (
        masks.sets.both(masks.lanes[loop.next(loop.active)], idle) == NONE
        and _are_within(masks, loop.nodes, active)
        and all(_agree(masks, value, phi, idle) for value, phi in loop.results.items())
    )


def _described(
    function: Function, block: Block, staying: Node, earliest: dict[Node, Block]
) -> DivergentLoop | None:
    back = block.predecessors.index(block)
    carriers = {phi.args[back]: phi for phi in block.phis if phi.varying}
    inside = {node for node in block.nodes if earliest[node] is block}
    needed = set(_sources((phi.args[back] for phi in block.phis), inside.__contains__))
    later = inside - needed
    used = set(_sources(_used_outside(function, block), later.__contains__))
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
    single = _single_blocks(function)
    if not single:
        return []
    polling, earliest = polling_loops(function), earliest_blocks(function)
    described = (
        _described(function, block, staying, earliest)
        for block, staying in single.items()
        if block not in polling and len(block.predecessors) == 2 and _only_loads(block)
    )
    found = [loop for loop in described if loop and is_wanted(loop)]
    with suppress(TooComplex):
        if found:
            masks = Masks(function)
            return [loop for loop in found if _proven(masks, loop)]
    return []
