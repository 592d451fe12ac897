"""Products of a sparse matrix and a dense one."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, NamedTuple

from softwave.kernels.elements import combine
from softwave.kernels.launching import groups_for, instance, launch
from softwave.kernels.operands import Matrix, Number, Scalar

if TYPE_CHECKING:
    from softwave.runtime.stream import Stream


class Sparse(NamedTuple):
    """A sparse matrix as it is stored, and how it is used."""

    rows: int
    columns: int
    nonzeros: int
    row_address: int  # of each row's start if compressed, and otherwise of each value's row
    column_address: int
    address: int
    row_number: Number
    column_number: Number
    base: int  # the first index
    number: Number
    compressed: bool = True
    transposed: bool = False
    conjugate: bool = False


def multiply_sparse(
    stream: Stream, alpha: Scalar, a: Sparse, b: Matrix, beta: Scalar, c: Matrix
) -> None:
    """Computes c = alpha * a * b + beta * c. A zero factor leaves its operands unread."""
    count = 0 if not a.nonzeros else a.rows if a.compressed else a.nonzeros
    addresses = (a.row_address, a.column_address, a.address)
    packed = struct.pack("4Q2i", *addresses, count, a.base, a.conjugate)
    types, groups = (a.number, a.row_number, a.column_number), (groups_for(count), c.columns, 1)
    if count and a.compressed and not a.transposed:
        launch(stream, "sparse", instance("csr_product", *types), groups, packed, b, c, alpha, beta)
    else:
        combine(stream, 1, c, beta, c)
        kernel = instance("scattered_product", *types, a.compressed)
        launch(stream, "sparse", kernel, groups, packed, b, c, alpha, a.transposed)
