"""WMMA: RDNA's products of 16x16 matrices that a wave holds between its lanes.

On RDNA 3, each run of 16 lanes holds all of A, a row to a lane, and all of B, a column to a lane.
The result's columns lie likewise, and its rows are dealt to the runs in turn, register by register.

RDNA 4 holds each element once, as matrix_product.py describes. Its opcodes have a suffix.
"""

from __future__ import annotations

from functools import cache
from itertools import product

from softwave.isa.instruction import Instruction
from softwave.isa.opcodes.names import WMMA_128B_SUFFIX
from softwave.lift.semantics import fp8
from softwave.lift.semantics.factors import (
    DOT_ROUNDING,
    Lanes,
    NarrowUnit,
    Reading,
    add_products,
    gather,
    narrow_constant,
    narrowed,
    signed,
)
from softwave.lift.semantics.matrix_product import Cell, Layout, Place, multiply_matrices
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import F32, I32, U16, U32, Outlined, Value, fma, join
from softwave.lift.wave import Wave

_SIDE = 16
_DWORDS = 8  # of a row of 16-bit floats


def _rows(lanes: int) -> list[Lanes]:
    """Returns for each register of the result the lanes that hold its rows of A."""
    firsts = range(0, _SIDE, lanes // _SIDE)
    return [tuple(n // _SIDE * (_SIDE + 1) + first for n in range(lanes)) for first in firsts]


@cache
def _multiplier(a: Reading, b: Reading, dwords: int, clamps: bool, lanes: int) -> Outlined:
    """Returns a routine from the dwords of A and B, and C, to D. It uses integers or FMA.

    A clamp acts after the products of each 16 bits of a row.
    """
    number = F32 if a.kind in ("f16", "bf16") else I32

    def multiply(*values: Value) -> list[Value]:
        sums = list(values[2 * dwords :])
        left, right = a.elements(values[:dwords]), b.elements(values[dwords : 2 * dwords])
        size = len(left) // (2 * dwords)
        for first in range(0, len(left), size):
            for index, row in enumerate(_rows(lanes)):
                total = sums[index].like(0) if clamps else sums[index]
                for k in range(first, first + size):
                    x, y = gather(left[k], row), right[k]
                    total = fma(x, y, total) if number.is_float else x * y + total
                sums[index] = add_products(sums[index], total, True) if clamps else total
        return sums

    results = [number] * len(_rows(lanes))
    name = f"wmma_{a}_{b}{'_clamp' if clamps else ''}"
    return Outlined(name, [U32] * 2 * dwords + results, results, multiply, lanewise=False)


@cache
def _narrow_multiplier(unit: NarrowUnit, lanes: int) -> Outlined:
    """Returns a routine for f16 or bf16 sums, whose first parameter is whether f16 saturates.

    It rounds after every two products.
    """
    step = unit.step("wmma_step", 1, _rows(lanes))

    def multiply(saturates: Value, *values: Value) -> list[Value]:
        sums = list(values[2 * _DWORDS :])
        for a, b in zip(values[:_DWORDS], values[_DWORDS : 2 * _DWORDS], strict=True):
            sums = step.all(saturates, a, b, *sums)
        return sums

    results = [F32] * len(_rows(lanes))
    parameters = [U32] * (1 + 2 * _DWORDS) + results
    return Outlined(f"wmma_{unit}", parameters, results, multiply, lanewise=False)


def _factors(wave: Wave, inst: Instruction, negatable: bool) -> list[Value]:
    return [
        wave.get(register) ^ (each.neg << 15 | each.neg_high << 31 if negatable else 0)
        for each in inst.src[:2]
        for register in each.registers
    ]


def _float_wmma(kind: str) -> None:
    @instruction(f"v_wmma_f32_16x16x16_{kind}", approximate=DOT_ROUNDING)
    def _single(wave: Wave, inst: Instruction) -> None:
        c, reading = inst.src[2], Reading.of(wave, kind)
        sums = [reading.flushed(signed(c, word.view(F32))) for word in wave.dwords(c)]
        routine = _multiplier(reading, reading, _DWORDS, False, wave.size)
        sums = routine.all(*_factors(wave, inst, True), *sums)
        wave.write_dwords(inst.dst, [reading.flushed(each) for each in sums])

    @instruction(f"v_wmma_{kind}_16x16x16_{kind}")
    def _narrow(wave: Wave, inst: Instruction) -> None:
        c, unit = inst.src[2], NarrowUnit.of(wave, kind)
        if c.registers:
            sums = [unit.reading.elements([word])[c.high] for word in wave.dwords(c)]
        else:
            sums = [unit.reading.flushed(narrow_constant(wave, c, kind))] * len(wave.dwords(c))
        sums = _narrow_multiplier(unit, wave.size).all(
            wave.mode.saturates.to(U32), *_factors(wave, inst, True), *(signed(c, x) for x in sums)
        )
        kept = [word.piece(U16, not c.high) for word in wave.preserved(inst.dst)]
        halves = zip((narrowed(each, kind) for each in sums), kept, strict=True)
        wave.write_dwords(inst.dst, [join(*(pair[::-1] if c.high else pair)) for pair in halves])


def _integer_wmma(kind: str) -> None:
    @instruction(f"v_wmma_i32_16x16x16_{kind}")
    def _(wave: Wave, inst: Instruction) -> None:
        a, b, c = inst.src
        left, right = (Reading.of(wave, kind, each.neg) for each in (a, b))
        routine = _multiplier(left, right, a.dwords, bool(inst.fields.get("clamp")), wave.size)
        sums = (word.view(I32) for word in wave.dwords(c))
        wave.write_dwords(inst.dst, routine.all(*_factors(wave, inst, False), *sums))


_float_wmma("f16")
_float_wmma("bf16")
_integer_wmma("iu8")
_integer_wmma("iu4")


def _rows_by_eights(layout: Layout, lane: int, result: int) -> Cell:
    """In a wave of 64, the upper half takes the last four of each eight."""
    return 0, 8 * (lane // 16 % 2) + 4 * (lane // 32) + result, lane % 16


def _runs_alternating(count: int, dwords: int) -> list[list[Place]]:
    """RDNA 4's two runs alternate. A wave of 64 has the later dwords in its upper half."""
    size = min(count // 2, 2)
    return [
        [(run + 2 * (n // dwords), n % dwords) for n in range(first, first + size)]
        for first in range(0, count // 2, size)
        for run in range(2)
    ]


def _unreplicated_wmma(result: str, kinds: str, depth: int = 16) -> None:
    name = f"v_wmma_{result}_16x16x{depth}_{kinds}{WMMA_128B_SUFFIX}"

    @instruction(name, approximate=DOT_ROUNDING if result == "f32" else "")
    def _(wave: Wave, inst: Instruction) -> None:
        layout = Layout(16, depth, 1, wave.size, _rows_by_eights, _runs_alternating)
        multiply_matrices(wave, inst, layout, result, (kinds.split("_") * 2)[:2])


for _kinds in map("_".join, product(fp8.KINDS, repeat=2)):
    _unreplicated_wmma("f32", _kinds)
for _kinds in ("f16", "bf16"):
    _unreplicated_wmma("f32", _kinds)
    _unreplicated_wmma(_kinds, _kinds)
_unreplicated_wmma("i32", "iu8")
_unreplicated_wmma("i32", "iu4")
_unreplicated_wmma("i32", "iu4", 32)
