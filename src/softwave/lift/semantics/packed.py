"""Instructions that compute two results in each lane, and the FMA of mixed precision."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.lift.mode import Mode
from softwave.lift.semantics.alu import Formula, each_form, operands_of, saturating
from softwave.lift.semantics.float_arithmetic import nan_wins
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import B16, F16, F32, I16, U16, Number, Value, join, maximum, minimum
from softwave.lift.wave import Wave


def halves(wave: Wave, inst: Instruction, operand: Operand) -> tuple[Operand, Operand]:
    """Returns the operand as the low and the high result see it."""
    if inst.name.startswith(("v_pk_", "v_dot2_f32")) and inst.name != "v_pk_fmac_f16":
        return operand, operand._replace(high=operand.high_for_high, neg=operand.neg_high)
    inline = operand.kind in (Kind.INTEGER, Kind.FLOAT)
    if inst.name == "v_dot2acc_f32_f16" and len(inst.raw) == 4:  # it repeats only in dual issue
        inline = False
    return operand, operand._replace(high=not (inline and wave.gpu.features.repeats_constants))


def _packed(
    names: str, types: Sequence[Number], operation: Formula, saturates: bool = False
) -> None:
    for name, (number, *_) in each_form(names, types):

        @instruction(name)
        def _(wave: Wave, inst: Instruction, number: Number = number) -> None:
            operands = operands_of(inst)
            results = []
            for half in zip(*(halves(wave, inst, each) for each in operands), strict=True):
                values = [wave.read(operand, number) for operand in half]
                if number.is_float:
                    result = operation(wave.mode, *map(wave.mode.operand, values))
                    results.append(wave.mode.result(result, inst.fields))
                elif saturates and inst.fields.get("clamp"):
                    results.append(saturating(operation, values))
                else:
                    results.append(operation(*values))
            wave.write(inst.dst, join(*results))


_packed("v_pk_add_{t}", (I16, U16), operator.add, saturates=True)
_packed("v_pk_sub_{t}", (I16, U16), operator.sub, saturates=True)
_packed("v_pk_mad_{t}", (I16, U16), lambda a, b, c: a * b + c, saturates=True)
_packed("v_pk_mul_lo_u16", [U16], operator.mul)
_packed("v_pk_min_{t}", (I16, U16), minimum)
_packed("v_pk_max_{t}", (I16, U16), maximum)
_packed("v_pk_lshlrev_b16", [B16], lambda n, x: x << n)
_packed("v_pk_lshrrev_b16", [B16], lambda n, x: x >> n)
_packed("v_pk_ashrrev_i16", [I16], lambda n, x: x >> n)
_packed("v_pk_add_f16", [F16], Mode.add)
_packed("v_pk_mul_f16", [F16], Mode.multiply)
_packed("v_pk_fma_f16 v_pk_fmac_f16", [F16], Mode.fma)
_packed("v_pk_min_f16", [F16], Mode.minimum)
_packed("v_pk_max_f16", [F16], Mode.maximum)
_packed("v_pk_minimum_f16", [F16], nan_wins(minimum))
_packed("v_pk_maximum_f16", [F16], nan_wins(maximum))


def _float_of_pair(wave: Wave, operand: Operand, high: bool, negated: bool) -> Value:
    """Reads one f32 of a register pair. A constant stands for both."""
    value = wave.dwords(operand)[high].view(F32)
    return -value if negated else value


def _on_float_pairs(name: str, operation: Formula) -> None:
    @instruction(name)
    def _(wave: Wave, inst: Instruction) -> None:
        lows = [_float_of_pair(wave, each, each.high, each.neg) for each in inst.src]
        highs = [_float_of_pair(wave, each, each.high_for_high, each.neg_high) for each in inst.src]
        mode = wave.mode
        results = (operation(mode, *map(mode.operand, values)) for values in (lows, highs))
        wave.write_dwords(inst.dst, [mode.result(result, inst.fields) for result in results])


_on_float_pairs("v_pk_add_f32", Mode.add)
_on_float_pairs("v_pk_mul_f32", Mode.multiply)
_on_float_pairs("v_pk_fma_f32", Mode.fma)


@instruction("v_pk_mov_b32")
def _move_pair(wave: Wave, inst: Instruction) -> None:
    wave.write_dwords(inst.dst, [wave.dwords(operand)[operand.high] for operand in inst.src])


@instruction("v_fma_mix_f32", "v_fma_mixlo_f16", "v_fma_mixhi_f16")
def _mixed_fma(wave: Wave, inst: Instruction) -> None:
    mode = wave.mode
    values = [wave.read(each, F16 if each.high_for_high else F32) for each in inst.src]
    result = mode.fma(*(mode.operand(value).to(F32) for value in values))
    if inst.name == "v_fma_mix_f32":
        wave.write(inst.dst, mode.result(result, inst.fields))
    else:
        half = mode.result(mode.convert(result, F16), inst.fields)
        wave.write_half(inst.dst, half, high=inst.name == "v_fma_mixhi_f16")
