"""Finds how each address is aligned, by a congruence analysis that is optimistic about phis.

Known bits only tell of zeros. But a loop's pointer often runs a constant ahead of what it reads, so
this also follows the remainder.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

from softwave.ir.graph import Function, Node
from softwave.ir.known_bits import low_zeros
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.types import INT1

_WIDEST = 4  # in bits: no access needs more than 16 bytes' alignment


class _Residue(NamedTuple):
    """An integer whose lowest bits are known."""

    known: int  # how many
    value: int

    @property
    def zeros(self) -> int:
        return min(low_zeros(self.value), self.known)


def _residue(known: int, value: int) -> _Residue:
    known = min(known, _WIDEST)
    return _Residue(known, value & (1 << known) - 1)


def _either(a: _Residue, b: _Residue) -> _Residue:
    return _residue(min(a.known, b.known, low_zeros(a.value ^ b.value)), a.value)


def _transfer(node: Node, found: dict[Node, _Residue]) -> _Residue:
    if node.op is Op.CONST:
        return _residue(_WIDEST, node.value)
    # An operand that is not there yet, or is undefined, may be taken for anything.
    args = [found[arg] for arg in node.args if arg in found and arg.op is not Op.UNDEF]
    match node.op, args:
        case Op.PHI, [_, *_]:
            return reduce(_either, args)
        case Op.SELECT, [_, a, b]:
            return _either(a, b)
        case Op.ADD, [a, b]:
            return _residue(min(a.known, b.known), a.value + b.value)
        case Op.SUB, [a, b]:
            return _residue(min(a.known, b.known), a.value - b.value)
        case Op.MUL, [a, b]:
            return _residue(min(a.known + b.zeros, b.known + a.zeros), a.value * b.value)
        case Op.SHL, [a, _] if node.rhs.op is Op.CONST:
            return _residue(a.known + node.rhs.value, a.value << node.rhs.value)
        case Op.ZEXT | Op.SEXT | Op.TRUNC, [a] if INT1 not in (node.type, node.operand.type):
            return a
        case Op.PACK, [low, _]:
            return low
    return _Residue(0, 0)


def find_alignments(function: Function) -> dict[Node, int]:
    """Returns for each access a power of two, up to 16, that divides its address."""
    nodes = [node for node in function.nodes() if not node.type.is_float]
    found: dict[Node, _Residue] = {}
    settled = False
    while not settled:
        settled = True
        for node in nodes:
            residue = max(_transfer(node, found), _residue(low_zeros(node.bits), 0))
            if node.op is Op.PHI and node in found:
                residue = _either(residue, found[node])
            settled &= found.get(node) == residue
            found[node] = residue
    return {node: 1 << found[node.address].zeros for node in nodes if node.op in ACCESSES}
