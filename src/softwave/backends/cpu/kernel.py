"""A kernel as one function that runs a workgroup: a scheduler, and the coroutine of its waves."""

from __future__ import annotations

from typing import NamedTuple

from softwave.backends.cpu.coroutines import Frame, insert_suspension_points
from softwave.backends.cpu.effects import operands_of
from softwave.backends.cpu.host import Host
from softwave.backends.cpu.masks import MaskEmitter
from softwave.backends.cpu.pipeline import choose_widths, lower_with_regions
from softwave.backends.cpu.scheduler import WaveScheduler
from softwave.backends.cpu.wave_writer import ALIGNED_STACK, WaveWriter, operands_at
from softwave.backends.cpu.waves import (
    FRAME,
    GROUP,
    WAVE_NUMBER,
    KernelTraits,
)
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.compiler import SIMPLIFIED
from softwave.backends.llvm.module import LlvmModule
from softwave.backends.llvm.values import I32, I64, NO_VALUE, LlvmValue
from softwave.backends.llvm.writer import is_debug_build
from softwave.ir.analyses.schedule import schedule
from softwave.ir.attributes import Fence
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import Op
from softwave.targets import Gpu

ENTRY = "run_group"
_MOST_OPTIMISED_NODES = 20_000
_MANY_WIDE_PROBES = 500  # optimising around them takes minutes, and the calls take the time anyway


class KernelModule(NamedTuple):
    text: str
    frame_bytes: int
    may_spin: bool
    is_worth_optimising: bool  # for LLVM's code generator


def kernel_traits(function: Function, gpu: Gpu, host: Host, gathers: bool) -> KernelTraits:
    has_release = any(x.op is Op.FENCE and x.fence is Fence.RELEASE for x in function.nodes())
    return KernelTraits(host, function.wave_size, gpu.max_lds_bytes, has_release, gathers)


class _CoroutineEmitter(MaskEmitter):
    """Keeps the values that are live across suspension points in the wave's frame."""

    block: Block  # that is being written

    def __init__(self, traits: KernelTraits, frame: Frame, width: int) -> None:
        super().__init__(LlvmModule(f"nounwind {traits.host.function_attributes}"), traits, width)
        self._frame = frame

    def slot(self, owner: Node | int) -> LlvmValue:
        return self.offset(FRAME, self._frame.slots[owner])

    def bind(self, node: Node, value: LlvmValue) -> None:
        super().bind(node, value)
        if node in self._frame.slots:
            self.save(node, self.stored_form(node))

    def fetch(self, node: Node) -> LlvmValue:
        if not self._frame.must_reload(node, self.block):
            return super().fetch(node)
        self.available[node] = self.restore(node, node)
        return self.available[node]


class KernelWriter(WaveWriter):
    """Writes `ENTRY`, which takes a `struct group` and returns an `Outcome`."""

    out: _CoroutineEmitter
    name = ENTRY

    def __init__(self, function: Function, scheduler: WaveScheduler, traits: KernelTraits) -> None:
        placed = schedule(function, operands_at(function.wave_size), barriers_spill=True)
        self._scheduler = scheduler
        self.frame = Frame(function, scheduler.points, placed, operands_of)
        out = _CoroutineEmitter(traits, self.frame, function.wave_size)
        super().__init__(out, function, placed)

    def write(self) -> None:
        out = self.out
        out.start("entry")
        self.write_prologue()
        self._scheduler.write_loop(out, self.frame.size, self.label_of)
        self.write_blocks()
        for point in self._scheduler.points:
            out.start(self.target_of(point))
            self._scheduler.suspend(out, point, self.label_of(point))
        out.module.define(
            ENTRY,
            I32,
            [GROUP],
            out.body,
            attributes=f"{ALIGNED_STACK} {SIMPLIFIED if out.width == 1 else ''}",
        )

    def target_of(self, block: Block) -> str:
        """Sends branches to a suspension point to the code that suspends. Its own label resumes."""
        return f"suspend{block.index}" if block in self._scheduler.points else self.label_of(block)

    def write_block(self, block: Block) -> None:
        self.out.block = block
        super().write_block(block)

    def leave(self, block: Block) -> None:
        out = self.out
        if block.exit is Exit.BARRIER:
            out.jump(self.target_of(block.successors[0]))
        elif block.exit is Exit.END:
            self._scheduler.end_wave(out)
        else:
            kind = FaultKind.TRAP if block.exit is Exit.TRAP else FaultKind.BAD_JUMP
            address = out.operand(block.condition) if block.condition else I64.constant(0)
            site = I32.constant(kind.value), I32.constant(block.pc), WAVE_NUMBER, I32.constant(0)
            arguments = GROUP, *site, address
            out.module.declare("sw_fault", NO_VALUE, arguments, "noreturn cold")
            out.call(NO_VALUE, "sw_fault", *arguments)
            out.do("unreachable")


def _is_worth_optimising(nodes: list[Node]) -> bool:
    wide_probes = sum(node.op is Op.PROBE and node.probe.whole_rows for node in nodes)
    is_large = len(nodes) > _MOST_OPTIMISED_NODES or wide_probes > _MANY_WIDE_PROBES
    return not (is_large or is_debug_build(nodes))


def write_kernel(function: Function, gpu: Gpu, host: Host, shuffles: bool = False) -> KernelModule:
    """Lowers a lifted kernel, and writes it for the optimised tier."""
    is_worth_optimising = _is_worth_optimising(list(function.nodes()))
    traits = kernel_traits(function, gpu, host, gathers=is_worth_optimising)
    if is_worth_optimising and not function.is_observed:
        choose_widths(function, host)
    lower_with_regions(function, gpu.max_lds_bytes)
    scheduler = WaveScheduler(function, insert_suspension_points(function), shuffles)
    writer = KernelWriter(function, scheduler, traits)
    writer.write()
    return KernelModule(
        str(writer.out.module), writer.frame.size, scheduler.may_spin, is_worth_optimising
    )
