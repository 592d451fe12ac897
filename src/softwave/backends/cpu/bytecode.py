"""The baseline tier's bytecode: a register machine's, whose registers are slots of a wave's frame.

An operation is a row of dwords. Those that compute belong to interpreter.py:

    handler, [immediate...], slot of each operand..., slot of each result...

A handler stands for all nodes with the same operation, types and (but for a site's number)
attribute. Those that direct the wave are `Control`, and belong to native/baseline.c.

Each place at which a wave can stop is a numbered *point*: its start, a loop's header, or just after
a barrier or a yield. osr.py resumes a wave there, and relies on what the frame then holds: the
latest value of each phi, of each uniform node, and of each node that another block uses. Only the
rest share slots.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from enum import IntEnum, auto
from operator import attrgetter
from typing import NamedTuple

from softwave.backends.cpu.coroutines import (
    REGISTER_ACCESSES,
    SlotAllocator,
    Suspension,
    insert_suspension_points,
)
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.emitter import CONSTANTS, constant_bits, parts_by_whole
from softwave.cache import cache_key
from softwave.ir.analyses.schedule import schedule
from softwave.ir.graph import Attribute, Block, Exit, Function, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.types import INT64, VOID, Type

# A frame begins with `struct frame_header`. These are the offsets of two of its dwords.
POINT_SLOT, WAITS_SLOT = 0, 4
_HEADER_BYTES = 64
START_POINT, END_POINT = 0, 1
WITH_NUMBER = ACCESSES | {Op.PROBE, Op.LAUNCH_WORD}  # their immediate is one dword
_IRREGULAR = WITH_NUMBER | CONSTANTS | REGISTER_ACCESSES
_SLOTS_AT_A_TIME = 8
_PART = Op.PART  # looking a member up is slow before Python 3.12
_DWORD = 0xFFFF_FFFF


class Control(IntEnum):
    """`enum control` of native/baseline.c. A target is the index of a word."""

    POINT = 0  # number, depth
    JUMP = auto()  # target
    UNLESS = auto()  # slot, target
    SWITCH = auto()  # slot, bytes, count, default target, then each case and its target, in order
    BARRIER = auto()  # target
    YIELD = auto()  # target
    POLL = auto()  # target
    SLEEP = auto()  # target
    END = auto()
    FAULT = auto()  # kind, pc, the slot of an address or 0


FIRST_HANDLER = len(Control)


class Operand(NamedTuple):
    type: Type
    varying: bool
    position: int = 0  # of a part


class Handler(NamedTuple):
    """All that the code of an operation depends on."""

    op: Op
    attr: Attribute
    result: Operand
    args: tuple[Operand, ...] = ()
    parts: tuple[Operand, ...] = ()


class Point(NamedTuple):
    number: int
    depth: int  # of a header among the loops, from 1, or else 0


_CONSTANT = Handler(Op.CONST, None, Operand(INT64, False))


_shape, _piece = attrgetter("type", "varying"), attrgetter("type", "varying", "attr")


def _described(node: Node) -> Operand:
    return Operand(node.type, node.varying)


def _split_attribute(node: Node) -> tuple[Attribute, int]:
    """Returns what the handler depends on, and the number in which its operations may differ."""
    if node.op in ACCESSES:
        return node.access._replace(pc=0, second=False), node.access.pc
    if node.op is Op.PROBE:
        return node.probe._replace(site=0), node.probe.site
    return None, node.position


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


class Bytecode:
    """Assembles a lifted kernel. The function's blocks are left with the nodes that they run."""

    def __init__(self, function: Function) -> None:
        self.words = array("I", (Control.POINT, START_POINT, 0))
        self.handlers: list[Handler] = []
        self.slots: dict[Node, int] = {}
        self.registers: dict[int, tuple[int, Node]] = {}  # in memory: the slot, and an access
        self._suspensions = insert_suspension_points(function)
        self.points = _find_points(function.blocks, self._suspensions)
        self.may_spin = not {Suspension.POLL, Suspension.SLEEP}.isdisjoint(
            self._suspensions.values()
        )
        self._allocator = SlotAllocator(function.wave_size)
        self._allocator.allocate(_HEADER_BYTES)
        self._numbers: dict[object, int] = {}  # of the handlers
        self._unused: dict[tuple[Type, bool], list[int]] = defaultdict(list)
        self._free: dict[Type, list[int]] = defaultdict(list)  # slots that varying values have left
        self._starts: dict[Block, int] = {}
        self._targets: dict[int, Block] = {}  # the words that are to hold a block's start
        self._place_nodes(function)
        for block in function.blocks:
            self._add_block(block)
        for index, block in self._targets.items():
            self.words[index] = self._starts[block]
        self.frame_bytes = self._allocator.frame_bytes

    def digest(self) -> str:
        """Names the bytecode, and so the meaning of its points and slots."""
        return cache_key(self.words.tobytes(), repr(self.handlers))

    def _place_nodes(self, function: Function) -> None:
        """Schedules the nodes, with each part after its whole, and finds what outlasts a block."""
        placed = schedule(function, barriers_spill=True)
        self._parts = parts = dict(parts_by_whole(x for each in placed.values() for x in each))
        self._lasting: set[Node] = set()
        for block, nodes in placed.items():
            block.nodes = listed = []
            for node in nodes:
                if node.op is not _PART:
                    listed.append(node)
                    listed += parts.get(node, ())
            self._lasting |= {arg for node in listed for arg in node.args}.difference(listed)
            for phi in block.phis:
                self._lasting.update(phi.args)
                self.slots[phi] = self._allocate(phi)
            self._lasting.update(block.phis)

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

    def _number_of(self, handler: Handler) -> int:
        if handler not in self._numbers:
            self._numbers[handler] = FIRST_HANDLER + len(self.handlers)
            self.handlers.append(handler)
        return self._numbers[handler]

    def _copy(self, source: int, given: Node, target: int, wanted: Node) -> None:
        key = wanted.type, wanted.varying, given.varying
        if key not in self._numbers:
            handler = Handler(Op.COPY, None, _described(wanted), (_described(given),))
            self._numbers[key] = self._number_of(handler)
        self.words.extend((self._numbers[key], source, target))

    def _add_block(self, block: Block) -> None:
        suspension = self._suspensions.get(block)
        self._starts[block] = len(self.words)
        if point := self.points.get(block):
            if suspension:
                self.words.extend((Control[suspension.name], len(self.words) + 2))
            self.words.extend((Control.POINT, *point))
        nodes = [node for node in block.nodes if node.op is not _PART]
        last_user = {arg: node for node in nodes for arg in node.args if arg.varying}
        for node in nodes:
            self._add_node(node)
            for arg in node.args:
                if last_user.get(arg) is node and arg not in self._lasting:
                    del last_user[arg]
                    self._free[arg.type].append(self.slots[arg])
        if suspension and not point:  # on a back edge, so the wave waits at the header
            self._add_edge(block, block.successors[0], Control[suspension.name])
        else:
            self._add_exit(block)

    def _add_node(self, node: Node) -> None:
        words, op, attr, parts = self.words, node.op, node.attr, self._parts.get(node, ())
        immediates: tuple[int, ...] = ()
        if op in _IRREGULAR:
            if op in REGISTER_ACCESSES:
                return self._add_register_access(node)
            if op in CONSTANTS:
                bits = constant_bits(node)
                number = self._number_of(_CONSTANT)
                return words.extend((number, bits & _DWORD, bits >> 32, self._define(node)))
            attr, site = _split_attribute(node)
            immediates = (site & _DWORD,)
        # A flat tuple is several times quicker to make than the handler that it stands for.
        key = op, attr, node.type, node.varying, *map(_shape, node.args), *map(_piece, parts)
        if key not in self._numbers:
            pieces = tuple(Operand(part.type, part.varying, part.position) for part in parts)
            handler = Handler(op, attr, _described(node), tuple(map(_described, node.args)), pieces)
            self._numbers[key] = self._number_of(handler)
        words.extend((self._numbers[key], *immediates, *map(self.slots.__getitem__, node.args)))
        if node.type is not VOID:
            words.append(self._define(node))
        return words.extend(map(self._define, parts)) if parts else None

    def _add_register_access(self, node: Node) -> None:
        if node.register not in self.registers:
            self.registers[node.register] = self._allocate(node), node
        register, _ = self.registers[node.register]
        if node.op is Op.GET:
            self._copy(register, node, self._define(node), node)
        else:
            self._copy(self.slots[node.operand], node.operand, register, node)

    def _add_exit(self, block: Block) -> None:
        words, successors = self.words, block.successors
        slot = self.slots[block.condition] if block.condition else 0
        if block.exit is Exit.END:
            words.append(Control.END)
        elif block.exit in (Exit.TRAP, Exit.BAD_JUMP):
            words.extend((Control.FAULT, FaultKind[block.exit.name].value, block.pc, slot))
        elif not block.condition:
            if successors[0].index != block.index + 1:
                self._add_edge(block, successors[0])
            else:
                self._feed_phis(block, successors[0])
        elif block.exit is Exit.BRANCH:
            words.extend((Control.UNLESS, slot, 0))
            otherwise = len(words) - 1
            self._add_edge(block, successors[0])
            words[otherwise] = len(words)
            self._add_edge(block, successors[1])
        else:
            self._add_switch(block, block.condition)

    def _add_switch(self, block: Block, condition: Node) -> None:
        words, pairs = self.words, zip(block.cases, block.successors, strict=False)
        cases = sorted(pairs, key=lambda pair: pair[0])
        words.extend((Control.SWITCH, self.slots[condition], condition.type.bits // 8, len(cases)))
        places = {block.successors[-1]: len(words)}
        words.append(0)
        for case, successor in cases:
            words.extend((case & _DWORD, case >> 32, 0))
            places[successor] = len(words) - 1
        for successor, place in places.items():
            words[place] = len(words)
            self._add_edge(block, successor)

    def _add_edge(self, source: Block, target: Block, control: Control = Control.JUMP) -> None:
        self._feed_phis(source, target)
        self.words.extend((control, 0))
        self._targets[len(self.words) - 1] = target

    def _feed_phis(self, source: Block, target: Block) -> None:
        """Sets all the phis at once: one that feeds another is first copied aside."""
        if not target.phis:
            return
        position = target.predecessors.index(source)
        moves = {phi: phi.args[position] for phi in target.phis if phi.args[position] is not phi}
        aside = {arg: self._allocate(arg) for arg in moves.values() if arg in moves}
        for arg, slot in aside.items():
            self._copy(self.slots[arg], arg, slot, arg)
        for phi, arg in moves.items():
            self._copy(aside.get(arg) or self.slots[arg], arg, self.slots[phi], phi)
