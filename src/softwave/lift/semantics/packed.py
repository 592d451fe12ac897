"""Instructions on several narrow values in one register: packed, mixed precision, integer dot."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.lift.mode import Mode
from softwave.lift.semantics.alu import Operation, each_form, operands_of, saturating
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import (
    B16,
    F16,
    F32,
    I16,
    I32,
    I64,
    U16,
    U32,
    Number,
    Value,
    join,
    maximum,
    minimum,
    saturate,
)
from softwave.lift.wave import Wave


def halves(wave: Wave, inst: Instruction, operand: Operand) -> tuple[Operand, Operand]:
    """The operand as the low and the high result see it."""
    if inst.name.startswith(("v_pk_", "v_dot2_f32")) and inst.name != "v_pk_fmac_f16":
        return operand, operand._replace(high=operand.high_for_high, neg=operand.neg_high)
    inline = operand.kind in (Kind.INTEGER, Kind.FLOAT)
    if inst.name == "v_dot2acc_f32_f16" and len(inst.raw) == 4:  # it repeats only in dual issue
        inline = False
    return operand, operand._replace(high=not (inline and wave.gpu.features.repeats_constants))


def packed(
    names: str, types: Sequence[Number], operation: Operation, saturates: bool = False
) -> None:
    for name, (number, *_) in each_form(names, types):

        @instruction(name)
        def _(wave: Wave, inst: Instruction, number: Number = number) -> None:
            operands = operands_of(inst, accumulates="fmac" in inst.name)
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


packed("v_pk_add_{t}", (I16, U16), operator.add, saturates=True)
packed("v_pk_sub_{t}", (I16, U16), operator.sub, saturates=True)
packed("v_pk_mad_{t}", (I16, U16), lambda a, b, c: a * b + c, saturates=True)
packed("v_pk_mul_lo_u16", [U16], operator.mul)
packed("v_pk_min_{t}", (I16, U16), minimum)
packed("v_pk_max_{t}", (I16, U16), maximum)
packed("v_pk_lshlrev_b16", [B16], lambda n, x: x << n)
packed("v_pk_lshrrev_b16", [B16], lambda n, x: x >> n)
packed("v_pk_ashrrev_i16", [I16], lambda n, x: x >> n)
packed("v_pk_add_f16", [F16], Mode.add)
packed("v_pk_mul_f16", [F16], Mode.multiply)
packed("v_pk_fma_f16 v_pk_fmac_f16", [F16], Mode.fma)
packed("v_pk_min_f16", [F16], Mode.minimum)
packed("v_pk_max_f16", [F16], Mode.maximum)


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


def small_integers(word: Value, width: int, signed: bool) -> list[Value]:
    word = word.view(I32 if signed else U32)
    return [word.field(low, width).view(I32) for low in range(0, 32, width)]


def add_products(addend: Value, products: Value, saturates: bool) -> Value:
    if saturates:
        return saturate(addend.to(I64) + products.to(I64), addend.number)
    return addend + products


def integer_dot(name: str, width: int, number: Number, signed: bool | None = None) -> None:
    """Unless `signed` says, an operand is signed where it has the `neg` modifier."""

    @instruction(name)
    def _(wave: Wave, inst: Instruction) -> None:
        *factors, addend = operands_of(inst, accumulates=len(inst.src) == 2)
        a, b = (
            small_integers(wave.read(each), width, each.neg if signed is None else signed)
            for each in factors
        )
        clamps = bool(inst.fields.get("clamp"))
        if clamps and width == 16:  # the products alone can overflow
            a, b = ([each.to(I64) for each in factor] for factor in (a, b))
        products = sum(map(operator.mul, a, b), a[0].like(0))
        wave.write(inst.dst, add_products(wave.read(addend, number), products, clamps))


integer_dot("v_dot4_i32_iu8", 8, I32)
integer_dot("v_dot4_u32_u8", 8, U32, signed=False)
integer_dot("v_dot8_i32_iu4", 4, I32)
integer_dot("v_dot8_u32_u4", 4, U32, signed=False)
