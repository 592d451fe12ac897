"""The meaning of each instruction, written once for every wave size and back end."""

from __future__ import annotations

from softwave.isa.instruction import Instruction
from softwave.lift.control import Flow, flow_of
from softwave.lift.registers import first_register
from softwave.lift.semantics import (
    atomics,
    buffers,
    comparisons,
    conversions,
    division,
    dots,
    float_arithmetic,
    fp8,
    grid_barrier,
    integer_arithmetic,
    lanes,
    lds,
    matrices,
    matrix_cores,
    memory,
    moves,
    other_arithmetic,
    other_control,
    other_memory,
    packed,
    program,
    refusals,
    scalar,
    staging,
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
    *(typed_buffers, staging, fp8, matrix_cores, other_arithmetic, other_control, other_memory),
    *(grid_barrier, dots),
)


def writes_mode(inst: Instruction) -> bool:
    return inst.name in program.MODE_WRITERS


def execute(wave: Wave, inst: Instruction) -> Value | None:
    """A conditional branch gives its condition. Raises `Refused`."""
    if inst.halves:
        return _execute_both(wave, *inst.halves)
    if wave.indexed_operands is not None:
        if flow_of(inst) is not Flow.NEXT:
            raise Refused("s_set_gpr_idx_on must be undone before control leaves its block")
        if inst.name.startswith("v_"):
            staging.run_indexed(wave, inst, _execute_one)
            return None
    return _execute_one(wave, inst)


def _execute_plain(wave: Wave, inst: Instruction) -> Value | None:
    handler = handler_of(inst.name)
    if inst.fields.keys().isdisjoint(("src0_sel", "dst_sel")):
        return handler(wave, inst)
    staging.run_on_parts(wave, inst, handler)
    return None


def _execute_one(wave: Wave, inst: Instruction) -> Value | None:
    if not inst.src or ("dpp_ctrl" not in inst.fields and "dpp8" not in inst.fields):
        return _execute_plain(wave, inst)
    if inst.name.startswith("v_movrels"):
        inst = moves.stage_indexed(wave, inst)
    moved, wave.narrowed = lanes.stage_dpp(wave, inst)
    _execute_plain(wave, inst._replace(src=(moved, *inst.src[1:])))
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
