"""Adds the checker's probes to a kernel. native/check.h describes their operands."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from softwave.codeobject.notes import AccessNote
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.ir.types import INT1
from softwave.isa.properties import Flow, Implicit
from softwave.lift.annotations import Annotations
from softwave.lift.control import find_code
from softwave.observers.check.bounds.site_bounds import SiteBounds
from softwave.observers.check.probes.access_probes import AccessProbes
from softwave.observers.check.probes.call_stacks import CallStacks
from softwave.observers.check.probes.instruction_probes import InstructionProbes
from softwave.observers.check.probes.loop_probes import probe_loops
from softwave.observers.check.probes.memoisation import memoise_probes
from softwave.observers.check.probes.probing import add_probe, list_operands_first
from softwave.observers.check.probes.waiting import waiting_loops
from softwave.observers.check.races.fences import FenceProbes
from softwave.observers.check.races.provenance import allow_stamps, library_accesses
from softwave.observers.check.races.synchronisation import Synchronisation
from softwave.observers.check.sites import CheckSite, Flags
from softwave.observers.check.values.absent_lanes import AbsentLanes, probe_absent_lanes
from softwave.observers.check.values.lazy_shadows import skip_idle_shadows
from softwave.observers.check.values.used_lanes import UsedLanes, load_conditions_first
from softwave.observers.check.values.value_probes import ValueProbes

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave
    from softwave.targets import Gpu


class CheckInstrumenter:
    """Probes instructions as they are lifted, and accesses once the IR has been optimised."""

    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        self._code = find_code(kernel, gpu)
        self._annotations = Annotations(self._code, gpu)
        self._sites: list[CheckSite] = []
        self._calls = CallStacks(self._code, self._sites)
        self._fences = FenceProbes(self._code, self._annotations, gpu, self._sites)
        self._instructions = InstructionProbes(self._code, gpu, self._sites)
        self._absent = AbsentLanes()
        self._bounds = SiteBounds(self._code, self._annotations, self._sites)

    def before(self, wave: Wave, inst: Instruction) -> None:
        self._calls.before(wave)
        self._fences.before(wave, inst)
        self._instructions.before(wave, inst)
        self._bounds.before(wave, inst)
        self._absent.before(wave, inst)

    def after(self, wave: Wave, inst: Instruction) -> None:
        self._instructions.after(wave, inst)
        self._fences.after(wave, inst)
        self._absent.after(wave, inst)
        self._calls.after(wave, inst)

    def finish(self, function: Function) -> list[CheckSite]:
        self._instructions.finish(function)
        note_at, instructions = self._annotations.access, self._code.instructions
        probe_accesses(function, self._sites, note_at, instructions, self._bounds)
        self._calls.finish(function)
        self._bounds.add_lines()
        allow_stamps(function, self._sites)
        memoise_probes(function, self._sites)
        skip_idle_shadows(function)
        return self._sites


@ir_pass("check-accesses")
def probe_accesses(
    function: Function,
    sites: list[CheckSite],
    note_at: Callable[[int], AccessNote | None],
    instructions: Mapping[int, Instruction],
    bounds: SiteBounds,
) -> None:
    """Probes each access, use of an undefined value and spin loop, and adds their sites."""
    absent = probe_absent_lanes(function, sites)
    bounds.take_markers(function)
    unchecked = library_accesses(function)
    loops = waiting_loops(function)
    synchronisation = Synchronisation(function, note_at, instructions, loops, unchecked)

    polled = {access for loop in loops for access in loop.fixed}

    def is_plain(load: Node) -> bool:
        return load not in polled and not synchronisation.flags_of(load) & Flags.SYNCHRONISES

    def tests_exec(block: Block) -> bool:
        inst = instructions.get(block.pc)
        return bool(inst and inst.flow is Flow.BRANCH and inst.properties.reads is Implicit.EXEC)

    load_conditions_first(function, is_plain)
    prologue = Block(0)
    b = SimplifyingBuilder(function, prologue)
    values = ValueProbes(function, b, sites, absent, unchecked)
    used = UsedLanes(function, is_plain, tests_exec)
    accesses = AccessProbes(function, sites, synchronisation, bounds, used, values)
    for block in function.blocks:
        nodes, b.block = block.nodes, block
        block.nodes = prologue.nodes if block is function.blocks[0] else []
        for node in nodes:
            if node.op in ACCESSES and node not in unchecked:
                accesses.append(b, node)
            elif node.op is not Op.PROBE or not (
                _is_idle(node) or synchronisation.is_needless(node)
            ):
                block.nodes.append(node)
            if node.op in (Op.GET, Op.SET):
                values.visit_register(node)
        values.end_block(block)
        if block.exit is Exit.END:
            add_probe(b, "check_end", 0, b.const(INT1, 1))
    values.close()
    list_operands_first(function)  # probes and phis may use what later code computes
    values.blame()
    probe_loops(function, loops)


def _is_idle(probe: Node) -> bool:
    return probe.probe.guarded and is_const(probe.data[0], 0)
