"""Turns a kernel's readings of its clocks into calls of observers/profile/native/clocks.c."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.attributes import Probe
from softwave.ir.ops import Op
from softwave.ir.types import INT32, INT64, VOID, Type
from softwave.isa.properties import Unit
from softwave.lift.control import find_code
from softwave.observers.profile.instrumenter import ProfileInstrumenter

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.ir.graph import Block, Node
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave
    from softwave.record.probes import Probes
    from softwave.targets import Gpu


def instrumenter_for(kernel: Kernel, gpu: Gpu) -> ProfileInstrumenter:
    has_clock = any(inst.reads_clock for inst in find_code(kernel, gpu).instructions.values())
    return (_Timekeeping if has_clock else ProfileInstrumenter)(kernel, gpu)


def _probe(wave: Wave, function: str, site: int, type: Type = VOID) -> Node:
    operands = wave.builder.const(INT32, 0), wave.active.node
    return wave.builder.effect(Op.PROBE, type, *operands, attr=Probe(function, site))


class _Timekeeping(ProfileInstrumenter):
    """Adds each basic block's cycles to the wave's clock on entry.

    Blocks are also split after barriers and readings, so no reading includes later instructions.
    """

    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        super().__init__(kernel, gpu)
        self._timed: list[list[int]] = []  # the addresses in each block
        self._open_block: Block | None = None

    def before(self, wave: Wave, inst: Instruction) -> None:
        super().before(wave, inst)
        wave.modelled_clock = lambda is_real: _probe(wave, "sw_clock_read", int(is_real), INT64)
        if wave.builder.block is not self._open_block:
            self._open_block = wave.builder.block
            _probe(wave, "sw_clock_run", len(self._timed))
            self._timed.append([])
        self._timed[-1].append(inst.address)
        if inst.properties.unit is Unit.BARRIER:
            _probe(wave, "sw_clock_reach_barrier", 0)

    def after(self, wave: Wave, inst: Instruction) -> None:
        super().after(wave, inst)
        if inst.reads_clock or inst.properties.unit is Unit.BARRIER:
            self._open_block = None

    def _describe(self, rows: dict[int, int]) -> Probes:
        probes = super()._describe(rows)
        probes.timed_blocks = [[rows[address] for address in block] for block in self._timed]
        probes.sees_order = True
        return probes
