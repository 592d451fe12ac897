"""MFMA and RDNA 4's WMMA: matrix products in which each element lies in one lane only.

A lane holds some consecutive elements of one row of A, and of one column of B. Lanes go through the
rows first, then through the blocks (independent products), then along the row. Each lane holds part
of one column of the result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from string import ascii_lowercase
from typing import NamedTuple

from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.lift.registers import registers_of
from softwave.lift.semantics import fp8
from softwave.lift.semantics.factors import (
    DOT_ROUNDING,
    NarrowUnit,
    Reading,
    gather,
    narrow_constant,
    narrowed,
    signed,
)
from softwave.lift.semantics.packed import add_products
from softwave.lift.semantics.registry import instruction, refuse
from softwave.lift.values import F32, F64, I32, U32, Number, Outlined, Value, fma, join
from softwave.lift.wave import Wave

Cell = tuple[int, int, int]  # block, row and column
Place = tuple[int, int]  # a run of lanes, and a dword of each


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


def _steps(shape: _Shape, a: Reading, dwords: int) -> list[list[Place]]:
    """The dwords of a row in the order in which they are added, in groups that round together."""
    bits = int(a.kind.lstrip(ascii_lowercase))
    count = shape.depth * bits // 32
    if shape.cell is not _rows_by_eights:
        return [[divmod(n, dwords) for n in range(count)]]
    # RDNA 4's two runs take turns. A wave of 64 has their later dwords in its upper half.
    size = min(count // 2, 2)
    return [
        [(run + 2 * (n // dwords), n % dwords) for n in range(first, first + size)]
        for first in range(0, count // 2, size)
        for run in range(2)
    ]


@cache
def _multiplier(
    shape: _Shape, a: Reading, b: Reading, dwords: int, number: Number, clamps: bool
) -> Outlined:
    """From the dwords of A and B and the first sums, the last sums: in integers, or by FMA."""

    def multiply(*values: Value) -> list[Value]:
        sums = list(values[2 * dwords :])
        size = 2 if number is F64 else 1
        for step in _steps(shape, a, dwords):
            totals = [each.like(0) for each in sums] if clamps else sums
            for run, dword in step[::size]:
                rows = a.elements(values[dword : dword + size])
                columns = b.elements(values[dwords + dword : dwords + dword + size])
                patterns = [shape.source_lanes(result, run) for result in range(len(sums))]
                for elements in zip(rows, columns, strict=True):
                    for index, lanes in enumerate(patterns):
                        x, y = map(gather, elements, lanes)
                        total = totals[index]
                        totals[index] = fma(x, y, total) if number.is_float else x * y + total
            if clamps:
                sums = [add_products(x, y, True) for x, y in zip(sums, totals, strict=True)]
        return sums

    results = [number] * shape.results
    name = f"matrix_{a}_{b}_{shape}{'_clamp' * clamps}"
    return Outlined(name, [U32] * 2 * dwords + results, results, multiply, lanewise=False)


@cache
def _narrow_multiplier(shape: _Shape, unit: NarrowUnit, dwords: int) -> Outlined:
    """As `_multiplier`, after whether f16 saturates. It rounds after every four products.

    A step's dwords are first copied from their run to all runs, so one routine serves each step.
    """
    steps = _steps(shape, unit.reading, dwords)
    rows = [tuple(shape.source_lanes(result, 0)[0]) for result in range(shape.results)]
    add = unit.step("matrix_step", len(steps[0]), rows)

    def multiply(saturates: Value, *values: Value) -> list[Value]:
        sums = list(values[2 * dwords :])
        for step in steps:
            words = [
                gather(values[first + dword], shape.source_lanes(0, run)[1])
                for first in (0, dwords)
                for run, dword in step
            ]
            sums = add.all(saturates, *words, *sums)
        return sums

    results = [F32] * shape.results
    parameters = [U32] * (1 + 2 * dwords) + results
    return Outlined(f"matrix_{unit}", parameters, results, multiply, lanewise=False)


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
        if kind in ("f16", "bf16"):
            return [narrow_constant(wave, operand, kind)] * count
        return [wave.read(operand._replace(neg=False), number)] * count
    words = _whole_registers(wave, operand)
    return [word.view(I32) for word in words] if kind == "i32" else Reading(kind).elements(words)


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
    a, b = (Reading.of(wave, kind, each.neg) for kind, each in zip(kinds, factors, strict=True))
    words = [
        word ^ signs
        for factor, kind in zip(factors, kinds, strict=True)
        for word, signs in zip(_whole_registers(wave, factor), _signs(factor, kind), strict=True)
    ]
    sums = _first_sums(wave, c, result, shape.results)
    dwords, clamps = factors[0].dwords, bool(inst.fields.get("clamp"))
    if result == "i32":
        sums = _multiplier(shape, a, b, dwords, I32, clamps).all(*words, *sums)
    elif result in ("f16", "bf16"):
        routine = _narrow_multiplier(shape, NarrowUnit.of(wave, result), dwords)
        sums = routine.all(wave.mode.saturates.to(U32), *words, *(signed(c, x) for x in sums))
        halves = [narrowed(each, result) for each in sums]
        sums = list(map(join, halves[::2], halves[1::2]))
    else:
        routine = _multiplier(shape, a, b, dwords, sums[0].number, False)
        sums = routine.all(*words, *(a.flushed(signed(c, x)) for x in sums))
        sums = list(map(a.flushed, sums))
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

    @instruction(name, approximate=DOT_ROUNDING if result == "f32" else "")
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
