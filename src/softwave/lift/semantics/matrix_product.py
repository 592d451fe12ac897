"""The matrix product of MFMA and of RDNA 4's WMMA, in which each element lies in one lane only.

A lane holds some consecutive elements of one row of A, and of one column of B. Lanes go through the
rows first, then through the blocks (independent products), then along the row. The lanes that hold
the same stretch of every row are a run. Each lane holds part of one column of the result.

The product is an outlined routine that gathers its factors across lanes by constant permutations.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from string import ascii_lowercase
from typing import NamedTuple

from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.lift.semantics.factors import (
    NarrowUnit,
    Reading,
    add_products,
    gather,
    narrow_constant,
    narrowed,
    signed,
)
from softwave.lift.values import F32, F64, I32, U32, Number, Outlined, Value, fma, join
from softwave.lift.wave import Wave

Cell = tuple[int, int, int]  # block, row and column
Place = tuple[int, int]  # a run of lanes, and a dword of each


class Layout(NamedTuple):
    """A square product's size, and where its elements lie among the lanes."""

    side: int
    depth: int
    blocks: int
    lanes: int
    cell: Callable[[Layout, int, int], Cell]  # of a lane's nth result
    # From the dwords in a row and in each lane: the order in which they are added, in steps whose
    # products are rounded together.
    order: Callable[[int, int], list[list[Place]]]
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

    def steps(self, a: Reading, dwords: int) -> list[list[Place]]:
        bits = int(a.kind.lstrip(ascii_lowercase))
        return self.order(self.depth * bits // 32, dwords)

    def source_lanes(self, result: int, run: int) -> tuple[list[int], list[int]]:
        """Returns for each lane the lanes in which its factors from one run lie, in A and in B."""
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


@cache
def _multiplier(
    layout: Layout, a: Reading, b: Reading, dwords: int, number: Number, clamps: bool
) -> Outlined:
    """Returns a routine from the dwords of A and B, and C, to D. It uses integers or FMA."""

    def multiply(*values: Value) -> list[Value]:
        sums = list(values[2 * dwords :])
        size = 2 if number is F64 else 1
        for step in layout.steps(a, dwords):
            totals = [each.like(0) for each in sums] if clamps else sums
            for run, dword in step[::size]:
                rows = a.elements(values[dword : dword + size])
                columns = b.elements(values[dwords + dword : dwords + dword + size])
                patterns = [layout.source_lanes(result, run) for result in range(len(sums))]
                for elements in zip(rows, columns, strict=True):
                    for index, lanes in enumerate(patterns):
                        x, y = map(gather, elements, lanes)
                        total = totals[index]
                        totals[index] = fma(x, y, total) if number.is_float else x * y + total
            if clamps:
                sums = [add_products(x, y, True) for x, y in zip(sums, totals, strict=True)]
        return sums

    results = [number] * layout.results
    name = f"matrix_{a}_{b}_{layout}{'_clamp' if clamps else ''}"
    return Outlined(name, [U32] * 2 * dwords + results, results, multiply, lanewise=False)


@cache
def _narrow_multiplier(layout: Layout, unit: NarrowUnit, dwords: int) -> Outlined:
    """Returns a routine for f16 or bf16 sums, whose first parameter is whether f16 saturates.

    A step's dwords are first copied from their run to all runs, so one routine serves each step.
    """
    steps = layout.steps(unit.reading, dwords)
    rows = [tuple(layout.source_lanes(result, 0)[0]) for result in range(layout.results)]
    add = unit.step("matrix_step", len(steps[0]), rows)

    def multiply(saturates: Value, *values: Value) -> list[Value]:
        sums = list(values[2 * dwords :])
        for step in steps:
            words = [
                gather(values[first + dword], layout.source_lanes(0, run)[1])
                for first in (0, dwords)
                for run, dword in step
            ]
            sums = add.all(saturates, *words, *sums)
        return sums

    results = [F32] * layout.results
    parameters = [U32] * (1 + 2 * dwords) + results
    return Outlined(f"matrix_{unit}", parameters, results, multiply, lanewise=False)


def _whole_registers(wave: Wave, operand: Operand) -> list[Value]:
    """The matrix cores ignore EXEC."""
    return list(map(wave.get, operand.registers))


def _write_whole(wave: Wave, inst: Instruction, values: Sequence[Value]) -> None:
    assert inst.dst
    words = [word for value in values for word in value.pieces(U32)]
    for register, word in zip(inst.dst.registers, words, strict=True):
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
    """Returns the bits to flip in each dword of a source."""
    if kind == "f64":
        return [0, operand.neg << 31]
    halves = operand.neg << 15 | operand.neg_high << 31 if kind in ("f16", "bf16") else 0
    return [halves] * operand.dwords


def multiply_matrices(
    wave: Wave, inst: Instruction, layout: Layout, result: str, kinds: Sequence[str]
) -> None:
    """`result` and `kinds` are the types of D and of the two factors, as the opcode names them."""
    *factors, c = inst.src
    a, b = (Reading.of(wave, kind, each.neg) for kind, each in zip(kinds, factors, strict=True))
    words = [
        word ^ signs
        for factor, kind in zip(factors, kinds, strict=True)
        for word, signs in zip(_whole_registers(wave, factor), _signs(factor, kind), strict=True)
    ]
    sums = _first_sums(wave, c, result, layout.results)
    dwords, clamps = factors[0].dwords, bool(inst.fields.get("clamp"))
    if result == "i32":
        sums = _multiplier(layout, a, b, dwords, I32, clamps).all(*words, *sums)
    elif result in ("f16", "bf16"):
        routine = _narrow_multiplier(layout, NarrowUnit.of(wave, result), dwords)
        sums = routine.all(wave.mode.saturates.to(U32), *words, *(signed(c, x) for x in sums))
        halves = [narrowed(each, result) for each in sums]
        sums = list(map(join, halves[::2], halves[1::2]))
    else:
        routine = _multiplier(layout, a, b, dwords, sums[0].number, False)
        sums = routine.all(*words, *(a.flushed(signed(c, x)) for x in sums))
        sums = list(map(a.flushed, sums))
    _write_whole(wave, inst, sums)
