"""The baseline tiers' bytecode: a register machine's, whose registers are slots of a frame.

An operation is a row of dwords. Those that compute are written by handlers.py:

    handler, [immediate...], slot of each operand..., slot of each result...

A handler stands for all nodes with the same operation, types and (but for a site's number)
attribute. Those that direct the wave are `Control`. Each back end lays out its own frame.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from array import array
from enum import IntEnum, auto
from operator import attrgetter
from typing import NamedTuple

from softwave.backends.faults import FaultKind
from softwave.backends.llvm.emitter import CONSTANTS, constant_bits, parts_by_whole
from softwave.ir.graph import Attribute, Block, Exit, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.types import INT64, VOID, Type

WITH_NUMBER = ACCESSES | {Op.PROBE, Op.LAUNCH_WORD}  # their immediate is one dword
_IRREGULAR = WITH_NUMBER | CONSTANTS | {Op.GET, Op.SET}
_PART = Op.PART  # looking a member up is slow before Python 3.12
_DWORD = 0xFFFF_FFFF


class Control(IntEnum):
    """`enum control` of cpu/native/baseline.c. A target is the index of a word."""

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


class Assembler(ABC):
    """Turns scheduled blocks into words. A back end says which slot each value takes."""

    def __init__(self, placed: dict[Block, list[Node]]) -> None:
        """Leaves each block with the nodes that it runs, and each part after its whole."""
        self.words = array("I")
        self.handlers: list[Handler] = []
        self.slots: dict[Node, int] = {}
        self.registers: dict[int, tuple[int, Node]] = {}  # in memory: the slot, and an access
        self._numbers: dict[object, int] = {}  # of the handlers
        self._starts: dict[Block, int] = {}
        self._targets: dict[int, Block] = {}  # the words that are to hold a block's start
        self._parts = parts = dict(parts_by_whole(x for each in placed.values() for x in each))
        self._lasting: set[Node] = set()  # what outlasts the nodes of its block
        for block, nodes in placed.items():
            block.nodes = listed = []
            for node in nodes:
                if node.op is not _PART:
                    listed.append(node)
                    listed += parts.get(node, ())
            self._lasting |= {arg for node in listed for arg in node.args}.difference(listed)
            self._lasting.update(block.phis, *(phi.args for phi in block.phis))

    @abstractmethod
    def _allocate(self, like: Node) -> int:
        """Returns a slot that holds no live value."""

    @abstractmethod
    def _define(self, node: Node) -> int:
        """Gives a node its slot, and returns that."""

    @abstractmethod
    def _release(self, node: Node) -> None:
        """Hears of the last use of a value that does not outlast its block."""

    @abstractmethod
    def _add_block(self, block: Block) -> None: ...

    def _aside(self, like: Node) -> int:
        """Returns a slot other than 0 for a copy that one edge makes."""
        return self._allocate(like)

    def _assemble(self, blocks: list[Block]) -> None:
        for block in blocks:
            self._starts[block] = len(self.words)
            self._add_block(block)
        for index, block in self._targets.items():
            self.words[index] = self._starts[block]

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

    def _add_nodes(self, block: Block) -> None:
        nodes = [node for node in block.nodes if node.op is not _PART]
        last_user = {arg: node for node in nodes for arg in node.args}
        for node in nodes:
            self._add_node(node)
            for arg in node.args:
                if last_user.get(arg) is node and arg not in self._lasting:
                    del last_user[arg]
                    self._release(arg)

    def _add_node(self, node: Node) -> None:
        words, op, attr, parts = self.words, node.op, node.attr, self._parts.get(node, ())
        immediates: tuple[int, ...] = ()
        if op in _IRREGULAR:
            if op in (Op.GET, Op.SET):
                return self._add_register_access(node)
            if op in CONSTANTS:
                return self._add_constant(node, constant_bits(node))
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

    def _add_constant(self, node: Node, bits: int) -> None:
        self.words.extend(
            (self._number_of(_CONSTANT), bits & _DWORD, bits >> 32, self._define(node))
        )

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
        aside = {arg: self._aside(arg) for arg in moves.values() if arg in moves}
        for arg, slot in aside.items():
            self._copy(self.slots[arg], arg, slot, arg)
        for phi, arg in moves.items():
            self._copy(aside.get(arg) or self.slots[arg], arg, self.slots[phi], phi)
