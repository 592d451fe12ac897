"""A kernel as a CUDA kernel, by the plan that mapping.py makes of it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from softwave.backends.cuda import ordering
from softwave.backends.cuda.accesses import ThreadAccess, accesses_to_outline, suits_shared_rows
from softwave.backends.cuda.alignment import find_alignments
from softwave.backends.cuda.array_memory import Area, move_arrays_to_memory
from softwave.backends.cuda.entry import (
    begin_kernel,
    finish_kernel,
    new_module,
    start_wave,
    write_timing,
)
from softwave.backends.cuda.lane_accesses import SHARED, Strength
from softwave.backends.cuda.lowering import lower
from softwave.backends.cuda.mapping import Mapping, map_to_threads, may_wait_for_others
from softwave.backends.cuda.pairs import SHARED_BYTES_PER_PAIR, PairEmitter
from softwave.backends.cuda.parameters import WARP
from softwave.backends.cuda.register_arrays import find_indexed, write_indexed
from softwave.backends.cuda.registers import register_limit
from softwave.backends.cuda.warps import MemoryLayout, WarpEmitter
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.values import FALSE, I8, I32, I64, TRUE, LlvmValue, array
from softwave.backends.llvm.writer import BlockWriter, is_debug_build
from softwave.ir.analyses.thread_facts import vote_of
from softwave.ir.attributes import Space
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import ACCESSES, Op


class WrittenKernel(NamedTuple):
    text: str  # the LLVM module
    threads: int  # that run a wave
    hot_share: float  # of its code, that is not cold
    is_large_debug_build: bool


def _room_for_arrays(function: Function, layout: MemoryLayout, mapping: Mapping) -> int:
    """Returns how much shared memory a block may spend on its threads' private arrays."""
    # Workgroups that wait for each other must all be resident.
    if mapping.width > 1 or may_wait_for_others(function):
        return 0
    room = layout.spare_shared_bytes - len(mapping.pair_barriers or ()) * SHARED_BYTES_PER_PAIR
    # It comes out of the cache, on which loads of bytes depend.
    loads = (x for x in function.nodes() if x.op is Op.LOAD and x.access.space is Space.GLOBAL)
    return room // 2 if any(x.address.varying and x.access.size < 4 for x in loads) else room


class _CudaKernelWriter(BlockWriter):
    out: WarpEmitter

    def __init__(
        self, function: Function, layout: MemoryLayout, mapping: Mapping, most_waves: int
    ) -> None:
        self._redundant = ordering.redundant_fences(function)
        self._alignments = find_alignments(function)
        self._threads = threads = most_waves * mapping.threads  # of a block
        room = _room_for_arrays(function, layout, mapping)
        if layout.scratch_bytes * threads <= room and suits_shared_rows(self._alignments):
            layout = layout._replace(scratch_rows=threads)
            room -= layout.scratch_bytes * threads
        self._array_bytes = dict.fromkeys(Area, 0)
        if mapping.width == 1:  # after which only `placed` lists the nodes
            self._array_bytes = move_arrays_to_memory(
                function, mapping.placed, mapping.constants, threads, room
            )
        module = new_module()
        if mapping.pair_barriers is None:
            out = WarpEmitter(module, mapping.width, mapping.width * WARP, layout)
        else:
            out = PairEmitter(module, layout, mapping.pair_barriers, bool(mapping.roll_calls))
        super().__init__(out, function, mapping.placed)
        self._mapping = mapping
        self._constants: dict[Node, bool] = {}  # of the block that is being written
        self._indexed = find_indexed(mapping.placed)
        self.outlined = accesses_to_outline(self.nodes, layout.scratch_bytes)
        self._registers: dict[int, LlvmValue] = {}  # where those that are kept in memory lie

    def write(self, has_partial_groups: bool) -> str:
        out = self.out
        begin_kernel(out)
        self._allocate_registers()
        start_wave(out, self.label_of(self.function.blocks[0]), has_partial_groups)
        self.write_blocks()
        limit = register_limit(self.placed, out.width, self._threads)
        return finish_kernel(out, self._threads, limit)

    def _allocate_registers(self) -> None:
        out = self.out
        types = {x.register: out.type_of(x) for x in self.nodes if x.op in (Op.GET, Op.SET)}
        if types.pop(Area.LOCAL, None):
            self._registers[Area.LOCAL] = out.alloca(array(self._array_bytes[Area.LOCAL], I8), 8)
        if types.pop(Area.SHARED, None):
            rows = f"internal addrspace(3) global [{self._array_bytes[Area.SHARED]} x i8] undef"
            self._registers[Area.SHARED] = out.module.variable(
                "arrays", f"{rows}, align 16", SHARED.number
            )
        for register in sorted(types):
            self._registers[register] = out.alloca(types[register], 8)
            out.store(types[register].zero, self._registers[register], 8)

    def write_block(self, block: Block) -> None:
        self._constants = self._mapping.constants.get(block, {})
        super().write_block(block)

    def _assume_constants(self, nodes: Iterable[Node]) -> None:
        for node in self._constants.keys() & nodes:
            self.out.available[node] = TRUE if self._constants[node] else FALSE

    def _meet_at(self, place: Node | Block) -> None:
        if place in self._mapping.roll_calls:
            self.out.call_roll()
        if place in self._mapping.meetings:
            self.out.meet()

    def write_node(self, node: Node) -> None:
        self._assume_constants(node.args)
        self._meet_at(node)
        if node not in self._indexed:
            super().write_node(node)
        elif node not in self.out.values:
            write_indexed(self.out, self._indexed[node])
        if node in self._mapping.broadcasts:
            if node in self._mapping.roll_calls:  # the load itself may have faulted
                self.out.call_roll()
            for part in self.out.parts[node]:
                self.out.bind(part, self.out.from_first_thread(self.out.operand(part)))

    def write_exit(self, block: Block) -> None:
        out = self.out
        self._assume_constants(self._constants)
        vote, is_own = vote_of(block), block in self._mapping.own
        self._meet_at(block)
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
            out.fault(I32.constant(kind.value), I32.constant(block.pc), address)

    def effect(self, node: Node) -> None:
        out = self.out
        if node.op in ACCESSES:
            strength = self._mapping.strengths.get(node, Strength.WEAK)
            ThreadAccess(out, node, strength, self._alignments[node]).write(node in self.outlined)
        elif node.op is Op.GET:
            out.bind(node, out.load(out.type_of(node), *self._place_of(node)))
        elif node.op is Op.SET:
            out.store(out.operand_like(node, node.operand), *self._place_of(node))
        elif node not in self._redundant:
            write_timing(out, node)

    def _place_of(self, node: Node) -> tuple[LlvmValue, int]:
        """Returns the address of a `get` or a `set`, and its alignment."""
        out, start = self.out, self._registers[node.register]
        if node.register >= 0:
            return start, 8
        offset, size = out.operand(node.args[-1]), node.type.bits // 8
        if node.register == Area.SHARED:
            start = out.offset(start, out.binary("mul", out.special("tid.x"), size))
        return out.offset(start, offset), size


def write_kernel(
    function: Function, layout: MemoryLayout, most_waves: int, has_partial_groups: bool
) -> WrittenKernel:
    """Lowers a lifted kernel, and writes its LLVM module."""
    lower(function, layout.is_tiered)
    layout = layout.seeing(function)
    mapping = map_to_threads(function, layout, most_waves)
    writer = _CudaKernelWriter(function, layout, mapping, most_waves)
    text = writer.write(has_partial_groups)
    hot = sum(len(nodes) for block, nodes in writer.placed.items() if not block.is_cold)
    is_futile = bool(writer.outlined) and is_debug_build(writer.nodes)
    return WrittenKernel(text, writer.out.threads, hot / max(len(writer.nodes), 1), is_futile)
