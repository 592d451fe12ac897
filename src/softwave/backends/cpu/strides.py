"""Splits an address that is not affine into `uniform base + index * stride`.

The index is mostly a 32-bit integer that the kernel has widened. Testing and using it as it is
saves all the arithmetic on vectors of 64 bits, which only the slow path then does.
"""

from __future__ import annotations

from typing import NamedTuple

from softwave.ir.analyses.slices import backward_slice
from softwave.ir.graph import Node
from softwave.ir.known_bits import low_zeros
from softwave.ir.matching import with_const
from softwave.ir.ops import Op
from softwave.ir.types import INT64

_LONGEST_STRIDE = 1 << 24
_LARGEST_TABLE = 512


class IndexedAddress(NamedTuple):
    """The address is the sum of the terms and of `variable * stride`, modulo its width."""

    terms: list[tuple[Node, int]]  # uniform values, each with its factor
    variable: Node  # the index
    is_signed: bool  # if the index has fewer than 64 bits
    stride: int
    operations: list[Node]  # that compute the address from those, in order

    @property
    def leaves(self) -> list[Node]:
        return [self.variable, *(term for term, _ in self.terms)]

    @property
    def arguments(self) -> frozenset[int]:
        """The places in the launch block of the 64-bit values that its base is a plain sum of."""
        terms = [term for term, factor in self.terms if factor == 1]
        summands = backward_slice(terms, lambda node: node.op is Op.ADD)
        return frozenset(x.position for x in summands if x.op is Op.LAUNCH_WORD and x.type is INT64)

    def table_bytes(self, size: int) -> int:
        """Returns how far the index can reach, if that is a small table of aligned elements."""
        bits = self.variable.bits
        is_aligned = size <= 4 and (self.stride << low_zeros(bits)) % size == 0
        end = bits * self.stride + size
        return end if is_aligned and end <= _LARGEST_TABLE and not self.is_signed else 0


def _factor(node: Node) -> int:
    if with_const(node, Op.SHL):
        return 1 << node.rhs.value
    return node.rhs.value if with_const(node, Op.MUL) else 0


def indexed(address: Node) -> IndexedAddress:
    """Splits as far as it can. At worst the address is its own index."""
    terms, operations, stride, node = [], [], 1, address
    while node.varying:
        if node.op is Op.ADD and not node.rhs.varying:
            terms.append((node.rhs, stride))
        elif 0 < stride * _factor(node) <= _LONGEST_STRIDE:
            stride *= _factor(node)
        else:
            break
        operations.append(node)
        node = node.lhs
    is_signed = node.op is Op.SEXT
    if node.varying and node.op in (Op.SEXT, Op.ZEXT) and node.operand.type.bits > 1:
        operations.append(node)
        node = node.operand
    return IndexedAddress(terms, node, is_signed, stride, operations[::-1])
