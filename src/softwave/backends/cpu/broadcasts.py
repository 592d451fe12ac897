"""Lets every wave read a value from LDS before one of them overwrites it.

    __syncthreads();
    float pivot = tile[k];
    if (threadIdx.x == 0) tile[k] = sqrt(pivot);

This is a race, which `softwave check` reports. But a card runs a workgroup's waves side by side, so
all have read before one writes, and libraries depend on that: rocSOLVER's Cholesky and Jacobi
kernels do. Here a wave runs from one barrier to the next, and the first would always win. So a wave
yields before a store to LDS that follows a broadcast, which is a load from one address for all
lanes. A forward data-flow analysis finds those stores, though not among flat accesses. It spares
the double buffering of a tiled product, where every lane stores after reading computed addresses.

Under the sanitizer no wave yields. It remembers only the first reader of an address, so it would
miss the race if that wave stored after the others had read.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from itertools import compress

from softwave.backends.cpu.regions import split_block
from softwave.ir.analyses.slices import forward_slice
from softwave.ir.attributes import Space
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.address_spaces import SHARED_APERTURE
from softwave.ir.passes.uniformity import SOURCES_OF_DIVERGENCE


class _Read(IntEnum):
    """The strongest kind of broadcast that may have come since the last barrier or yield."""

    NONE = 0
    COMPUTED = 1  # from a computed address: a store by only some lanes then yields
    FIXED = 2  # from a fixed address, as of a reduction's result: any store then yields


def _data_operands(node: Node) -> tuple[Node, ...]:
    """Returns the operands, but for the lanes that a select chooses or that a load serves."""
    if node.op is Op.SELECT:
        return node.if_true, node.if_false
    return (node.address,) if node.op is Op.LOAD else node.args


def _is_lanes_own(node: Node) -> bool:
    if node.op is Op.LOAD:
        return node.access.space not in (Space.GLOBAL, Space.LDS)
    return node.op in SOURCES_OF_DIVERGENCE and node.op not in (Op.RESTORE, Op.REGION)


def _computed_from_lane(function: Function) -> set[Node]:
    """Returns the values that are computed from a lane's number or its private memory.

    That is fewer than vary. A function that is not inlined reads the addresses of its shared
    variables from a table, in each arm of a divergent branch, and they cannot be proved uniform.
    A restored value counts as the one that it is merged with.
    """
    nodes = [node for node in function.nodes() if node.varying]
    return forward_slice(filter(_is_lanes_own, nodes), nodes, _data_operands)


def _surely_from_lane(function: Function) -> set[Node]:
    """Leaves out those of the above that may only keep such a value in lanes that nothing reads."""
    found: set[Node] = set()
    for block in function.blocks:
        is_forward = [source.index < block.index for source in block.predecessors]
        found.update(x for x in block.phis if found.issuperset(compress(x.args, is_forward)))
        for node in (each for each in block.nodes if each.varying):
            operands = (node.if_true,) if node.op is Op.SELECT else _data_operands(node)
            if not found.isdisjoint(operands) or _is_lanes_own(node):
                found.add(node)
    return found


def _lds_accesses(block: Block) -> list[Node]:
    return [x for x in block.nodes if x.op in (Op.LOAD, Op.STORE) and x.access.space is Space.LDS]


def _yields_after(store: Node) -> _Read:
    return _Read.FIXED if store.active.op is Op.CONST else _Read.COMPUTED


def _overwrites(
    block: Block, read: _Read, may_yield: bool, from_lane: set[Node]
) -> tuple[list[Node], _Read]:
    """Returns the stores to yield before, and the state at the block's end."""
    stores = []
    for node in _lds_accesses(block):
        if node.op is Op.STORE:
            if may_yield and read >= _yields_after(node):
                stores.append(node)
                read = _Read.NONE
        elif node.address not in from_lane:
            read = max(read, _Read.FIXED if node.address.op is Op.CONST else _Read.COMPUTED)
    return stores, _Read.NONE if block.exit is Exit.BARRIER else read


def _overwrites_in_loop(body: set[Block], read: _Read) -> bool:
    accesses = (node for block in body for node in _lds_accesses(block))
    return any(node.op is Op.STORE and read >= _yields_after(node) for node in accesses)


def _is_sanitized(function: Function) -> bool:
    """Knows the sanitizer by its probes: no other observer's take whole rows."""
    return any(node.op is Op.PROBE and node.probe.whole_rows for node in function.nodes())


def _stores_to_lds(region: Node) -> bool:
    accesses = (x for block in region.region.function.blocks for x in _lds_accesses(block))
    return any(node.op is Op.STORE for node in accesses)


def _find_yields(
    function: Function, find_from_lane: Callable[[Function], set[Node]] = _computed_from_lane
) -> dict[Block, tuple[list[Node], list[Block]]]:
    """Returns the nodes and the successors of each block that a wave is to yield before."""
    barriers = {block for block in function.blocks if block.exit is Exit.BARRIER}
    if not barriers or _is_sanitized(function):
        return {}
    from_lane = find_from_lane(function)
    # In a loop without a barrier, a yield in each iteration would cost too much: one comes before.
    tight_loops = {x: body for x, body in loops(function.blocks).items() if not body & barriers}
    tight = {block for body in tight_loops.values() for block in body}
    nested = {block for header, body in tight_loops.items() for block in body - {header}}
    stores: dict[Block, list[Node]] = {}
    headers: dict[Block, list[Block]] = {}  # the successors to yield before
    before = dict.fromkeys(function.blocks, _Read.NONE)
    pending = function.blocks[::-1]
    while pending:
        block = pending.pop()
        stores[block], read = _overwrites(block, before[block], block not in tight, from_lane)
        headers[block] = []
        for successor in block.successors:
            body = None if successor in nested else tight_loops.get(successor)
            if body and block not in body and _overwrites_in_loop(body, read):
                headers[block].append(successor)
            elif before[successor] < read:
                before[successor] = read
                pending.append(successor)
    if not any(stores.values()) and not any(headers.values()):
        return {}
    # A scalar copy (stragglers.py) stands for vector code, in which one of those yields may lie.
    for block in set(function.blocks) - tight:
        own = set(stores[block])
        stores[block] = [
            x for x in block.nodes if x in own or (x.op is Op.REGION and _stores_to_lds(x))
        ]
    return {block: (stores[block], headers[block]) for block in function.blocks}


def yields_anywhere(function: Function) -> bool:
    return bool(_find_yields(function))


def may_hide_yields(function: Function) -> bool:
    """Whether a function that is just as it was lifted may yield in more places after the passes.

    They find the flat accesses that are to LDS, and drop what a write under EXEC leaves in the
    other lanes of its register.
    """
    if all(block.exit is not Exit.BARRIER for block in function.blocks):
        return False
    nodes = list(function.nodes())
    if apertures := [node for node in nodes if node.attr is SHARED_APERTURE]:
        pointers = forward_slice(apertures, (x for x in nodes if x.op not in ACCESSES))
        if any(node.op is Op.STORE and node.address in pointers for node in nodes):
            return True
    surely = _find_yields(function, _surely_from_lane)
    return bool(surely) and surely != _find_yields(function)


def split_before_overwrites(function: Function) -> list[tuple[Block, Block]]:
    """Returns the edges on which a wave is to yield, having split blocks to make them."""
    yields = _find_yields(function)
    if not yields:
        return []
    blocks, edges = [], []
    for block, (stores, headers) in yields.items():
        blocks.append(block)
        for store in stores:
            blocks.append(split_block(blocks[-1], blocks[-1].nodes.index(store)))
            edges.append((blocks[-2], blocks[-1]))
        edges += [(blocks[-1], header) for header in headers]
    function.set_blocks(blocks)
    return edges
