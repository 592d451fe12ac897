"""What dot and matrix products share: reading factors, and a step of the card's own rounding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from softwave.ir.ops import Op
from softwave.isa.instruction import Kind, Operand
from softwave.lift import floats
from softwave.lift.semantics import fp8
from softwave.lift.semantics.dot_rounding import Bfloats, Halves, Term, add_step
from softwave.lift.values import F16, F32, F64, I32, I64, U16, U32, Outlined, Value, join, saturate
from softwave.lift.wave import Wave
from softwave.targets.features import DotRounding

DOT_ROUNDING = (
    "adds n products in order, in f32 (f64 for f64), where the card rounds in its own way: see "
    "[the bound](#sums-of-products)"
)
Lanes = tuple[int, ...]


class Reading(NamedTuple):
    """How a source's dwords become numbers."""

    kind: str  # as mnemonics name it; iu4 and iu8 are resolved to u or i
    flushes: bool = False
    fp8_format: fp8.Format | None = None

    @classmethod
    def of(cls, wave: Wave, kind: str, is_signed: bool = False) -> Reading:
        features = wave.gpu.features
        if kind in fp8.KINDS:
            return cls(kind, fp8_format=fp8.format_of(wave, kind))
        if kind.startswith("iu"):
            return cls(("i" if is_signed else "u") + kind[2:])
        flushes = {"f16": features.flushes_f16_factors, "bf16": features.flushes_bf16_factors}
        return cls(kind, flushes.get(kind, False))

    def __str__(self) -> str:
        name = self.fp8_format.name if self.fp8_format else self.kind
        return f"{name}z" if self.flushes else name

    def flushed(self, x: Value) -> Value:
        """A unit that flushes its factors does the same to its sums."""
        return floats.flush(x) if self.flushes else x

    def elements(self, words: Sequence[Value]) -> list[Value]:
        if self.kind == "f64":
            return [join(*words[n : n + 2]).view(F64) for n in range(0, len(words), 2)]
        return [element for word in words for element in self._unpack(word)]

    def _unpack(self, word: Value) -> list[Value]:
        if self.fp8_format:
            return [fp8.widen(word >> low, self.fp8_format) for low in range(0, 32, 8)]
        match self.kind:
            case "f32":
                return [word.view(F32)]
            case "xf32":  # ten bits of fraction
                return [(word & 0xFFFF_E000).view(F32)]
            case "f16":
                return [self.flushed(half).to(F32) for half in word.pieces(F16)]
            case "bf16":
                return [self.flushed(half.view(F32)) for half in (word << 16, word & 0xFFFF_0000)]
        return small_integers(word, int(self.kind[1:]), self.kind[0] == "i")


def narrowed(x: Value, kind: str) -> Value:
    """Returns the 16 bits of an f32 that an f16 or bf16 holds exactly."""
    return x.to(F16).raw if kind == "f16" else x.raw.piece(U16, 1)


def narrow_constant(wave: Wave, operand: Operand, kind: str) -> Value:
    """Returns as an f32 the inline constant that is a matrix's f16 or bf16 addend."""
    if kind == "f16":
        return wave.word(operand, F16).piece(F16, 0).to(F32)
    return floats.from_bfloat16(wave.word(operand, F32).piece(U16, operand.kind is Kind.FLOAT))


def gather(value: Value, lanes: Sequence[int] | None) -> Value:
    if lanes is None:
        return value
    return value.apply(Op.PERMUTE, Value(value.builder, value.builder.lanes(U32.type, lanes), U32))


def signed(addend: Operand, c: Value) -> Value:
    """Applies a matrix addend's modifiers, of which neg_hi means abs."""
    c = abs(c) if addend.neg_high else c
    return -c if addend.neg else c


class NarrowUnit(NamedTuple):
    """A rule of dot_rounding.py, for factors and results that are both f16 or both bf16."""

    rule: DotRounding
    reading: Reading

    @classmethod
    def of(cls, wave: Wave, kind: str) -> NarrowUnit:
        assert wave.gpu.features.dot_rounding
        return cls(wave.gpu.features.dot_rounding, Reading.of(wave, kind))

    def __str__(self) -> str:
        return f"{self.rule}_{self.reading}"

    def step(self, name: str, dwords: int, rows: Sequence[Lanes | None]) -> Outlined:
        """Returns a routine from whether f16 saturates, dwords of A and B, and sums, to new sums.

        For each sum, `rows` has the lanes from which A comes, or None for a lane's own.
        """
        reading = self.reading

        def add(saturates: Value, *values: Value) -> list[Value]:
            format = Halves(saturates != 0) if reading.kind == "f16" else Bfloats(reading.flushes)
            a = list(map(format.factor, reading.elements(values[:dwords])))
            b = list(map(format.factor, reading.elements(values[dwords : 2 * dwords])))
            sums = []
            for c, lanes in zip(values[2 * dwords :], rows, strict=True):
                row = [Term(gather(x.value, lanes), gather(x.exponent, lanes)) for x in a]
                sums.append(add_step(self.rule, format, list(map(format.product, row, b)), c))
            return sums

        results = [F32] * len(rows)
        parameters = [U32] * (1 + 2 * dwords) + results
        return Outlined(f"{name}_{self}", parameters, results, add, lanewise=rows[0] is None)


def small_integers(word: Value, width: int, signed: bool) -> list[Value]:
    word = word.view(I32 if signed else U32)
    return [word.field(low, width).view(I32) for low in range(0, 32, width)]


def add_products(addend: Value, products: Value, saturates: bool) -> Value:
    if saturates:
        return saturate(addend.to(I64) + products.to(I64), addend.number)
    return addend + products
