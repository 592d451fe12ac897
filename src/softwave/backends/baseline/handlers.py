"""Writes the handlers of an interpreter that is made for one kernel's bytecode.

A handler is the usual code for a stand-in node, whose operands and results lie in the frame.
"""

from __future__ import annotations

from abc import abstractmethod

from softwave.backends.baseline.bytecode import WITH_NUMBER, Handler, Operand
from softwave.backends.llvm.emitter import CONSTANTS, LEAVES, Emitter, parts_by_whole
from softwave.backends.llvm.values import I32, I64, LlvmType, LlvmValue, scalar_type
from softwave.ir.graph import Attribute, Block, Function, Node
from softwave.ir.launch import LaunchFacts
from softwave.ir.ops import EFFECTS, Op
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.ir.types import VOID


def _stand_in(op: Op, result: Operand, attr: Attribute = None, *args: Node) -> Node:
    return Node(op, result.type, args, attr, result.varying, 0)


class HandlerWriter(Emitter):
    _operation: LlvmValue  # the address of the current one
    _bytes_read: int  # of it
    _number: LlvmValue  # its immediate

    @abstractmethod
    def save(self, owner: Node, value: LlvmValue) -> None:
        """Stores to the slot that the operation's next word names."""

    @abstractmethod
    def restore(self, owner: Node, like: Node) -> LlvmValue:
        """Loads from the slot that the operation's next word names."""

    @abstractmethod
    def _effect(self, node: Node) -> None: ...

    @abstractmethod
    def _launch_block(self) -> LlvmValue: ...

    def _begin(self, label: str) -> None:
        """Starts the code of an operation, whose first word has been read."""
        self.start(label)
        self.available, self._bytes_read = {}, 4

    def _read(self, type: LlvmType) -> LlvmValue:
        word = self.offset(self._operation, self._bytes_read)
        self._bytes_read += type.bits // 8
        return self.load(type, word, 4)

    def _write_handler(self, label: str, handler: Handler) -> LlvmValue:
        """Returns the address of the next operation."""
        self._begin(label)
        if handler.op in WITH_NUMBER:
            self._number = self._read(I32)
        args = [_stand_in(Op.PARAM, each) for each in handler.args]
        self.values = {arg: self.restore(arg, arg) for arg in args}
        node = _stand_in(handler.op, handler.result, handler.attr, *args)
        self._handle(node, [_stand_in(Op.PART, x, x.position, node) for x in handler.parts])
        return self.offset(self._operation, self._bytes_read)

    def _handle(self, node: Node, parts: list[Node]) -> None:
        self.parts = {node: parts}
        if node.op is Op.CONST:
            self.bind(node, self._read(I64))
        elif node.op is Op.COPY:
            self.bind(node, self.operand_like(node, node.operand))
        elif node.op is Op.LAUNCH_WORD:
            word = self.offset(self._launch_block(), self._number)
            self.bind(node, self.load(scalar_type(node.type), word))
        elif node.op in EFFECTS:
            self._effect(node)
        else:
            self._compute_lowered(node)
        for result in parts if node.type is VOID else [node, *parts]:
            self.save(result, self.values[result])

    def _compute_lowered(self, node: Node) -> None:
        """Lowers a pure operation here, once, and not in each place where the kernel has it."""
        block = Block(0)
        builder = SimplifyingBuilder(Function(self.wave_size, LaunchFacts(), ""), block)
        lowered = self.lowering(builder, node)
        self.parts.update(parts_by_whole(block.nodes))
        if any(node in each.args for each in block.nodes):
            block.nodes.insert(0, node)  # a lowering may only correct its result
        for each in [node] if lowered is node else block.nodes:
            if each.op in LEAVES - CONSTANTS:
                self.bind(each, self.leaf(each))
            self.compute(each)
        if lowered is not node:
            self.bind(node, self.operand_like(node, lowered))
