"""MFMA and RDNA 4's WMMA: matrix products in which each element lies in one lane only.

A lane holds some consecutive elements of one row of A, and of one column of B. Lanes go through the
rows first, then through the blocks (independent products), then along the row. Each lane holds part
of one column of the result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.lift import floats
from softwave.lift.registers import registers_of
from softwave.lift.semantics import fp8
from softwave.lift.semantics.packed import DOT_ROUNDING, add_products, small_integers
from softwave.lift.semantics.registry import instruction, refuse
from softwave.lift.values import F16, F32, F64, I32, U16, U32, Number, Outlined, Value, fma, join
from softwave.lift.wave import Wave

Cell = tuple[int, int, int]  # block, row and column


class _Reading(NamedTuple):
    """How a source's dwords become numbers."""

    kind: str  # as mnemonics name it; iu4 and iu8 are resolved to u or i
    flushes: bool = False
    fp8_format: fp8.Format | None = None

    def __str__(self) -> str:
        return (self.fp8_format.name if self.fp8_format else self.kind) + "z" * self.flushes

    def elements(self, words: Sequence[Value]) -> list[Value]:
        if self.kind == "f64":
            return [join(*words[n : n + 2]).view(F64) for n in range(0, len(words), 2)]
        return [element for word in words for element in self._unpack(word)]

    def _unpack(self, word: Value) -> list[Value]:
        flush = floats.flush if self.flushes else lambda x: x
        if self.fp8_format:
            return [fp8.widen(word >> low, self.fp8_format) for low in range(0, 32, 8)]
        match self.kind:
            case "f32":
                return [word.view(F32)]
            case "xf32":  # ten bits of fraction
                return [(word & 0xFFFF_E000).view(F32)]
            case "f16":
                return [flush(half).to(F32) for half in word.pieces(F16)]
            case "bf16":
                return [flush(half.view(F32)) for half in (word << 16, word & 0xFFFF_0000)]
        return small_integers(word, int(self.kind[1:]), self.kind[0] == "i")


class _Shape(NamedTuple):
    side: int
    depth: int
    blocks: int
    lanes: int
    cell: Callable[[_Shape, int, int], Cell]  # of a lane's nth result
    # One block's A can serve a group of blocks, and some lanes' B can serve others.
    group_size: int = 1
    shared_block: int = 0
    b_pattern: int = 0

    def __str__(self) -> str:
        numbers = (each for each in self if isinstance(each, int))
        return "_".join(map(str, numbers)) + self.cell.__name__

    @property
    def results(self) -> int:
        return self.side**2 * self.blocks // self.lanes

    def source_lanes(self, result: int, run: int) -> tuple[list[int], list[int]]:
        """For each lane, where its factors lie in A and in B; `run` counts along a row."""
        of_a, of_b = [], []
        for lane in range(self.lanes):
            block, row, column = self.cell(self, lane, result)
            a_block = block - block % self.group_size + self.shared_block
            of_a.append(row + self.side * (a_block + self.blocks * run))
            of_b.append(_b_lane(column + self.side * (block + self.blocks * run), self.b_pattern))
        return of_a, of_b


def _b_lane(lane: int, pattern: int) -> int:
    if pattern >= 4:
        return 16 * (pattern - 4) + lane % 16
    return (lane, lane % 32, 32 + lane % 32, (lane + 16) % 64)[pattern]


def _rows_by_fours(shape: _Shape, lane: int, result: int) -> Cell:
    group, column = divmod(lane, shape.side)
    four = group + shape.lanes // shape.side * (result // 4)
    return *divmod(4 * four + result % 4, shape.side), column


def _rows_by_ones(shape: _Shape, lane: int, result: int) -> Cell:
    group, column = divmod(lane, shape.side)
    row, block = divmod(group + shape.lanes // shape.side * result, shape.blocks)
    return block, row, column


def _rows_by_eights(shape: _Shape, lane: int, result: int) -> Cell:
    """In a wave of 64, the upper half takes the last four of each eight."""
    return 0, 8 * (lane // 16 % 2) + 4 * (lane // 32) + result, lane % 16


@cache
def _multiplier(shape: _Shape, a: _Reading, b: _Reading, dwords: int, number: Number) -> Outlined:
    """From the dwords of A and B and the first sums, the last sums."""

    def multiply(*values: Value) -> list[Value]:
        builder, sums = values[0].builder, list(values[2 * dwords :])
        rows, columns = a.elements(values[:dwords]), b.elements(values[dwords : 2 * dwords])
        for run in range(shape.depth // len(rows)):
            patterns = [
                [Value(builder, builder.lanes(U32.type, each), U32) for each in pair]
                for pair in (shape.source_lanes(result, run) for result in range(len(sums)))
            ]
            for elements in zip(rows, columns, strict=True):
                for index, lanes in enumerate(patterns):
                    x, y = map(_gather, elements, lanes)
                    sums[index] = fma(x, y, sums[index]) if number.is_float else x * y + sums[index]
        return sums

    results = [number] * shape.results
    name = f"matrix_{a}_{b}_{shape}"
    return Outlined(name, [U32] * 2 * dwords + results, results, multiply, lanewise=False)


def _gather(value: Value, lanes: Value) -> Value:
    return value.apply("permute", lanes)


def _whole_registers(wave: Wave, operand: Operand) -> list[Value]:
    """The matrix cores ignore EXEC."""
    return [wave.get(register) for register in registers_of(operand)]


def _write_whole(wave: Wave, inst: Instruction, values: Sequence[Value]) -> None:
    words = [word for value in values for word in value.pieces(U32)]
    for register, word in zip(registers_of(inst.dst), words, strict=True):
        wave.set(register, word)


def _first_sums(wave: Wave, operand: Operand, kind: str, count: int) -> list[Value]:
    number = {"f64": F64, "i32": I32}.get(kind, F32)
    if operand.kind is not Kind.VECTOR:
        plain = replace(operand, neg=False)
        if kind in ("f16", "bf16") and operand.kind is Kind.INTEGER:
            return _Reading(kind).elements([wave.read(plain)])[:1] * count
        return [wave.read(plain, number)] * count
    words = _whole_registers(wave, operand)
    return [word.view(I32) for word in words] if kind == "i32" else _Reading(kind).elements(words)


def _reading(wave: Wave, kind: str, operand: Operand) -> _Reading:
    if kind in fp8.KINDS:
        return _Reading(kind, fp8_format=fp8.format_of(wave, kind))
    if kind.startswith("iu"):
        return _Reading("ui"[operand.neg] + kind[2:])
    return _Reading(kind, kind in ("f16", "bf16") and wave.gpu.generation.flushes_narrow_dots)


def _signs(operand: Operand, kind: str) -> list[int]:
    """What to flip in each dword of a source."""
    if kind == "f64":
        return [0, operand.neg << 31]
    halves = operand.neg << 15 | operand.neg_high << 31 if kind in ("f16", "bf16") else 0
    return [halves] * operand.dwords


def _multiply(
    wave: Wave, inst: Instruction, shape: _Shape, result: str, kinds: Sequence[str]
) -> None:
    *factors, c = inst.src
    a, b = map(partial(_reading, wave), kinds, factors)
    words = [
        word ^ signs
        for factor, kind in zip(factors, kinds, strict=True)
        for word, signs in zip(_whole_registers(wave, factor), _signs(factor, kind), strict=True)
    ]
    sums = _first_sums(wave, c, result, shape.results)
    routine = _multiplier(shape, a, b, factors[0].dwords, sums[0].number)
    if result == "i32":
        products = routine.all(*words, *[wave.const(I32, 0)] * len(sums))
        add = partial(add_products, saturates=bool(inst.fields.get("clamp")))
        _write_whole(wave, inst, list(map(add, sums, products)))
        return
    sums = [abs(each) if c.neg_high else each for each in sums]
    sums = routine.all(*words, *(-each if c.neg else each for each in sums))
    if a.flushes:
        sums = list(map(floats.flush, sums))
    if result in ("f16", "bf16"):
        halves = [x.to(F16) if result == "f16" else floats.to_bfloat16(x).to(U16) for x in sums]
        sums = list(map(join, halves[::2], halves[1::2]))
    _write_whole(wave, inst, sums)


def _mfma(kinds: str, *shapes: tuple[int, int, int]) -> None:
    """Each shape is a side, a depth and a number of blocks."""
    result = {"f64": "f64", "i8": "i32"}.get(kinds, "f32")
    for side, depth, blocks in shapes:
        name = f"v_mfma_{result}_{side}x{side}x{depth}{f'_{blocks}b' * (blocks > 1)}_{kinds}"
        plain = _Shape(side, depth, blocks, 64, _rows_by_ones if kinds == "f64" else _rows_by_fours)

        @instruction(name, approximate="" if result == "i32" else DOT_ROUNDING)
        def _(wave: Wave, inst: Instruction, shape: _Shape = plain) -> None:
            if result != "f64":
                group_size = min(1 << inst.fields["cbsz"], shape.blocks)
                shape = shape._replace(
                    group_size=group_size,
                    shared_block=inst.fields["abid"] % group_size,
                    b_pattern=inst.fields["blgp"],
                )
            _multiply(wave, inst, shape, result, (kinds.split("_") * 2)[:2])


def _wmma(result: str, kinds: str, depth: int = 16) -> None:
    name = f"v_wmma_{result}_16x16x{depth}_{kinds}_gfx12"

    @instruction(name, approximate="" if result == "i32" else DOT_ROUNDING)
    def _(wave: Wave, inst: Instruction) -> None:
        shape = _Shape(16, depth, 1, wave.size, _rows_by_eights)
        _multiply(wave, inst, shape, result, (kinds.split("_") * 2)[:2])


def _shapes(elements: int) -> list[tuple[int, int, int]]:
    """All in which a lane holds that many elements of A."""
    several_blocks = [(32, elements, 2), (16, elements, 4), (4, elements, 16)]
    return [(32, 2 * elements, 1), (16, 4 * elements, 1), *several_blocks]


_mfma("f32", *_shapes(1))
_mfma("xf32", *_shapes(2)[:2])
_mfma("f16", *_shapes(4))
_mfma("bf16", *_shapes(2), *_shapes(4))
_mfma("i8", *_shapes(4), *_shapes(8)[:2])
_mfma("f64", (16, 4, 1), (4, 4, 4))
for _kinds in map("_".join, product(fp8.KINDS, repeat=2)):
    _mfma(_kinds, *_shapes(8)[:2])
    _wmma("f32", _kinds)
for _kinds in ("f16", "bf16"):
    _wmma("f32", _kinds)
    _wmma(_kinds, _kinds)
_wmma("i32", "iu8")
_wmma("i32", "iu4")
_wmma("i32", "iu4", 32)
refuse("sparse matrix products are not modelled", "v_smfmac_*", "v_swmmac_*")
