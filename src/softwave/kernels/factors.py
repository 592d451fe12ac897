"""LU and QR factorisations, and the systems that they solve."""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.kernels.elements import combine, temporary
from softwave.kernels.launching import groups_for, instance, launch
from softwave.kernels.operands import ONE, ZERO, Matrix, Part
from softwave.kernels.products import solve

if TYPE_CHECKING:
    from softwave.runtime.stream import Stream


def factor_lu(stream: Stream, batches: int, a: Matrix, pivots: Matrix) -> None:
    """Factors a into L and U in place. Without an address for the pivots, it exchanges no rows."""
    launch(stream, "factors", instance("lu", a.number), (batches, 1, 1), a, a.rows, pivots)


def find_singular(stream: Stream, batches: int, a: Matrix, info: int) -> None:
    """Writes the number of the first zero on each triangular factor's diagonal, or zero."""
    kernel, groups = instance("first_zero", a.number), (groups_for(batches), 1, 1)
    launch(stream, "factors", kernel, groups, a, min(a.rows, a.columns), info, batches)


def solve_lu(
    stream: Stream, batches: int, lu: Matrix, transposed: bool, pivots: Matrix, b: Matrix
) -> None:
    """Solves for b in place from LU factors. `transposed` says that `lu` is a transposed view."""

    def permute() -> None:
        if pivots.address:
            kernel, groups = instance("permute", b.number), (groups_for(b.columns), 1, batches)
            launch(stream, "factors", kernel, groups, b, b.rows, b.columns, pivots, transposed)

    if not transposed:
        permute()
    solve(stream, batches, lu, Part.LOWER, not transposed, ONE, b)
    solve(stream, batches, lu, Part.UPPER, transposed, ONE, b)
    if transposed:
        permute()


def solve_least_squares(stream: Stream, batches: int, a: Matrix, adjoint: bool, b: Matrix) -> None:
    """Solves by QR, for the shortest solution if there are many. b has max(a's sizes) rows."""
    is_wide = a.rows < a.columns
    tall = a.transposed if is_wide else a
    rows, count = tall.rows, tall.columns
    factors = temporary(stream, batches, tall.block(0, count, 0, 1), "reflections")
    launch(stream, "factors", instance("qr", a.number), (batches, 1, 1), tall, rows, count, factors)
    if is_wide:  # the factors of the adjoint are the conjugates of those of the transpose
        tall, factors = tall.conjugated, factors.conjugated
    triangle, top = tall.block(0, count, 0, count), b.block(0, count, 0, b.columns)

    def apply_q(adjoint: bool) -> None:
        operands = (tall, rows, count, factors, b, b.columns, adjoint)
        launch(stream, "factors", instance("apply_q", a.number), (batches, 1, 1), *operands)

    if is_wide == adjoint:
        apply_q(adjoint=True)
        solve(stream, batches, triangle, Part.UPPER, False, ONE, top)
    else:
        solve(stream, batches, triangle.transposed.conjugated, Part.LOWER, False, ONE, top)
        rest = b.block(count, rows - count, 0, b.columns)
        combine(stream, batches, rest, ZERO, rest)
        apply_q(adjoint=False)
