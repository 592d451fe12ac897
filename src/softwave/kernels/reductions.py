"""Reductions of a vector to one number."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

from softwave.kernels.launching import THREADS, groups_for, instance, launch
from softwave.kernels.operands import ABSENT, Dense, Matrix, dense
from softwave.kernels.workspaces import workspace

if TYPE_CHECKING:
    from softwave.runtime.stream import Stream

_PARTIAL_BYTES = 16
_LEAST_SHARE = 16 * THREADS


class Reduction(IntEnum):
    DOT = 0
    NORM = 1
    ABSOLUTE_SUM = 2  # here and below, a complex number's size is the sum of its parts' sizes
    LARGEST = 3  # these two give a position, counted from 1
    SMALLEST = 4


def reduce(
    stream: Stream, batches: int, kind: Reduction, results: Matrix, x: Matrix, y: Matrix = ABSENT
) -> None:
    """Writes one result for each batch, side by side. That of an empty vector is zero."""
    groups = min(groups_for(x.rows, _LEAST_SHARE), THREADS)
    partials = workspace(stream, batches * groups * _PARTIAL_BYTES)
    kernel = instance("reduce", x.number, kind, dense(x, y) is Dense.ROWS)
    launch(stream, "reductions", kernel, (groups, 1, batches), x, y, x.rows, groups, partials)
    kernel = instance("finish_reduction", x.number, kind, results.number)
    launch(stream, "reductions", kernel, (1, 1, batches), partials, groups, results.address)
