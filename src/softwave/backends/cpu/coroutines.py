"""Waves as stackless coroutines: their suspension points, and the layout of their frames.

A wave suspends at each barrier, on the back edges of loops that may poll, and before it overwrites
what the others may yet read (broadcasts.py). Each suspension point is an empty block, at which the
wave is later resumed. As in LLVM's coroutine splitting, a value that is live across one has a slot
in the wave's frame. It is stored once, where it is defined, and loaded in each block that a
suspension point may separate from there.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto

from softwave.arithmetic import align_up
from softwave.backends.cpu.broadcasts import split_before_overwrites
from softwave.backends.llvm.emitter import LEAVES
from softwave.ir.analyses.polling import polling_loops
from softwave.ir.flow import Dominators, reverse_post_order
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass

_SLOT_ALIGNMENT = 64  # a cache line, which is also the widest vector
_SMALLEST_SLOT = 8
REGISTER_ACCESSES = frozenset({Op.GET, Op.SET})


class Suspension(Enum):
    BARRIER = auto()
    YIELD = auto()  # until the other waves have had their turn
    POLL = auto()  # on a back edge, when the wave's time slice is over
    SLEEP = auto()  # on a back edge, in every iteration


def _split_edge(source: Block, target: Block) -> Block:
    middle = Block(source.pc)
    middle.predecessors, middle.successors = [source], [target]
    source.successors[source.successors.index(target)] = middle
    target.predecessors[target.predecessors.index(source)] = middle
    return middle


@ir_pass("insert-suspension-points")
def insert_suspension_points(function: Function) -> dict[Block, Suspension]:
    """Splits the edges on which a wave may suspend, and returns the new blocks."""
    edges = [(*edge, Suspension.YIELD) for edge in split_before_overwrites(function)]
    edges += [
        (block, block.successors[0], Suspension.BARRIER)
        for block in function.blocks
        if block.exit is Exit.BARRIER
    ]
    for header, body in polling_loops(function).items():
        sleeps = any(node.op is Op.SLEEP for block in body for node in block.nodes)
        for latch in header.predecessors:
            if latch.index >= header.index:
                edges.append((latch, header, Suspension.SLEEP if sleeps else Suspension.POLL))
    place = {block: 3 * block.index for block in function.blocks}  # room for two after each
    points: dict[Block, Suspension] = {}
    for source, target, kind in edges:
        if target not in source.successors:  # a barrier has split it, and lets no other group run
            source = source.successors[0]
        middle = _split_edge(source, target)
        points[middle], place[middle] = kind, place[source] + 1
    function.set_blocks(sorted(place, key=place.__getitem__))
    return points


class SlotAllocator:
    """Lays out a frame, one slot after another."""

    def __init__(self, lanes: int) -> None:
        self._lanes, self._end = lanes, 0

    @property
    def frame_bytes(self) -> int:
        return align_up(self._end, _SLOT_ALIGNMENT)

    def slot_bytes(self, bits: int, varying: bool) -> int:
        """Returns the room that a value takes. A varying Boolean is kept as a mask."""
        return max(self._lanes * bits // 8, _SMALLEST_SLOT) if varying else _SMALLEST_SLOT

    def allocate(self, size: int) -> int:
        start = align_up(self._end, min(size, _SLOT_ALIGNMENT))
        self._end = start + size
        return start


class Frame:
    """The slots of values that are live across suspension points, and of registers in memory."""

    def __init__(
        self,
        function: Function,
        points: Collection[Block],
        placed: dict[Block, list[Node]],
        operands: Callable[[Node], Sequence[Node]],
    ) -> None:
        self.slots: dict[Node | int, int] = {}  # by value, or by register
        self._allocator = SlotAllocator(function.wave_size)
        if function.array_bytes:  # they come first
            self._allocator.allocate(function.array_bytes)
        self._home: dict[Node, Block] = {}
        for block, nodes in placed.items():
            self._home.update(dict.fromkeys(block.phis, block))
            for node in nodes:
                self._home[node] = self._home[node.whole] if node.op is Op.PART else block
                if node.op in REGISTER_ACCESSES:
                    self._reserve(node.register, node)
        self._dominators = _dominators_from_resumptions(function, points)
        for block, nodes in placed.items() if points else ():
            used = [arg for node in nodes if node.op is not Op.PART for arg in operands(node)]
            used += [block.condition] if block.condition else []
            for successor in block.successors:
                used += [successor.incoming(phi, block) for phi in successor.phis]
            for node in used:
                if self.must_reload(node, block):
                    self._reserve(node, node)
        self.size = self._allocator.frame_bytes

    def must_reload(self, node: Node, block: Block) -> bool:
        """Whether the wave may have been suspended between the node's definition and the block."""
        return node.op not in LEAVES and not self._dominators.dominates(self._home[node], block)

    def _reserve(self, owner: Node | int, like: Node) -> None:
        if owner not in self.slots:
            size = self._allocator.slot_bytes(like.type.bits, like.varying)
            self.slots[owner] = self._allocator.allocate(size)


def _dominators_from_resumptions(
    function: Function, points: Collection[Block]
) -> Dominators[Block]:
    """Returns the dominators of the graph that LLVM sees, in which the scheduler resumes waves."""
    scheduler = Block(0)
    starts = [function.blocks[0], *points]
    order = reverse_post_order(
        scheduler, lambda block: starts if block is scheduler else block.successors
    )
    return Dominators(
        order,
        lambda block: (
            block.predecessors if block.predecessors and block not in points else [scheduler]
        ),
    )
