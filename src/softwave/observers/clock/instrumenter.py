"""Turns a kernel's readings of its clocks into calls of observers/profile/native/clocks.c."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from softwave.ir.graph import INT32, INT64, VOID, Block, Function, Node, Type
from softwave.lift.control import find_code
from softwave.lift.semantics.program import reads_clock
from softwave.observers.profile.instructions import work_of
from softwave.observers.profile.instrumenter import Instrumenter
from softwave.probes import Probe

if TYPE_CHECKING:
    from softwave.codeobject.kernel import Kernel
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave
    from softwave.targets import Gpu


def instrumenter_for(kernel: Kernel, gpu: Gpu) -> Instrumenter:
    has_clock = any(reads_clock(inst, gpu) for inst in find_code(kernel, gpu).instructions.values())
    return (_Timekeeping if has_clock else Instrumenter)(kernel, gpu)


def _probe(wave: Wave, function: str, site: int, type: Type = VOID) -> Node:
    operands = wave.builder.const(INT32, 0), wave.active.node
    return wave.builder.effect("probe", type, *operands, attr=Probe(function, site))


class _Timekeeping(Instrumenter):
    """A leg is a run of instructions up to a branch, barrier or reading. Its time comes at once."""

    def __init__(self, kernel: Kernel, gpu: Gpu) -> None:
        super().__init__(kernel, gpu)
        self._legs: list[list[int]] = []
        self._leg_block: Block | None = None

    def before(self, wave: Wave, inst: Instruction) -> None:
        super().before(wave, inst)
        wave.modelled_clock = lambda is_real: _probe(wave, "sw_clock_read", int(is_real), INT64)
        if wave.builder.block is not self._leg_block:
            self._leg_block = wave.builder.block
            _probe(wave, "sw_clock_run", len(self._legs))
            self._legs.append([])
        self._legs[-1].append(inst.address)
        if work_of(inst).unit == "barrier":
            _probe(wave, "sw_clock_reach_barrier", 0)

    def after(self, wave: Wave, inst: Instruction) -> None:
        super().after(wave, inst)
        if reads_clock(inst, self._gpu) or work_of(inst).unit == "barrier":
            self._leg_block = None

    def finish(self, function: Function) -> dict[str, Any]:
        rows = {address: row for row, address in enumerate(sorted(self._instructions))}
        legs = [[rows[address] for address in leg] for leg in self._legs]
        return {**super().finish(function), "legs": legs, "sees_order": True}
