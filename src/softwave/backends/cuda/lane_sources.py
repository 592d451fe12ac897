"""Bounds the lanes that a cross-lane operation reads, by interval arithmetic for each lane."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from softwave.backends.cuda.parameters import WARP
from softwave.ir.folding import fold
from softwave.ir.graph import Node
from softwave.ir.ops import Op

_Interval = tuple[int, int]  # the least and the greatest value, unsigned
_DEEPEST = 12


def _sum(*terms: _Interval) -> _Interval:
    return sum(least for least, _ in terms), sum(greatest for _, greatest in terms)


def _masked(a: _Interval, mask: _Interval) -> _Interval:
    keeps_all = mask[0] == mask[1] and mask[0] & mask[0] + 1 == 0 and a[1] <= mask[0]
    return a if keeps_all else (0, min(a[1], mask[1]))


def _chosen(condition: _Interval, a: _Interval, b: _Interval) -> _Interval:
    if condition[0] == condition[1]:
        return a if condition[0] else b
    return min(a[0], b[0]), max(a[1], b[1])


_TRANSFER_FUNCTIONS: dict[Op, Callable[..., _Interval]] = {
    Op.ADD: _sum,
    Op.ADD_HIGH: _sum,
    Op.AND: _masked,
    Op.OR: lambda a, b: (max(a[0], b[0]), a[1] + b[1]),
    Op.SHL: lambda a, b: (a[0] << b[0], a[1] << min(b[1], 64)),
    Op.LSHR: lambda a, b: (a[0] >> b[1], a[1] >> b[0]),
    Op.SELECT: _chosen,
}


def _in_lane(node: Node, lane: int, operands: list[_Interval]) -> _Interval:
    exact = {
        Op.CONST: lambda: node.value,
        Op.LANES: lambda: node.values[lane],
        Op.LANE: lambda: lane,
    }.get(node.op)
    value: object = exact() if exact else None
    if operands and all(least == greatest for least, greatest in operands):
        pairs = zip(node.args, operands, strict=True)
        args = tuple(Node(Op.CONST, arg.type, (), each[0], False, 0) for arg, each in pairs)
        value = (
            args[0].value >> lane & 1
            if node.op is Op.LANEBIT
            else fold(node.op, node.type, args, 1)
        )
    if isinstance(value, int):
        return value, value
    if operands and node.op in _TRANSFER_FUNCTIONS:
        least, greatest = _TRANSFER_FUNCTIONS[node.op](*operands)
        if greatest <= node.type.mask:
            return least, min(greatest, node.bits)
    return 0, node.bits


def source_halves(source: Node, wave_size: int) -> list[set[int]]:
    """Returns, for each run of 32 lanes, the runs in which the lanes that it names may lie."""
    if wave_size == WARP:
        return [{0}]

    @cache
    def intervals(node: Node, depth: int) -> list[_Interval]:
        args = node.args if depth and node.op is not Op.PHI else ()
        operands = [intervals(arg, depth - 1) for arg in args]
        return [_in_lane(node, n, [each[n] for each in operands]) for n in range(wave_size)]

    found = intervals(source, _DEEPEST)
    return [
        {int(end >= WARP) for interval in found[first : first + WARP] for end in interval}
        for first in range(0, wave_size, WARP)
    ]


def stays_in_warp(node: Node) -> bool:
    """Returns whether this is a permutation of wave64 that keeps each run of 32 lanes to itself."""
    return node.op is Op.PERMUTE and source_halves(node.rhs, 2 * WARP) == [{0}, {1}]
