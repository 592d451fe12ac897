"""A kernel as a CUDA kernel. Every thread runs the scalar code, so no branch divides a warp."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

from softwave.backends.cuda import ordering
from softwave.backends.cuda.accesses import AccessWriter
from softwave.backends.cuda.parameters import TRAILER, TRAILER_FIELDS, WARP, Report, trailer_offset
from softwave.backends.cuda.threads import ThreadEmitter, lower_operation
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.module import Module
from softwave.backends.llvm.writer import BlockWriter
from softwave.lift.ir.access import Fence
from softwave.lift.ir.graph import ACCESSES, Block, Exit, Function, Node
from softwave.lift.ir.inputs import GROUP_ID, IMAGE, LAUNCH, WAVE
from softwave.lift.passes.rebuild import rebuild
from softwave.lift.passes.schedule import schedule
from softwave.lift.registers import is_vector, register_type
from softwave.lift.variant import BLOCK_OFFSET, GRID_OFFSET

if TYPE_CHECKING:
    from softwave.codeobject.kernel import Kernel
    from softwave.lift.variant import Variant

ENTRY = "kernel"
_LAUNCH = "ptr %launch"
_NANOSECONDS_PER_CYCLE = 0.4


class WarpEmitter(ThreadEmitter):
    """Knows the launch."""

    launch_bytes: int
    scratch_bytes: int
    static_lds_bytes: int
    exposes_launch: bool  # its address is used, and that is no global address
    faults: list[tuple[str, ...]]

    def launch_word(self, type_text: str, offset: int) -> str:
        return self.load(type_text, self.offset(_LAUNCH, offset), min(offset & -offset or 8, 8))

    def trailer(self, name: str) -> str:
        type_text, offset = TRAILER_FIELDS[name]
        return self.launch_word(type_text, trailer_offset(self.launch_bytes) + offset)

    def group_id(self, axis: str) -> str:
        own = self.special(f"ctaid.{axis}")
        return own if axis == "x" else self.binary("add", own, self.trailer(f"first_{axis}"))

    def leaf(self, node: Node) -> str:
        if node.op == "launch_word":
            return self.launch_word(node.type.name, node.attr)
        if node.op != "input":
            return super().leaf(node)
        if node.attr is LAUNCH:
            return self.cast("ptrtoint", _LAUNCH, "i64")
        if node.attr is WAVE:
            return self.binary("lshr", self.special("tid.x"), 5)
        if node.attr is IMAGE:
            return self.trailer("image")
        return self.group_id("xyz"[GROUP_ID.index(node.attr)])

    def report(self, field: str, value: str) -> None:
        record = self.cast("inttoptr", self.trailer("report"), "ptr addrspace(1)")
        self.store(value, self.offset(record, getattr(Report, field).offset), 4, "volatile ")

    def note_fault(self, kind: FaultKind, pc: int, address: str) -> None:
        """The branch to the label `fault` must follow."""
        self.faults.append((self.label, f"i32 {kind.value}", f"i32 {pc}", address))

    def fault_if(self, condition: str, kind: FaultKind, access: Node, address: str) -> None:
        sound = self.fresh("sound")
        self.note_fault(kind, access.attr.pc, address)
        self.branch(self.binary("xor", condition, 1), sound, "fault", likely=True)
        self.start(sound)

    def assembly(self, text: str) -> None:
        self.do(f'call void asm sideeffect "{text}", "~{{memory}}"() convergent')


class _KernelWriter(BlockWriter):
    out: WarpEmitter

    def __init__(self, function: Function, kernel: Kernel, variant: Variant, scratch_bytes: int):
        rebuild(function, lower_operation)
        out = WarpEmitter(
            Module("nounwind convergent"), function.wave_size // WARP, function.wave_size
        )
        out.launch_bytes, out.scratch_bytes = variant.facts.size, scratch_bytes
        out.static_lds_bytes, out.faults = kernel.descriptor.lds_bytes, []
        out.exposes_launch = any(node.attr is LAUNCH for node in function.nodes())
        super().__init__(out, function, schedule(function))
        self.variant = variant
        workitems = prod(variant.block) if variant.block else kernel.max_workgroup_size
        self.threads = -(-workitems // function.wave_size) * WARP
        self.warp_barriers = ordering.needing_warp_barrier(function)
        self.volatile = ordering.volatile_loads(function)
        self.redundant = ordering.redundant_fences(function)

    def write(self) -> str:
        out = self.out
        self._write_prologue()
        self.write_blocks()
        if out.faults:
            self._write_fault_report()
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
        out.do("%scratch_generic = ptrtoint ptr %scratch to i64")
        local = out.cast("addrspacecast", "ptr %scratch", "ptr addrspace(5)")
        out.do(f"%scratch_local = ptrtoint {local} to i64")
        out.do("%lds_shared = ptrtoint ptr addrspace(3) @lds to i32")
        out.do("%lds_generic = ptrtoint ptr addrspacecast (ptr addrspace(3) @lds to ptr) to i64")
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

    def _write_fault_report(self) -> None:
        """The thread exits. A real trap would end every use of the card in this process."""
        out = self.out
        out.start("fault")
        labels, *columns = zip(*out.faults, strict=True)
        kind, pc, address = (out.phi(*zip(column, labels, strict=True)) for column in columns)
        thread = out.special("tid.x")
        wave = out.binary("mul", out.binary("and", thread, -WARP), out.width)
        out.module.definitions["claim"] = "@claim = internal addrspace(1) global i32 0"
        claimed = out.emit("i32", "atomicrmw xchg ptr addrspace(1) @claim, i32 1 monotonic")
        out.branch(out.test("eq", claimed, 0), "first_fault", "end")
        out.start("first_fault")
        out.report("workitem", out.binary("or", wave, out.binary("and", thread, WARP - 1)))
        for axis in "xyz":
            out.report(axis, out.group_id(axis))
        out.report("kernel", out.trailer("number"))
        out.report("address", address)
        out.report("pc", pc)
        out.assembly("fence.acq_rel.sys;")
        out.report("kind", kind)
        out.do("br label %end")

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
            out.note_fault(
                kind, block.pc, out.operand(block.condition) if block.condition else "i64 0"
            )
            out.do("br label %fault")

    def effect(self, node: Node) -> None:
        out = self.out
        if node in self.warp_barriers:
            out.assembly("bar.warp.sync -1;")
        if node.op in ACCESSES:
            AccessWriter(out, node, node in self.volatile).write()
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


def write_kernel(function: Function, kernel: Kernel, variant: Variant, scratch_bytes: int) -> str:
    return _KernelWriter(function, kernel, variant, scratch_bytes).write()
