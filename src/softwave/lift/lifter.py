"""Turns a kernel's machine code into one function of the IR.

Calls are inlined and registers become SSA values. Where that cannot be (recursion, calls through
pointers) or would take too long, registers stay in memory and one switch, the dispatch block,
serves every return.
"""

from __future__ import annotations

from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from softwave.ir.attributes import Fence
from softwave.ir.flow import loops, reverse_post_order
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.inputs import IMAGE
from softwave.ir.ops import Op
from softwave.ir.passes.pipeline import optimise, simplify
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.isa.instruction import Instruction
from softwave.isa.properties import Flow
from softwave.isa.registers import MODE, Register
from softwave.lift.annotations import synchronising_loads
from softwave.lift.control import BasicBlock, Code, find_code, refusal
from softwave.lift.registers import JUMP_TARGET, Registers, RegistersInMemory, register_type
from softwave.lift.semantics import Refused, execute
from softwave.lift.startup import start_wave
from softwave.lift.values import Value, join
from softwave.lift.wave import Wave

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.lift.probes import Instrumentation
    from softwave.lift.variant import Variant
    from softwave.targets import Gpu

_MOST_INLINED_INSTRUCTIONS = 20_000
_COMPUTED_JUMPS = (Flow.CALL, Flow.SET_PC)
_EXITS = {Flow.BARRIER: Exit.BARRIER, Flow.END: Exit.END, Flow.TRAP: Exit.TRAP}


class _Role(Enum):
    """What a block is for that has no instructions."""

    START = auto()
    DISPATCH = auto()
    BAD_JUMP = auto()


class _Instance(NamedTuple):
    """A basic block of the machine code, in one inlining context."""

    address: int
    returns: tuple[int, ...] = ()  # of the calls that it is inlined in
    role: _Role | None = None


class _CannotInline(Exception):
    pass


class _FlowGraph:
    """The function's control-flow graph over instances of basic blocks, in reverse post-order."""

    def __init__(self, code: Code, inline: bool) -> None:
        self.code = code
        self.inline = inline
        self._size = 0
        self.edges: dict[_Instance, list[_Instance]] = {}
        self.order = reverse_post_order(_Instance(code.kernel.entry, role=_Role.START), self._visit)

    def _visit(self, instance: _Instance) -> list[_Instance]:
        self.edges[instance] = list(dict.fromkeys(self._successors(instance)))
        # Reverse post-order puts last what is visited first, so this keeps the code's own order.
        return sorted(self.edges[instance], key=lambda each: -each.address)

    def _successors(self, instance: _Instance) -> list[_Instance]:
        blocks = self.code.blocks
        bad = instance._replace(role=_Role.BAD_JUMP)
        if instance.role is _Role.DISPATCH:
            returns = {each.next_address for each in blocks.values() if each.flow is Flow.CALL}
            targets = returns | (self.code.entries if self.code.has_indirect_jumps else set())
            return [*map(_Instance, sorted(targets)), bad]
        if instance.role:
            return [_Instance(instance.address)] if instance.role is _Role.START else []
        source = blocks[instance.address]
        self._size += len(source.instructions)
        if self.inline and self._size > _MOST_INLINED_INSTRUCTIONS:
            raise _CannotInline
        if source.flow not in _COMPUTED_JUMPS:
            return [instance._replace(address=address) for address in source.successors()]
        if not self.inline:
            dispatch = _Instance(self.code.kernel.entry, role=_Role.DISPATCH)
            return [dispatch if source.target is None else _Instance(source.target), bad]
        if source.is_indirect or source.next_address in instance.returns:
            raise _CannotInline
        if source.target is None:
            returns_to = instance.returns
            return [_Instance(returns_to[-1], returns_to[:-1]), bad] if returns_to else [bad]
        called = (source.next_address,) if source.flow is Flow.CALL else ()
        return [_Instance(source.target, instance.returns + called), bad]

    def source_of(self, instance: _Instance) -> BasicBlock | None:
        return None if instance.role else self.code.blocks[instance.address]

    def make_blocks(self) -> dict[_Instance, Block]:
        blocks = {instance: Block(instance.address) for instance in self.order}
        for index, (instance, block) in enumerate(blocks.items()):
            block.index = index
            for successor in self.edges[instance]:
                block.link(blocks[successor])
        return blocks

    def registers_written_in_loops(self) -> dict[int, set[Register]]:
        """Returns them by the index of each loop's header. Those that M0 indexes are missed."""

        @cache
        def written(address: int) -> set[Register]:
            source = self.code.blocks[address]
            registers = {register for inst in source.instructions for register in inst.defs()}
            return registers.union(JUMP_TARGET) if source.flow in _COMPUTED_JUMPS else registers

        looping: dict[int, set[Register]] = {}
        for header, body in loops(list(self.make_blocks().values())).items():
            members = (self.order[block.index] for block in body)
            addresses = {each.address for each in members if not each.role}
            looping[header.index] = set().union(*map(written, addresses))
        return looping


class _Lifter:
    """One attempt to fill the graph's blocks with nodes."""

    def __init__(
        self, graph: _FlowGraph, gpu: Gpu, variant: Variant, instrumentation: Instrumentation | None
    ):
        kernel = graph.code.kernel
        self.instrumenter = instrumentation.instrumenter(kernel) if instrumentation else None
        self.graph = graph
        self.variant = variant
        self.blocks = graph.make_blocks()
        self.function = Function(kernel.descriptor.wave_size, variant.facts, kernel.name)
        self.function.scratch_bytes = kernel.descriptor.scratch_bytes
        self.function.may_synchronise = synchronising_loads(graph.code, gpu)
        self.function.blocks = list(self.blocks.values())
        self.builder = SimplifyingBuilder(self.function, self.function.blocks[0])
        self.wave = Wave(self.builder, kernel, gpu)

    def _execute(self, inst: Instruction) -> Value | None:
        wave = self.wave
        wave.pc = self.builder.block.pc = inst.address
        try:
            if self.instrumenter:
                self.instrumenter.before(wave, inst)
            condition = execute(wave, inst)
            if inst.address in self.graph.code.releases:
                wave.fence(Fence.RELEASE)
            if self.instrumenter:
                self.instrumenter.after(wave, inst)
            return condition
        except Refused as reason:
            what = f"softwave cannot run {inst.name} ({reason})"
            raise refusal(wave.kernel, wave.gpu, inst.address, inst.raw, what) from None

    def _jump_offset(self) -> Value:
        wave = self.wave
        return join(*map(wave.get, JUMP_TARGET)) - wave.input(IMAGE)

    def _fill(self, instance: _Instance, registers: Registers) -> None:
        block = self.builder.block = self.blocks[instance]
        self.wave.enter(registers)
        targets = self.graph.edges[instance]
        if instance.role is _Role.START:
            start_wave(self.wave, self.variant.block)
        elif instance.role is _Role.DISPATCH:
            block.exit, block.condition = Exit.SWITCH, self._jump_offset().node
            block.cases = [target.address for target in targets[:-1]]
        elif instance.role is _Role.BAD_JUMP:
            block.exit, block.pc = Exit.BAD_JUMP, block.predecessors[0].pc
            block.condition = (self._jump_offset() + self.wave.input(IMAGE)).node
        elif source := self.graph.source_of(instance):
            condition = [self._execute(inst) for inst in source.instructions][-1]
            block.exit = _EXITS.get(source.flow, Exit.JUMP if targets else Exit.BAD_JUMP)
            if len(targets) == 2:
                if targets[0].role is _Role.DISPATCH:  # it cannot tell where a wild jump came from
                    code_ranges = self.wave.kernel.code_object.code_ranges
                    condition = self._jump_offset() < max(map(sum, code_ranges))
                elif condition is None:
                    condition = self._jump_offset() == targets[0].address
                block.exit, block.condition = Exit.BRANCH, condition.node

    def finish(self) -> Function:
        if self.instrumenter:
            self.function.sites = self.instrumenter.finish(self.function)
            simplify(self.function)
        return self.function

    def with_registers_in_memory(self) -> Function:
        fixed_mode = not any(MODE in inst.defs() for inst in self.graph.code.instructions.values())
        slots: dict[Register, int] = {}
        constants: dict[Register, Node] = {}
        for instance in self.blocks:
            registers = RegistersInMemory(self.builder, constants, slots)
            self._fill(instance, registers)
            if instance.role is _Role.START and fixed_mode:
                constants = {MODE: registers[MODE]}
            if self.graph.edges[instance]:
                registers.write_back()
        return self.function

    def in_ssa(self, looping: dict[int, set[Register]]) -> Function | None:
        """Builds SSA in one pass in reverse post-order, with phis at loop headers for `looping`.

        If a loop turns out to write another register, this adds it to `looping` and returns None.
        """
        exits: dict[Block, Registers] = {}
        entries: dict[Block, dict[Register, Node]] = {}
        phis: list[tuple[Block, Register, Node]] = []
        for instance, block in self.blocks.items():
            sources = [exits[each].values for each in block.predecessors if each in exits]
            values = dict(sources[0]) if sources else {}
            merged = set(looping.get(block.index, ()))
            for other in sources[1:]:
                merged.update(register for register, _ in values.items() ^ other.items())
            for register in sorted(merged):
                values[register] = phi = self.function.new_node(
                    Op.PHI, register_type(register), (), varying=register.is_vector
                )
                block.phis.append(phi)
                phis.append((block, register, phi))
            if block.index in looping:
                entries[block] = dict(values)
            exits[block] = Registers(self.builder, values)
            self._fill(instance, exits[block])

        self.builder.block = entry = self.function.blocks[0]
        for block, register, phi in phis:
            phi.args = tuple(exits[source][register] for source in block.predecessors)
        entry.nodes.sort(key=lambda node: node.op is not Op.UNDEF)
        complete = True
        for header, values in entries.items():
            with_phi = set(header.phis)
            for source in header.predecessors:
                for register, node in exits[source].values.items():
                    if node is not values.get(register) and values.get(register) not in with_phi:
                        looping[header.index].add(register)
                        complete = False
        return self.function if complete else None


def lift(
    kernel: Kernel, gpu: Gpu, variant: Variant, instrumentation: Instrumentation | None = None
) -> Function:
    """Returns the optimised IR. Raises `UnsupportedError` for an unknown or refused instruction."""
    code = find_code(kernel, gpu)
    try:
        graph = _FlowGraph(code, inline=True)
    except _CannotInline:
        lifter = _Lifter(_FlowGraph(code, inline=False), gpu, variant, instrumentation)
        simplify(lifter.with_registers_in_memory())
        return lifter.finish()
    looping = graph.registers_written_in_loops()
    while True:
        lifter = _Lifter(graph, gpu, variant, instrumentation)
        if lifted := lifter.in_ssa(looping):
            optimise(lifted)
            return lifter.finish()
