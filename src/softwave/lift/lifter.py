"""Turns a kernel's machine code, with all that it calls, into one function of the IR.

call_contexts.py lays out the blocks, and they are filled in one pass in reverse post-order, in
which registers become SSA values. merges.py says beforehand which of them meet at each loop's
header, and which are to pass through memory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from softwave.ir.attributes import Fence
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.inputs import IMAGE
from softwave.ir.ops import Op
from softwave.ir.passes.pipeline import optimise, simplify
from softwave.ir.passes.promote_flat import fix_apertures
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.isa.instruction import Instruction
from softwave.isa.properties import Flow
from softwave.isa.registers import Register
from softwave.lift.annotations import release_waits, synchronising_loads
from softwave.lift.call_contexts import BadJump, Dispatch, FlowGraph, Instance, Start, Vertex
from softwave.lift.control import Code, find_code, refusal
from softwave.lift.merges import Merges
from softwave.lift.registers import JUMP_TARGET, Memory, Registers, register_type
from softwave.lift.semantics import Refused, execute
from softwave.lift.startup import start_wave
from softwave.lift.values import Value, join
from softwave.lift.variant import PACKET
from softwave.lift.wave import Wave

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.lift.probes import Instrumentation
    from softwave.lift.variant import Variant
    from softwave.targets import Gpu

_APERTURE_ARGUMENTS = ("hidden_shared_base", "hidden_private_base")
_EXITS = {Flow.BARRIER: Exit.BARRIER, Flow.END: Exit.END, Flow.TRAP: Exit.TRAP}


def _looks_up_apertures(code: Code) -> bool:
    """Returns whether it may get them from elsewhere than their operands, as older code does."""
    if any(each.kind in _APERTURE_ARGUMENTS for each in code.kernel.arguments):
        return True
    fields = (inst.hardware_register for inst in code.instructions.values() if not inst.src)
    return any(field and field.name == "SH_MEM_BASES" for field in fields)


class _Lifter:
    """One attempt to fill the graph's blocks with nodes."""

    def __init__(
        self, graph: FlowGraph, gpu: Gpu, variant: Variant, instrumentation: Instrumentation | None
    ):
        kernel = graph.code.kernel
        self.instrumenter = instrumentation.instrumenter(kernel) if instrumentation else None
        self.graph = graph
        self.variant = variant
        self.blocks = graph.make_blocks()
        self.function = Function(kernel.descriptor.wave_size, variant.facts, kernel.name)
        self.function.scratch_bytes = kernel.descriptor.scratch_bytes
        self.function.may_synchronise = synchronising_loads(graph.code, gpu)
        positions = {each.kind: PACKET.size + each.offset for each in kernel.arguments}
        self.function.hostcall_position = positions.get("hidden_hostcall_buffer")
        self.function.queue_position = positions.get("hidden_queue_ptr")
        self.function.is_observed = bool(instrumentation)
        self.function.has_opaque_apertures = not (
            instrumentation or _looks_up_apertures(graph.code)
        )
        self.function.blocks = list(self.blocks.values())
        self.builder = SimplifyingBuilder(self.function, self.function.blocks[0])
        self.wave = Wave(self.builder, kernel, gpu)
        self._releases = graph.code.releases if instrumentation else release_waits(graph.code, gpu)
        self._exits: dict[Block, Registers] = {}
        self._phis: list[tuple[Block, Register, Node]] = []
        self._slots: dict[Register, int] = {}
        self._memories: list[Memory] = []

    def _execute(self, inst: Instruction) -> Value | None:
        wave = self.wave
        wave.pc = self.builder.block.pc = inst.address
        try:
            if self.instrumenter:
                self.instrumenter.before(wave, inst)
            condition = execute(wave, inst)
            if inst.address in self._releases:
                wave.fence(Fence.RELEASE)
            if self.instrumenter:
                self.instrumenter.after(wave, inst)
            return condition
        except Refused as reason:
            what = f"softwave cannot run {inst.name} ({reason})"
            raise refusal(wave.kernel, wave.gpu, inst.address, inst.raw, what) from None

    def _jump_target(self) -> Value:
        return join(*map(self.wave.get, JUMP_TARGET))

    def _end_with_jump(self, block: Block, targets: list[Vertex]) -> None:
        """Makes the exit of a computed jump, which has these targets and then its `BadJump`."""
        offset = self._jump_target() - self.wave.input(IMAGE)
        if len(targets) > 1:
            block.exit, block.condition = Exit.SWITCH, offset.node
            block.cases = [target.address for target in targets]
        elif targets:
            condition = offset == targets[0].address
            if isinstance(targets[0], Dispatch):  # it cannot tell where a wild jump came from
                condition = offset < max(map(sum, self.wave.kernel.code_object.code_ranges))
            block.exit, block.condition = Exit.BRANCH, condition.node

    def _fill(self, vertex: Vertex, block: Block) -> None:
        targets = self.graph.edges[vertex]
        if isinstance(vertex, Start):
            start_wave(self.wave, self.variant.block)
        elif isinstance(vertex, BadJump):
            block.exit, block.pc = Exit.BAD_JUMP, block.predecessors[0].pc
            block.condition = self._jump_target().node
        elif isinstance(vertex, Instance):
            source = self.graph.code.blocks[vertex.address]
            condition = [self._execute(inst) for inst in source.instructions][-1]
            block.exit = _EXITS.get(source.flow, Exit.JUMP if targets else Exit.BAD_JUMP)
            if condition is not None and len(targets) == 2:
                block.exit, block.condition = Exit.BRANCH, condition.node
        else:
            block.pc = block.predecessors[0].pc
        if targets and isinstance(targets[-1], BadJump):
            self._end_with_jump(block, targets[:-1])

    def _registers_entering(self, block: Block, merges: Merges) -> Registers:
        sources = [self._exits[each] for each in block.predecessors if each in self._exits]
        if not sources:
            return Registers(self.builder, {})
        values, merged = dict(sources[0].values), merges.at(block)
        if merges.is_in_memory(block):
            self._memories.append(Memory(self.function, block, self._slots))
            kept = {register: node for register, node in values.items() if register not in merged}
            return Registers(self.builder, kept, self._memories[-1])
        differing = set(merged)
        for other in sources[1:]:
            differing.update(register for register, _ in values.items() ^ other.values.items())
        for register in sorted(differing):
            values[register] = phi = self.function.new_node(
                Op.PHI, register_type(register), (), varying=register.is_vector
            )
            block.phis.append(phi)
            self._phis.append((block, register, phi))
        return Registers(self.builder, values, sources[0].memory)

    def _write_back(self, block: Block, registers: Registers, merges: Merges) -> None:
        wanted = [merges.at(each) for each in block.successors if merges.is_in_memory(each)]
        if wanted:
            memory = Memory(self.function, block, self._slots)
            for register, node in registers.values.items():
                if any(register in each for each in wanted):
                    memory.write(block, register, node)

    def build(self, written: dict[int, set[Register]]) -> bool:
        """Returns False if a block writes more than was foreseen, and then adds to `written`."""
        merges = Merges(self.graph, self.blocks, written)
        complete = True
        for vertex, block in self.blocks.items():
            self.builder.block = block
            registers = self._exits[block] = self._registers_entering(block, merges)
            self.wave.enter(registers)
            self._fill(vertex, block)
            self._write_back(block, registers, merges)
            if isinstance(vertex, Instance) and vertex.address in written:
                more = (registers.written - written[vertex.address]) & registers.values.keys()
                written[vertex.address] |= more
                complete &= not more
        self.builder.block = entry = self.function.blocks[0]
        for block, register, phi in self._phis:
            phi.args = tuple(self._exits[source][register] for source in block.predecessors)
        entry.nodes.sort(key=lambda node: node.op is not Op.UNDEF)
        for memory in self._memories:
            memory.close()
        return complete


def lift(
    kernel: Kernel,
    gpu: Gpu,
    variant: Variant,
    instrumentation: Instrumentation | None = None,
    passes: Callable[[Function], None] = optimise,
) -> Function:
    """Returns the IR. Raises `UnsupportedError` for an unknown or refused instruction."""
    graph = FlowGraph(find_code(kernel, gpu))
    written: dict[int, set[Register]] = {}
    lifter = _Lifter(graph, gpu, variant, instrumentation)
    while not lifter.build(written):
        lifter = _Lifter(graph, gpu, variant, instrumentation)
    function = lifter.function
    passes(function)
    fix_apertures(function)
    if lifter.instrumenter:
        function.sites = lifter.instrumenter.finish(function)
        simplify(function)
    return function
