"""Runs the last few lanes of a divergent loop, or a lone lane, as scalar or narrower code.

A vector iteration costs the same however few lanes are left in it. So where an independent vote
repeats a loop, or enters one under a test like `threadIdx.x == 0`, the voters are counted. If they
are few, each runs a scalar copy of the vote's region (regions.py) up to the join, where the other
lanes go at once. Until then the loop is vector code, whose loads overlap and whose branches are
predictable.

How few is the ratio of two estimates: the cycles of an iteration as vector code, and as scalar
code. It is one if the order of the lanes' accesses might show. It is the whole wave for a loop in
which each lane streams through a row of its own, as of a sparse matrix, or scans text.

Where the order might show, the last quarter of the lanes is first *compacted*: they move side by
side into one narrower vector, in their order, and so stay in lockstep. Its spare elements copy a
lane that did not vote, whose trips are surplus.
"""

from __future__ import annotations

from collections.abc import Callable

from softwave.backends.cpu.host import Host
from softwave.backends.cpu.region_copies import RegionCopy
from softwave.backends.cpu.regions import (
    FREE,
    Outline,
    Votes,
    dependent_on,
    lane_indices,
    restore_votes,
    work_in,
)
from softwave.ir.analyses.slices import backward_slice, forward_slice
from softwave.ir.attributes import Space
from softwave.ir.flow import loops, reverse_post_order
from softwave.ir.folding import signed
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.inputs import PACKED
from softwave.ir.matching import split_offset
from softwave.ir.ops import ACCESSES, EFFECTS, PINNED, Op
from softwave.ir.types import INT1

_MOST_COPIED_NODES = 3000  # in one function
_NODES_PER_COPY = 100  # what its function and its call cost LLVM
_MOST_CARRIED_VALUES = 20  # more are an array in registers, and slow to pass
_FEW_LANES = 4
_FEWEST_LANES_TO_COMPACT = 32
_MOST_COMPACTED_ACCESSES = 12
_LONGEST_STRIDE = 16  # with longer ones, it is lanes that share cache lines, and not iterations
_MOST_NODES_PER_STREAMED_LOAD = 14
_MOST_NODES_PER_SCANNED_LOAD = 40


def _region_of(vote: Block, allowed: set[Block]) -> Outline | None:
    """Returns the vote's region, if its first successor is the entry and its second the join."""
    entry, join = vote.successors
    found = set(reverse_post_order(entry, lambda x: [y for y in x.successors if y is not join]))
    blocks = sorted(found, key=lambda block: block.index)
    if blocks[0] is not entry or not all(block in allowed and block.successors for block in blocks):
        return None
    if not all(found.issuperset(block.predecessors) for block in blocks[1:]):
        return None
    return Outline(vote, blocks, join, dependent_on(blocks))


def _latches(region: Outline) -> list[Block]:
    return [
        block
        for block in region.blocks
        if any(each.index <= block.index and each is not region.join for each in block.successors)
    ]


def _selects_few(lanes: Node, indices: set[Node]) -> bool:
    """Guesses whether a predicate has a factor like `threadIdx.x == 0` or `threadIdx.x < 3`."""

    def is_product(node: Node) -> bool:
        return node.type is INT1 and (
            node.op is Op.AND or (node.op is Op.SELECT and not node.if_false.bits)
        )

    tests = (x for x in backward_slice([lanes], is_product) if x in indices and x.type is INT1)
    return any(
        test.op is Op.EQ
        or test.rhs.attr is PACKED
        or (
            test.op in (Op.ULT, Op.SLT) and test.rhs.op is Op.CONST and test.rhs.value <= _FEW_LANES
        )
        for test in tests
    )


def _gathers(region: Outline, indices: set[Node]) -> set[Node]:
    accesses = (node for node in region.inside if node.op in ACCESSES)
    return {node for node in accesses if node.address.varying and node.address not in indices}


def _is_loaded(value: Node) -> bool:
    """Returns whether it comes from a varying load. What selects keep for idle lanes is ignored."""
    pending, seen = [value], {value}
    for node in pending:
        if node.op is Op.LOAD:
            return True
        args = [node.if_true] if node.op is Op.SELECT else node.args
        pending += (arg for arg in args if arg.varying and arg not in seen)
        seen.update(args)
    return False


def _streams(region: Outline, votes: Votes, indices: set[Node], is_nested: bool) -> bool:
    """Returns whether all its loads gather in a short loop, half of them along rows.

    A row's start must have been loaded. Where it is computed, lanes mostly have equal work. And
    a search within another loop mostly ends too soon.
    """
    [loop, *others] = _latches(region)
    gathers = _gathers(region, indices)
    if others or loop not in loop.successors or not gathers:
        return False
    accesses = {x for x in region.inside if x.op in ACCESSES and not x.access.in_frame}
    if accesses - gathers.intersection(loop.nodes):
        return False

    deciding = backward_slice(filter(None, [votes.get(loop)]), region.inside.__contains__)
    if is_nested and not gathers.isdisjoint(deciding):
        return False

    def is_counter(phi: Node) -> bool:
        following = loop.incoming(phi, loop)
        counter, step = split_offset(following.if_true if following.op is Op.SELECT else following)
        return counter is phi and abs(signed(step, phi.type.bits)) <= _LONGEST_STRIDE

    def walks_a_row(load: Node) -> bool:
        direct = backward_slice([load.address], lambda node: node.op not in PINNED)
        carried = [node for node in direct if node.op in PINNED and node in region.inside]
        advances = bool(carried) and all(x in loop.phis and is_counter(x) for x in carried)
        return advances and _is_loaded(load.address)

    is_short = work_in(region) <= _MOST_NODES_PER_STREAMED_LOAD * len(gathers)
    loads = [node for node in gathers if not node.access.in_frame]
    return is_short and 2 * sum(map(walks_a_row, loads)) >= max(len(loads), 1)


def _scans(region: Outline, votes: Votes, indices: set[Node]) -> bool:
    """Returns whether it is a short divergent loop of integer code around a scan, as in a lexer.

    Lanes wait for each other in both loops then, and few are busy at any time. A search, whose
    lanes all move on alike, does better as vector code.
    """
    gathers, latches = _gathers(region, indices), votes.keys() & _latches(region)
    inner = {latch for latch in latches if region.blocks[0] not in latch.successors}

    def ends_by_one_gather(latch: Block) -> bool:
        header = min(latch.successors, key=lambda block: block.index)
        body = (x for x in region.blocks if header.index <= x.index <= latch.index)
        own = {node for block in body for node in (*block.phis, *block.nodes)}
        loads, deciding = gathers & own, backward_slice([votes[latch]], own.__contains__)
        sources = backward_slice((x.address for x in loads), lambda node: node.op not in PINNED)
        drifts = any(x.op is Op.PHI and x.varying and x in region.inside for x in sources)
        return len(loads) == 1 and loads.issubset(deciding) and drifts

    is_short = work_in(region) <= _MOST_NODES_PER_SCANNED_LOAD * len(gathers)
    is_integral = not any(node.type.is_float for node in region.inside)
    return is_short and is_integral and inner != latches and any(map(ends_by_one_gather, inner))


def _break_even(region: Outline, indices: set[Node], lanes: int, host: Host) -> int:
    """Returns the most lanes for which scalar code is the faster. The costs are in cycles."""
    gathers = _gathers(region, indices)
    vector, scalar = 0.0, 4.0 * len(region.blocks)
    for node in region.inside:
        if node.op in ACCESSES:
            vector += 20 + 1.3 * lanes if node in gathers else 4
            scalar += 2
        elif node.op not in FREE:
            registers = lanes * node.type.bits / host.vector_bits if node.varying else 0
            vector += max(registers, 1) / 2
            scalar += 1 if node.type.is_float else 0.25
    return min(max(int(vector / scalar), 1), lanes // 4)


def _is_worth_compacting(region: Outline, indices: set[Node], lanes: int) -> bool:
    """Returns whether it is a short loop, mostly of gathers. A lane's scratch does not move."""
    accesses = [node for node in region.inside if node.op in ACCESSES]
    gathers = _gathers(region, indices)
    return (
        lanes >= _FEWEST_LANES_TO_COMPACT
        and region.source in region.blocks
        and all(node.access.space is Space.GLOBAL for node in accesses)
        and len(accesses) <= min(2 * len(gathers), _MOST_COMPACTED_ACCESSES)
        and work_in(region) <= _MOST_NODES_PER_SCANNED_LOAD * len(gathers)
        and any(node.op is Op.LOAD for node in gathers)
    )


def _carries_too_much(region: Outline) -> bool:
    carried = sum(phi.varying and phi.type is not INT1 for phi in region.blocks[0].phis)
    return carried > _MOST_CARRIED_VALUES


def _let_results_vary(function: Function, region: Outline) -> bool:
    """Marks as varying what follows from a closed region's uniform results, or else returns False.

    Lanes that run alone may differ on those, as on how often a loop has repeated.
    """
    vote, _, join, _ = region
    chosen = [phi for phi in join.phis if region.arriving(phi) != [join.incoming(phi, vote)]]
    results = [phi for phi in (*chosen, *region.results()) if not phi.varying]
    if not results:
        return True
    nodes = list(function.nodes())
    changed = forward_slice(results, (x for x in nodes if not x.varying and x.op is not Op.STORE))
    users = (node for node in nodes if not changed.isdisjoint(node.args))
    if any(block.condition in changed for block in function.blocks) or any(
        node.crosses_lanes or (node.op in EFFECTS and (node in changed or node.op not in ACCESSES))
        for node in users
    ):
        return False
    for node in changed:
        node.varying = True
        function.edited.add(node)
    return True


def _add_choice(function: Function, vote: Block, lanes: Node, most: int) -> Block:
    """Counts the voters on the vote's first edge. Returns the block to which a few of them go."""
    entry, choice, scalar = vote.successors[0], Block(vote.pc), Block(vote.pc)
    vote.successors[0] = entry.predecessors[entry.predecessors.index(vote)] = choice
    choice.predecessors, choice.successors = [vote], [entry]
    choice.link(scalar)
    mask_type, draft = function.mask_type, function.draft
    if most < function.wave_size:
        limit, mask = draft(Op.CONST, mask_type, attr=most), draft(Op.BALLOT, mask_type, lanes)
        count = draft(Op.CTPOP, mask_type, mask)
        choice.nodes = [limit, mask, count, draft(Op.ULT, INT1, limit, count)]
    else:
        choice.nodes = [draft(Op.CONST, INT1, attr=0)]
    choice.exit, choice.condition = Exit.BRANCH, choice.nodes[-1]
    after = vote.index + 1
    function.set_blocks([*function.blocks[:after], choice, scalar, *function.blocks[after:]])
    return scalar


def _add_copy(
    function: Function, region: Outline, votes: Votes, copy: RegionCopy, most: int
) -> None:
    """Lets the copy run the region for up to so many voters. Its own votes are left to restore."""
    vote, blocks, join, inside = region
    for block in (each for each in blocks if each.index > vote.index):  # its operands come first
        vote.nodes += [node for node in block.nodes if node not in inside]
        block.nodes = [node for node in block.nodes if node in inside]
    lanes = votes[vote]
    copy.copy(region, votes)
    scalar = _add_choice(function, vote, lanes, most)
    results = copy.run_in(scalar, lanes)
    for phi in join.phis:
        own, others = results.get(phi) or region.arriving(phi)[0], join.incoming(phi, vote)
        scalar.nodes.append(function.draft(Op.SELECT, phi.type, lanes, own, others))
        results[phi] = scalar.nodes[-1]
    scalar.link(join)
    for phi in join.phis:
        phi.args += (results[phi],)


def blocks_of_few_lanes(function: Function, votes: Votes) -> set[Block]:
    """Returns the blocks that only a few lanes of the workgroup seem to run."""
    indices, blocks = lane_indices(function), set(function.blocks)
    regions = (_region_of(vote, blocks) for vote in votes if _selects_few(votes[vote], indices))
    return {block for region in regions if region for block in region.blocks}


def add_straggler_copies(
    function: Function, votes: Votes, needs_wave: Callable[[Node], bool], host: Host
) -> None:
    """Adds them from the outside in, so that each copy is of the code as it was."""
    indices, lanes, budget = lane_indices(function), function.wave_size, _MOST_COPIED_NODES
    allowed = {x for x in function.blocks if all(node.op is not Op.REGION for node in x.nodes)}
    looping = set().union(*loops(function.blocks).values())
    regions = (_region_of(vote, allowed) for vote in votes if not vote.is_cold)
    sizes = {each.source: len(each.blocks) for each in regions if each and _latches(each)}
    for vote in sorted(sizes, key=lambda each: (-sizes[each], each.index)):
        region = _region_of(vote, allowed) if budget > 0 else None
        if not region or len(region.inside) > budget or _carries_too_much(region):
            continue
        is_private = not any(map(needs_wave, region.inside))
        streams = _streams(region, votes, indices, is_nested=region.join in looping)
        if is_private and (streams or _scans(region, votes, indices)):
            most = lanes
        elif vote in region.blocks or _selects_few(votes[vote], indices):
            most = _break_even(region, indices, lanes, host) if is_private else 1
        else:
            continue
        budget -= len(region.inside) + _NODES_PER_COPY
        region.close(function, votes)
        if not _let_results_vary(function, region):
            continue
        if not is_private and _is_worth_compacting(region, indices, lanes):
            copy = RegionCopy(function, lanes // 4, set(), is_compacted=True)
            _add_copy(function, region, votes, copy, lanes // 4)
            add_straggler_copies(copy.function, copy.votes, needs_wave, host)
        else:
            copy = RegionCopy(function, 1, indices)
            copy.assume(votes[vote])
            _add_copy(function, region, votes, copy, most)
        restore_votes(copy.function, copy.votes)
        if most == lanes:  # the vector code is left unreachable
            allowed.difference_update(region.blocks)
