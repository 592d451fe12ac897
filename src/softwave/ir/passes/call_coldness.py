"""Marks the code that hardly ever runs, so that it costs the rest nothing: `assert` and `printf`.

A block is cold if the wave cannot end from there but by a fault, or if it calls the host, which
takes far longer than any code. So is one that only leads to such blocks, or only follows them. The
mark changes no result. It keeps cold work out of hot blocks, and cold accesses short.
"""

from __future__ import annotations

from softwave.ir.flow import loops, reverse_post_order
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import split_offset
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.manager import ir_pass

_LONGEST_WAIT = 8  # blocks


def _calls_the_host(function: Function, node: Node) -> bool:
    base = split_offset(node.address)[0]
    return base.op is Op.LAUNCH_WORD and base.position == function.hostcall_position


def _only_waits(body: set[Block]) -> bool:
    sleeps = any(node.op is Op.SLEEP for block in body for node in block.nodes)
    return sleeps and len(body) <= _LONGEST_WAIT


def _cold_blocks(function: Function) -> set[Block]:
    end, ending = Block(0), [block for block in function.blocks if block.exit is Exit.END]
    may_end = set(reverse_post_order(end, lambda x: ending if x is end else x.predecessors))
    cold = set(function.blocks) - may_end if ending else set()
    if function.hostcall_position is None:
        return cold
    cold |= {
        block
        for block in function.blocks
        if any(node.op in ACCESSES and _calls_the_host(function, node) for node in block.nodes)
    }
    for block in reversed(function.blocks):
        if block.successors and cold.issuperset(block.successors):
            cold.add(block)
    bodies = loops(function.blocks)
    for block in function.blocks[1:]:
        follows = all(x in cold for x in block.predecessors if x.index < block.index)
        # A long loop may outweigh the call before it.
        if follows and (block not in bodies or _only_waits(bodies[block])):
            cold.add(block)
    return cold


@ir_pass("cold-blocks")
def mark_cold_blocks(function: Function) -> None:
    for block in _cold_blocks(function):
        block.is_cold = True
        for node in block.nodes:
            if node.op in ACCESSES and not function.is_observed:
                node.attr = node.access._replace(rare=True)
