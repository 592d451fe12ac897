"""MFMA: CDNA's matrix products, for a wave of 64. matrix_product.py describes the layout."""

from __future__ import annotations

from itertools import product

from softwave.isa.instruction import Instruction
from softwave.lift.semantics import fp8
from softwave.lift.semantics.factors import DOT_ROUNDING
from softwave.lift.semantics.matrix_product import Cell, Layout, Place, multiply_matrices
from softwave.lift.semantics.registry import instruction
from softwave.lift.wave import Wave


def _rows_by_fours(layout: Layout, lane: int, result: int) -> Cell:
    group, column = divmod(lane, layout.side)
    four = group + layout.lanes // layout.side * (result // 4)
    return *divmod(4 * four + result % 4, layout.side), column


def _rows_by_ones(layout: Layout, lane: int, result: int) -> Cell:
    group, column = divmod(lane, layout.side)
    row, block = divmod(group + layout.lanes // layout.side * result, layout.blocks)
    return block, row, column


def _along_the_row(count: int, dwords: int) -> list[list[Place]]:
    return [[divmod(n, dwords) for n in range(count)]]


def _mfma(kinds: str, *shapes: tuple[int, int, int]) -> None:
    """Defines products for each shape, which is a side, a depth and a number of blocks."""
    result = {"f64": "f64", "i8": "i32"}.get(kinds, "f32")
    for side, depth, blocks in shapes:
        block_count = f"_{blocks}b" if blocks > 1 else ""
        name = f"v_mfma_{result}_{side}x{side}x{depth}{block_count}_{kinds}"
        cell = _rows_by_ones if kinds == "f64" else _rows_by_fours
        plain = Layout(side, depth, blocks, 64, cell, _along_the_row)

        @instruction(name, approximate="" if result == "i32" else DOT_ROUNDING)
        def _(wave: Wave, inst: Instruction, layout: Layout = plain) -> None:
            if result != "f64":
                group_size = min(1 << inst.fields["cbsz"], layout.blocks)
                layout = layout._replace(
                    group_size=group_size,
                    shared_block=inst.fields["abid"] % group_size,
                    b_pattern=inst.fields["blgp"],
                )
            multiply_matrices(wave, inst, layout, result, (kinds.split("_") * 2)[:2])


def _shapes(elements: int) -> list[tuple[int, int, int]]:
    """Returns the shapes in which a lane holds that many elements of A."""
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
