"""The meaning of each instruction, written once for every wave size and back end."""

from __future__ import annotations

from dataclasses import replace

from softwave.isa.instruction import Instruction
from softwave.lift.registers import first_register
from softwave.lift.semantics import (
    atomics,
    buffers,
    comparisons,
    conversions,
    division,
    float_arithmetic,
    integer_arithmetic,
    lanes,
    lds,
    matrices,
    memory,
    moves,
    packed,
    program,
    refusals,
    scalar,
    transcendental,
    typed_buffers,
)
from softwave.lift.semantics.registry import Refused, handler_of, support
from softwave.lift.values import Value
from softwave.lift.wave import Wave

__all__ = ["Refused", "execute", "support", "writes_mode"]

# Importing a family registers its instructions.
FAMILIES = (
    *(scalar, program, moves, integer_arithmetic, float_arithmetic, comparisons, conversions),
    *(division, transcendental, packed, matrices, lanes, memory, lds, buffers, atomics, refusals),
    typed_buffers,
)


def writes_mode(inst: Instruction) -> bool:
    return inst.name in program.MODE_WRITERS


def execute(wave: Wave, inst: Instruction) -> Value | None:
    """A conditional branch gives its condition. Raises `Refused`."""
    if inst.halves:
        return _execute_both(wave, *inst.halves)
    handler = handler_of(inst.name)
    if "dpp_ctrl" not in inst.fields and "dpp8" not in inst.fields:
        return handler(wave, inst)
    if inst.name.startswith("v_movrels"):
        inst = moves.stage_indexed(wave, inst)
    moved, wave.narrowed = lanes.stage_dpp(wave, inst)
    handler(wave, replace(inst, src=(moved, *inst.src[1:])))
    wave.narrowed = None
    return None


def _execute_both(wave: Wave, first: Instruction, second: Instruction) -> Value | None:
    """Both halves read their sources before either writes."""
    assert first.dst
    register = first_register(first.dst)
    before = wave.get(register)
    execute(wave, first)
    after = wave.get(register)
    wave.set(register, before)
    execute(wave, second)
    wave.set(register, after)
    return None
