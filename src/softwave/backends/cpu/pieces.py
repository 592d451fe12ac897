"""Cuts a huge kernel into pieces, each a module of its own, so that LLVM's time is linear.

LLVM's register allocator takes time that grows with the square of a function's size. So a piece is
a stretch of consecutive blocks of bounded weight, cut where the fewest loops cross. It becomes a
function that takes the index of the block to start at, and returns that of the block to go on with.
The kernel's entry is left with the scheduler, and a switch after each call.

To the frame (coroutines.py), a block that another piece enters is like a suspension point: the
values that are live there pass through their slots. It must therefore have no phis, and an edge
that leads to some gets an empty block first.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from softwave.backends.cpu.coroutine_writer import CoroutineEmitter, CoroutineWriter
from softwave.backends.cpu.native_library import GroupOutcome
from softwave.backends.cpu.scheduler import WaveScheduler
from softwave.backends.cpu.wave_writer import ALIGNED_STACK
from softwave.backends.cpu.waves import FRAME, GROUP, WAVE_NUMBER, WAVE_SCRATCH
from softwave.backends.llvm.emitter import parts_by_whole
from softwave.backends.llvm.values import I32
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import EFFECTS, Op

# In pure nodes. To keep a loop whole, a piece may be half or twice as heavy.
_PIECE_WEIGHT, _EFFECT_WEIGHT = 3000, 12
_FEWEST_PIECES = 3  # a lighter kernel is left whole
_BRANCHING = EFFECTS - {Op.RESTORE}  # which is one plain load

_CONTEXT = GROUP, WAVE_NUMBER, FRAME, WAVE_SCRATCH
_START = I32.local("start")
_ENDED, _STOPPED = -1, -2  # what a piece returns in place of a block's index

Placed = dict[Block, list[Node]]


class Piece(NamedTuple):
    blocks: list[Block]
    entries: list[Block]
    exits: list[Block]  # the suspension points and other pieces' blocks to which it leads

    @property
    def name(self) -> str:
        return f"piece{self.blocks[0].index}"


def _weight(node: Node) -> int:
    return _EFFECT_WEIGHT if node.op in _BRANCHING else 1


def _split_long_block(block: Block, placed: Placed) -> Iterator[Block]:
    """Yields the block, and new ones that take all but its first nodes."""
    nodes, placed[block], weight = placed[block], [], 0
    for node in nodes:
        if weight > _PIECE_WEIGHT // 4:
            yield block
            head, block, weight = block, Block(block.pc), 0
            block.exit, block.condition, block.cases = head.exit, head.condition, head.cases
            block.successors, block.is_cold, placed[block] = head.successors, head.is_cold, []
            for successor in block.successors:
                successor.predecessors[successor.predecessors.index(head)] = block
            head.exit, head.condition, head.cases, head.successors = Exit.JUMP, None, [], []
            head.link(block)
        placed[block].append(node)
        weight += _weight(node)
    yield block


def _stretches(blocks: list[Block], placed: Placed) -> list[list[Block]]:
    before = [0, *accumulate(1 + sum(map(_weight, placed[block])) for block in blocks)]
    changes = [0] * (len(blocks) + 1)
    for block in blocks:
        for header in (each for each in block.successors if each.index <= block.index):
            changes[header.index + 1] += 1
            changes[block.index + 1] -= 1
    crossing = list(accumulate(changes))  # the back edges over the cut before each block
    cuts = [0]
    while before[-1] - (start := before[cuts[-1]]) > 2 * _PIECE_WEIGHT:
        choices = []
        for cut in range(cuts[-1] + 1, len(blocks)):
            weight = before[cut] - start
            if weight > 2 * _PIECE_WEIGHT:
                break
            choices.append(
                (2 * weight < _PIECE_WEIGHT, crossing[cut], abs(weight - _PIECE_WEIGHT), cut)
            )
        cuts.append(min(choices)[-1])
    return [blocks[first:end] for first, end in pairwise([*cuts, len(blocks)])]


def _with_landings(stretch: list[Block], placed: Placed) -> Iterator[Block]:
    """Yields the blocks, each after the empty ones through which other pieces feed its phis."""
    own = set(stretch)
    for block in stretch:
        for position, source in enumerate(block.predecessors if block.phis else ()):
            if source not in own:
                landing = block.predecessors[position] = Block(block.pc)
                source.successors[source.successors.index(block)] = landing
                landing.predecessors, landing.successors, placed[landing] = [source], [block], []
                yield landing
        yield block


def cut_into_pieces(function: Function, placed: Placed, points: Container[Block]) -> list[Piece]:
    """Returns none for a kernel of ordinary size. Otherwise it adds blocks, to `placed` too."""
    weight = sum(sum(map(_weight, each)) for each in placed.values())
    if weight < _FEWEST_PIECES * _PIECE_WEIGHT or function.wave_size == 1:  # which is never long
        return []
    function.set_blocks([x for block in function.blocks for x in _split_long_block(block, placed)])
    stretches = [list(_with_landings(x, placed)) for x in _stretches(function.blocks, placed)]
    function.set_blocks([block for stretch in stretches for block in stretch])
    for block in function.blocks:  # in their order again
        placed[block] = placed.pop(block)
    exits = []
    for stretch in stretches:
        own, targets = set(stretch), (x for block in stretch for x in block.successors)
        exits.append([x for x in dict.fromkeys(targets) if x in points or x not in own])
    entered = {function.blocks[0]}.union(*exits)
    return [
        Piece(stretch, [block for block in stretch if block in entered], its_exits)
        for stretch, its_exits in zip(stretches, exits, strict=True)
    ]


class _PieceWriter(CoroutineWriter):
    def __init__(self, out: CoroutineEmitter, function: Function, placed: Placed, piece: Piece):
        parts = out.parts  # of the whole kernel, as one may lie in a later piece than its whole
        super().__init__(out, function, {block: placed[block] for block in piece.blocks})
        out.parts = parts
        self.name, self._piece, self._exits = piece.name, piece, set(piece.exits)

    def write(self) -> None:
        out, piece = self.out, self._piece
        out.start("entry")
        self.write_prologue()
        out.load_fields()
        starts = {block.index: self.label_of(block) for block in piece.entries}
        out.switch(_START, GroupOutcome.STOPPED.name, starts)
        for block in piece.blocks:
            self.write_block(block)
        for block in piece.exits:
            out.start(self.target_of(block))
            out.ret(I32.constant(block.index))
        out.start(GroupOutcome.STOPPED.name)
        out.ret(I32.constant(_STOPPED))
        out.module.define(self.name, I32, [*_CONTEXT, _START], out.body, attributes=ALIGNED_STACK)

    def target_of(self, block: Block) -> str:
        return f"leave{block.index}" if block in self._exits else self.label_of(block)

    def end_wave(self) -> None:
        self.out.ret(I32.constant(_ENDED))


def write_pieces(
    entry: CoroutineEmitter,
    function: Function,
    placed: Placed,
    scheduler: WaveScheduler,
    pieces: list[Piece],
) -> list[str]:
    """Returns a module for each piece, and writes the body of the function that calls them."""

    def label_of(block: Block) -> str:
        return f"b{block.index}"

    def target_of(block: Block) -> str:
        return f"suspend{block.index}" if block in scheduler.points else label_of(block)

    entry.start("entry")
    scheduler.write_loop(entry, entry.frame.size, label_of)
    modules, parts = [], parts_by_whole(node for each in placed.values() for node in each)
    for piece in pieces:
        out = CoroutineEmitter(entry.traits, entry.frame, entry.width)
        out.claimed_bounds, out.parts = entry.claimed_bounds, parts
        _PieceWriter(out, function, placed, piece).write()
        modules.append(str(out.module))
        for block in piece.entries:
            entry.start(label_of(block))
            entry.jump(piece.name)
        entry.start(piece.name)
        start = entry.phi(*((I32.constant(x.index), label_of(x)) for x in piece.entries))
        targets = {_ENDED: "ended", **{block.index: target_of(block) for block in piece.exits}}
        following = entry.call(I32, piece.name, *_CONTEXT, start.value)
        entry.switch(following, GroupOutcome.STOPPED.name, targets)
    for point in scheduler.points:
        entry.start(target_of(point))
        scheduler.suspend(entry, point, label_of(point))
    entry.start("ended")
    scheduler.end_wave(entry)
    return modules
