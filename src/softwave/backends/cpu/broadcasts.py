"""Lets every wave read a value from LDS before one of them overwrites it.

    __syncthreads();
    float pivot = tile[k];
    if (threadIdx.x == 0) tile[k] = sqrt(pivot);

This is a race, which `softwave check` reports. But a card runs a workgroup's waves side by side, so
all have read before one writes, and libraries depend on that: rocSOLVER's Cholesky and Jacobi
kernels do. Here a wave runs from one barrier to the next, and the first would always win. So a wave
yields before a conditional store to LDS that follows a broadcast, which is a load from one address
for all lanes. A forward data-flow analysis finds those stores, though not among flat accesses.
"""

from __future__ import annotations

from softwave.ir.attributes import Space
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import Op


def _is_conditional_store(node: Node) -> bool:
    return node.op is Op.STORE and node.access.space is Space.LDS and node.active.op is not Op.CONST


def _overwrites(block: Block, has_read: bool, may_yield: bool) -> tuple[list[Node], bool]:
    """Returns the stores to yield before, and whether the block ends after a broadcast."""
    stores = []
    for node in block.nodes:
        if node.op is Op.LOAD and node.access.space is Space.LDS:
            has_read |= not node.address.varying
        elif has_read and may_yield and _is_conditional_store(node):
            stores.append(node)
            has_read = False
    return stores, has_read and block.exit is not Exit.BARRIER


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
    after_broadcast: set[Block] = set()
    pending = function.blocks[::-1]
    while pending:
        block = pending.pop()
        stores[block], has_read = _overwrites(block, block in after_broadcast, block not in tight)
        if has_read:
            pending += [each for each in block.successors if each not in after_broadcast]
            after_broadcast.update(block.successors)
    blocks, heads = [], []
    for block in function.blocks:
        blocks.append(block)
        for store in stores[block]:
            heads.append(blocks[-1])
            blocks.append(_split_before(blocks[-1], store))
    function.set_blocks(blocks)
    return heads
