"""Finds spin loops: those that may be waiting for another wave, a clock or the host."""

from __future__ import annotations

from collections.abc import Iterable

from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.attributes import Fence, Space
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import EFFECTS, Op


def polling_loops(function: Function) -> dict[Block, set[Block]]:
    """Returns the body of each such loop, by its header. One that only might poll is included."""
    bodies = loops(function.blocks)
    earliest = earliest_blocks(function) if bodies else {}
    return {
        header: body
        for header, body in bodies.items()
        if _polls(body, earliest) or _polls_with_plain_loads(function, header, body, earliest)
    }


def sources_within(
    body: set[Block], earliest: dict[Node, Block], nodes: Iterable[Node]
) -> set[Node]:
    """Returns the nodes of a loop on which these depend, themselves included."""
    pending, found = list(nodes), set()
    while pending:
        node = pending.pop()
        if node not in found and earliest[node] in body:
            found.add(node)
            pending += node.args
    return found


def _polls(body: set[Block], earliest: dict[Node, Block]) -> bool:
    effects = [node for block in body for node in block.nodes if node.op in EFFECTS]
    if any(node.op is Op.SLEEP for node in effects):
        return True
    spills = [
        node
        for node in effects
        if node.op is Op.SET or (node.op is Op.STORE and node.access.space is not Space.GLOBAL)
    ]
    if spills and any(map(_is_synchronising, effects)):
        return True  # the exit may depend on it through a spill

    pending = [block.condition for block in body if block.condition]
    seen = set()
    while pending:
        node = pending.pop()
        if node in seen or earliest[node] not in body:
            continue
        seen.add(node)
        if _is_synchronising(node) or node.op in (Op.ATOMIC, Op.GET):
            return True
        if node.op is Op.LOAD and node.access.space is Space.SCRATCH:
            pending += spills
        # Within a workgroup, an atomic load is a plain one.
        shared = node.op is Op.LOAD and node.access.space is not Space.SCRATCH
        if shared and (node.access.space is not Space.GLOBAL or earliest[node.address] not in body):
            return True
        pending += node.args
    return False


def _polls_with_plain_loads(
    function: Function, header: Block, body: set[Block], earliest: dict[Node, Block]
) -> bool:
    """Tells a wait for several flags from a search: both end on loads from changing addresses."""
    loads = [
        node
        for node in _deciding_the_exit(header, body, earliest)
        if node.op is Op.LOAD and node.access.space is not Space.SCRATCH
    ]
    if not loads:
        return False
    fences = {node.fence for block in body for node in block.nodes if node.op is Op.FENCE}
    has_barrier = any(block.exit is Exit.BARRIER for block in body)
    if Fence.DEVICE_ACQUIRE in fences or (fences and not has_barrier):
        return True
    # Only a wait reads the same addresses in every iteration.
    advancing = _users_within(body, header.phis)
    return any(
        load.address not in advancing or function.may_synchronise(load.access.pc) for load in loads
    )


def _deciding_the_exit(header: Block, body: set[Block], earliest: dict[Node, Block]) -> set[Node]:
    exiting = [block for block in body if not body.issuperset(block.successors)]
    deciding = sources_within(
        body, earliest, (each.condition for each in exiting if each.condition)
    )
    # Branches count too where they choose a value, or decide whether an exit is reached.
    if all(block is header or header in block.successors for block in exiting) and all(
        earliest[node] is header for node in deciding if node.op is Op.PHI
    ):
        return deciding
    return sources_within(body, earliest, (each.condition for each in body if each.condition))


def _users_within(body: set[Block], sources: Iterable[Node]) -> set[Node]:
    """Returns the nodes that depend on the sources, apart from through an inner loop's latch."""
    users = set(sources)
    for block in sorted(body, key=lambda each: each.index):
        for node in (*block.phis, *block.nodes):
            if not users.isdisjoint(node.args):
                users.add(node)
    return users


def _is_synchronising(node: Node) -> bool:
    if node.op is Op.LOAD:
        return node.access.coherent and node.access.space is not Space.SCRATCH
    return node.op is Op.CLOCK or (node.op is Op.ATOMIC and node.access.space is not Space.LDS)
