"""Runs integer IR as one thread would, so that tests need no card."""

from softwave.ir.folding import fold
from softwave.ir.graph import Block, Exit, Node
from softwave.ir.ops import Op
from tests.ir.text import UNKNOWNS


def run_thread(placed: dict[Block, list[Node]], **unknowns: int) -> list[int]:
    """Returns what it passes to `use`. A cell that was never written holds junk."""
    values: dict[Node, int] = {}
    cells: dict[tuple[int, int], int] = {}
    used = []
    block, previous = next(iter(placed)), None
    while True:
        values |= {phi: values[block.incoming(phi, previous)] for phi in block.phis}
        for node in placed[block]:
            args = [values[arg] for arg in node.args]
            if node.op is Op.CONST:
                values[node] = node.value
            elif node.op is Op.GET and node.register >= 0:
                values[node] = unknowns[list(UNKNOWNS)[node.register]]
            elif node.op is Op.GET:
                values[node] = cells.get((node.register, args[0]), 0x5A)
            elif node.op is Op.SET and node.register >= 0:
                used.append(args[0])
            elif node.op is Op.SET:
                cells[node.register, args[1]] = args[0]
            else:
                pairs = zip(node.args, args, strict=True)
                constants = tuple(Node(Op.CONST, x.type, (), value, False, 0) for x, value in pairs)
                values[node] = fold(node.op, node.type, constants, 1)
        if block.exit is Exit.END:
            return used
        is_second = block.condition is not None and not values[block.condition]
        block, previous = block.successors[is_second], block
