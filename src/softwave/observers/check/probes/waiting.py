"""Finds the spin loops that wait for memory to change, and what their exits depend on."""

from __future__ import annotations

from typing import NamedTuple

from softwave.ir.analyses.polling import polling_loops, sources_within
from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.attributes import Space
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.observers.check.races.provenance import library_accesses


class WaitingLoop(NamedTuple):
    header: Block
    latches: list[Block]
    accesses: set[Node]  # whose results decide whether it goes on
    variables: list[Node]  # the header's phis that do, or that decide what it stores
    may_time_out: bool
    fixed: set[Node]  # the accesses whose address is the same in every iteration


def waiting_loops(function: Function) -> list[WaitingLoop]:
    if not (bodies := polling_loops(function)):
        return []
    earliest, unchecked = earliest_blocks(function), library_accesses(function)
    found = (
        _analyse(header, body, earliest, unchecked, function.scratch_bytes > 0)
        for header, body in bodies.items()
    )
    return [loop for loop in found if any(map(_is_shared, loop.accesses))]


def latches_around(function: Function, waiting: list[WaitingLoop]) -> set[Block]:
    """Returns the latches of the other loops that hold these. To reach one is progress."""
    headers = {loop.header for loop in waiting}
    return {
        latch
        for header, body in (loops(function.blocks) if waiting else {}).items()
        if header not in headers and not headers.isdisjoint(body)
        for latch in header.predecessors
        if latch in body
    }


def _is_shared(node: Node) -> bool:
    return node.access.space is not Space.SCRATCH


def _passes_by_flat_stack(body: set[Block], deciding: set[Node]) -> bool:
    """Returns whether it synchronises, yet only plain loads through flat pointers decide."""
    accesses = [node for block in body for node in block.nodes if node.op in ACCESSES]
    return (
        any(node.access.space is Space.FLAT for node in deciding)
        and any(node.op is Op.STORE and node.access.space is Space.FLAT for node in accesses)
        and any(map(_synchronises, accesses))
        and not any(map(_synchronises, deciding))
    )


def _synchronises(access: Node) -> bool:
    return access.op is Op.ATOMIC or (access.op is Op.LOAD and access.access.coherent)


def _analyse(
    header: Block,
    body: set[Block],
    earliest: dict[Node, Block],
    unchecked: set[Node],
    has_stack: bool,
) -> WaitingLoop:
    deciding = sources_within(body, earliest, (each.condition for each in body if each.condition))
    writes = (node for block in body for node in block.nodes if node.op in (Op.STORE, Op.ATOMIC))
    stored = sources_within(body, earliest, writes)
    accesses = {node for node in deciding if node.op in ACCESSES}
    if (has_stack and _passes_by_flat_stack(body, accesses)) or any(
        node.op is Op.GET or node.access.space is Space.SCRATCH
        for node in deciding
        if node.op in (Op.GET, Op.LOAD)
    ):
        # A debug build passes its values through the stack, where they cannot be followed.
        accesses.update(
            node for block in body for node in block.nodes if node.op in (Op.LOAD, Op.ATOMIC)
        )
    calls_host = not accesses.isdisjoint(unchecked)
    accesses -= unchecked
    return WaitingLoop(
        header,
        [block for block in header.predecessors if block in body],
        accesses,
        [phi for phi in header.phis if phi in deciding or phi in stored],
        may_time_out=calls_host or any(node.op in (Op.CLOCK, Op.GET) for node in deciding | stored),
        fixed={node for node in accesses if earliest[node.address] not in body},
    )
