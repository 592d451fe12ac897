"""Which fences and warp barriers keep the order of memory accesses that a wave relies on."""

from __future__ import annotations

from softwave.ir.access import Fence, Space
from softwave.ir.graph import ACCESSES, Block, Exit, Function, Node
from softwave.ir.passes.polling import polling_loops

_SHARED_BETWEEN_LANES = {
    Space.GLOBAL: (Space.GLOBAL,),
    Space.LDS: (Space.LDS,),
    Space.FLAT: (Space.GLOBAL, Space.LDS),
    Space.SCRATCH: (),
}
_Pending = frozenset[tuple[Space, bool]]  # the spaces touched so far, and whether by a write


def needing_warp_barrier(function: Function) -> set[Node]:
    """A wave's lanes move in step, so one may read what another has just written."""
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
                spaces, writes = _SHARED_BETWEEN_LANES[node.attr.space], node.op != "load"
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
    blocks = {block for body in polling_loops(function).values() for block in body}
    loads = {node for block in blocks for node in block.nodes if node.op == "load"}
    return loads | {node for node in function.nodes() if node.op == "load" and node.attr.coherent}


def _talks_to_other_groups(node: Node) -> bool:
    if node.op in ACCESSES and not node.attr.space.is_local:
        return node.op == "atomic" or node.attr.coherent
    return node.attr is Fence.DEVICE_ACQUIRE


def redundant_fences(function: Function) -> set[Node]:
    """Those that a barrier beside them, or a stronger fence, already provides."""
    found = set()
    isolated = not any(map(_talks_to_other_groups, function.nodes()))
    for block in function.blocks:
        covered = bool(block.predecessors) and all(
            each.exit is Exit.BARRIER for each in block.predecessors
        )
        full, release = False, None
        for node in block.nodes:
            if node.op in ACCESSES:
                covered = full = False
                release = None
            elif node.op == "fence":
                if full or (covered and node.attr is Fence.GROUP_ACQUIRE):
                    found.add(node)
                elif node.attr is not Fence.GROUP_ACQUIRE:
                    covered = full = True
                    release = node
        if release and isolated and block.exit in (Exit.BARRIER, Exit.END):
            found.add(release)
    return found
