"""WMMA: the product of two 16x16 matrices that a wave holds between its lanes.

Each run of 16 lanes holds all of A, a row to a lane, and all of B, a column to a lane. The result's
columns lie likewise, and its rows are dealt to the runs in turn, register by register.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from softwave.isa.instruction import Instruction, Operand
from softwave.lift import floats
from softwave.lift.registers import registers_of
from softwave.lift.semantics.packed import DOT_ROUNDING, add_products, small_integers
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import F16, F32, I32, U16, U32, Outlined, Value, fma, join
from softwave.lift.wave import Wave

_SIDE = 16


class _Format(NamedTuple):
    name: str
    dwords: int  # of a row
    unpack: Callable[[Value, bool], list[Value]]  # from a dword, and whether it is signed
    narrow: Callable[[Value], Value] | None = None  # from f32, for the float formats


_F16 = _Format(
    "f16", 8, lambda word, _: [half.to(F32) for half in word.pieces(F16)], lambda x: x.to(F16)
)
_BF16 = _Format(
    "bf16",
    8,
    lambda word, _: [(word << 16).view(F32), (word & 0xFFFF_0000).view(F32)],
    lambda x: floats.to_bfloat16(x).to(U16),
)
_IU8 = _Format("iu8", 4, lambda word, signed: small_integers(word, 8, signed))
_IU4 = _Format("iu4", 2, lambda word, signed: small_integers(word, 4, signed))


@cache
def _multiplier(format: _Format, signs: tuple[bool, ...], lanes: int) -> Outlined:
    """From the dwords of A and B and the first sums, the last sums."""
    runs = lanes // _SIDE
    number = F32 if format.narrow else I32

    def multiply(*values: Value) -> list[Value]:
        count, builder = format.dwords, values[0].builder
        sums = list(values[2 * count :])
        rows = [
            builder.lanes(U32.type, [n // _SIDE * (_SIDE + 1) + first for n in range(lanes)])
            for first in range(0, _SIDE, runs)
        ]
        for words in zip(values[:count], values[count : 2 * count], strict=True):
            for a, b in zip(*map(format.unpack, words, signs), strict=True):
                for index, row in enumerate(rows):
                    spread = a.apply("permute", Value(builder, row, U32))
                    total = sums[index]
                    sums[index] = fma(spread, b, total) if format.narrow else spread * b + total
        return sums

    name = f"wmma_{format.name}_{''.join('su'[not sign] for sign in signs)}"
    results = [number] * (_SIDE // runs)
    return Outlined(name, [U32] * 2 * format.dwords + results, results, multiply, lanewise=False)


def _matrix(wave: Wave, operand: Operand, negatable: bool) -> list[Value]:
    signs = operand.neg << 15 | operand.neg_high << 31 if negatable else 0
    return [wave.get(register) ^ signs for register in registers_of(operand)]


def _wmma(result: str, format: _Format) -> None:
    bound = DOT_ROUNDING if format.narrow else ""

    @instruction(f"v_wmma_{result}_16x16x16_{format.name}", approximate=bound)
    def _(wave: Wave, inst: Instruction) -> None:
        a, b, c = inst.src
        factors = [word for each in (a, b) for word in _matrix(wave, each, bool(format.narrow))]
        words = wave.dwords(c)
        if not format.narrow:
            zeros = [wave.const(I32, 0)] * len(words)
            products = _multiplier(format, (a.neg, b.neg), wave.size).all(*factors, *zeros)
            clamps = bool(inst.fields.get("clamp"))
            pairs = zip(words, products, strict=True)
            wave.write_dwords(inst.dst, [add_products(x.view(I32), y, clamps) for x, y in pairs])
            return

        if result == "f32":
            sums = [word.view(F32) for word in words]
        elif list(registers_of(c)):
            sums = [format.unpack(word, False)[c.high] for word in words]
        else:
            sums = [word.view(F32) for word in words]
        sums = [abs(each) if c.neg_high else each for each in sums]
        sums = [-each if c.neg else each for each in sums]
        sums = _multiplier(format, (False, False), wave.size).all(*factors, *sums)
        if result != "f32":
            kept = [word.piece(U16, not c.high) for word in wave.dwords(inst.dst)]
            halves = zip(map(format.narrow, sums), kept, strict=True)
            sums = [join(*(pair[::-1] if c.high else pair)) for pair in halves]
        wave.write_dwords(inst.dst, sums)


for _format in (_F16, _BF16):
    _wmma("f32", _format)
    _wmma(_format.name, _format)
_wmma("i32", _IU8)
_wmma("i32", _IU4)
