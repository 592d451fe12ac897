"""The CPU's bytecode (baseline/bytecode.py): the frame of a wave, and where a wave can stop.

Each such place is a numbered *point*: the wave's start, a loop's header, or just after a barrier or
a yield. osr.py resumes a wave there, and relies on what the frame then holds: the latest value of
each phi, of each uniform node, and of each node that another block uses. Only the rest share slots.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from softwave.backends.baseline.bytecode import Assembler, Control
from softwave.backends.cpu.coroutines import SlotAllocator, Suspension, insert_suspension_points
from softwave.cache import cache_key
from softwave.ir.analyses.schedule import schedule
from softwave.ir.graph import Block, Function, Node
from softwave.ir.types import Type

# A frame begins with `struct frame_header`. These are the offsets of two of its dwords.
POINT_SLOT, WAITS_SLOT = 0, 4
_HEADER_BYTES = 64
START_POINT, END_POINT = 0, 1
_SLOTS_AT_A_TIME = 8


class Point(NamedTuple):
    number: int
    depth: int  # of a header among the loops, from 1, or else 0


def _find_points(blocks: list[Block], suspensions: dict[Block, Suspension]) -> dict[Block, Point]:
    """Takes a loop to be all the blocks up to its last latch, as depths only guide a choice."""
    points: dict[Block, Point] = {}
    ends: list[int] = []  # of the loops around the block
    for block in blocks:
        end = max((each.index for each in block.predecessors), default=-1)
        if end >= block.index:
            ends = [*(each for each in ends if each >= block.index), end]
            points[block] = Point(END_POINT + 1 + len(points), len(ends))
        elif suspensions.get(block) in (Suspension.BARRIER, Suspension.YIELD):
            points[block] = Point(END_POINT + 1 + len(points), 0)
    return points


class Bytecode(Assembler):
    """Assembles a lifted kernel. The function's blocks are left with the nodes that they run."""

    def __init__(self, function: Function) -> None:
        self._suspensions = insert_suspension_points(function)
        self.points = _find_points(function.blocks, self._suspensions)
        self.may_spin = not {Suspension.POLL, Suspension.SLEEP}.isdisjoint(
            self._suspensions.values()
        )
        self._allocator = SlotAllocator(function.wave_size)
        self._allocator.allocate(_HEADER_BYTES)
        self._unused: dict[tuple[Type, bool], list[int]] = defaultdict(list)
        self._free: dict[Type, list[int]] = defaultdict(list)  # slots that varying values have left
        super().__init__(schedule(function, barriers_spill=True))
        self.slots.update((phi, self._allocate(phi)) for phi in function.phis())
        self.words.extend((Control.POINT, START_POINT, 0))
        self._assemble(function.blocks)
        self.frame_bytes = self._allocator.frame_bytes

    def digest(self) -> str:
        """Names the bytecode, and so the meaning of its points and slots."""
        return cache_key(self.words.tobytes(), repr(self.handlers))

    def _allocate(self, like: Node) -> int:
        """Takes a slot, of those that are laid out some at a time for each shape of value."""
        if not (unused := self._unused[like.type, like.varying]):
            size = self._allocator.slot_bytes(like.type.bits, like.varying)
            first = self._allocator.allocate(_SLOTS_AT_A_TIME * size)
            unused += range(first, first + _SLOTS_AT_A_TIME * size, size)
        return unused.pop()

    def _define(self, node: Node) -> int:
        shares = node.varying and node not in self._lasting and self._free[node.type]
        self.slots[node] = slot = shares.pop() if shares else self._allocate(node)
        return slot

    def _release(self, node: Node) -> None:
        if node.varying:
            self._free[node.type].append(self.slots[node])

    def _add_block(self, block: Block) -> None:
        suspension = self._suspensions.get(block)
        if point := self.points.get(block):
            if suspension:
                self.words.extend((Control[suspension.name], len(self.words) + 2))
            self.words.extend((Control.POINT, *point))
        self._add_nodes(block)
        if suspension and not point:  # on a back edge, so the wave waits at the header
            self._add_edge(block, block.successors[0], Control[suspension.name])
        else:
            self._add_exit(block)
