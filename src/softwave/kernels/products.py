"""Products of dense matrices, and triangular systems."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

from softwave.kernels.elements import combine
from softwave.kernels.launching import groups_for, instance, launch
from softwave.kernels.operands import ONE, Dense, Matrix, Number, Part, Scalar, dense

if TYPE_CHECKING:
    from softwave.runtime.stream import Stream

_LARGEST_SUBSTITUTION = 32


class Precision(IntEnum):
    FULL = 0  # sums of 16-bit floats are in f32
    HALF_SUMS = 1
    XF32 = 2  # f32 factors are cut to ten bits of fraction


def tile_shape(number: Number, rows: int) -> tuple[int, int]:
    """Returns the shape of one workgroup's results, which fill at most half of LDS."""
    if number.is_complex:
        return 64, 32
    return (128 if number.wide.size == 4 and rows > 64 else 64), 64


def multiply(
    stream: Stream,
    batches: int,
    alpha: Scalar,
    a: Matrix,
    b: Matrix,
    beta: Scalar,
    c: Matrix,
    d: Matrix | None = None,
    *,
    part: Part = Part.ALL,
    real_diagonal: bool = False,
    precision: Precision = Precision.FULL,
) -> None:
    """Computes d = alpha * a * b + beta * c, by default in c. Zero factors skip their operands."""
    d = d or c
    is_plain = part is Part.ALL and precision is Precision.FULL and a.number.wide == a.number
    if d is c and c.columns == 1 and is_plain:
        _multiply_vector(stream, batches, alpha, a, b, beta, c)
        return
    if dense(c, d) is Dense.COLUMNS:
        a, b, c, d, part = b.transposed, a.transposed, c.transposed, d.transposed, part.transposed
    height, width = tile_shape(a.number, d.rows)
    layouts = dense(a), dense(b), dense(c, d)
    kernel = instance("gemm", a.number, d.number, height, width, *layouts, precision)
    groups = (groups_for(d.rows, height), groups_for(d.columns, width), batches)
    sizes = (d.rows, d.columns, a.columns)
    launch(stream, "gemm", kernel, groups, a, b, c, d, *sizes, alpha, beta, part, real_diagonal)


def _multiply_vector(
    stream: Stream, batches: int, alpha: Scalar, a: Matrix, x: Matrix, beta: Scalar, y: Matrix
) -> None:
    layout = dense(a)
    groups = (a.rows if layout is Dense.COLUMNS else groups_for(a.rows), 1, batches)
    kernel = instance("gemv", a.number, layout)
    launch(stream, "reductions", kernel, groups, a, x, y, a.rows, a.columns, alpha, beta)


def solve(
    stream: Stream, batches: int, a: Matrix, part: Part, unit: bool, alpha: Scalar, b: Matrix
) -> None:
    """Replaces b with the x for which a * x = alpha * b. With `unit`, the diagonal is all ones."""
    size = a.rows
    if alpha.equals(0):
        combine(stream, batches, b, alpha, b)
    elif size <= _LARGEST_SUBSTITUTION:
        kernel, groups = instance("substitute", a.number), (groups_for(b.columns), 1, batches)
        launch(stream, "elements", kernel, groups, a, b, size, b.columns, alpha, part, unit)
    else:
        halves = [(0, size // 2), (size // 2, size - size // 2)]
        first, second = halves if part is Part.LOWER else halves[::-1]
        known, rest = b.block(*first, 0, b.columns), b.block(*second, 0, b.columns)
        solve(stream, batches, a.block(*first, *first), part, unit, alpha, known)
        multiply(stream, batches, Scalar(-1), a.block(*second, *first), known, alpha, rest)
        solve(stream, batches, a.block(*second, *second), part, unit, ONE, rest)
