"""Finds the address space of flat accesses by where their pointers come from, through phis too.

A pointer is local if each of its sources is one aperture plus offsets. It is global if no aperture
flows into it at all. A wave has an aperture from its own registers, which are `input` nodes until
`fix_apertures`, or as a constant. So that is a taint analysis from those, through memory too. All
waves run the same code, so it covers what they tell each other. It is not done for code that looks
the apertures up. A pointer that an earlier kernel has left to its own LDS or stack means nothing,
and faults as a global one.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from softwave.ir.analyses.slices import forward_slice
from softwave.ir.attributes import Space
from softwave.ir.graph import Function, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.address_spaces import (
    APERTURE_INPUTS,
    aperture_of,
    is_aperture,
    without_offset,
)
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.stack_slots import extent
from softwave.ir.types import INT1, INT32

_COMPARISONS = (Op.EQ, Op.ULT, Op.SLT, Op.FCMP)
_DISTINCT_DWORDS = 4096  # all beyond count as one


def _pointer_sources(pointer: Node) -> tuple[Node, ...]:
    if pointer.op is Op.PHI:
        return pointer.args
    if pointer.op is Op.SELECT:
        return pointer.if_true, pointer.if_false
    return () if (base := without_offset(pointer)) is pointer else (base,)


def _local_spaces(addresses: list[Node]) -> dict[Node, Space]:
    """Returns the pointers whose sources all lie in one aperture."""
    pointers = list(dict.fromkeys(addresses))
    seen = set(pointers)
    for pointer in pointers:
        fresh = [each for each in dict.fromkeys(_pointer_sources(pointer)) if each not in seen]
        seen.update(fresh)
        pointers += fresh
    roots = {
        x: aperture_of(x) for x in pointers if not _pointer_sources(x) and x.op is not Op.UNDEF
    }
    reached = {
        space: forward_slice((x for x in roots if roots[x] is space), pointers, _pointer_sources)
        for space in (Space.LDS, Space.SCRATCH, None)
    }
    return {
        pointer: space
        for space, other in ((Space.LDS, Space.SCRATCH), (Space.SCRATCH, Space.LDS))
        for pointer in reached[space] - reached[other] - reached[None]
    }


def _places(access: Node, is_tainted: bool) -> int:
    """Returns the memory that it may touch: a bit for each dword of scratch, and one for others."""
    space = access.access.space
    places = int(space is not Space.SCRATCH)
    if space is Space.SCRATCH or (space is Space.FLAT and is_tainted):
        span = extent(access)
        first, last = (min(each // 4, _DISTINCT_DWORDS) for each in (span.start, span.stop - 1))
        places |= (4 << last) - (2 << first)
    return places


def _carriers(node: Node) -> tuple[Node, ...]:
    """Returns the operands whose bits a node may pass on. So may a Boolean, as part of a mask."""
    if node.op is Op.SELECT and node.type is not INT1:
        return node.if_true, node.if_false
    return () if node.op in _COMPARISONS else node.args


def _tainted(function: Function) -> set[Node]:
    """Returns the values that may have bits of an aperture."""
    nodes = list(function.nodes())
    pending = [node for node in nodes if is_aperture(node)]
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in nodes if pending else ():
        for arg in _carriers(node):
            users[arg].append(node)
    reads = [node for node in nodes if node.op in (Op.LOAD, Op.ATOMIC, Op.GET)]
    places = cache(_places)
    tainted, memory, registers = set(pending), 0, set[int]()
    while pending:
        while pending:
            for user in users[pending.pop()]:
                if user.op is Op.SET:
                    registers.add(user.register)
                elif user.op in ACCESSES:
                    if not tainted.isdisjoint(user.data):
                        memory |= places(user, user.address in tainted)
                elif user not in tainted:
                    tainted.add(user)
                    pending.append(user)
        pending = [
            x
            for x in reads
            if (
                x.register in registers
                if x.op is Op.GET
                else memory & places(x, x.address in tainted)
            )
        ]
        tainted.update(pending)
        reads = [node for node in reads if node not in tainted]
    return tainted


def _reads_the_queue(function: Function) -> bool:
    words = (node for node in function.nodes() if node.op is Op.LAUNCH_WORD)
    return any(word.position == function.queue_position for word in words)


@ir_pass("address-spaces")
def promote_flat_accesses(function: Function) -> None:
    flat = {
        x: x.address for x in function.nodes() if x.op in ACCESSES and x.access.space is Space.FLAT
    }
    if not flat:
        return
    local = _local_spaces(list(flat.values()))
    for block in function.blocks:
        before, block.nodes = block.nodes, []
        for node in before:
            if node in flat and node.address in local:
                node.attr = node.access._replace(space=local[node.address])
                block.nodes.append(function.draft(Op.TRUNC, INT32, node.address))
                node.args = (block.nodes[-1], *node.args[1:])
            block.nodes.append(node)
    if function.has_opaque_apertures and not _reads_the_queue(function):
        tainted = _tainted(function)
        for node in flat:
            if node.access.space is Space.FLAT and node.address not in tainted:
                node.attr = node.access._replace(space=Space.GLOBAL)


@ir_pass("fix-apertures")
def fix_apertures(function: Function) -> None:
    """Gives the apertures their values. Back ends know no such inputs."""
    if not function.has_opaque_apertures:
        return
    function.has_opaque_apertures = False
    for node in function.nodes():
        if node.op is Op.INPUT and node.input in APERTURE_INPUTS:
            node.attr = node.input.bits
            function.edit(node, Op.CONST)
