"""NVIDIA's bytecode (baseline/bytecode.py): a frame for each thread, by linear scan allocation.

The driver reserves a frame for every thread that the card can hold, so all values share slots. A
value that outlasts its block has its slot from its first write to the last block, in reverse
post-order, that uses it or leads back to a use. Constants take no slot. They follow the operations,
and an odd "slot" is one's offset from the bytecode's end.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from softwave.arithmetic import align_up, ceil_div
from softwave.backends.baseline.bytecode import Assembler, Control
from softwave.ir.analyses.schedule import schedule
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import Op

IN_POOL = 1
WIDEST_ALIGNMENT = 8


class Bytecode(Assembler):
    """Assembles a lifted kernel, for threads that hold this many lanes each."""

    def __init__(self, function: Function, width: int) -> None:
        super().__init__(schedule(function, moves=False))
        self._width = width
        self.frame_bytes = WIDEST_ALIGNMENT  # slot 0 stands for none
        self._free: dict[int, list[int]] = defaultdict(list)  # by their bytes
        self._pool: dict[int, int] = {}  # the slot of each constant
        self._borrowed: list[tuple[int, Node]] = []  # for the block's edges
        self._lasting.update(block.condition for block in function.blocks if block.condition)
        self._opening: dict[int, list[Node]] = defaultdict(list)  # phis, by a block's index
        self._closing: dict[int, list[Node]] = defaultdict(list)
        self._find_intervals(function.blocks)
        self._clear_registers(function)
        self._assemble(function.blocks)

    def to_bytes(self) -> bytes:
        code = self.words.tobytes()
        pool = b"".join(bits.to_bytes(8, "little") for bits in reversed(self._pool))
        return code.ljust(align_up(len(code), 8), b"\0") + pool

    def _find_intervals(self, blocks: list[Block]) -> None:
        homes: dict[Node, int] = {}
        ends: dict[Node, int] = {}
        for block in blocks:
            used = {arg for node in block.nodes for arg in node.args}
            if block.condition:
                used.add(block.condition)
            for successor in block.successors:
                position = successor.predecessors.index(block)
                used.update(phi.args[position] for phi in successor.phis)
            ends.update(dict.fromkeys(used & self._lasting, block.index))
            defined = [*block.phis, *filter(self._lasting.__contains__, block.nodes)]
            homes.update(dict.fromkeys(defined, block.index))
        latches = [max((x.index for x in block.predecessors), default=0) for block in blocks]

        @cache
        def past_loops(home: int, end: int) -> int:
            while (latch := max(latches[home + 1 : end + 1], default=0)) > end:
                home, end = end, latch
            return end

        for node, home in homes.items():
            end = past_loops(home, ends.get(node, home))
            if node.op is Op.PHI:
                self._opening[min(x.index for x in blocks[home].predecessors)].append(node)
                end = max(end, latches[home])
            self._closing[end].append(node)

    def _clear_registers(self, function: Function) -> None:
        """Starts those in memory at 0, as the threads must agree on a uniform one."""
        for node in function.nodes():
            if node.op in (Op.GET, Op.SET) and node.register not in self.registers:
                self.registers[node.register] = self._allocate(node), node
                zero = function.new_node(Op.CONST, node.type, (), 0)
                self._add_constant(zero, 0)
                self._copy(self.slots[zero], zero, self.registers[node.register][0], node)

    def _bytes(self, node: Node) -> int:
        size = 4 * ceil_div(node.type.bits, 32)
        return size * self._width if node.varying else size

    def _allocate(self, like: Node) -> int:
        size = self._bytes(like)
        if free := self._free[size]:
            return free.pop()
        slot = align_up(self.frame_bytes, min(size, WIDEST_ALIGNMENT))
        self.frame_bytes = slot + size
        return slot

    def _aside(self, like: Node) -> int:
        self._borrowed.append((self._allocate(like), like))
        return self._borrowed[-1][0]

    def _define(self, node: Node) -> int:
        self.slots[node] = slot = self._allocate(node)
        return slot

    def _release(self, node: Node) -> None:
        if not (slot := self.slots[node]) & IN_POOL:
            self._free[self._bytes(node)].append(slot)

    def _add_constant(self, node: Node, bits: int) -> None:
        self.slots[node] = self._pool.setdefault(bits, 8 * len(self._pool) + 8 | IN_POOL)

    def _add_block(self, block: Block) -> None:
        self._add_nodes(block)
        for phi in self._opening.pop(block.index, ()):
            self._define(phi)
        if block.exit is Exit.BARRIER:
            self._add_edge(block, block.successors[0], Control.BARRIER)
        else:
            self._add_exit(block)
        for node in self._closing.pop(block.index, ()):
            self._release(node)
        while self._borrowed:
            slot, like = self._borrowed.pop()
            self._free[self._bytes(like)].append(slot)
