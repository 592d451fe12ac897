"""The forward pass of a network's layers, on images in f32, f16 or bf16. Sums are in f32."""

from __future__ import annotations

import struct
from enum import IntEnum
from math import prod
from typing import TYPE_CHECKING

from softwave.kernels.formulas import Elementwise, Operand, Role
from softwave.kernels.launching import groups_for, instance, launch
from softwave.kernels.operands import BITS
from softwave.kernels.products import tile_shape
from softwave.kernels.tensors import Epilogue, Tensor, Window, packed_strides
from softwave.kernels.workspaces import workspace

if TYPE_CHECKING:
    from softwave.runtime.stream import Stream

_FEWEST_TILED_FILTERS = 4
CHANNELS, WHOLE_IMAGE = slice(1, 2), slice(1, 4)  # sets of axes


class Operator(IntEnum):
    ADD = 0
    MULTIPLY = 1
    MINIMUM = 2
    MAXIMUM = 3


class Pooling(IntEnum):
    LARGEST = 0
    MEAN = 1
    PADDED_MEAN = 2


class Softmax(IntEnum):
    FAST = 0  # the largest value is not subtracted first, so exp may overflow
    ACCURATE = 1
    LOGARITHMIC = 2


def _line(x: Tensor, axes: slice) -> tuple[int, int]:
    """Returns how many elements the axes span, and how far apart those lie in packed order."""
    return prod(x.sizes[axes]), prod(x.sizes[axes.stop :])


def _each(y: Tensor) -> tuple[int, int, int]:
    return groups_for(y.elements), 1, 1


def convolve(
    stream: Stream, y: Tensor, x: Tensor, w: Tensor, window: Window, epilogue: Epilogue
) -> None:
    """Queues a grouped convolution. The filters' channels divide those of x into the groups."""
    groups = x.sizes[1] // w.sizes[1]
    filters, pixels = y.sizes[1] // groups, prod(y.sizes[2:])
    types, rest = (y.number, epilogue.activation), (window, groups, epilogue)
    if filters < _FEWEST_TILED_FILTERS:
        kernel = instance("convolve_directly", *types)
        launch(stream, "convolution", kernel, _each(y), y, x, w, *rest, y.elements)
        return
    # Rearranging other layouts, such as NHWC, costs far less than doing without tiles.
    x = x if x.is_packed(2) else _copy(stream, _packed_like(stream, x, "input"), x)
    w = w if w.is_packed(1) else _copy(stream, _packed_like(stream, w, "filters"), w)
    out = y if y.is_packed(2) else _packed_like(stream, y, "output")
    height, width = tile_shape(y.number, pixels)
    is_pointwise = window[:3] == ((1, 1), (0, 0), (1, 1))
    kernel = instance("convolve", *types, height, width, *window.sizes, is_pointwise)
    grid = (groups_for(pixels, height), groups_for(filters, width), y.sizes[0] * groups)
    launch(stream, "convolution", kernel, grid, out, x, w, *rest)
    if out is not y:
        _copy(stream, y, out)


def _packed_like(stream: Stream, x: Tensor, purpose: str) -> Tensor:
    address = workspace(stream, x.elements * x.number.size, purpose)
    return x._replace(address=address, strides=packed_strides(x.sizes))


def _copy(stream: Stream, y: Tensor, x: Tensor) -> Tensor:
    bits = BITS[x.number.size]
    operands = [
        Operand("y", Role.WRITE, bits, bits, y.strides),
        Operand("x", Role.READ, bits, bits, x.strides),
    ]
    Elementwise("copy", "y = x;", bits, y.sizes, operands).run(stream, [y.address, x.address])
    return y


def pointwise(
    stream: Stream, y: Tensor, x: Tensor, epilogue: Epilogue, axes: slice = CHANNELS
) -> None:
    """Applies an epilogue, whose arrays run along the axes, to each element."""
    kernel = instance("pointwise", y.number, epilogue.activation, x.is_packed() and y.is_packed())
    launch(stream, "layers", kernel, _each(y), y, x, y.elements, *_line(x, axes), epilogue)


def binary(
    stream: Stream, operator: Operator, c: Tensor, a: Tensor, b: Tensor, factors: tuple[float, ...]
) -> None:
    """Computes c = (p * a) op (q * b) + r * c, for the factors p, q and r."""
    kernel, operands = instance("binary", c.number, operator), (c, a.broadcast(), b.broadcast())
    launch(stream, "layers", kernel, _each(c), *operands, c.elements, *factors)


def pool(stream: Stream, mode: Pooling, y: Tensor, x: Tensor, window: Window) -> None:
    launch(stream, "layers", instance("pool", y.number, mode), _each(y), y, x, y.elements, window)


def softmax(
    stream: Stream, y: Tensor, x: Tensor, axes: slice, kind: Softmax, alpha: float, beta: float
) -> None:
    """Computes y = alpha * softmax(x) + beta * y."""
    length, inner = _line(x, axes)
    lines, together = x.elements // length, inner == 1
    kernel = instance("softmax", y.number, kind, x.is_packed() and y.is_packed(), together)
    grid = (lines if together else groups_for(lines), 1, 1)
    launch(stream, "layers", kernel, grid, y, x, lines, length, inner, alpha, beta)


def moments(
    stream: Stream, x: Tensor, axes: slice, kept: tuple[int, ...], momentum: float, epsilon: float
) -> tuple[int, int]:
    """Returns the workspace addresses of a mean and a variance for each place along the axes.

    `kept` has those of the running mean and variance, and of copies of the mean and the inverse
    deviation. Any may be zero.
    """
    length, inner = _line(x, axes)
    mean = workspace(stream, 8 * length)
    variance = mean + 4 * length
    statistics = struct.pack("6Q2f", mean, variance, *kept, momentum, epsilon)
    kernel, count = instance("moments", x.number, x.is_packed()), x.elements // length
    launch(stream, "layers", kernel, (length, 1, 1), x, count, length, inner, statistics)
    return mean, variance
