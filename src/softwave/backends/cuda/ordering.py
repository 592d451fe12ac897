"""Finds the barriers and fences that keep the order of accesses on which a wave relies.

A wave's lanes move in lockstep, so one may read what another has just written; threads need not.
Two accesses conflict if they share a space and either writes. The wave's threads must meet between
any two that do, whatever their addresses, and so no region in which they part may hold both.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple

from softwave.backends.cuda.lane_accesses import Strength
from softwave.ir.analyses.polling import polling_loops
from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.analyses.thread_branches import ThreadBranches
from softwave.ir.attributes import Fence, Rmw, Space
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import ACCESSES, Op

_SHARED_BETWEEN_LANES = {
    Space.GLOBAL: (Space.GLOBAL,),
    Space.LDS: (Space.LDS,),
    Space.FLAT: (Space.GLOBAL, Space.LDS),
    Space.SCRATCH: (),
}
_COMMUTING = {Rmw.ADD, Rmw.SUB, Rmw.AND, Rmw.OR, Rmw.XOR, Rmw.FADD}
_COMMUTING |= {Rmw.MIN, Rmw.MAX, Rmw.UMIN, Rmw.UMAX}


def load_strengths(function: Function) -> dict[Node, Strength]:
    """Returns the loads of loops that may poll, which the driver must not hoist.

    One that the source made plain may hit the cache, as on the card, if its loop walks through
    global memory: that is nearly always a search.
    """
    bodies = polling_loops(function)
    earliest = earliest_blocks(function) if bodies else {}
    found: dict[Node, Strength] = {}
    for body in bodies.values():
        loads = [node for block in body for node in block.nodes if node.op is Op.LOAD]
        walks = any(not x.access.space.is_local and earliest[x.address] in body for x in loads)
        for load in loads:
            is_cached = walks or load.access.space.is_local
            if is_cached and not function.may_synchronise(load.access.pc):
                found.setdefault(load, Strength.WORKGROUP)
            else:
                found[load] = Strength.SYSTEM
    return found


class _Touch(NamedTuple):
    space: Space
    writes: bool
    # A reduction, whose repeats may overtake each other: its result is unused, and it commutes.
    reduction: Node | None = None

    def conflicts_with(self, other: _Touch) -> bool:
        is_repeat = self.reduction is not None and self.reduction is other.reduction
        return self.space is other.space and (self.writes or other.writes) and not is_repeat


def _conflict(pending: Iterable[_Touch], touches: Iterable[_Touch]) -> bool:
    return any(each.conflicts_with(earlier) for each in touches for earlier in pending)


class Lockstep:
    """The conflicts among a function's accesses, by forward data flow since the last meeting."""

    def __init__(self, function: Function, strengths: dict[Node, Strength]) -> None:
        self.function = function
        used = {arg for node in function.nodes() for arg in node.args}

        def touches(node: Node) -> list[_Touch]:
            # What one lane's load of a flag finds decides what another's later loads may.
            synchronises = node.access.coherent or strengths.get(node) is Strength.SYSTEM
            reduces = node.op is Op.ATOMIC and node.atomic.native in _COMMUTING and node not in used
            return [
                _Touch(space, node.op is not Op.LOAD or synchronises, node if reduces else None)
                for space in _SHARED_BETWEEN_LANES[node.access.space]
            ]

        self._touches = {
            block: {node: touches(node) for node in block.nodes if node.op in ACCESSES}
            for block in function.blocks
        }

    def _all_in(self, blocks: Iterable[Block]) -> set[_Touch]:
        return {x for block in blocks for each in self._touches[block].values() for x in each}

    def allows(self, region: set[Block]) -> bool:
        """Returns whether no path through these blocks holds a conflict."""
        touches = self._all_in(region)
        if not any(each.writes for each in touches):
            return True
        return not self._meetings(sorted(region, key=lambda each: each.index), {}, set())

    def meetings(self, branches: ThreadBranches, met: Container[Block] = ()) -> set[Node | Block]:
        """Returns the accesses before which the threads must meet, and the blocks after which.

        After the blocks of `met`, they do so anyway.
        """
        ahead: dict[Block, set[_Touch]] = {}  # what a thread may touch before it leaves a region
        for region in branches.regions.values():
            touches = self._all_in(region.blocks)
            for source in {each for block in region.blocks for each in block.predecessors}:
                if source not in branches.inside:
                    ahead.setdefault(source, set()).update(touches)
        return self._meetings(self.function.blocks, ahead, branches.inside, met)

    def _meetings(
        self,
        blocks: list[Block],
        ahead: dict[Block, set[_Touch]],
        apart: set[Block],
        met: Container[Block] = (),
    ) -> set[Node | Block]:
        found: set[Node | Block] = set()
        at_exit: dict[Block, set[_Touch]] = {block: set() for block in blocks}
        settled = False
        while not settled:
            settled = True
            for block in blocks:
                pending = set().union(*(at_exit.get(each, ()) for each in block.predecessors))
                for node, touches in self._touches[block].items():
                    if node in found or (block not in apart and _conflict(pending, touches)):
                        found.add(node)
                        pending.clear()
                    pending.update(touches)
                if block.exit is Exit.BARRIER or block in met:
                    continue
                # Cold code pays for its own meetings.
                warms = block.is_cold and not all(each.is_cold for each in block.successors)
                pays = warms and bool(pending) and block not in apart
                if block in found or pays or _conflict(pending, ahead.get(block, ())):
                    found.add(block)
                elif not pending <= at_exit[block]:
                    at_exit[block] |= pending
                    settled = False
        return found


def _talks_to_other_groups(node: Node, used: set[Node]) -> bool:
    if node.op is Op.ATOMIC and node.atomic.native is Rmw.FADD and node not in used:
        return False  # a sum of floats is no flag
    if node.op in ACCESSES and not node.access.space.is_local:
        return node.op is Op.ATOMIC or node.access.coherent
    return node.op is Op.FENCE and node.fence is Fence.DEVICE_ACQUIRE


def redundant_fences(function: Function) -> set[Node]:
    """Returns the fences that a barrier beside them, or a stronger fence, already provides."""
    found = set()
    used = {arg for node in function.nodes() for arg in node.args}
    isolated = not any(_talks_to_other_groups(node, used) for node in function.nodes())
    for block in function.blocks:
        # Whether a fence for the workgroup, and one for the system, has followed the last access.
        group_fenced = bool(block.predecessors) and all(
            each.exit is Exit.BARRIER for each in block.predecessors
        )
        system_fenced, trailing = False, None
        for node in block.nodes:
            if node.op in ACCESSES:
                group_fenced = system_fenced = False
                trailing = None
            elif node.op is Op.FENCE:
                if system_fenced or (group_fenced and node.fence is Fence.GROUP_ACQUIRE):
                    found.add(node)
                elif node.fence is not Fence.GROUP_ACQUIRE:
                    group_fenced = system_fenced = True
                    trailing = node
        if trailing and isolated and block.exit in (Exit.BARRIER, Exit.END):
            found.add(trailing)
    return found
