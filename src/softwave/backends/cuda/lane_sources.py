"""Finds which halves of a wave64 are read and which work, by interval arithmetic for each lane."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from softwave.backends.cuda.parameters import WARP
from softwave.ir.analyses.thread_demand import reads_other_lanes
from softwave.ir.folding import fold
from softwave.ir.graph import Function, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.types import INT1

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


def _intervals(root: Node) -> list[_Interval]:
    """Returns the bounds of an integer in each lane of a wave64."""

    @cache
    def intervals(node: Node, depth: int) -> list[_Interval]:
        args = node.args if depth and node.op is not Op.PHI else ()
        operands = [intervals(arg, depth - 1) for arg in args]
        return [_in_lane(node, n, [each[n] for each in operands]) for n in range(2 * WARP)]

    return intervals(root, _DEEPEST)


def source_halves(source: Node, wave_size: int) -> list[set[int]]:
    """Returns, for each run of 32 lanes, the runs in which the lanes that it names may lie."""
    if wave_size == WARP:
        return [{0}]
    found = _intervals(source)
    return [
        {int(end >= WARP) for interval in found[first : first + WARP] for end in interval}
        for first in range(0, wave_size, WARP)
    ]


def stays_in_warp(node: Node) -> bool:
    """Returns whether this is a permutation of wave64 that keeps each run of 32 lanes to itself."""
    return node.op is Op.PERMUTE and source_halves(node.rhs, 2 * WARP) == [{0}, {1}]


def _false_in_upper_half(function: Function) -> set[Node]:
    """Returns the predicates that hold in none of the lanes from 32 up. It is optimistic."""

    def is_false(node: Node) -> bool:
        false = [arg in found for arg in node.args]
        if node.op is Op.SELECT:
            return false[2] and (false[0] or false[1])
        return any(false) if node.op is Op.AND else all(false)

    def starts_false(node: Node) -> bool:
        if node.op is Op.ULT and node.rhs.op is Op.CONST and node.rhs.value <= WARP:
            return all(least >= WARP for least, _ in _intervals(node.lhs)[WARP:])
        return node.op is Op.CONST and not node.value

    predicates = [node for node in function.nodes() if node.type is INT1]
    derived = [node for node in predicates if node.op in (Op.AND, Op.OR, Op.XOR, Op.SELECT, Op.PHI)]
    found = {*derived, *filter(starts_false, predicates)}
    while True:
        before = len(found)
        for node in derived:
            if not is_false(node):
                found.discard(node)
        if len(found) == before:
            return found


def only_lower_half_works(function: Function) -> bool:
    """Returns whether a wave64's upper half makes no access, wins no vote and is never read."""
    idle = _false_in_upper_half(function)

    def leaves_it_out(node: Node) -> bool:
        if node.op in ACCESSES:
            return node.active in idle or not any(arg.varying for arg in (node, *node.args))
        if node.op is Op.ANY:
            return node.operand in idle
        return not reads_other_lanes(node) or stays_in_warp(node)

    return all(map(leaves_it_out, function.nodes()))
