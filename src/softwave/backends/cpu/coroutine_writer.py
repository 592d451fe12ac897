"""Writes the blocks of a wave's coroutine, for the whole of a kernel or for a piece of it."""

from __future__ import annotations

from abc import abstractmethod

from softwave.backends.cpu.coroutines import Frame
from softwave.backends.cpu.masks import MaskEmitter
from softwave.backends.cpu.wave_writer import WaveWriter
from softwave.backends.cpu.waves import (
    FRAME,
    GROUP,
    WAVE_NUMBER,
    KernelTraits,
)
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.module import LlvmModule
from softwave.backends.llvm.values import I32, I64, NO_VALUE, LlvmValue
from softwave.ir.graph import Block, Exit, Node


class CoroutineEmitter(MaskEmitter):
    """Keeps the values that are live across suspension points in the wave's frame."""

    block: Block  # that is being written

    def __init__(self, traits: KernelTraits, frame: Frame, width: int) -> None:
        super().__init__(LlvmModule(f"nounwind {traits.host.function_attributes}"), traits, width)
        self.frame, self.frame_bytes = frame, frame.size

    def slot(self, owner: Node | int) -> LlvmValue:
        return self.offset(FRAME, self.frame.slots[owner])

    def bind(self, node: Node, value: LlvmValue) -> None:
        super().bind(node, value)
        if node in self.frame.slots:
            self.save(node, self.stored_form(node))

    def fetch(self, node: Node) -> LlvmValue:
        if not self.frame.must_reload(node, self.block):
            return super().fetch(node)
        self.available[node] = self.restore(node, node)
        return self.available[node]


class CoroutineWriter(WaveWriter):
    out: CoroutineEmitter

    @abstractmethod
    def end_wave(self) -> None: ...

    def write_block(self, block: Block) -> None:
        self.out.block = block
        super().write_block(block)

    def leave(self, block: Block) -> None:
        out = self.out
        if block.exit is Exit.BARRIER:
            out.jump(self.target_of(block.successors[0]))
        elif block.exit is Exit.END:
            self.end_wave()
        else:
            kind = FaultKind.TRAP if block.exit is Exit.TRAP else FaultKind.BAD_JUMP
            address = out.operand(block.condition) if block.condition else I64.constant(0)
            site = I32.constant(kind.value), I32.constant(block.pc), WAVE_NUMBER, I32.constant(0)
            arguments = GROUP, *site, address
            out.module.declare("sw_fault", NO_VALUE, arguments, "noreturn cold")
            out.call(NO_VALUE, "sw_fault", *arguments)
            out.do("unreachable")
