"""The baseline tier: bytecode for each basic block, and an interpreter made for that kernel.

LLVM is slow over wide vectors, and here it compiles each kind of operation only once, however long
the kernel is. Branches and suspension points are compiled as in the optimised tier; each basic
block then calls the interpreter, a loop around a switch, which returns the block's condition.

The bytecode is a register machine's, and its registers are slots of the wave's frame. An operation
is a row of dwords:

    handler, [immediate...], slot of each operand..., slot of each result...

A `_Handler` is all that the operation's code depends on: the IR's operation, its types and most of
its attribute. A value that is used only within its block gives up its slot after its last use.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from softwave.backends.cpu.coroutines import (
    REGISTER_ACCESSES,
    SlotAllocator,
    insert_suspension_points,
)
from softwave.backends.cpu.effects import write_effect
from softwave.backends.cpu.host import Host
from softwave.backends.cpu.kernel import KernelModule, KernelWriter, kernel_traits
from softwave.backends.cpu.lowering import lower_operation
from softwave.backends.cpu.scheduler import WaveScheduler
from softwave.backends.cpu.waves import (
    FRAME,
    GROUP,
    WAVE_NUMBER,
    WAVE_SCRATCH,
    KernelTraits,
    WaveEmitter,
)
from softwave.backends.llvm.emitter import CONSTANTS, LEAVES, constant_bits, parts_by_whole
from softwave.backends.llvm.lowering import lower_operations
from softwave.backends.llvm.values import I32, I64, PTR, LlvmType, LlvmValue, scalar_type
from softwave.ir.analyses.schedule import schedule
from softwave.ir.graph import Attribute, Block, Function, Node
from softwave.ir.ops import ACCESSES, EFFECTS, Op
from softwave.ir.types import INT64, VOID, Type
from softwave.targets import Gpu

_INTERPRET = "interpret"
_CONTEXT = (GROUP, WAVE_NUMBER, FRAME, WAVE_SCRATCH)
_FIRST_OPERATION = PTR.local("first")
_WITH_NUMBER = ACCESSES | {Op.PROBE, Op.LAUNCH_WORD}  # their immediate is one dword


class _Operand(NamedTuple):
    type: Type
    varying: bool
    position: int = 0  # of a part


class _Handler(NamedTuple):
    op: Op | None  # None ends a block, and returns the operand if there is one
    result: _Operand = _Operand(VOID, False)
    attr: Attribute = None
    args: tuple[_Operand, ...] = ()
    parts: tuple[_Operand, ...] = ()


def _described(node: Node) -> _Operand:
    return _Operand(node.type, node.varying)


def _split_attribute(node: Node) -> tuple[Attribute, list[int]]:
    """Returns what the handler depends on, and the immediate in which its operations may differ."""
    if node.op in ACCESSES:
        return node.access._replace(pc=0, second=False), [node.access.pc]
    if node.op is Op.PROBE:
        return node.probe._replace(site=0), [node.probe.site]
    return (None, [node.position]) if node.op is Op.LAUNCH_WORD else (node.attr, [])


class _Bytecode:
    """Assembles the operations of a scheduled function."""

    def __init__(self, lanes: int, placed: dict[Block, list[Node]]) -> None:
        self.words: list[int] = []
        self.handlers: dict[_Handler, int] = {}
        self.starts: dict[Block, int] = {}  # as indices of words
        self.allocator = SlotAllocator(lanes)
        self._slots: dict[object, int] = {}
        self._free: dict[int, list[int]] = defaultdict(list)  # by size
        self._parts = parts = parts_by_whole(node for nodes in placed.values() for node in nodes)
        wholes = {block: [x for x in placed[block] if x.op is not Op.PART] for block in placed}
        home = {
            x: block for block in wholes for node in wholes[block] for x in (node, *parts[node])
        }
        self._lasting = {block.condition for block in wholes if block.condition}
        for block, nodes in wholes.items():
            self._lasting.update(each for phi in block.phis for each in (phi, *phi.args))
            self._lasting.update(x for node in nodes for x in node.args if home.get(x) is not block)
        for block, nodes in wholes.items():
            self._add_block(block, nodes)

    def _size(self, node: Node) -> int:
        return self.allocator.slot_bytes(node.type.bits, node.varying)

    def _slot(self, node: Node, owner: object = None, reuses: bool = False) -> int:
        """Returns the node's own slot, or else the owner's, which holds values like the node."""
        owner = node if owner is None else owner
        if owner not in self._slots:
            size = self._size(node)
            free = self._free[size]
            self._slots[owner] = free.pop() if reuses and free else self.allocator.allocate(size)
        return self._slots[owner]

    def _incoming(self, phi: Node) -> int:
        """Returns the slot that predecessors write: all of a block's phis must change at once."""
        return self._slot(phi, (phi, "incoming"))

    def _add(self, handler: _Handler, *words: int) -> None:
        self.words.append(self.handlers.setdefault(handler, len(self.handlers)))
        self.words += (word & 0xFFFF_FFFF for word in words)

    def _copy(self, source: int, given: Node, target: int, wanted: Node) -> None:
        self._add(_Handler(Op.COPY, _described(wanted), args=(_described(given),)), source, target)

    def _add_block(self, block: Block, nodes: list[Node]) -> None:
        self.starts[block] = len(self.words)
        for phi in block.phis:
            self._copy(self._incoming(phi), phi, self._slot(phi), phi)
        last_user = {arg: node for node in nodes for arg in node.args if arg not in self._lasting}
        for node in nodes:
            self._add_node(node)
            for arg in dict.fromkeys(node.args):
                if last_user.get(arg) is node:
                    self._free[self._size(arg)].append(self._slots[arg])
        for successor in block.successors:
            for phi in successor.phis:
                arg = successor.incoming(phi, block)
                self._copy(self._slot(arg), arg, self._incoming(phi), phi)
        tested = [block.condition] if block.condition else []
        self._add(_Handler(None, args=tuple(map(_described, tested))), *map(self._slot, tested))

    def _add_node(self, node: Node) -> None:
        parts, sources = self._parts[node], [self._slot(arg) for arg in node.args]
        results = parts if node.type is VOID or node.op is Op.SET else [node, *parts]
        targets = [self._slot(each, reuses=each not in self._lasting) for each in results]
        if node.op in REGISTER_ACCESSES:
            register = self._slot(node, node.register)
            if node.op is Op.GET:
                self._copy(register, node, targets[0], node)
            else:
                self._copy(sources[0], node.operand, register, node)
        elif node.op in CONSTANTS:
            bits = constant_bits(node)
            self._add(_Handler(Op.CONST, _Operand(INT64, False)), bits, bits >> 32, *targets)
        else:
            attr, immediate = _split_attribute(node)
            args = tuple(map(_described, node.args))
            pieces = tuple(_Operand(part.type, part.varying, part.position) for part in parts)
            handler = _Handler(node.op, _described(node), attr, args, pieces)
            self._add(handler, *immediate, *sources, *targets)


class _InterpreterEmitter(WaveEmitter):
    """Writes the function that runs operations, from a given one to the end of its block.

    A handler is the usual code for a stand-in node, whose operands and results lie in the frame.
    Each use of `slot` takes the operation's next word.
    """

    _operation: LlvmValue  # the address of the current one
    _bytes_read: int  # of it
    _number: LlvmValue  # its immediate

    def site_of(self, node: Node) -> LlvmValue:
        return self._number

    def slot(self, owner: Node | int) -> LlvmValue:
        return self.offset(FRAME, self._read(I32))

    def _read(self, type: LlvmType) -> LlvmValue:
        word = self.offset(self._operation, self._bytes_read)
        self._bytes_read += type.bits // 8
        return self.load(type, word, 4)

    def write(self, handlers: Sequence[_Handler]) -> None:
        self.start("entry")
        self.load_fields()
        self.jump("dispatch")
        self.start("dispatch")
        current = self.phi((_FIRST_OPERATION, "entry"))
        self._operation = current.value
        labels = {number: f"handler{number}" for number in range(len(handlers))}
        self.switch(self.load(I32, current.value, 4), labels[0], labels)
        for label, handler in zip(labels.values(), handlers, strict=True):
            self.start(label)
            self.available, self._bytes_read = {}, 4
            if handler.op in _WITH_NUMBER:
                self._number = self._read(I32)
            args = [_stand_in(Op.PARAM, each) for each in handler.args]
            self.values = {arg: self.restore(arg, arg) for arg in args}
            if handler.op is None:
                self.ret(self.cast("zext", self.operand(args[0]), I64) if args else I64.constant(0))
                continue
            node = _stand_in(handler.op, handler.result, handler.attr, *args)
            self._handle(node, [_stand_in(Op.PART, x, x.position, node) for x in handler.parts])
            current.add(self.offset(current.value, self._bytes_read), self.label)
            self.jump("dispatch")
        self.define_local(_INTERPRET, I64, [*_CONTEXT, _FIRST_OPERATION])

    def _handle(self, node: Node, parts: list[Node]) -> None:
        self.parts = {node: parts}
        if node.op is Op.CONST:
            self.bind(node, self._read(I64))
        elif node.op is Op.COPY:
            self.bind(node, self.operand_like(node, node.operand))
        elif node.op is Op.LAUNCH_WORD:
            word = self.offset(self.field("launch"), self._number)
            self.bind(node, self.load(scalar_type(node.type), word))
        elif node.op in LEAVES:
            self.bind(node, self.leaf(node))
        elif node.op in EFFECTS:
            write_effect(self, node)
        else:
            self.compute(node)
        for result in parts if node.type is VOID else [node, *parts]:
            self.save(result, self.values[result])


def _stand_in(op: Op, result: _Operand, attr: Attribute = None, *args: Node) -> Node:
    return Node(op, result.type, args, attr, result.varying, 0)


class _BaselineWriter(KernelWriter):
    """Writes only the control flow. The function's blocks are left empty."""

    def __init__(self, function: Function, scheduler: WaveScheduler, traits: KernelTraits) -> None:
        self.bytecode = _Bytecode(function.wave_size, schedule(function))
        placed: dict[Block, list[Node]] = {}
        for block in function.blocks:
            block.phis, block.nodes = [], []
            if block.condition:  # it is what the interpreter returns
                block.condition = function.new_node(Op.PARAM, block.condition.type, ())
            placed[block] = [block.condition] if block.condition else []
        super().__init__(function, placed, scheduler, traits)
        data = struct.pack(f"<{len(self.bytecode.words)}I", *self.bytecode.words)
        escaped = "\\" + data.hex("\\")
        definition = f'private constant [{len(data)} x i8] c"{escaped}", align 4'
        self._code = self.out.module.variable("bytecode", definition)
        _InterpreterEmitter(self.out.module, traits).write(list(self.bytecode.handlers))

    def write_exit(self, block: Block) -> None:
        out = self.out
        first = out.offset(self._code, 4 * self.bytecode.starts[block])
        result = out.call(I64, _INTERPRET, *_CONTEXT, first, convention="fastcc")
        if block.condition:
            out.bind(block.condition, out.cast("trunc", result, scalar_type(block.condition.type)))
        super().write_exit(block)


def write_baseline(function: Function, gpu: Gpu, host: Host, shuffles: bool) -> KernelModule:
    """Lowers a lifted kernel, and writes it for the baseline tier."""
    lower_operations(function, lower_operation)
    scheduler = WaveScheduler(function, insert_suspension_points(function), shuffles)
    writer = _BaselineWriter(function, scheduler, kernel_traits(function, gpu, host, gathers=False))
    frame_bytes = writer.bytecode.allocator.frame_bytes
    writer.write(frame_bytes)
    return KernelModule(str(writer.out.module), frame_bytes, scheduler.may_spin, False)
