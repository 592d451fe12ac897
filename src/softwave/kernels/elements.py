"""Operations on matrices and vectors, element by element."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

from softwave.kernels.launching import groups_for, instance, launch
from softwave.kernels.operands import ABSENT, ONE, ZERO, Dense, Matrix, Part, Scalar, dense
from softwave.kernels.workspaces import workspace

if TYPE_CHECKING:
    from softwave.runtime.stream import Stream


class MatrixStructure(IntEnum):
    """How one triangle stands for a whole matrix."""

    SYMMETRIC = 0
    HERMITIAN = 1
    TRIANGULAR = 2
    UNIT_TRIANGULAR = 3
    IDENTITY = 4  # nothing is read


def combine(
    stream: Stream,
    batches: int,
    out: Matrix,
    alpha: Scalar,
    a: Matrix,
    beta: Scalar = ZERO,
    b: Matrix = ABSENT,
    *,
    times: Matrix = ABSENT,
    part: Part = Part.ALL,
    real_diagonal: bool = False,
) -> None:
    """Computes out = alpha * a * times + beta * b. A zero factor leaves its operands unread."""
    kernel = instance("combine", out.number, dense(out, a, b) is Dense.ROWS)
    groups = (groups_for(out.rows), out.columns, batches)
    operands = (out, out.rows, alpha, a, times, beta, b)
    launch(stream, "elements", kernel, groups, *operands, part, real_diagonal)


def scale(stream: Stream, batches: int, x: Matrix, alpha: Scalar) -> None:
    kernel = instance("scale", x.number, dense(x) is Dense.ROWS)
    launch(stream, "elements", kernel, (groups_for(x.rows), 1, batches), x, x.rows, alpha)


def rotate(
    stream: Stream, batches: int, x: Matrix, y: Matrix, turn: tuple[Scalar, Scalar] | None
) -> None:
    """Applies a plane rotation by a cosine and a sine. Without them, it swaps the vectors."""
    kernel = instance("rotate", x.number, dense(x, y) is Dense.ROWS, turn is None)
    groups = (groups_for(x.rows), 1, batches)
    launch(stream, "elements", kernel, groups, x, y, x.rows, *(turn or (ZERO, ONE)))


def temporary(stream: Stream, batches: int, like: Matrix, purpose: str) -> Matrix:
    count = like.rows * like.columns
    address = workspace(stream, batches * count * like.number.size, purpose)
    return Matrix(like.number, address, like.rows, like.columns, 1, like.rows, count)


def expanded(
    stream: Stream, batches: int, a: Matrix, part: Part, structure: MatrixStructure
) -> Matrix:
    """Returns the whole matrix that a triangle stands for, in the stream's workspace."""
    out = temporary(stream, batches, a, "expanded")
    expand(stream, batches, out, a, part, structure)
    return out


def expand(
    stream: Stream, batches: int, out: Matrix, a: Matrix, part: Part, structure: MatrixStructure
) -> None:
    kernel, groups = instance("expand", a.number), (groups_for(a.rows), a.columns, batches)
    launch(stream, "elements", kernel, groups, out, a.rows, a, part, structure)
