"""Finds the warp barriers and fences that keep the order of accesses on which a wave relies."""

from __future__ import annotations

from softwave.ir.analyses.polling import polling_loops
from softwave.ir.attributes import Fence, Space
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import ACCESSES, Op

_SHARED_BETWEEN_LANES = {
    Space.GLOBAL: (Space.GLOBAL,),
    Space.LDS: (Space.LDS,),
    Space.FLAT: (Space.GLOBAL, Space.LDS),
    Space.SCRATCH: (),
}
_Pending = frozenset[tuple[Space, bool]]  # the spaces touched so far, and whether by a write


def needing_warp_barrier(function: Function) -> set[Node]:
    """Returns the accesses that must wait for the earlier ones of the warp's other threads.

    A wave's lanes move in lockstep, so one may read what another has just written; a warp's threads
    need not. This is a forward dataflow analysis of the accesses since the last barrier: an access
    needs one if it and a pending access share a space, and either writes.
    """
    found: set[Node] = set()
    at_exit: dict[Block, _Pending] = {}
    settled = False
    while not settled:
        settled = True
        for block in function.blocks:
            pending = set().union(*(at_exit.get(each, ()) for each in block.predecessors))
            for node in block.nodes:
                if node.op not in ACCESSES:
                    continue
                spaces, writes = _SHARED_BETWEEN_LANES[node.access.space], node.op is not Op.LOAD
                if any(space in spaces and (writes or wrote) for space, wrote in pending):
                    found.add(node)
                if node in found:
                    pending.clear()
                pending.update((space, writes) for space in spaces)
            before = at_exit.get(block, frozenset())
            at_exit[block] = before if block.exit is Exit.BARRIER else before | pending
            settled &= at_exit[block] == before
    return found


def volatile_loads(function: Function) -> set[Node]:
    """Returns the loads of loops that may poll, which the driver must not hoist or cache."""
    blocks = {block for body in polling_loops(function).values() for block in body}
    return {node for block in blocks for node in block.nodes if node.op is Op.LOAD}


def _talks_to_other_groups(node: Node) -> bool:
    if node.op in ACCESSES and not node.access.space.is_local:
        return node.op is Op.ATOMIC or node.access.coherent
    return node.op is Op.FENCE and node.fence is Fence.DEVICE_ACQUIRE


def redundant_fences(function: Function) -> set[Node]:
    """Returns the fences that a barrier beside them, or a stronger fence, already provides."""
    found = set()
    isolated = not any(map(_talks_to_other_groups, function.nodes()))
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
