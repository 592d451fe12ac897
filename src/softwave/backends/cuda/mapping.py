"""Maps a wave's lanes to CUDA threads: how many each holds, and where they part and meet.

Every thread runs the scalar code. In the regions of independent votes
(ir/analyses/thread_branches.py) it takes its own branches. Elsewhere the wave's threads vote and
stay together, and idle lanes are masked, as on the card. In a wave that is one warp, a thread ends
as soon as it is idle for good: the warp's barriers and votes do not wait for those that have ended.

A wave32 is a warp, and so is a wave64 whose upper half is empty. Any other is a pair of warps
(pairs.py), unless they would have to meet too often. Then it is one warp, whose threads hold two
lanes each and vote for both.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from softwave.backends.cuda.accesses import may_fault
from softwave.backends.cuda.lane_accesses import Strength
from softwave.backends.cuda.lane_sources import only_lower_half_works, stays_in_warp
from softwave.backends.cuda.ordering import Lockstep, load_strengths, redundant_fences
from softwave.backends.cuda.parameters import WARP
from softwave.backends.cuda.registers import most_live_dwords
from softwave.backends.cuda.warps import MemoryLayout
from softwave.backends.llvm.writer import is_debug_build
from softwave.ir.analyses.polling import polling_loops
from softwave.ir.analyses.schedule import schedule
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.analyses.thread_branches import (
    ThreadBranches,
    branch_votes,
    find_thread_branches,
    with_early_exits,
)
from softwave.ir.analyses.thread_demand import reads_other_lanes
from softwave.ir.analyses.thread_facts import vote_of
from softwave.ir.attributes import Space
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import ACCESSES, EFFECTS, Op
from softwave.ir.passes.thread_regions import add_preheaders, guard_loops, merge_tails
from softwave.ir.passes.thread_votes import isolate_votes

_NAMED_BARRIERS = 16
_ITERATIONS = 8  # a guess, for every loop
_NODES_PER_MEETING = 25
_MOST_LIVE_DWORDS = 250


class Mapping(NamedTuple):
    placed: dict[Block, list[Node]]  # without the votes that branches take
    own: set[Block]  # those that end in a vote among the thread's own lanes
    meetings: set[Node | Block]  # the threads meet before these nodes, and after these blocks
    strengths: dict[Node, Strength]
    constants: dict[Block, dict[Node, bool]]  # the Booleans that the way to a block decides
    width: int = 1  # how many lanes a thread holds
    pair_barriers: range | None = None  # each wave's own, if it is two warps
    broadcasts: frozenset[Node] = frozenset()  # loads whose result is to be the first thread's
    roll_calls: frozenset[Node | Block] = frozenset()  # see pairs.py; placed as meetings are

    @property
    def threads(self) -> int:
        """How many run a wave."""
        return WARP if self.pair_barriers is None else 2 * WARP


def _place(function: Function) -> dict[Block, list[Node]]:
    votes = branch_votes(function)
    return {
        block: [node for node in nodes if node not in votes]
        for block, nodes in schedule(function).items()
    }


def _find_branches(
    function: Function, strengths: dict[Node, Strength]
) -> tuple[Mapping, ThreadBranches]:
    placed, lockstep = _place(function), Lockstep(function, strengths)
    if is_debug_build([node for nodes in placed.values() for node in nodes]):
        branches = ThreadBranches({}, set(), {})
    else:
        branches = find_thread_branches(function, placed, lockstep.allows)
    meetings = lockstep.meetings(branches)
    return Mapping(placed, set(branches.regions), meetings, strengths, branches.constants), branches


def _let_idle_threads_end(
    function: Function, mapping: Mapping, branches: ThreadBranches
) -> Mapping:
    if is_debug_build([node for nodes in mapping.placed.values() for node in nodes]):
        return mapping
    regions, _, constants = with_early_exits(function, mapping.placed, branches)
    # A last meeting orders a thread's accesses before those of the threads that stay.
    meetings = mapping.meetings | (regions.keys() - mapping.own)
    return mapping._replace(own=set(regions), meetings=meetings, constants=constants)


def _without_meetings(mapping: Mapping) -> set[Block]:
    """Returns the blocks in which the wave's threads need not be together."""
    return {
        block
        for block, nodes in mapping.placed.items()
        if block.exit in (Exit.JUMP, Exit.BRANCH)
        and (block in mapping.own or not vote_of(block))
        and mapping.meetings.isdisjoint((block, *nodes))
        and not any(
            reads_other_lanes(x) or (x.op in EFFECTS and x.op not in ACCESSES) for x in nodes
        )
    }


def _under_skips(branches: ThreadBranches) -> set[Block]:
    """Returns the blocks that a thread can branch around."""
    skips = (each.blocks for vote, each in branches.regions.items() if vote not in each.blocks)
    return set().union(*skips)


def _deciding_loads(mapping: Mapping, apart: set[Block]) -> frozenset[Node]:
    """Returns the uniform loads that the wave's branches depend on.

    Two warps load at different times. If another wave's store fell between, they would go different
    ways, and wait for each other for ever.
    """
    together = [block for block in mapping.placed if block not in apart]
    nodes = {node for block in together for node in mapping.placed[block]}
    roots = [block.condition for block in together if block.condition and not vote_of(block)]
    roots += (x.args[-1] for x in nodes if x.op in (Op.READ_LANE, Op.SET) and not x.varying)
    deciding = backward_slice(roots, lambda x: not (x.op is Op.LOAD or reads_other_lanes(x)))
    return frozenset(node for node in deciding if node.op is Op.LOAD and node in nodes)


def _pair_meetings(function: Function, mapping: Mapping) -> Counter[Block]:
    """Counts how often two warps would meet in each block."""
    redundant, counts = redundant_fences(function), Counter[Block]()
    for block, nodes in mapping.placed.items():
        counts[block] += bool(vote_of(block) and block not in mapping.own)
        counts[block] += len(mapping.meetings.intersection((block, *nodes)))
        for node in nodes:
            if reads_other_lanes(node):
                counts[block] += not stays_in_warp(node)
            elif node.op in (Op.FENCE, Op.SLEEP, Op.CLOCK) and node not in redundant:
                counts[block] += 2
    return +counts


def _roll_calls(mapping: Mapping, apart: set[Block], layout: MemoryLayout) -> set[Node | Block]:
    """Returns the first places after a check at which the two warps meet."""
    found: set[Node | Block] = set()
    doubtful: set[Block] = set()  # at whose end a thread may have faulted unnoticed

    def is_shared(node: Node) -> bool:
        is_timed = node.op in (Op.FENCE, Op.SLEEP, Op.CLOCK)
        exchanges = reads_other_lanes(node) and not stays_in_warp(node)
        return is_timed or exchanges or node in mapping.meetings

    def leaves_together(block: Block) -> bool:
        votes = bool(vote_of(block)) and block not in mapping.own
        # Cold code pays for its own checks.
        warms = block.is_cold and not all(each.is_cold for each in block.successors)
        return votes or block in mapping.meetings or (warms and block not in apart)

    pending = list(reversed(mapping.placed))
    while pending:
        block = pending.pop()
        doubts = not doubtful.isdisjoint(block.predecessors)
        for node in mapping.placed[block]:
            if doubts and is_shared(node):
                found.add(node)
                doubts = False
            doubts |= node.op in ACCESSES and may_fault(node, layout.scratch_bytes, layout.guards)
            if doubts and node in mapping.broadcasts:
                found.add(node)
                doubts = False
        if doubts and leaves_together(block):
            found.add(block)
        elif doubts and block not in doubtful:
            doubtful.add(block)
            pending += block.successors
    return found


def _gathers(node: Node) -> bool:
    return node.op is Op.LOAD and node.address.varying and node.access.space is not Space.LDS


def _is_private(node: Node) -> bool:
    return node.op in ACCESSES and node.access.space is Space.SCRATCH


def _pairs_pay(
    function: Function, mapping: Mapping, apart: set[Block], meetings: Counter[Block]
) -> bool:
    """Weighs the meetings of two warps against the work that two lanes a thread would slow.

    That is what threads do apart, what uses scratch memory, and loops that load without a meeting,
    whose rows would overflow the cache. All counts if two lanes would not fit a thread's registers.
    Other code gains by them.
    """
    bodies = loops(function.blocks).values()
    depth = Counter(block for body in bodies for block in body)
    gathering = {block for block, nodes in mapping.placed.items() if any(map(_gathers, nodes))}
    slowed = apart.union(*(x for x in bodies if x & gathering and x.isdisjoint(meetings)))
    slowed.update(block for block, nodes in mapping.placed.items() if any(map(_is_private, nodes)))
    if most_live_dwords(mapping.placed, width=2) > _MOST_LIVE_DWORDS:
        slowed = set(function.blocks)
    work = sum(_ITERATIONS ** depth[x] * len(mapping.placed[x]) for x in slowed if not x.is_cold)
    cost = sum(_ITERATIONS ** depth[x] * count for x, count in meetings.items() if not x.is_cold)
    return work > _NODES_PER_MEETING * cost


def may_wait_for_others(function: Function) -> bool:
    def waits(node: Node) -> bool:
        if node.op in ACCESSES and not node.access.space.is_local:
            return node.op is Op.ATOMIC or node.access.coherent
        return node.op in (Op.SLEEP, Op.FENCE)

    bodies = (body for header, body in polling_loops(function).items() if not header.is_cold)
    return any(waits(node) for body in bodies for block in body for node in block.nodes)


def _as_two_warps(
    function: Function, mapping: Mapping, apart: set[Block], layout: MemoryLayout, most_waves: int
) -> Mapping | None:
    """Returns the mapping for pairs of warps, if that is possible and seems the faster."""
    nodes = [node for each in mapping.placed.values() for node in each]
    if is_debug_build(nodes) or any(x.op is Op.CALL and x.crosses_lanes for x in nodes):
        return None
    # Workgroups that wait for each other must all be resident, and pairs take twice the threads.
    if may_wait_for_others(function):
        return None
    has_barrier = any(block.exit is Exit.BARRIER for block in function.blocks)
    first = int(has_barrier and most_waves > 1)
    barriers, meetings = range(first, first + most_waves), _pair_meetings(function, mapping)
    if not meetings:
        return mapping._replace(pair_barriers=barriers)
    if barriers.stop > _NAMED_BARRIERS or not layout.spare_shared_bytes:
        return None
    pairs = mapping._replace(pair_barriers=barriers, broadcasts=_deciding_loads(mapping, apart))
    extra = pairs.broadcasts | _roll_calls(pairs, apart, layout)
    meetings.update(b for b, nodes in pairs.placed.items() for x in (b, *nodes) if x in extra)
    return pairs if _pairs_pay(function, mapping, apart, meetings) else None


def map_to_threads(function: Function, layout: MemoryLayout, most_waves: int) -> Mapping:
    """Prepares a lowered function, which must not be simplified afterwards."""
    strengths = load_strengths(function)
    isolate_votes(function)
    merge_tails(function)
    add_preheaders(function)
    mapping, branches = _find_branches(function, strengths)
    if guard_loops(function, _without_meetings(mapping), _under_skips(branches)):
        mapping, branches = _find_branches(function, strengths)
    if function.wave_size == WARP or (most_waves == 1 and only_lower_half_works(function)):
        return _let_idle_threads_end(function, mapping, branches)
    pairs = _as_two_warps(function, mapping, branches.inside, layout, most_waves)
    if not pairs:
        return mapping._replace(width=2, constants={})
    # Two warps vote at their barrier, which orders their accesses too.
    votes = {block for block in function.blocks if vote_of(block)} - pairs.own
    pairs = pairs._replace(meetings=Lockstep(function, strengths).meetings(branches, votes))
    if not _pair_meetings(function, pairs):
        return pairs
    return pairs._replace(roll_calls=frozenset(_roll_calls(pairs, branches.inside, layout)))
