"""Finds the loops that wait for memory to change, and what their ending depends on."""

from __future__ import annotations

from typing import NamedTuple

from softwave.lift.ir.access import Space
from softwave.lift.ir.graph import ACCESSES, Block, Function, Node
from softwave.lift.passes.polling import polling_loops
from softwave.lift.passes.schedule import earliest_blocks


class WaitingLoop(NamedTuple):
    header: Block
    latches: list[Block]
    accesses: set[Node]  # whose results decide whether it goes on
    variables: list[Node]  # the header's phis that do
    may_time_out: bool
    fixed: set[Node]  # the accesses whose address is the same on every lap


def waiting_loops(function: Function) -> list[WaitingLoop]:
    bodies = polling_loops(function)
    earliest = earliest_blocks(function) if bodies else {}
    found = (_analyse(header, body, earliest) for header, body in bodies.items())
    return [loop for loop in found if any(map(_is_shared, loop.accesses))]


def _is_shared(access: Node) -> bool:
    return access.attr.space is not Space.SCRATCH


def _analyse(header: Block, body: set[Block], earliest: dict[Node, Block]) -> WaitingLoop:
    pending = [block.condition for block in body if block.condition]
    deciding: set[Node] = set()
    while pending:
        node = pending.pop()
        if node not in deciding and earliest[node] in body:
            deciding.add(node)
            pending += node.args
    accesses = {node for node in deciding if node.op in ACCESSES}
    if any(
        node.op == "get" or node.attr.space is Space.SCRATCH
        for node in deciding
        if node.op in ("get", "load")
    ):
        # A debug build passes its values through the stack, where they cannot be followed.
        accesses.update(
            node for block in body for node in block.nodes if node.op in ("load", "atomic")
        )
    return WaitingLoop(
        header,
        [block for block in header.predecessors if block in body],
        accesses,
        [phi for phi in header.phis if phi in deciding],
        may_time_out=any(node.op in ("clock", "get") for node in deciding),
        fixed={node for node in accesses if earliest[node.args[0]] not in body},
    )
