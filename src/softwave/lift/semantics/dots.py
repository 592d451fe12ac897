"""Dot products within one lane."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cache
from itertools import product

from softwave.ir.ops import Op
from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.lift.semantics import fp8
from softwave.lift.semantics.alu import operands_of
from softwave.lift.semantics.factors import (
    DOT_ROUNDING,
    NarrowUnit,
    Reading,
    add_products,
    narrowed,
    small_integers,
)
from softwave.lift.semantics.packed import halves
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import F16, F32, I32, I64, U16, U32, Number, Outlined, Value, fma, join
from softwave.lift.wave import Wave


@cache
def _step(unit: NarrowUnit) -> Outlined:
    return unit.step("dot", 1, [None])


def _write_single(wave: Wave, inst: Instruction, kinds: Sequence[str], a: Value, b: Value) -> None:
    c = operands_of(inst)[2]
    left, right = (Reading.of(wave, kind) for kind in kinds)
    total = left.flushed(wave.read(c._replace(abs=c.abs or c.neg_high), F32))
    for x, y in zip(left.elements([a]), right.elements([b]), strict=True):
        total = fma(x, y, total)
    total = left.flushed(total)
    # The cards that were measured ignore the mode. All ignore the clamp bit, which AMD's device
    # library sets on every such product.
    wave.write(inst.dst, total if wave.gpu.features.dot_rounding else wave.mode.result(total))


def _read_half(wave: Wave, operand: Operand, kind: str) -> Value:
    """An inline bf16 fills both halves of a register. A float is the upper half of the f32."""
    if kind == "f16":
        return wave.read(operand, F16).raw
    is_high = {Kind.FLOAT: True, Kind.INTEGER: False}.get(operand.kind, operand.high)
    bits = wave.word(operand, F32).piece(U16, is_high)
    return bits & (0x7FFF if operand.abs else 0xFFFF) ^ operand.neg << 15


def _pairs(wave: Wave, inst: Instruction, kind: str) -> list[Value]:
    return [
        join(*(_read_half(wave, half, kind) for half in halves(wave, inst, factor)))
        for factor in inst.src[:2]
    ]


def _dot2(kind: str) -> None:
    @instruction(f"v_dot2_f32_{kind}", f"v_dot2acc_f32_{kind}", approximate=DOT_ROUNDING)
    def _single(wave: Wave, inst: Instruction) -> None:
        _write_single(wave, inst, (kind, kind), *_pairs(wave, inst, kind))

    @instruction(f"v_dot2_{kind}_{kind}")
    def _narrow(wave: Wave, inst: Instruction) -> None:
        unit = NarrowUnit.of(wave, kind)
        c, _ = unit.reading.elements([_read_half(wave, inst.src[2], kind).to(U32)])
        total = _step(unit)(wave.mode.saturates.to(U32), *_pairs(wave, inst, kind), c)
        wave.write(inst.dst, narrowed(total, kind))


def _dot4(*kinds: str) -> None:
    @instruction(f"v_dot4_f32_{'_'.join(kinds)}", approximate=DOT_ROUNDING)
    def _(wave: Wave, inst: Instruction) -> None:
        _write_single(wave, inst, kinds, *map(wave.read, inst.src[:2]))


_dot2("f16")
_dot2("bf16")
for _kinds in product(fp8.KINDS, repeat=2):
    _dot4(*_kinds)


def _integer_dot(name: str, width: int, number: Number, signed: bool | None = None) -> None:
    """Defines a dot product. Unless `signed` says, the `neg` modifier makes an operand signed."""

    @instruction(name)
    def _(wave: Wave, inst: Instruction) -> None:
        *factors, addend = operands_of(inst)
        words = [wave.read(each) for each in factors]
        signs = [bool(each.neg) if signed is None else signed for each in factors]
        clamps = bool(inst.fields.get("clamp"))
        if width == 8:
            first, second = words if signs[0] else words[::-1]
            products = first.apply((Op.UDOT4, Op.SUDOT4, Op.SDOT4)[sum(signs)], second, to=I32)
        else:
            a, b = (
                small_integers(word, width, sign) for word, sign in zip(words, signs, strict=True)
            )
            if clamps and width == 16:  # the products alone can overflow
                a, b = ([each.to(I64) for each in factor] for factor in (a, b))
            products = sum(map(operator.mul, a, b), a[0].like(0))
        wave.write(inst.dst, add_products(wave.read(addend, number), products, clamps))


_integer_dot("v_dot4_i32_iu8", 8, I32)
_integer_dot("v_dot4_u32_u8", 8, U32, signed=False)
_integer_dot("v_dot8_i32_iu4", 4, I32)
_integer_dot("v_dot8_u32_u4", 4, U32, signed=False)
_integer_dot("v_dot2_u32_u16", 16, U32, signed=False)
for _name, _width in (("v_dot2{}_i32_i16", 16), ("v_dot4{}_i32_i8", 8), ("v_dot8{}_i32_i4", 4)):
    _integer_dot(_name.format(""), _width, I32, signed=True)
    _integer_dot(_name.format("c"), _width, I32, signed=True)
