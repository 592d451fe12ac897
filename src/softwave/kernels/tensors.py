"""Arrays of four dimensions, and what layers do to them. hip/ has the same structures."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from ctypes import c_float
from enum import IntEnum
from math import prod
from typing import NamedTuple

from softwave.kernels.operands import Number

MOST_ELEMENTS = 2**31 - 1  # kernels count them in 32 bits


def packed_strides(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(sizes[axis + 1 :]) for axis in range(len(sizes)))


class Tensor(NamedTuple):
    number: Number
    address: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # in elements

    @property
    def elements(self) -> int:
        return prod(self.sizes)

    def is_packed(self, first_axis: int = 0) -> bool:
        axes = zip(self.sizes, self.strides, packed_strides(self.sizes), strict=True)
        return all(
            size == 1 or stride == packed for size, stride, packed in list(axes)[first_axis:]
        )

    def broadcast(self) -> Tensor:
        """Returns a view in which an axis of size one serves for any size."""
        pairs = zip(self.sizes, self.strides, strict=True)
        return self._replace(strides=tuple(stride * (size > 1) for size, stride in pairs))

    def __bytes__(self) -> bytes:
        return struct.pack("Q4q4I", self.address, *self.strides, *self.sizes)


class Window(NamedTuple):
    """A sliding window of a convolution or pooling. Each field is for rows and for columns."""

    sizes: tuple[int, ...]
    padding: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...] = (1, 1)

    def output_sizes(self, plane: Sequence[int]) -> tuple[int, ...]:
        return tuple(
            (length + 2 * padding - dilation * (size - 1) - 1) // stride + 1
            for length, size, padding, stride, dilation in zip(plane, *self, strict=True)
        )

    def __bytes__(self) -> bytes:
        return struct.pack("8i", *self.sizes, *self.padding, *self.strides, *self.dilations)


class Activation(IntEnum):
    SAME = 0
    LOGISTIC = 1
    TANH = 2
    RELU = 3
    SOFTPLUS = 4
    ABS = 5
    POWER = 6
    CLIPPED = 7
    LEAKY = 8
    ELU = 9


class Epilogue(NamedTuple):
    """A bias, a normalisation and an activation, in that order. Each may be absent."""

    bias: int = 0  # the address of a value for each channel
    normalisation: tuple[int, ...] = (0, 0, 0, 0)  # likewise floats: scale, shift, mean, variance
    epsilon: float = 0.0
    activation: Activation = Activation.SAME
    coefficients: tuple[float, ...] = (0.0, 0.0, 0.0)

    def __bytes__(self) -> bytes:
        floats = (c_float * 4)(self.epsilon, *self.coefficients)  # one too large becomes infinite
        return struct.pack("5Q", self.bias, *self.normalisation) + bytes(floats)
