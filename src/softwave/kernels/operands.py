"""Views of device memory. hip/common.h has the same structures."""

from __future__ import annotations

import struct
from enum import IntEnum
from typing import NamedTuple


class Number(NamedTuple):
    """A type of element."""

    name: str  # in the kernels
    code: str  # for `struct`
    size: int

    @property
    def is_complex(self) -> bool:
        return len(self.code) == 2

    @property
    def real(self) -> Number:
        return {C64: F32, C128: F64}.get(self, self)

    @property
    def wide(self) -> Number:
        """The type in which sums of these are kept."""
        return {F16: F32, BF16: F32, I8: I32}.get(self, self)

    def __str__(self) -> str:
        return self.name


F16, BF16 = Number("half", "e", 2), Number("bfloat", "H", 2)
F32, F64 = Number("float", "f", 4), Number("double", "d", 8)
C64, C128 = Number("Complex<float>", "ff", 8), Number("Complex<double>", "dd", 16)
I8, I32, I64 = Number("int8", "b", 1), Number("int", "i", 4), Number("long", "q", 8)
U8, U16, U32 = Number("uint8", "B", 1), Number("uint16", "H", 2), Number("unsigned", "I", 4)
U64, I16, BOOL = Number("uint64", "Q", 8), Number("short", "h", 2), Number("bool", "?", 1)
BITS = {each.size: each for each in (U8, U16, U32, U64, C128)}  # for moving any element


class Part(IntEnum):
    """A part of a square matrix. Each includes the diagonal."""

    ALL = 0
    UPPER = 1
    LOWER = 2

    @property
    def transposed(self) -> Part:
        return Part(-self % 3)


class Matrix(NamedTuple):
    """A batch of matrices. Strides are in elements, and may be zero or negative."""

    number: Number
    address: int
    rows: int
    columns: int = 1
    row_stride: int = 1
    column_stride: int = 0
    batch_stride: int = 0
    offset: int = 0
    indirect: bool = False  # the address is that of an array with a pointer for each matrix
    conjugate: bool = False

    @property
    def transposed(self) -> Matrix:
        return self._replace(
            rows=self.columns,
            columns=self.rows,
            row_stride=self.column_stride,
            column_stride=self.row_stride,
        )

    @property
    def conjugated(self) -> Matrix:
        return self._replace(conjugate=not self.conjugate)

    def block(self, row: int, rows: int, column: int, columns: int) -> Matrix:
        offset = self.offset + row * self.row_stride + column * self.column_stride
        return self._replace(rows=rows, columns=columns, offset=offset)

    def __bytes__(self) -> bytes:
        strides = (self.row_stride, self.column_stride, self.batch_stride)
        return struct.pack("Q4q2i", self.address, self.offset, *strides, *self[-2:])


ABSENT = Matrix(F32, 0, 0)


class Scalar(NamedTuple):
    """A value, or else the address from which the kernel reads a `number`."""

    value: complex = 0
    address: int = 0
    number: Number = F32
    conjugate: bool = False

    def equals(self, value: int) -> bool:
        """Returns whether the host knows that the scalar has this value."""
        return not self.address and self.value == value

    def __bytes__(self) -> bytes:
        form = 2 if self.number == F16 else int(self.number.is_complex)
        parts = (self.value.real, self.value.imag)
        return struct.pack("2dQ2i", *parts, self.address, form, self.conjugate)


ZERO, ONE = Scalar(0), Scalar(1)


class Dense(IntEnum):
    """Which stride is one. A kernel that knows it makes coalesced accesses."""

    NEITHER = 0
    ROWS = 1
    COLUMNS = 2


def dense(*matrices: Matrix) -> Dense:
    if all(each.row_stride == 1 or each.rows <= 1 for each in matrices):
        return Dense.ROWS
    return Dense.COLUMNS if all(each.column_stride == 1 for each in matrices) else Dense.NEITHER
