"""Moves, selects, swaps, and registers that are indexed by M0."""

from __future__ import annotations

from softwave.isa.instruction import M0, VCC_LO, Instruction, Kind, Operand
from softwave.lift.registers import FIRST_VGPR, STAGED_VGPR, first_register
from softwave.lift.semantics.alu import alu
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import B16, B32, B64, F16, F32, U16, Value, first_of, select
from softwave.lift.wave import Wave

alu("s_mov_{t}", (B32, B64), lambda x: x)
alu("v_mov_{t}", (B16, B32), lambda x: x)


@instruction("v_cndmask_b32", "v_cndmask_b16")
def _choose(wave: Wave, inst: Instruction) -> None:
    plain, real = (B16, F16) if inst.name.endswith("16") else (B32, F32)

    def read(operand: Operand) -> Value:
        value = wave.read(operand, plain).view(real)
        value = abs(value) if operand.abs else value
        return (-value if operand.neg else value).raw

    wave.write(inst.dst, select(wave.read_flag(inst.src[2]), read(inst.src[1]), read(inst.src[0])))


@instruction("v_swap_b32", "v_swap_b16")
def _swap(wave: Wave, inst: Instruction) -> None:
    number = U16 if inst.name.endswith("16") else B32
    first, second = wave.read(inst.dst, number), wave.read(inst.src[0], number)
    wave.write(inst.dst, second)
    wave.write(inst.src[0], first)


def _candidates(wave: Wave, operand: Operand, index: Value) -> list[tuple[Value, int]]:
    """The registers that an index can reach, each with the condition that it does."""
    vector = operand.kind is Kind.VECTOR
    end = FIRST_VGPR + wave.kernel.descriptor.vgprs if vector else VCC_LO
    first = first_register(operand)
    choices = [(index == register - first, register) for register in range(first, end)]
    return [(chosen, register) for chosen, register in choices if chosen.known != 0]


def read_relative(wave: Wave, operand: Operand, index: Value) -> list[Value]:
    """Past the last register, the first one is read."""
    if operand.kind is Kind.VECTOR and operand.value >= STAGED_VGPR:
        return wave.dwords(operand)
    beyond = wave.get(FIRST_VGPR if operand.kind is Kind.VECTOR else 0)
    values = []
    for dword in range(operand.dwords):
        choices = _candidates(wave, operand._replace(value=operand.value + dword), index)
        cases = [(chosen, wave.get(register)) for chosen, register in choices]
        values.append(first_of(*cases, otherwise=beyond))
    return values


def write_relative(wave: Wave, operand: Operand, index: Value, values: list[Value]) -> None:
    for dword, value in enumerate(values):
        choices = _candidates(wave, operand._replace(value=operand.value + dword), index)
        for chosen, register in choices:
            wave.set_dword(register, select(chosen, value, wave.dword(register)))


def _split_indices(wave: Wave) -> tuple[Value, Value]:
    return wave.get(M0).field(0, 10), wave.get(M0).field(16, 10)


def stage_indexed(wave: Wave, inst: Instruction) -> Instruction:
    """DPP moves the lanes of the register that M0 has chosen."""
    index = _split_indices(wave)[0] if inst.name == "v_movrelsd_2_b32" else wave.get(M0)
    wave.set(FIRST_VGPR + STAGED_VGPR, *read_relative(wave, inst.src[0], index))
    return inst._replace(src=(inst.src[0]._replace(value=STAGED_VGPR),))


@instruction("s_movrels_b32", "s_movrels_b64", "v_movrels_b32")
def _move_from_indexed(wave: Wave, inst: Instruction) -> None:
    wave.write_dwords(inst.dst, read_relative(wave, inst.src[0], wave.get(M0)))


@instruction("s_movreld_b32", "s_movreld_b64", "v_movreld_b32")
def _move_to_indexed(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    value = wave.read(inst.src[0], B32 if inst.dst.dwords == 1 else B64)
    write_relative(wave, inst.dst, wave.get(M0), value.pieces(B32))


@instruction("v_movrelsd_b32", "v_movrelsd_2_b32", "s_movrelsd_2_b32")
def _move_between_indexed(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    source, target = (wave.get(M0),) * 2 if inst.name == "v_movrelsd_b32" else _split_indices(wave)
    write_relative(wave, inst.dst, target, read_relative(wave, inst.src[0], source))


@instruction("v_swaprel_b32")
def _swap_indexed(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    source, target = _split_indices(wave)
    first = read_relative(wave, inst.dst, target)
    write_relative(wave, inst.dst, target, read_relative(wave, inst.src[0], source))
    write_relative(wave, inst.src[0], source, first)
