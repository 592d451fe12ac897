"""Fourier transforms of any length: Stockham's passes, and Bluestein's for large prime factors."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from math import prod
from typing import TYPE_CHECKING, NamedTuple, SupportsBytes

from softwave.kernels.launching import groups_for, instance, launch
from softwave.kernels.operands import Number
from softwave.kernels.tensors import Tensor
from softwave.kernels.workspaces import workspace

if TYPE_CHECKING:
    from softwave.runtime.stream import Stream

_RADICES = (4, *range(2, 64))
_ROOTS, _CHIRP, _FILTER = range(3)


class SignalForm(IntEnum):
    COMPLEX = 0
    REAL = 1
    HALF_SPECTRUM = 2  # of a real signal: the last axis ends after its middle


class Signal(NamedTuple):
    address: int
    form: SignalForm
    strides: Sequence[int]  # in elements, for the batch and then each axis


def working_size(shape: Sequence[int]) -> int:
    """Returns the elements of a work buffer. A shape is the batch and then up to three axes."""
    return max(prod(shape) // length * _padded(length) for length in shape[1:])


def transform(
    stream: Stream,
    real: Number,
    shape: Sequence[int],
    source: Signal,
    to: Signal,
    sign: int,
    scale: float = 1.0,
) -> None:
    """Queues a transform whose exponent has this sign. The source and the result may overlap."""

    def layout(signal: Signal) -> Tensor:
        lacking = 4 - len(shape)
        strides = (signal.strides[0], *[0] * lacking, *signal.strides[1:])
        return Tensor(real, signal.address, (shape[0], *[1] * lacking, *shape[1:]), strides)

    work, count = _Work(stream, real, working_size(shape), "signal"), prod(shape)
    work.run("pack", work.data, count, layout(source), source.form)
    for axis, length in enumerate(shape[1:], 1):
        along = work.passes if _padded(length) == length else work.bluestein
        along(count // length, length, prod(shape[axis + 1 :]), sign)
    work.run("unpack", work.data, count, layout(to), to.form, scale)


def _radices(length: int) -> list[int]:
    found = []
    for radix in _RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found


def _padded(length: int) -> int:
    return length if prod(_radices(length)) == length else 1 << (2 * length - 2).bit_length()


class _Work:
    """Ping-pong buffers: each pass reads one and writes the other."""

    def __init__(self, stream: Stream, real: Number, count: int, name: str) -> None:
        self.stream, self.real = stream, real
        self.data, self.spare = (self._buffer(count, f"{name} {side}") for side in range(2))

    def _buffer(self, count: int, purpose: str) -> int:
        return workspace(self.stream, 2 * self.real.size * count, purpose)

    def run(self, name: str, address: int, count: int, *rest: float | SupportsBytes) -> None:
        kernel = instance(f"fft_{name}", self.real)
        launch(self.stream, "fourier", kernel, (groups_for(count), 1, 1), address, count, *rest)

    def _apply(self, name: str, count: int, *rest: float) -> None:
        self.run(name, self.spare, count, self.data, *rest)
        self.data, self.spare = self.spare, self.data

    def passes(self, lines: int, length: int, inner: int, sign: int) -> None:
        roots, done = self._buffer(length, "roots"), 1
        self.run("table", roots, length, length, _ROOTS, sign)
        for radix in _radices(length):
            self._apply("pass", lines * length, length, inner, done, radix, roots)
            done *= radix

    def bluestein(self, lines: int, length: int, inner: int, sign: int) -> None:
        """Computes the transform as a convolution whose length is a power of two (Bluestein)."""
        padded, chirp = _padded(length), self._buffer(length, "chirp")
        self.run("table", chirp, length, length, _CHIRP, sign)
        response = _Work(self.stream, self.real, padded, "filter")
        self.run("table", response.data, padded, length, _FILTER, sign)
        response.passes(1, padded, 1, -1)
        self._apply("modulate", lines * padded, padded, inner, length, chirp, 1.0)
        self.passes(lines, padded, inner, -1)
        self._apply("modulate", lines * padded, padded, inner, padded, response.data, 1 / padded)
        self.passes(lines, padded, inner, 1)
        self._apply("modulate", lines * length, length, inner, padded, chirp, 1.0)
