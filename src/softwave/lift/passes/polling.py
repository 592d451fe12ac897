"""Finds the loops that may be waiting for another wave, a clock or the host."""

from __future__ import annotations

from softwave.lift.ir.access import Space
from softwave.lift.ir.flow import loops
from softwave.lift.ir.graph import EFFECTS, Block, Function, Node
from softwave.lift.passes.schedule import earliest_blocks


def polling_loops(function: Function) -> dict[Block, set[Block]]:
    """Their bodies, by header. A loop that only might poll is included."""
    bodies = loops(function.blocks)
    earliest = earliest_blocks(function) if bodies else {}
    return {header: body for header, body in bodies.items() if _polls(body, earliest)}


def _polls(body: set[Block], earliest: dict[Node, Block]) -> bool:
    effects = [node for block in body for node in block.nodes if node.op in EFFECTS]
    if any(node.op == "sleep" for node in effects):
        return True
    spills = [
        node
        for node in effects
        if node.op == "set" or (node.op == "store" and node.attr.space is not Space.GLOBAL)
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
        if _is_synchronising(node) or node.op in ("atomic", "get"):
            return True
        if node.op == "load" and node.attr.space is Space.SCRATCH:
            pending += spills
        # Within a workgroup, an atomic load is a plain one.
        shared = node.op == "load" and node.attr.space is not Space.SCRATCH
        if shared and (node.attr.space is not Space.GLOBAL or earliest[node.args[0]] not in body):
            return True
        pending += node.args
    return False


def _is_synchronising(node: Node) -> bool:
    if node.op == "load":
        return bool(node.attr.coherent and node.attr.space is not Space.SCRATCH)
    return node.op == "clock" or (node.op == "atomic" and node.attr.space is not Space.LDS)
