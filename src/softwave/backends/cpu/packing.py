"""Packs small workgroups that follow each other along x into one wave.

With `n` threads in a workgroup, lane `l` becomes thread `l % n` of the workgroup `l / n` after the
running one. So the workgroup's number varies, and with it whatever depends on it. The scheduler
says how many workgroups take part (native/groups.c). In the other lanes every test of the thread's
number fails, so they are as idle as small_groups.py finds the lanes beyond a workgroup to be.

Workgroups are promised no order, and each keeps its own lanes in lockstep. What must not show is
that they share a wave. So the kernel may only compute, and load and store plainly outside LDS. All
its votes must be independent (ir/analyses/thread_branches.py), so that lanes are not harmed by
going along with another workgroup's. A uniform branch that depends on the workgroup must be an
early return, which then only narrows the mask.
"""

from __future__ import annotations

from collections.abc import Container

from softwave.backends.cpu.native_library import PACKED_LANES
from softwave.backends.cpu.regions import (
    Votes,
    independent_votes,
    is_private,
    restore_votes,
    split_block,
    take_votes,
)
from softwave.backends.cpu.small_groups import lanes_used, tests_lane_number, threads_in_group
from softwave.ir.analyses.polling import polling_loops
from softwave.ir.analyses.slices import forward_slice
from softwave.ir.analyses.thread_branches import PLAIN_EXITS
from softwave.ir.attributes import Space
from softwave.ir.flow import Dominators, block_dominators
from softwave.ir.graph import Attribute, Block, Exit, Function, Node
from softwave.ir.inputs import GROUP_ID, PACKED
from softwave.ir.ops import EFFECTS, PINNED, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.thread_votes import isolate_votes
from softwave.ir.types import INT1, INT32, Type

_WIDEST_VARYING_LOAD = 16


def _can_share_a_wave(node: Node) -> bool:
    if node.op in EFFECTS:
        is_plain = node.op is Op.STORE or is_private(node)
        return is_plain and node.access.space in (Space.GLOBAL, Space.SCRATCH)
    return node.op is not Op.LANES and (node.op is Op.LANEBIT or not node.crosses_lanes)


def _only_ends(block: Block) -> bool:
    return block.exit is Exit.END and all(node.op not in EFFECTS for node in block.nodes)


def _past_early_return(
    block: Block, function: Function, dominators: Dominators[Block]
) -> Block | None:
    """Returns the successor of a branch that all further work lies under, if the other one ends."""
    if block.exit is not Exit.BRANCH or sum(map(_only_ends, block.successors)) != 1:
        return None
    [staying] = (each for each in block.successors if not _only_ends(each))
    under = {each for each in function.blocks if dominators.dominates(staying, each)}
    leaving = {successor for each in under for successor in each.successors} - under
    is_closed = block not in under and set(staying.predecessors) - under == {block}
    return staying if is_closed and all(map(_only_ends, leaving)) else None


class _Packer:
    """Edits a function whose votes have been taken. Its first block gets the new nodes."""

    def __init__(self, function: Function, votes: Votes) -> None:
        self._function, self._votes = function, votes
        self._drafts: list[Node] = []

    def _draft(self, op: Op, type: Type, *args: Node | int, attr: Attribute = None) -> Node:
        """Takes a number for a constant of the first operand's type."""
        first = args[0].type if args and isinstance(args[0], Node) else type
        operands = [
            x if isinstance(x, Node) else self._draft(Op.CONST, first, attr=x) for x in args
        ]
        self._drafts.append(self._function.draft(op, type, *operands, attr=attr))
        return self._drafts[-1]

    def _flush(self) -> list[Node]:
        drafts, self._drafts = self._drafts, []
        return drafts

    def renumber(self, threads: int) -> Node:
        """Gives each lane its thread's and its workgroup's number. Returns those that take part."""
        draft, function = self._draft, self._function
        tests = {node for node in function.nodes() if tests_lane_number(node, function.wave_size)}
        lane = draft(Op.LANE, INT32)
        place = draft(Op.UDIV, INT32, lane, threads)
        if threads.bit_count() == 1:
            thread = draft(Op.AND, INT32, lane, threads - 1)
        else:
            thread = draft(Op.SUB, INT32, lane, draft(Op.MUL, INT32, place, threads))
        group = draft(Op.ADD, INT32, draft(Op.INPUT, INT32, attr=GROUP_ID[0]), place)
        end = draft(Op.MUL, INT32, draft(Op.INPUT, INT32, attr=PACKED), threads)
        within = draft(Op.ULT, INT1, lane, PACKED_LANES)
        taking_part = draft(Op.AND, INT1, within, draft(Op.ULT, INT1, lane, end))
        for block in function.blocks:
            for node in block.nodes:
                if node.op is Op.LANE or node.attr is GROUP_ID[0]:
                    node.attr = None
                    function.edit(node, Op.COPY, thread if node.op is Op.LANE else group)
                elif node in tests:
                    function.edit(node, Op.AND, taking_part, draft(node.op, INT1, *node.args))
                elif node.op is Op.LANEBIT:
                    mask = node.operand
                    count = thread if mask.type is INT32 else draft(Op.ZEXT, mask.type, thread)
                    function.edit(node, Op.TRUNC, draft(Op.LSHR, mask.type, mask, count))
                self._drafts.append(node)
            block.nodes = self._flush()
        return taking_part

    def mask(self, block: Block, lanes: Node, accesses: Container[Node]) -> None:
        """Keeps all other lanes out of these accesses."""
        for node in block.nodes:
            if node in accesses:
                active = self._draft(Op.AND, INT1, lanes, node.active)
                self._function.edit(node, node.op, node.address, active, *node.data)
            self._drafts.append(node)
        block.nodes = self._flush()

    def mask_vote(self, block: Block, lanes: Node) -> None:
        self._votes[block] = self._draft(Op.AND, INT1, lanes, self._votes[block])
        block.nodes += self._flush()

    def vote_on_return(self, block: Block, staying: Block, lanes: Node) -> Node:
        """Makes an early return a vote, and returns the lanes that go on."""
        assert block.condition
        stays = self._draft(Op.XOR, INT1, block.condition, staying is not block.successors[0])
        self._votes[block] = self._draft(Op.AND, INT1, lanes, stays)
        block.nodes += self._flush()
        block.condition = None
        block.successors.sort(key=lambda each: each is not staying)
        return self._votes[block]


def _enclose_in_vote(function: Function, votes: Votes, lanes: Node) -> None:
    """Puts the whole kernel under one vote, which gives a workgroup on its own a scalar copy."""
    entry, end = function.blocks[0], Block(function.blocks[-1].pc)
    body = split_block(entry, entry.nodes.index(lanes) + 1)
    if entry in votes:
        votes[body] = votes.pop(entry)
    blocks = [entry, body, *function.blocks[1:]]
    for block in (each for each in blocks if each.exit is Exit.END):
        block.exit = Exit.JUMP
        block.link(end)
    entry.link(end)
    entry.exit, end.exit, votes[entry] = Exit.BRANCH, Exit.END, lanes
    function.set_blocks([*blocks, end])


def _pack(function: Function, threads: int, votes: Votes, voted_on: set[Block]) -> None:
    """Packs the function unless a branch or a load that depends on the workgroup prevents it."""
    nodes, dominators = list(function.nodes()), block_dominators(function.blocks)
    uniform = [node for node in nodes if not node.varying and node.op is not Op.STORE]
    own = forward_slice((node for node in nodes if node.attr is GROUP_ID[0]), uniform)
    returns = {
        block: None if block in voted_on else _past_early_return(block, function, dominators)
        for block in function.blocks
        if block.condition in own
    }
    # A uniform load has no mask, so nothing says which workgroups would have skipped it.
    loads = {
        x: block for block in function.blocks for x in block.nodes if x.op is Op.LOAD and x in own
    }
    if (
        not own
        or not all(returns.values())
        or not all(map(_can_share_a_wave, nodes))
        or any(loads[x] in voted_on or x.access.size > _WIDEST_VARYING_LOAD for x in loads)
    ):
        return
    for node in (each for each in nodes if each in own and each.op in PINNED):
        node.varying = True
        function.edited.add(node)
    packer, entry = _Packer(function, votes), function.blocks[0]
    lanes = {entry: packer.renumber(threads)}
    masked = {x for x in nodes if x.op is Op.STORE or (x.op is Op.LOAD and x.varying)}
    for block in function.blocks:
        own_lanes = lanes.setdefault(block, lanes[dominators.parent[block]])
        follows_return = own_lanes is not lanes[entry]
        packer.mask(block, own_lanes, masked if follows_return else loads)
        if follows_return and block in votes:
            packer.mask_vote(block, own_lanes)
        if staying := returns.get(block):
            lanes[staying] = packer.vote_on_return(block, staying, lanes[block])
    if threads == 1:
        _enclose_in_vote(function, votes, lanes[entry])


@ir_pass("pack-groups")
def pack_groups(function: Function) -> None:
    threads = threads_in_group(function)
    if not threads or 2 * threads > PACKED_LANES or lanes_used(function) > threads:
        return
    if any(block.exit not in PLAIN_EXITS for block in function.blocks) or polling_loops(function):
        return
    isolate_votes(function)
    independent = independent_votes(function, set())
    votes, voted_on = take_votes(function, independent.regions), independent.inside
    _pack(function, threads, votes, voted_on)
    restore_votes(function, votes)
