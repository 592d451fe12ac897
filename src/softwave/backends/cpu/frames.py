"""Where a wave stops to let the others run, and what it must keep in its frame meanwhile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto

from softwave.backends.llvm.writer import LEAVES
from softwave.ir.flow import Dominators, reverse_post_order
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.passes.polling import polling_loops
from softwave.lift.registers import is_vector


class Pause(Enum):
    BARRIER = auto()
    POLL = auto()  # now and then, on a loop's backward edge
    SLEEP = auto()  # on every turn


def _split_edge(source: Block, target: Block) -> Block:
    middle = Block(source.pc)
    middle.predecessors, middle.successors = [source], [target]
    source.successors[source.successors.index(target)] = middle
    target.predecessors[target.predecessors.index(source)] = middle
    return middle


def insert_pauses(function: Function) -> dict[Block, Pause]:
    """Each is a new, empty block, at which the wave may be resumed."""
    edges = [
        (block, block.successors[0], Pause.BARRIER)
        for block in function.blocks
        if block.exit is Exit.BARRIER
    ]
    for header, body in polling_loops(function).items():
        sleeps = any(node.op == "sleep" for block in body for node in block.nodes)
        for latch in header.predecessors:
            if latch.index >= header.index:
                edges.append((latch, header, Pause.SLEEP if sleeps else Pause.POLL))
    place = {block: 3 * block.index for block in function.blocks}
    pauses: dict[Block, Pause] = {}
    for source, target, pause in edges:
        if target not in source.successors:  # a barrier is last, which lets no other group run
            source = source.successors[0]
        middle = _split_edge(source, target)
        pauses[middle], place[middle] = pause, place[source] + 1
    function.blocks = sorted(place, key=place.__getitem__)
    for index, block in enumerate(function.blocks):
        block.index = index
    return pauses


class Frame:
    """A value is stored where it is made, and loaded wherever a pause may have come between."""

    def __init__(
        self,
        function: Function,
        pauses: dict[Block, Pause],
        placed: dict[Block, list[Node]],
        operands: Callable[[Node], Sequence[Node]],
    ) -> None:
        self.size = 0
        self.slots: dict[Node | int, int] = {}  # by value, or by register
        self._lanes = function.wave_size
        self._home: dict[Node, Block] = {}
        for block, nodes in placed.items():
            self._home.update(dict.fromkeys(block.phis, block))
            for node in nodes:
                self._home[node] = self._home[node.args[0]] if node.op == "part" else block
                if node.op in ("get", "set"):
                    self._reserve(node.attr, is_vector(node.attr))
        self._dominators = _dominators_between_pauses(function, pauses)
        for block, nodes in placed.items() if pauses else ():
            used = [arg for node in nodes if node.op != "part" for arg in operands(node)]
            used += [block.condition] if block.condition else []
            for successor in block.successors:
                position = successor.predecessors.index(block)
                used += [phi.args[position] for phi in successor.phis]
            for node in used:
                if not self.is_at_hand(node, block):
                    self._reserve(node, node.varying and node.type.bits > 1, node.type.bits)
        self.size = -(-self.size // 64) * 64

    def is_at_hand(self, node: Node, block: Block) -> bool:
        return node.op in LEAVES or self._dominators.dominates(self._home[node], block)

    def _reserve(self, owner: Node | int, vector: bool, bits: int = 32) -> None:
        if owner not in self.slots:
            size = self._lanes * bits // 8 if vector else 8
            self.size += -self.size % min(size, 64)
            self.slots[owner] = self.size
            self.size += size


def _dominators_between_pauses(function: Function, pauses: dict[Block, Pause]) -> Dominators[Block]:
    dispatcher = Block(0)
    starts = [function.blocks[0], *pauses]
    order = reverse_post_order(
        dispatcher, lambda block: starts if block is dispatcher else block.successors
    )
    return Dominators(
        order,
        lambda block: (
            block.predecessors if block.predecessors and block not in pauses else [dispatcher]
        ),
    )
