"""The meaning of each instruction, written once for every generation, wave size and back end.

Each family has a file, which registers its opcodes with registry.py. The modifiers that any vector
instruction can have wrap its plain meaning: indexing by M0 outermost, then DPP or SDWA.
"""

from __future__ import annotations

from functools import partial

from softwave.isa.instruction import Instruction
from softwave.isa.properties import Flow, Unit
from softwave.lift.semantics import (
    atomics,
    buffers,
    comparisons,
    control_flow,
    conversions,
    division,
    dots,
    dpp,
    flat,
    float_arithmetic,
    fp8,
    grid_barrier,
    hardware_registers,
    indexing,
    integer_arithmetic,
    lanes,
    lds,
    mfma,
    moves,
    packed,
    refusals,
    scalar,
    scalar_memory,
    sdwa,
    synchronisation,
    transcendental,
    typed_buffers,
    wmma,
)
from softwave.lift.semantics.registry import Refused, handler_of, support
from softwave.lift.values import Value
from softwave.lift.wave import Wave

__all__ = ["Refused", "execute", "support"]

# Importing a family registers its instructions.
FAMILIES = (
    *(control_flow, synchronisation, hardware_registers, grid_barrier, scalar, moves, indexing),
    *(integer_arithmetic, float_arithmetic, comparisons, conversions, division, transcendental),
    *(packed, fp8, dots, wmma, mfma, lanes),
    *(scalar_memory, flat, lds, buffers, typed_buffers, atomics, refusals),
)
_MODIFIER_FIELDS = frozenset({"dpp_ctrl", "dpp8", "src0_sel", "dst_sel"})


def execute(wave: Wave, inst: Instruction) -> Value | None:
    """Adds an instruction to the IR, and returns a branch's condition. Raises `Refused`."""
    if inst.halves:
        _execute_both(wave, *inst.halves)
        return None
    condition = None
    if wave.indexed_operands is not None and inst.flow is not Flow.NEXT:
        raise Refused("s_set_gpr_idx_on must be undone before control leaves its block")
    if wave.indexed_operands is not None and inst.properties.unit in (Unit.VALU, Unit.MATRIX):
        indexing.run_indexed(wave, inst, _execute_unindexed)
    else:
        condition = _execute_unindexed(wave, inst)
    wave.release_temporaries()
    return condition


def _execute_unindexed(wave: Wave, inst: Instruction) -> Value | None:
    handler = handler_of(inst.name)
    if inst.fields.keys().isdisjoint(_MODIFIER_FIELDS) or not inst.src:
        return handler(wave, inst)
    run = handler
    if "src0_sel" in inst.fields or "dst_sel" in inst.fields:
        run = partial(sdwa.run_on_parts, run=run)
    if inst.has_dpp:
        run = partial(dpp.run_permuted, run=run)
    return run(wave, indexing.with_source_fetched(wave, inst))


def _execute_both(wave: Wave, first: Instruction, second: Instruction) -> None:
    """Both halves of a dual-issue pair read their sources before either writes."""
    assert first.dst
    register = first.dst.register
    if all(register not in source.registers for source in second.src):
        execute(wave, first)
        execute(wave, second)
        return
    before = wave.get(register)
    execute(wave, first)
    after = wave.get(register)
    wave.set(register, before)
    execute(wave, second)
    wave.set(register, after)
