"""Arithmetic that RDNA 3 lacks: what it dropped from RDNA 2 and CDNA, and what RDNA 4 adds."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce

from softwave.ir.attributes import FloatTest
from softwave.ir.ops import Op
from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.lift import floats
from softwave.lift.mode import Mode
from softwave.lift.semantics import bits, transcendental
from softwave.lift.semantics.alu import Operation, alu, float_alu
from softwave.lift.semantics.conversions import insert_byte
from softwave.lift.semantics.float_arithmetic import dx9_product
from softwave.lift.semantics.packed import integer_dot, packed
from softwave.lift.semantics.registry import handler_of, instruction
from softwave.lift.semantics.staging import RESULT, release, staged
from softwave.lift.values import (
    B32,
    B64,
    BOOL,
    F16,
    F32,
    F64,
    I32,
    U16,
    U32,
    U64,
    Value,
    maximum,
    minimum,
    select,
)
from softwave.lift.wave import Wave

alu("v_mov_b64", [B64], lambda x: x)
alu("v_lshl_add_u64", [(U64, U32, U64)], lambda x, count, y: (x << (count & 7)) + y)
alu("v_subrev_nc_u16", [U16], lambda a, b: b - a, saturates=True)
alu("s_add_nc_u64", [U64], operator.add)
alu("s_sub_nc_u64", [U64], operator.sub)
alu("s_mul_u64", [U64], operator.mul)
alu("s_ff0_i32_{t}", (B32, B64), lambda x: bits.trailing_zeros(~x))

integer_dot("v_dot2_u32_u16", 16, U32, signed=False)
for _name, _width in (("v_dot2{}_i32_i16", 16), ("v_dot4{}_i32_i8", 8), ("v_dot8{}_i32_i4", 4)):
    for _accumulates in ("", "c"):
        integer_dot(_name.format(_accumulates), _width, I32, signed=True)


def _unfused(multiply: Operation) -> Operation:
    """The product is rounded, and there are no denormals, whatever the mode."""

    def multiply_add(mode: Mode, *values: Value) -> Value:
        a, b, c = map(floats.flush, values)
        return floats.flush(mode.add(floats.flush(multiply(mode, a, b)), c))

    return multiply_add


float_alu("v_mad_{t} v_madak_{t} v_madmk_{t}", (F16, F32), _unfused(Mode.multiply))
float_alu("v_mac_{t}", (F16, F32), _unfused(Mode.multiply), accumulates=True)
float_alu("v_mad_legacy_f32", [F32], _unfused(dx9_product))
float_alu("v_fmac_f64", [F64], Mode.fma, accumulates=True)
float_alu("v_cvt_pkaccum_u8_f32", [(F32, U32, U32)], insert_byte, accumulates=True)


def _nan_wins(*choices: Callable[[Value, Value], Value]) -> Operation:
    """IEEE 754-2019's minimum and maximum, one after the other."""

    def step(a: Value, pair: tuple[Callable[[Value, Value], Value], Value]) -> Value:
        choose, b = pair
        return select(a.compare(FloatTest.UNO, b), a + b, choose(a, b))

    return lambda _, first, *rest: reduce(step, zip(choices, rest, strict=True), first)


for _stem, _choose, _other in (("minimum", minimum, maximum), ("maximum", maximum, minimum)):
    float_alu(f"v_{_stem}_{{t}}", (F16, F32, F64), _nan_wins(_choose))
    float_alu(f"s_{_stem}_{{t}}", (F16, F32), _nan_wins(_choose))
    float_alu(f"v_{_stem}3_{{t}}", (F16, F32), _nan_wins(_choose, _choose))
    float_alu(f"v_{_stem}{_other.__name__}_{{t}}", (F16, F32), _nan_wins(_choose, _other))
    packed(f"v_pk_{_stem}_f16", [F16], _nan_wins(_choose))


def _float_of_pair(wave: Wave, operand: Operand, high: bool, negated: bool) -> Value:
    """A constant stands for both."""
    value = wave.dwords(operand)[high].view(F32)
    return -value if negated else value


def _on_float_pairs(name: str, operation: Operation) -> None:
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


def _like(name: str, model: str, bound: str) -> None:
    """`name` computes what `model` does, and may keep the result in a scalar register."""

    @instruction(name, approximate=bound)
    def _(wave: Wave, inst: Instruction) -> None:
        if inst.dst and inst.dst.kind is Kind.VECTOR:
            handler_of(model)(wave, inst)
            return
        result = staged(wave, RESULT, [wave.const(U32, 0)])
        wave.narrowed = wave.const(BOOL, 1)  # EXEC does not apply
        handler_of(model)(wave, inst._replace(dst=result))
        wave.narrowed = None
        wave.write(inst.dst, wave.read(result).apply(Op.READ_LANE, 0))
        release(wave, result)


for _stem in ("exp", "log"):
    _like(f"v_{_stem}_legacy_f32", f"v_{_stem}_f32", transcendental.ONE_ULP)
for _stem in ("exp", "log", "rcp", "rsq", "sqrt"):
    for _type in ("f16", "f32"):
        _like(f"v_s_{_stem}_{_type}", f"v_{_stem}_{_type}", transcendental.ONE_ULP)
