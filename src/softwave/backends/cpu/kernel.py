"""A kernel as one function that runs a workgroup: a scheduler, and the coroutine of its waves."""

from __future__ import annotations

from typing import NamedTuple

from softwave.backends.cpu.coroutines import Frame, insert_suspension_points
from softwave.backends.cpu.effects import operands_of, write_effect
from softwave.backends.cpu.host import Host
from softwave.backends.cpu.lane_loop_code import write_lane_loop
from softwave.backends.cpu.lowering import lower
from softwave.backends.cpu.masks import MaskEmitter
from softwave.backends.cpu.native_library import GroupOutcome
from softwave.backends.cpu.scheduler import WaveScheduler
from softwave.backends.cpu.waves import (
    FRAME,
    GROUP,
    WAVE_NUMBER,
    KernelTraits,
    keeps_running,
)
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.module import LlvmModule
from softwave.backends.llvm.values import I32, I64, NO_VALUE, LlvmValue
from softwave.backends.llvm.writer import BlockWriter, is_debug_build
from softwave.ir.analyses.schedule import schedule
from softwave.ir.attributes import Fence
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import Op
from softwave.targets import Gpu

ENTRY = "run_group"
_ALIGNED_STACK = "alignstack(64)"  # or LLVM lets spilled vectors straddle cache lines
_HEAVIEST_BLOCK = 1000  # in LLVM instructions
_MOST_NODES_WITH_GATHERS = 3000  # they are long, and a large kernel's translation is slow enough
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

    def __init__(self, traits: KernelTraits, frame: Frame) -> None:
        super().__init__(LlvmModule(f"nounwind {traits.host.function_attributes}"), traits)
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


class KernelWriter(BlockWriter):
    """Writes `ENTRY`, which takes a `struct group` and returns an `Outcome`."""

    out: _CoroutineEmitter

    def __init__(
        self,
        function: Function,
        placed: dict[Block, list[Node]],
        scheduler: WaveScheduler,
        traits: KernelTraits,
    ) -> None:
        self._scheduler = scheduler
        self.frame = Frame(function, scheduler.points, placed, operands_of)
        super().__init__(_CoroutineEmitter(traits, self.frame), function, placed)

    def write(self, frame_bytes: int) -> None:
        out = self.out
        self._scheduler.write_loop(out, frame_bytes, self.label_of)
        self.write_blocks()
        for point in self._scheduler.points:
            out.start(self.target_of(point))
            self._scheduler.suspend(out, point, self.label_of(point))
        out.module.define(ENTRY, I32, [GROUP], out.body, attributes=_ALIGNED_STACK)

    def target_of(self, block: Block) -> str:
        """Sends branches to a suspension point to the code that suspends. Its own label resumes."""
        return f"suspend{block.index}" if block in self._scheduler.points else self.label_of(block)

    def write_block(self, block: Block) -> None:
        self.out.block = block
        super().write_block(block)

    def write_node(self, node: Node) -> None:
        """Writes a node, and ends a long basic block: LLVM's time grows with its length squared."""
        super().write_node(node)
        if self.out.body.block_weight > _HEAVIEST_BLOCK:
            self._stop_if_asked()  # a branch that LLVM cannot remove

    def effect(self, node: Node) -> None:
        if node.op is Op.LOOP:
            self.out.continue_if(write_lane_loop(self.out, node), GroupOutcome.STOPPED.name)
        else:
            write_effect(self.out, node)

    def write_exit(self, block: Block) -> None:
        if any(successor.index <= block.index for successor in block.successors):
            self._stop_if_asked()
        super().write_exit(block)

    def _stop_if_asked(self) -> None:
        out = self.out
        out.continue_if(keeps_running(out, out.field("stop")), GroupOutcome.STOPPED.name)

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
    lower(function, gpu.max_lds_bytes)
    scheduler = WaveScheduler(function, insert_suspension_points(function), shuffles)
    placed = schedule(function, operands_of, barriers_spill=True)
    hot = [node for block, nodes in placed.items() if not block.is_cold for node in nodes]
    gathers = len(hot) < _MOST_NODES_WITH_GATHERS
    writer = KernelWriter(function, placed, scheduler, kernel_traits(function, gpu, host, gathers))
    writer.write(writer.frame.size)
    return KernelModule(
        str(writer.out.module),
        writer.frame.size,
        scheduler.may_spin,
        _is_worth_optimising(writer.nodes),
    )
