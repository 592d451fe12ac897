"""A kernel as a CUDA kernel. Every thread runs the scalar code, so no branch divides a warp."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

from softwave.arithmetic import ceil_div
from softwave.backends.cuda import ordering
from softwave.backends.cuda.accesses import ThreadAccess, accesses_to_outline
from softwave.backends.cuda.lowering import lower
from softwave.backends.cuda.parameters import TRAILER, WARP, trailer_offset
from softwave.backends.cuda.warps import (
    END,
    FAULT,
    LAUNCH_BLOCK,
    SCRATCH,
    MemoryLayout,
    WarpEmitter,
)
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.module import LIKELY, LlvmModule
from softwave.backends.llvm.values import I16, I32, I64, NO_VALUE, TRUE, LlvmValue
from softwave.backends.llvm.writer import BlockWriter, is_debug_build
from softwave.ir.analyses.schedule import schedule
from softwave.ir.attributes import Fence
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.inputs import LAUNCH
from softwave.ir.ops import ACCESSES, Op
from softwave.lift.variant import BLOCK_OFFSET, GRID_OFFSET

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.lift.variant import Variant

_ENTRY = "kernel"
_NANOSECONDS_PER_CYCLE = 0.4
_WARP_BARRIER = "bar.warp.sync -1;"


class _CudaKernelWriter(BlockWriter):
    out: WarpEmitter

    def __init__(self, function: Function, layout: MemoryLayout) -> None:
        out = WarpEmitter(LlvmModule("nounwind convergent"), function.wave_size, layout)
        super().__init__(out, function, schedule(function))
        self._warp_barriers = ordering.needing_warp_barrier(function)
        self._volatile = ordering.volatile_loads(function)
        self._redundant = ordering.redundant_fences(function)
        self._outlined: set[Node] = set()
        if is_debug_build(self.nodes):
            self._outlined = accesses_to_outline(function, layout.scratch_bytes)
        self._registers: dict[int, LlvmValue] = {}  # where those that are kept in memory lie

    def write(self, most_workitems: int, has_partial_groups: bool) -> str:
        out = self.out
        self._write_prologue(has_partial_groups)
        self.write_blocks()
        out.write_fault_report()
        size = trailer_offset(out.layout.launch_bytes) + TRAILER.size
        parameter = f'ptr byval([{size} x i8]) align 16 "nvvm.grid_constant" {LAUNCH_BLOCK.name}'
        bounds = f'"nvvm.maxntid"="{ceil_div(most_workitems, out.wave_size) * WARP}"'
        out.module.define(
            _ENTRY, NO_VALUE, [parameter], out.body, prefix="ptx_kernel", attributes=bounds
        )
        return str(out.module)

    def _write_prologue(self, has_partial_groups: bool) -> None:
        out = self.out
        out.start("entry")
        out.assign(SCRATCH, f"alloca [{out.layout.scratch_bytes * out.width} x i8], align 16")
        out.find_segments()
        types = {x.register: out.type_of(x) for x in self.nodes if x.op in (Op.GET, Op.SET)}
        for register in sorted(types):
            self._registers[register] = out.alloca(types[register], 8)
            out.store(types[register].zero, self._registers[register], 8)

        # After a fault of the card, this is all that tells which kernel it was.
        position = out.special("tid.x")
        for axis in "xyz":
            position = out.binary("or", position, out.special(f"ctaid.{axis}"))
        out.branch(out.test("ne", position, 0), "begin", "announce", LIKELY)
        out.start("announce")
        out.report("running", out.trailer("number"))
        out.jump("begin")
        out.start("begin")
        exists = self._wave_exists() if has_partial_groups else TRUE
        out.branch(exists, self.label_of(self.function.blocks[0]), END)
        out.start(END)
        out.ret()

    def _wave_exists(self) -> LlvmValue:
        """Returns whether this warp has a wave to run: a partial workgroup has fewer."""
        out, workitems = self.out, I32.constant(1)
        for index, axis in enumerate("xyz"):
            full = out.cast("zext", out.launch_word(I16, BLOCK_OFFSET + 2 * index), I32)
            before = out.binary("mul", out.group_id(axis), full)
            left = out.binary("sub", out.launch_word(I32, GRID_OFFSET + 4 * index), before)
            workitems = out.binary("mul", out.intrinsic("umin", full, left), workitems)
        first = out.binary("mul", out.binary("and", out.special("tid.x"), -WARP), out.width)
        return out.test("ult", first, workitems)

    def leave(self, block: Block) -> None:
        out = self.out
        if block.exit is Exit.BARRIER:
            out.assembly("bar.sync 0;")
            self.feed_phis(block)
            out.jump(self.label_of(block.successors[0]))
        elif block.exit is Exit.END:
            out.ret()
        else:
            kind = FaultKind.TRAP if block.exit is Exit.TRAP else FaultKind.BAD_JUMP
            address = out.operand(block.condition) if block.condition else I64.constant(0)
            out.note_fault(kind, I32.constant(block.pc), address)
            out.jump(FAULT)

    def effect(self, node: Node) -> None:
        out = self.out
        if node in self._warp_barriers:
            out.assembly(_WARP_BARRIER)
        if node.op in ACCESSES:
            ThreadAccess(out, node, node in self._volatile).write(node in self._outlined)
        elif node.op is Op.FENCE and node not in self._redundant:
            # A wave's fence covers all its lanes, and does not say who is meant to see it.
            scope = "cta" if node.fence is Fence.GROUP_ACQUIRE else "sys"
            out.assembly(f"{_WARP_BARRIER} fence.sc.{scope}; {_WARP_BARRIER}")
        elif node.op is Op.SLEEP:
            nanoseconds = int(node.cycles * _NANOSECONDS_PER_CYCLE)
            out.assembly(f"nanosleep.u32 {nanoseconds}; {_WARP_BARRIER}")
        elif node.op is Op.CLOCK:
            # The first thread's, so that branches on it keep the warp converged.
            out.bind(node, out.from_thread(out.special("globaltimer", I64), I32.constant(0)))
        elif node.op is Op.GET:
            out.bind(node, out.load(out.type_of(node), self._registers[node.register], 8))
        elif node.op is Op.SET:
            out.store(out.operand_like(node, node.operand), self._registers[node.register], 8)


def write_kernel(
    function: Function, kernel: Kernel, variant: Variant, scratch_bytes: int, guards: int
) -> str:
    """Lowers a lifted kernel, and returns its LLVM module."""
    lower(function)
    exposes_launch = any(node.op is Op.INPUT and node.input is LAUNCH for node in function.nodes())
    layout = MemoryLayout(
        variant.facts.size, scratch_bytes, kernel.descriptor.lds_bytes, guards, exposes_launch
    )
    most_workitems = prod(variant.block) if variant.block else kernel.max_workgroup_size
    return _CudaKernelWriter(function, layout).write(most_workitems, variant.block is None)
