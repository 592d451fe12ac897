"""A kernel as a CUDA kernel, by the plan that mapping.py makes of it."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from softwave.arithmetic import ceil_div
from softwave.backends.cuda import ordering
from softwave.backends.cuda.accesses import ThreadAccess, accesses_to_outline
from softwave.backends.cuda.alignment import find_alignments
from softwave.backends.cuda.lane_accesses import Strength
from softwave.backends.cuda.lowering import lower
from softwave.backends.cuda.mapping import Mapping, map_to_threads
from softwave.backends.cuda.pairs import PairEmitter
from softwave.backends.cuda.parameters import TRAILER, WARP, trailer_offset
from softwave.backends.cuda.register_arrays import find_indexed, write_indexed
from softwave.backends.cuda.registers import register_limit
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
from softwave.backends.llvm.values import FALSE, I16, I32, I64, NO_VALUE, TRUE, LlvmValue
from softwave.backends.llvm.writer import BlockWriter, is_debug_build
from softwave.ir.analyses.thread_facts import vote_of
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


class WrittenKernel(NamedTuple):
    text: str  # the LLVM module
    threads: int  # that run a wave
    hot_share: float  # of its code, that is not cold
    is_large_debug_build: bool


class _CudaKernelWriter(BlockWriter):
    out: WarpEmitter

    def __init__(self, function: Function, layout: MemoryLayout, mapping: Mapping) -> None:
        module = LlvmModule("nounwind convergent null_pointer_is_valid")
        if mapping.pair_barriers is None:
            out = WarpEmitter(module, mapping.width, mapping.width * WARP, layout)
        else:
            out = PairEmitter(module, layout, mapping.pair_barriers, mapping.faults_together)
        super().__init__(out, function, mapping.placed)
        self._mapping = mapping
        self._constants: dict[Node, bool] = {}  # of the block that is being written
        self._redundant = ordering.redundant_fences(function)
        self._alignments = find_alignments(function)
        self._indexed = find_indexed(mapping.placed)
        self.outlined = accesses_to_outline(self.nodes, layout.scratch_bytes)
        self._registers: dict[int, LlvmValue] = {}  # where those that are kept in memory lie

    def write(self, most_waves: int, has_partial_groups: bool) -> str:
        out = self.out
        self._write_prologue(has_partial_groups)
        self.write_blocks()
        out.write_fault_report()
        size = trailer_offset(out.layout.launch_bytes) + TRAILER.size
        parameter = f'ptr byval([{size} x i8]) align 16 "nvvm.grid_constant" {LAUNCH_BLOCK.name}'
        threads = most_waves * out.threads
        bounds = f'"nvvm.maxntid"="{threads}"'
        if registers := register_limit(self.placed, out.width, threads):
            bounds += f' "nvvm.maxnreg"="{registers}"'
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
        """Returns whether this thread has a wave to run: a partial workgroup has fewer."""
        out, workitems = self.out, I32.constant(1)
        for index, axis in enumerate("xyz"):
            full = out.cast("zext", out.launch_word(I16, BLOCK_OFFSET + 2 * index), I32)
            before = out.binary("mul", out.group_id(axis), full)
            left = out.binary("sub", out.launch_word(I32, GRID_OFFSET + 4 * index), before)
            workitems = out.binary("mul", out.intrinsic("umin", full, left), workitems)
        first = out.binary("mul", out.wave_number(), out.wave_size)
        return out.test("ult", first, workitems)

    def write_block(self, block: Block) -> None:
        self._constants = self._mapping.constants.get(block, {})
        super().write_block(block)

    def _assume_constants(self, nodes: Iterable[Node]) -> None:
        for node in self._constants.keys() & nodes:
            self.out.available[node] = TRUE if self._constants[node] else FALSE

    def write_node(self, node: Node) -> None:
        self._assume_constants(node.args)
        if node not in self._indexed:
            super().write_node(node)
        elif node not in self.out.values:
            write_indexed(self.out, self._indexed[node])
        if node in self._mapping.broadcasts:
            for part in self.out.parts[node]:
                self.out.bind(part, self.out.from_first_thread(self.out.operand(part)))

    def write_exit(self, block: Block) -> None:
        out = self.out
        self._assume_constants(self._constants)
        vote, is_own = vote_of(block), block in self._mapping.own
        if block in self._mapping.meetings:
            out.meet()
        if vote and block.condition:
            decide = out.any_own if is_own else out.any
            out.available[block.condition] = decide(out.wide(vote))
        super().write_exit(block)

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
        if node in self._mapping.meetings:
            out.meet()
        if node.op in ACCESSES:
            strength = self._mapping.strengths.get(node, Strength.WEAK)
            ThreadAccess(out, node, strength, self._alignments[node]).write(node in self.outlined)
        elif node.op is Op.FENCE and node not in self._redundant:
            # A wave's fence covers all its lanes, and does not say who is meant to see it.
            scope = "cta" if node.fence is Fence.GROUP_ACQUIRE else "sys"
            out.meet()
            out.assembly(f"fence.sc.{scope};")
            out.meet()
        elif node.op is Op.SLEEP:
            nanoseconds = int(node.cycles * _NANOSECONDS_PER_CYCLE)
            out.assembly(f"nanosleep.u32 {nanoseconds};")
            out.meet()
        elif node.op is Op.CLOCK:
            # The first thread's, so that the wave's branches on it agree.
            out.bind(node, out.from_first_thread(out.special("globaltimer", I64)))
        elif node.op is Op.GET:
            out.bind(node, out.load(out.type_of(node), self._registers[node.register], 8))
        elif node.op is Op.SET:
            out.store(out.operand_like(node, node.operand), self._registers[node.register], 8)


def write_kernel(
    function: Function,
    kernel: Kernel,
    variant: Variant,
    scratch_bytes: int,
    guards: int,
    has_spare_shared: bool,
) -> WrittenKernel:
    """Lowers a lifted kernel, and writes its LLVM module."""
    lower(function)
    exposes_launch = any(node.op is Op.INPUT and node.input is LAUNCH for node in function.nodes())
    layout = MemoryLayout(
        variant.facts.size,
        scratch_bytes,
        kernel.descriptor.lds_bytes,
        guards,
        exposes_launch,
        has_spare_shared,
    )
    most_workitems = prod(variant.block) if variant.block else kernel.max_workgroup_size
    most_waves = ceil_div(most_workitems, function.wave_size)
    writer = _CudaKernelWriter(function, layout, map_to_threads(function, layout, most_waves))
    text = writer.write(most_waves, variant.block is None)
    hot = sum(len(nodes) for block, nodes in writer.placed.items() if not block.is_cold)
    is_futile = bool(writer.outlined) and is_debug_build(writer.nodes)
    return WrittenKernel(text, writer.out.threads, hot / max(len(writer.nodes), 1), is_futile)
