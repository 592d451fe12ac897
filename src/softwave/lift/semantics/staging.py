"""Modifiers that any vector instruction can have: SDWA, and operands that M0 indexes.

They run the plain instruction on spare registers, and move the data in and out around it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from softwave.isa.instruction import (
    DWORD,
    M0,
    UNUSED_PAD,
    UNUSED_SEXT,
    WORD_0,
    Instruction,
    Kind,
    Operand,
)
from softwave.lift.registers import STAGED_VGPR, registers_of
from softwave.lift.semantics.moves import read_relative, write_relative
from softwave.lift.semantics.registry import Refused, instruction
from softwave.lift.values import F16, F32, I32, U32, Value
from softwave.lift.wave import Wave

Run = Callable[[Wave, Instruction], object]

RESULT = 3  # the sources are operands 0 to 2
_SPARE_DWORDS = 4  # for each operand; the first four are DPP's
_INDEX_MODE_SHIFT = 12  # in M0


def staged(
    wave: Wave, position: int, values: Sequence[Value], like: Operand | None = None
) -> Operand:
    """A spare register that holds the values, with the modifiers of `like`."""
    first = STAGED_VGPR + _SPARE_DWORDS * (1 + position)
    operand = (like or Operand(Kind.VECTOR))._replace(
        kind=Kind.VECTOR, value=first, dwords=len(values)
    )
    for register, value in zip(registers_of(operand), values, strict=True):
        wave.set(register, value)
    return operand


def release(wave: Wave, *operands: Operand | None) -> None:
    """Spare registers that outlived their instruction would be merged at every join."""
    for operand in operands:
        if operand and operand.kind is Kind.VECTOR and operand.value > STAGED_VGPR:
            for register in registers_of(operand):
                del wave.registers.values[register]


def _part(selector: int) -> tuple[int, int]:
    """Its lowest bit, and its width."""
    return (8 * selector, 8) if selector < WORD_0 else (16 * (selector - WORD_0), 16)


def _selected_source(wave: Wave, inst: Instruction, position: int, operand: Operand) -> Operand:
    selector = inst.fields.get(f"src{position}_sel", DWORD)
    if selector == DWORD:
        return operand
    word = wave.word(operand, F16 if inst.name.endswith("f16") else F32)
    part = word.view(I32 if operand.signed else U32).field(*_part(selector))
    return staged(wave, position, [part], operand)


def _placed_result(wave: Wave, inst: Instruction, result: Value) -> Value:
    if inst.fields["dst_sel"] == DWORD:
        return result
    low, width = _part(inst.fields["dst_sel"])
    unused = inst.fields["dst_unused"]
    placed = result.view(I32 if unused == UNUSED_SEXT else U32).field(0, width).raw << low
    if unused in (UNUSED_PAD, UNUSED_SEXT):
        return placed
    return placed | wave.dwords(inst.dst)[0] & ~((1 << width) - 1 << low)


def run_on_parts(wave: Wave, inst: Instruction, run: Run) -> None:
    sources = tuple(_selected_source(wave, inst, *each) for each in enumerate(inst.src))
    result = None
    if "dst_sel" in inst.fields:
        accumulates = "fmac" in inst.name and inst.fields["dst_sel"] == DWORD
        result = staged(
            wave, RESULT, wave.dwords(inst.dst) if accumulates else [wave.const(U32, 0)]
        )
    run(wave, inst._replace(src=sources, dst=result or inst.dst))
    if result:
        wave.write(inst.dst, _placed_result(wave, inst, wave.read(result)))
    release(
        wave, result, *(new for new, old in zip(sources, inst.src, strict=True) if new is not old)
    )


def run_indexed(wave: Wave, inst: Instruction, run: Run) -> None:
    """The spare registers are those after the ones that `run_on_parts` may use."""
    index = wave.get(M0) & 0xFF

    def fetched(position: int, operand: Operand) -> Operand:
        if operand.kind is not Kind.VECTOR or not (wave.indexed_operands or 0) >> position & 1:
            return operand
        if operand.dwords > _SPARE_DWORDS:
            raise Refused("a matrix cannot be indexed")
        return staged(wave, RESULT + 1 + position, read_relative(wave, operand, index), operand)

    sources = tuple(fetched(*each) for each in enumerate(inst.src))
    result = inst.dst and fetched(RESULT, inst.dst)
    run(wave, inst._replace(src=sources, dst=result))
    if inst.dst and result is not inst.dst:
        write_relative(wave, inst.dst, index, wave.dwords(result))
    release(wave, result, *sources)


def _set_m0_field(wave: Wave, value: Value, low: int, width: int) -> None:
    mask = (1 << width) - 1 << low
    wave.set(M0, wave.get(M0) & ~mask | value << low & mask)


@instruction("s_set_gpr_idx_on", "s_set_gpr_idx_idx", "s_set_gpr_idx_mode")
def _set_indexing(wave: Wave, inst: Instruction) -> None:
    if inst.src:
        _set_m0_field(wave, wave.read(inst.src[0]), 0, 8)
    if (operands := inst.fields.get("simm16")) is not None:
        _set_m0_field(wave, wave.const(U32, operands), _INDEX_MODE_SHIFT, 4)
        if inst.name == "s_set_gpr_idx_on" or wave.indexed_operands is not None:
            wave.indexed_operands = operands & 15


@instruction("s_set_gpr_idx_off")
def _stop_indexing(wave: Wave, inst: Instruction) -> None:
    wave.indexed_operands = None
