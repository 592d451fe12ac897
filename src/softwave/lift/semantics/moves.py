"""Moves, selects and swaps."""

from __future__ import annotations

from softwave.isa.instruction import Instruction, Operand
from softwave.lift.semantics.alu import alu
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import B16, B32, B64, F16, F32, U16, Value, select
from softwave.lift.wave import Wave

alu("s_mov_{t}", (B32, B64), lambda x: x)
alu("v_mov_{t}", (B16, B32, B64), lambda x: x)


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
