"""A kernel as a CUDA kernel. Every thread runs the scalar code, so no branch divides a warp."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

from softwave.backends.cuda import ordering
from softwave.backends.cuda.accesses import AccessWriter, accesses_to_call
from softwave.backends.cuda.parameters import TRAILER, WARP, trailer_offset
from softwave.backends.cuda.threads import drop_needless_quieting, lower_operation
from softwave.backends.cuda.unrolling import unroll_divergent_loops
from softwave.backends.cuda.warps import WarpEmitter
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.module import Module
from softwave.backends.llvm.writer import BlockWriter
from softwave.ir.access import Fence
from softwave.ir.graph import ACCESSES, Block, Exit, Function, Node
from softwave.ir.inputs import LAUNCH
from softwave.ir.passes.divergence import tighten_loops
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.passes.schedule import schedule
from softwave.lift.registers import is_vector, register_type
from softwave.lift.variant import BLOCK_OFFSET, GRID_OFFSET

if TYPE_CHECKING:
    from softwave.codeobject.kernel import Kernel
    from softwave.lift.variant import Variant

ENTRY = "kernel"
_NANOSECONDS_PER_CYCLE = 0.4


class _KernelWriter(BlockWriter):
    out: WarpEmitter

    def __init__(
        self, function: Function, kernel: Kernel, variant: Variant, scratch_bytes: int, guards: int
    ):
        tighten_loops(function)
        unroll_divergent_loops(function)
        drop_needless_quieting(function)
        rebuild(function, lower_operation)
        out = WarpEmitter(
            Module("nounwind convergent"), function.wave_size // WARP, function.wave_size
        )
        out.launch_bytes, out.scratch_bytes = variant.facts.size, scratch_bytes
        out.guards = guards
        out.static_lds_bytes, out.faults = kernel.descriptor.lds_bytes, []
        out.exposes_launch = any(node.attr is LAUNCH for node in function.nodes())
        super().__init__(out, function, schedule(function))
        self.variant = variant
        workitems = prod(variant.block) if variant.block else kernel.max_workgroup_size
        self.threads = -(-workitems // function.wave_size) * WARP
        self.warp_barriers = ordering.needing_warp_barrier(function)
        self.volatile = ordering.volatile_loads(function)
        self.called = accesses_to_call(out, function) if self.is_debug_build else set()
        self.redundant = ordering.redundant_fences(function)

    def write(self) -> str:
        out = self.out
        self._write_prologue()
        self.write_blocks()
        if out.faults:
            out.write_fault_report()
        size = trailer_offset(out.launch_bytes) + TRAILER.size
        parameter = f'ptr byval([{size} x i8]) align 16 "nvvm.grid_constant" %launch'
        bounds = f'"nvvm.maxntid"="{self.threads}"'
        out.module.define(ENTRY, f"ptx_kernel void @{ENTRY}({parameter})", out.lines, bounds)
        return str(out.module)

    def _write_prologue(self) -> None:
        out = self.out
        out.module.definitions["lds"] = "@lds = external addrspace(3) global [0 x i8], align 16"
        out.start("entry")
        out.do(f"%scratch = alloca [{out.scratch_bytes * out.width} x i8], align 16")
        out.find_segments()
        for register in {node.attr for node in self.function.nodes() if node.op in ("get", "set")}:
            type_text = out.type_text(register_type(register), is_vector(register))
            out.do(f"%register{register} = alloca {type_text}, align 8")
            out.store(f"{type_text} zeroinitializer", f"ptr %register{register}", 8)

        # After a fault of the card, this is all that tells which kernel it was.
        position = out.special("tid.x")
        for axis in "xyz":
            position = out.binary("or", position, out.special(f"ctaid.{axis}"))
        out.branch(out.test("ne", position, 0), "begin", "announce", likely=True)
        out.start("announce")
        out.report("running", out.trailer("number"))
        out.do("br label %begin")
        out.start("begin")
        exists = "i1 true" if self.variant.block else self._wave_exists()
        out.branch(exists, self.label_of(self.function.blocks[0]), "end")
        out.start("end")
        out.do("ret void")

    def _wave_exists(self) -> str:
        """A partial workgroup has fewer waves."""
        out, workitems = self.out, "i32 1"
        for index, axis in enumerate("xyz"):
            full = out.cast("zext", out.launch_word("i16", BLOCK_OFFSET + 2 * index), "i32")
            before = out.binary("mul", out.group_id(axis), full)
            left = out.binary("sub", out.launch_word("i32", GRID_OFFSET + 4 * index), before)
            workitems = out.binary("mul", out.intrinsic("umin", full, left), workitems)
        first = out.binary("mul", out.binary("and", out.special("tid.x"), -WARP), out.width)
        return out.test("ult", first, workitems)

    def leave(self, block: Block) -> None:
        out = self.out
        if block.exit is Exit.BARRIER:
            out.assembly("bar.sync 0;")
            self.feed_phis(block)
            out.do(f"br label %{self.label_of(block.successors[0])}")
        elif block.exit is Exit.END:
            out.do("ret void")
        else:
            kind = FaultKind.TRAP if block.exit is Exit.TRAP else FaultKind.BAD_JUMP
            address = out.operand(block.condition) if block.condition else "i64 0"
            out.note_fault(kind, f"i32 {block.pc}", address)
            out.do("br label %fault")

    def effect(self, node: Node) -> None:
        out = self.out
        if node in self.warp_barriers:
            out.assembly("bar.warp.sync -1;")
        if node.op in ACCESSES:
            AccessWriter(out, node, node in self.volatile, node in self.called).write()
        elif node.op == "fence" and node not in self.redundant:
            # A wave's fence covers all its lanes, and does not say who is meant to see it.
            scope = "cta" if node.attr is Fence.GROUP_ACQUIRE else "sys"
            out.assembly(f"bar.warp.sync -1; fence.sc.{scope}; bar.warp.sync -1;")
        elif node.op == "sleep":
            out.assembly(
                f"nanosleep.u32 {int(node.attr * _NANOSECONDS_PER_CYCLE)}; bar.warp.sync -1;"
            )
        elif node.op == "clock":
            # The first thread's, so that branches on it keep the warp together.
            out.bind(node, out.from_thread(out.special("globaltimer", "i64"), "i32 0"))
        elif node.op == "get":
            type_text = out.type_text(node.type, node.varying)
            out.bind(node, out.load(type_text, f"ptr %register{node.attr}", 8))
        elif node.op == "set":
            value = (out.wide if is_vector(node.attr) else out.operand)(node.args[0])
            out.store(value, f"ptr %register{node.attr}", 8)


def write_kernel(
    function: Function, kernel: Kernel, variant: Variant, scratch_bytes: int, guards: int
) -> str:
    return _KernelWriter(function, kernel, variant, scratch_bytes, guards).write()
