"""The points that a generated kernel visits, and where each array has them. See hip/spaces.h."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from softwave.errors import UnsupportedError
from softwave.kernels.launching import groups_for
from softwave.kernels.tensors import MOST_ELEMENTS

_CHUNK = 64
_SHORTEST_ROW = 24  # a chunk for a shorter one would be mostly idle
_USUAL_AXES = 4  # fewer are padded to this, so that one kernel serves them all
_ANY_STEP = 2


class Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]  # one for each array


def merged(axes: Sequence[Axis], arrays: int) -> list[Axis]:
    """Returns the fewest axes that visit the same points, innermost first for the first array."""
    found: list[Axis] = []
    inner_first = reversed(axes)  # which settles ties
    for axis in sorted(inner_first, key=lambda each: abs(each.strides[0]) or MOST_ELEMENTS):
        if axis.size == 1:
            continue
        if found and axis.strides == tuple(found[-1].size * stride for stride in found[-1].strides):
            found[-1] = Axis(found[-1].size * axis.size, found[-1].strides)
        else:
            found.append(axis)
    return found or [Axis(1, (1,) * arrays)]


class IndexSpace:
    """An iteration space. With `across_lanes`, neighbouring threads take neighbouring indices."""

    def __init__(self, axes: Sequence[Axis], across_lanes: bool) -> None:
        (length, self._inner_strides), *outer = axes
        rows, chunks = prod(axis.size for axis in outer), groups_for(length, _CHUNK)
        self.points = self.indices = rows * length
        if self.points > MOST_ELEMENTS:
            raise UnsupportedError(
                f"one operation takes at most {MOST_ELEMENTS:,} elements, not {self.points:,}"
            )
        self.form, first = "Scattered" if outer else "Line", length
        fits = rows * chunks * _CHUNK <= MOST_ELEMENTS
        if outer and across_lanes and length >= _SHORTEST_ROW and fits:
            self.form, first, self.indices = "Rows", chunks, rows * chunks * _CHUNK
        self._knows_strides = across_lanes and self.form != "Scattered"
        if outer:
            outer += [Axis(1, (0,) * len(self._inner_strides))] * (_USUAL_AXES - len(axes))
        self._axes = [Axis(first, self._inner_strides), *outer]
        self._length = length
        self.shape = f"{len(self._axes)}, {len(self._inner_strides)}"  # as template arguments

    def move(self, point: str, array: int, origin: str) -> str:
        """Returns the C++ expression for an array's pointer at a point."""
        stride = self._inner_strides[array]
        known = stride if self._knows_strides and stride in (0, 1) else _ANY_STEP
        return f"{point}.template move<{array}, {known}>({origin})"

    def __bytes__(self) -> bytes:
        words = [self.indices, self._length]
        for axis in self._axes:
            size = max(axis.size, 1)
            shift = (size - 1).bit_length()
            words += size, (((1 << shift) - size) << 32) // size + 1, shift
        words += (stride for axis in self._axes for stride in axis.strides)
        return struct.pack(f"{len(words)}q", *words)
