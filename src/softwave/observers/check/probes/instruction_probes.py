"""Probes the faults that show in an instruction itself, as it is lifted."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.types import INT1, INT64
from softwave.isa.properties import Flow, Operation, Segment, Unit
from softwave.lift.semantics.scalar_memory import scalar_address
from softwave.observers.check.probes.probing import add_probe, add_site, complain
from softwave.observers.check.sites import CheckSite
from softwave.observers.check.waits.wait_probes import WaitProbes
from softwave.observers.check.waits.wait_states import find_hazards
from softwave.observers.check.waves.wave_size import WaveSizeProbes

if TYPE_CHECKING:
    from softwave.ir.graph import Function
    from softwave.isa.instruction import Instruction
    from softwave.lift.control import Code
    from softwave.lift.wave import Wave
    from softwave.targets import Gpu

_VECTOR_UNITS = (Unit.VALU, Unit.MATRIX, Unit.VMEM, Unit.LDS, Unit.EXPORT)


def _loads_scalar_dwords(inst: Instruction) -> bool:
    properties = inst.properties
    kind = properties.unit, properties.operation, properties.segment
    size = properties.width.size if properties.width else None
    return kind == (Unit.SMEM, Operation.LOAD, Segment.GLOBAL) and (size or 0) >= 4


class InstructionProbes:
    """Probes waits, hazards, assumptions of a wave size, barriers and misaligned scalar loads."""

    def __init__(self, code: Code, gpu: Gpu, sites: list[CheckSite]) -> None:
        self._sites = sites
        self._hazards = find_hazards(code, gpu)
        self._waits, self._wave_size = WaitProbes(code, gpu, sites), WaveSizeProbes(code, sites)

    def before(self, wave: Wave, inst: Instruction) -> None:
        b, pc = wave.builder, inst.address
        everyone = b.const(INT1, 1)
        self._waits.before(wave, inst)
        self._wave_size.before(wave, inst)
        if hazard := self._hazards.get(pc):
            site = CheckSite(pc, "hazard", *hazard[:3], other_pc=hazard.first)
            lanes = wave.active.node if inst.properties.unit in _VECTOR_UNITS else everyone
            complain(b, self._sites, site, lanes, b.const(INT64, -1))
        if inst.flow is Flow.BARRIER:
            number = add_site(self._sites, CheckSite(pc, "barrier"))
            add_probe(b, "check_barrier", number, wave.active.node)
        elif _loads_scalar_dwords(inst):
            # The hardware drops the low bits, and so loads something else.
            is_aligned = (scalar_address(wave, inst) & 3) == 0
            culprits = b.select(is_aligned.node, b.const(INT64, 0), b.const(INT64, -1))
            complain(b, self._sites, CheckSite(pc, "misaligned"), everyone, culprits)

    def after(self, wave: Wave, inst: Instruction) -> None:
        self._wave_size.after(wave, inst)

    def finish(self, function: Function) -> None:
        self._wave_size.finish(function)
        self._waits.finish(function)
