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
"""

from __future__ import annotations

from enum import IntEnum

from softwave.ir.attributes import Space
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import Op


class _Read(IntEnum):
    """The strongest kind of broadcast that may have come since the last barrier or yield."""

    NONE = 0
    COMPUTED = 1  # from a computed address: a store by only some lanes then yields
    FIXED = 2  # from a fixed address, as of a reduction's result: any store then yields


def _overwrites(block: Block, read: _Read, may_yield: bool) -> tuple[list[Node], _Read]:
    """Returns the stores to yield before, and the state at the block's end."""
    stores = []
    for node in block.nodes:
        if node.op not in (Op.LOAD, Op.STORE) or node.access.space is not Space.LDS:
            continue
        if node.op is Op.STORE:
            needed = _Read.FIXED if node.active.op is Op.CONST else _Read.COMPUTED
            if may_yield and read >= needed:
                stores.append(node)
                read = _Read.NONE
        elif not node.address.varying:
            read = max(read, _Read.FIXED if node.address.op is Op.CONST else _Read.COMPUTED)
    return stores, _Read.NONE if block.exit is Exit.BARRIER else read


def _split_before(block: Block, node: Node) -> Block:
    """Moves the node and all that follows it to a new block, which it returns."""
    tail, position = Block(block.pc), block.nodes.index(node)
    block.nodes, tail.nodes = block.nodes[:position], block.nodes[position:]
    tail.exit, tail.condition, tail.cases = block.exit, block.condition, block.cases
    block.exit, block.condition, block.cases = Exit.JUMP, None, []
    tail.successors, block.successors = block.successors, []
    for successor in tail.successors:
        successor.predecessors[successor.predecessors.index(block)] = tail
    block.link(tail)
    return tail


def split_before_overwrites(function: Function) -> list[Block]:
    """Ends a block wherever a wave is to yield, and returns the blocks that end so."""
    barriers = {block for block in function.blocks if block.exit is Exit.BARRIER}
    if not barriers:
        return []
    # In a loop without a barrier, a yield in each iteration would cost too much.
    tight = {
        x for body in loops(function.blocks).values() if body.isdisjoint(barriers) for x in body
    }
    stores: dict[Block, list[Node]] = {}
    before = dict.fromkeys(function.blocks, _Read.NONE)
    pending = function.blocks[::-1]
    while pending:
        block = pending.pop()
        stores[block], read = _overwrites(block, before[block], block not in tight)
        for successor in block.successors:
            if before[successor] < read:
                before[successor] = read
                pending.append(successor)
    blocks, heads = [], []
    for block in function.blocks:
        blocks.append(block)
        for store in stores[block]:
            heads.append(blocks[-1])
            blocks.append(_split_before(blocks[-1], store))
    function.set_blocks(blocks)
    return heads
