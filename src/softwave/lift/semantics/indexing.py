"""Registers that M0 indexes: the relative moves, and CDNA's mode that indexes any operand.

An index that is not a constant becomes a chain of selects over the registers that it can reach.
"""

from __future__ import annotations

from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.isa.registers import M0, VCC_LO, File, Register, span
from softwave.lift.semantics.registry import Handler, Refused, instruction
from softwave.lift.values import B32, B64, U32, Value, first_of, select
from softwave.lift.wave import Wave

_DESTINATION = 3  # its bit in the mode, after those of the three sources
_INDEX_MODE_SHIFT = 12  # in M0
_WIDEST_INDEXED = 4  # dwords


def _candidates(wave: Wave, first: Register, index: Value) -> list[tuple[Value, Register]]:
    """Returns the registers that an index can reach, each with the condition that it does."""
    end = wave.kernel.descriptor.vgprs if first.is_vector else VCC_LO.number
    reach = span(first.file, first.number, max(end - first.number, 1))
    choices = [(index == offset, register) for offset, register in enumerate(reach)]
    return [(chosen, register) for chosen, register in choices if chosen.known != 0]


def _read_relative(wave: Wave, operand: Operand, index: Value) -> list[Value]:
    """An index past the last register reads the first of the file."""
    if not operand.registers or operand.register.file is File.VECTOR_TEMPORARY:
        return wave.dwords(operand)
    values = []
    for first in operand.registers:
        cases = [(chosen, wave.get(each)) for chosen, each in _candidates(wave, first, index)]
        if index.known is not None and cases:
            values.append(cases[0][1])
        else:
            values.append(first_of(*cases, otherwise=wave.get(Register(first.file, 0))))
    return values


def _write_relative(wave: Wave, operand: Operand, index: Value, values: list[Value]) -> None:
    for first, value in zip(operand.registers, values, strict=False):  # null has none
        for chosen, register in _candidates(wave, first, index):
            new = value if chosen.known else select(chosen, value, wave.dword(register))
            wave.set_dword(register, new)


def _split_indices(wave: Wave) -> tuple[Value, Value]:
    return wave.get(M0).field(0, 10), wave.get(M0).field(16, 10)


def has_indexed_destination(inst: Instruction) -> bool:
    return inst.name.startswith(("v_movreld", "v_movrelsd"))


def with_source_fetched(wave: Wave, inst: Instruction) -> Instruction:
    """Resolves a relative move's source first, so that DPP or SDWA can act on that register."""
    if not inst.name.startswith("v_movrels"):
        return inst
    index = _split_indices(wave)[0] if inst.name == "v_movrelsd_2_b32" else wave.get(M0)
    source = wave.temporary(_read_relative(wave, inst.src[0], index), inst.src[0])
    return inst._replace(src=(source,))


@instruction("s_movrels_b32", "s_movrels_b64", "v_movrels_b32")
def _move_from_indexed(wave: Wave, inst: Instruction) -> None:
    wave.write_dwords(inst.dst, _read_relative(wave, inst.src[0], wave.get(M0)))


@instruction("s_movreld_b32", "s_movreld_b64", "v_movreld_b32")
def _move_to_indexed(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    value = wave.read(inst.src[0], B32 if inst.dst.dwords == 1 else B64)
    _write_relative(wave, inst.dst, wave.get(M0), value.pieces(B32))


@instruction("v_movrelsd_b32", "v_movrelsd_2_b32", "s_movrelsd_2_b32")
def _move_between_indexed(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    source, target = (wave.get(M0),) * 2 if inst.name == "v_movrelsd_b32" else _split_indices(wave)
    _write_relative(wave, inst.dst, target, _read_relative(wave, inst.src[0], source))


@instruction("v_swaprel_b32")
def _swap_indexed(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    source, target = _split_indices(wave)
    first = _read_relative(wave, inst.dst, target)
    _write_relative(wave, inst.dst, target, _read_relative(wave, inst.src[0], source))
    _write_relative(wave, inst.src[0], source, first)


def run_indexed(wave: Wave, inst: Instruction, run: Handler) -> None:
    """Runs a vector instruction while `s_set_gpr_idx_on` is in force."""
    index = wave.get(M0) & 0xFF

    def fetched(position: int, operand: Operand) -> Operand:
        if operand.kind is not Kind.VECTOR or not (wave.indexed_operands or 0) >> position & 1:
            return operand
        if operand.dwords > _WIDEST_INDEXED:
            raise Refused("a matrix cannot be indexed")
        return wave.temporary(_read_relative(wave, operand, index), operand)

    sources = tuple(fetched(*each) for each in enumerate(inst.src))
    result = inst.dst and fetched(_DESTINATION, inst.dst)
    run(wave, inst._replace(src=sources, dst=result))
    if inst.dst and result is not inst.dst:
        _write_relative(wave, inst.dst, index, wave.dwords(result))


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
