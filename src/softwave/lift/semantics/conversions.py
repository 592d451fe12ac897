"""Conversions between number formats."""

from __future__ import annotations

from softwave.ir.ops import Op
from softwave.isa.instruction import Instruction
from softwave.lift import floats
from softwave.lift.mode import Mode
from softwave.lift.semantics.alu import alu, float_alu, write_float
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import (
    F16,
    F32,
    F64,
    I16,
    I32,
    U8,
    U16,
    U32,
    Number,
    Value,
    clamp,
    join,
    saturate,
    select,
)
from softwave.lift.wave import Wave


def _to_integer(x: Value, number: Number) -> Value:
    if number.bits == 32:
        return (x.to(F32) if x.number is F16 else x).to(number)
    return saturate(x.to(F32).to(I32), number)


def _conversion(units: str, target: Number, source: Number) -> None:
    def convert(mode: Mode, x: Value) -> Value:
        if not target.is_float:
            return _to_integer(x, target)
        if target.bits > source.bits:
            return x.to(target)
        return mode.convert(x.to(F32) if source.bits == 16 else x, target)

    names = " ".join(f"{unit}_cvt_{target.name}_{source.name}" for unit in units)
    float_alu(names, [source], convert)


for _units, _pairs in {
    "sv": ((F32, I32), (F32, U32), (F16, F32)),
    "v": ((F64, I32), (F64, U32), (F64, F32), (F16, I16), (F16, U16)),
}.items():
    for _first, _second in _pairs:
        _conversion(_units, _first, _second)
        _conversion(_units, _second, _first)


@instruction("s_cvt_hi_f32_f16")
def _widen_high_half(wave: Wave, inst: Instruction) -> None:
    write_float(wave, inst, wave.mode.operand(wave.read(inst.src[0]).piece(F16, 1)).to(F32))


def _normalised(x: Value, number: Number) -> Value:
    """Returns the integer that stands for x, where the type's highest stands for 1."""
    limited = select(floats.is_nan(x), 0, clamp(x, -1 if number.signed else 0, 1))
    return (limited.to(F64) * number.highest).apply(Op.RINT).to(I32).to(number)


def _pack_truncated(mode: Mode, *values: Value) -> Value:
    return join(*(mode.result(floats.truncate_to_half(x)) for x in values))


def _insert_byte(mode: Mode, x: Value, position: Value, word: Value) -> Value:
    byte = saturate(mode.to_whole(x).to(I32), U8).to(U32)
    return word & ~(word.like(0xFF) << position * 8) | byte << position * 8


@instruction("v_cvt_floor_i32_f32", "v_cvt_nearest_i32_f32")
def _floor(wave: Wave, inst: Instruction) -> None:
    """Unlike the other conversions, these saturate a NaN by its sign."""
    source = inst.src[0]
    x = wave.mode.operand(wave.read(source, F32))
    whole = (x.to(F64) + 0.5 if inst.name == "v_cvt_nearest_i32_f32" else x).apply(Op.FLOOR)
    # From the bits, as an NVIDIA GPU's float negation need not keep a NaN's sign.
    is_negative = ((wave.read(source, I32) < 0) & (not source.abs)) ^ source.neg
    saturated = is_negative.to(I32) + I32.highest
    wave.write(inst.dst, select(floats.is_nan(x), saturated, whole.to(I32)))


def _packs_into(number: Number, wide: Number) -> None:
    name = number.name
    float_alu(f"v_cvt_norm_{name}_f16", [F16], lambda _, x: _normalised(x, number))
    float_alu(
        f"v_cvt_pk_norm_{name}_{{t}}",
        (F16, F32),
        lambda _, a, b: join(_normalised(a, number), _normalised(b, number)),
    )
    float_alu(
        f"v_cvt_pk_{name}_f32",
        [F32],
        lambda _, a, b: join(_to_integer(a, number), _to_integer(b, number)),
    )
    alu(
        f"v_cvt_pk_{name}_{{t}}",
        [wide],
        lambda a, b: join(saturate(a, number), saturate(b, number)),
    )
    alu(f"v_cvt_{wide.name}_{name}", [number], lambda x: x.to(wide))


_packs_into(I16, I32)
_packs_into(U16, U32)
float_alu("v_cvt_off_f32_i4", [I32], lambda _, x: x.field(0, 4).to(F32) * 0.0625)
for _byte in range(4):
    float_alu(f"v_cvt_f32_ubyte{_byte}", [U32], lambda _, x, n=_byte: x.field(8 * n, 8).to(F32))
float_alu("v_cvt_pk_rtz_f16_f32 s_cvt_pk_rtz_f16_f32", [F32], _pack_truncated)
float_alu("v_cvt_pk_u8_f32 v_cvt_pkaccum_u8_f32", [(F32, U32, U32)], _insert_byte)
float_alu("v_pack_b32_f16", [F16], lambda mode, *pair: join(*map(mode.result, pair)))
alu("v_sat_pk_u8_i16", [U32], lambda x: join(*(saturate(half, U8) for half in x.pieces(I16))))
