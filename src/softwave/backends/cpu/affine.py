"""Affine analysis across the lanes: finds the integers, above all addresses, that are regular.

An affine value is a uniform base plus a constant offset for each lane. The offsets need not have
one stride, so swizzles and tiles qualify. A wave may be cut into equal runs of lanes with a base
each, as when it covers two rows of a matrix. This is an abstract interpretation, forward and in one
pass: each operation has a transfer function, which makes the bases as new uniform nodes.

Invariant: where `guard` holds, lane `l` has `bases[l * len(bases) // lanes] + offsets[l]`, modulo
the type's width. Only widening adds to the guard, as a narrow sum may wrap within a run.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import and_, or_, rshift, xor
from typing import NamedTuple

from softwave.ir.builder import Builder
from softwave.ir.folding import signed
from softwave.ir.graph import Node
from softwave.ir.known_bits import low_zeros
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT8, INT32, INT64

_SHORTEST_RUN = 8
_MOST_OPERATIONS = 24  # the slow path of an access computes its address again, from all of them
WIDEST_SPREAD = 1 << 30  # of offsets, so that their differences fit 32 bits
_ON_OFFSETS = {Op.AND: and_, Op.OR: or_, Op.XOR: xor, Op.LSHR: rshift, Op.ASHR: rshift}


class AffineValue(NamedTuple):
    bases: tuple[Node, ...]
    offsets: tuple[int, ...]
    guard: Node
    operations: int = 0  # how many varying ones compute the value

    def bases_for(self, runs: int) -> tuple[Node, ...]:
        """Returns the bases, repeated for a finer cut of the wave."""
        return tuple(self.bases[run * len(self.bases) // runs] for run in range(runs))


class AffineAnalysis:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._lanes = builder.function.wave_size
        self._known: dict[Node, AffineValue | None] = {}

    def of(self, node: Node) -> AffineValue | None:
        """Returns the node's affine form, if any. Its operands must have been asked about."""
        if not node.varying:
            return AffineValue((node,), (0,) * self._lanes, self._builder.const(INT1, 1))
        if node not in self._known:
            self._known[node] = None
            found = self._derive(node) if node.type in (INT32, INT64) else None
            if found and found.operations < _MOST_OPERATIONS:
                type = node.type
                offsets = tuple(signed(each & type.mask, type.bits) for each in found.offsets)
                self._known[node] = found._replace(offsets=offsets, operations=found.operations + 1)
        return self._known[node]

    def as_uniform(self, node: Node) -> Node | None:
        """Returns an equal uniform node, if all lanes prove to have one value."""
        if node.op in (Op.ULT, Op.SLT):
            return self._either_way(self._in_all_lanes_alike, node)
        found = self.of(node)
        if not found or not is_const(found.guard, 1):
            return None
        if len(set(found.bases)) > 1 or len(set(found.offsets)) > 1:
            return None
        return self._builder.binary(Op.ADD, found.bases[0], found.offsets[0])

    def in_any_lane(self, test: Node) -> Node | None:
        """Returns a uniform test that holds if a comparison with a uniform holds in any lane."""
        if test.op not in (Op.ULT, Op.SLT, Op.EQ) or test.rhs.varying:
            return None
        b, found = self._builder, self.of(test.lhs)
        if not found or len(found.bases) > 1 or not is_const(found.guard, 1):
            return None
        lowest = b.binary(Op.ADD, found.bases[0], min(found.offsets))
        spread = max(found.offsets) - min(found.offsets)
        if test.op is Op.EQ:
            if len(set(found.offsets)) <= spread:  # there are gaps
                return None
            return b.test(Op.ULT, b.binary(Op.SUB, test.rhs, lowest), spread + 1)
        if spread >> min(low_zeros(lowest.bits), lowest.type.bits - 1):  # a higher lane may wrap
            return None
        return b.test(test.op, lowest, test.rhs)

    def _in_all_lanes_alike(self, test: Node) -> Node | None:
        """Decides a test like `threadIdx.x < 128`, whose bound cannot lie among a wave's lanes."""
        any_holds, found = self.in_any_lane(test), self.of(test.lhs)
        if not (any_holds and found):
            return None
        spread = max(found.offsets) - min(found.offsets)
        return None if spread >> low_zeros(test.rhs.bits) else any_holds

    def _either_way(self, decide: Callable[[Node], Node | None], test: Node) -> Node | None:
        """Applies a function of tests like `i < n` to `3 < i` too, and inverts its answer."""
        b, bound = self._builder, test.lhs
        if bound.op is not Op.CONST:
            return decide(test)
        if is_const(bound, bound.type.mask >> (test.op is Op.SLT)):
            return None
        opposite = b.test(test.op, test.rhs, bound.value + 1)
        answer = decide(opposite) if opposite.op in (Op.ULT, Op.SLT) else None
        return answer and b.invert(answer)

    def as_mask(self, test: Node) -> Node | None:
        """Returns the mask of a comparison like `i < n`, where `i` counts up along the lanes."""
        is_less = test.op in (Op.ULT, Op.SLT) and test.varying
        return self._either_way(self._as_prefix, test) if is_less else None

    def _as_prefix(self, test: Node) -> Node | None:
        any_holds = self.in_any_lane(test)
        found = self.of(test.lhs) if any_holds else None
        if not (any_holds and found):
            return None
        b, first, type = self._builder, found.offsets[0], self._builder.function.mask_type
        if found.offsets != tuple(range(first, first + self._lanes)):
            return None
        gap = b.binary(Op.SUB, test.rhs, b.binary(Op.ADD, found.bases[0], first))
        count = b.make(Op.TRUNC, INT8, b.binary(Op.UMIN, gap, self._lanes))
        absent = b.binary(Op.AND, b.binary(Op.SUB, b.const(INT8, 0), count), self._lanes - 1)
        return b.binary(Op.LSHR, b.make(Op.SEXT, type, any_holds), b.make(Op.ZEXT, type, absent))

    def _derive(self, node: Node) -> AffineValue | None:
        b = self._builder
        if node.op is Op.LANES:
            return AffineValue((b.const(node.type, 0),), node.values, b.const(INT1, 1))
        transfer = _TRANSFER_FUNCTIONS.get(node.op)
        if not transfer or any(arg.varying and not self._known.get(arg) for arg in node.args):
            return None
        return transfer(self, node, *map(self.of, node.args))

    def _sum(self, node: Node, x: AffineValue, y: AffineValue) -> AffineValue:
        b, runs = self._builder, max(len(x.bases), len(y.bases))
        op, sign = (Op.SUB, -1) if node.op is Op.SUB else (Op.ADD, 1)
        pairs = zip(x.bases_for(runs), y.bases_for(runs), strict=True)
        return AffineValue(
            tuple(b.binary(op, *pair) for pair in pairs),
            tuple(p + sign * q for p, q in zip(x.offsets, y.offsets, strict=True)),
            b.binary(Op.AND, x.guard, y.guard),
            x.operations + y.operations,
        )

    def _without_offsets(self, x: AffineValue) -> AffineValue | None:
        """Moves the offsets into the bases, if they are constant over long enough runs."""
        runs = len(x.bases)
        while (length := self._lanes // runs) >= _SHORTEST_RUN:
            if all(each == x.offsets[lane & -length] for lane, each in enumerate(x.offsets)):
                pairs = zip(x.bases_for(runs), x.offsets[::length], strict=True)
                bases = tuple(self._builder.binary(Op.ADD, *pair) for pair in pairs)
                return x._replace(bases=bases, offsets=(0,) * self._lanes)
            runs *= 2
        return None

    def _run_by_run(self, node: Node, *operands: AffineValue) -> AffineValue | None:
        """Applies any operation to operands that are uniform within each run."""
        b = self._builder
        flat = [each for each in map(self._without_offsets, operands) if each]
        if len(flat) < len(operands):
            return None
        runs = max(len(each.bases) for each in flat)
        columns = zip(*(each.bases_for(runs) for each in flat), strict=True)
        bases = tuple(b.make(node.op, node.type, *args) for args in columns)
        guard = b.binary(Op.AND, flat[0].guard, flat[-1].guard)
        return AffineValue(bases, flat[0].offsets, guard, sum(each.operations for each in flat))

    def _product(self, node: Node, x: AffineValue, y: AffineValue) -> AffineValue | None:
        factor = node.rhs
        if factor.op is not Op.CONST:
            return self._run_by_run(node, x, y)
        scale = factor.value if node.op is Op.MUL else 1 << factor.value
        bases = tuple(self._builder.binary(node.op, base, factor) for base in x.bases)
        return x._replace(bases=bases, offsets=tuple(each * scale for each in x.offsets))

    def _bitwise(self, node: Node, x: AffineValue, y: AffineValue) -> AffineValue | None:
        """Treats a base and its offsets each by itself, where they have no bit in common."""
        op, sets_bits = node.op, node.op in (Op.OR, Op.XOR)
        if sets_bits and not node.lhs.bits & node.rhs.bits:
            return self._sum(node, x, y)
        room = (1 << min(node.type.bits - 1, *(low_zeros(base.bits) for base in x.bases))) - 1
        if node.rhs.op is not Op.CONST or not all(0 <= each <= room for each in x.offsets):
            return self._run_by_run(node, x, y)
        for_bases = for_offsets = node.rhs.value
        if sets_bits:
            for_bases, for_offsets = for_bases & ~room, for_offsets & room
        bases = tuple(self._builder.binary(op, base, for_bases) for base in x.bases)
        offsets = tuple(_ON_OFFSETS[op](each, for_offsets) for each in x.offsets)
        return x._replace(bases=bases, offsets=offsets)

    def _widened(self, node: Node, x: AffineValue, *_: AffineValue) -> AffineValue | None:
        b, upper_half = self._builder, [node.rhs] if node.op is Op.PACK else []
        least, spread = min(x.offsets), max(x.offsets) - min(x.offsets)
        if spread >= WIDEST_SPREAD or any(each.varying for each in upper_half):
            return None
        bases, guard = [], x.guard
        for base in x.bases:
            first = b.binary(Op.ADD, base, least)
            if spread >> low_zeros(first.bits):
                test, end = (Op.SLT, 1 << 31) if node.op is Op.SEXT else (Op.ULT, 1 << 32)
                guard = b.binary(Op.AND, guard, b.test(test, first, end - spread))
            bases.append(b.make(node.op, INT64, first, *upper_half))
        offsets = tuple(each - least for each in x.offsets)
        return AffineValue(tuple(bases), offsets, guard, x.operations)

    def _narrowed(self, node: Node, x: AffineValue) -> AffineValue:
        return x._replace(bases=tuple(self._builder.make(Op.TRUNC, INT32, b) for b in x.bases))

    def _choice(
        self, node: Node, _: AffineValue, x: AffineValue, y: AffineValue
    ) -> AffineValue | None:
        if x.offsets != y.offsets:
            return None
        b, runs = self._builder, max(len(x.bases), len(y.bases))
        pairs = zip(x.bases_for(runs), y.bases_for(runs), strict=True)
        bases = tuple(b.select(node.condition, *pair) for pair in pairs)
        guard = b.binary(Op.AND, x.guard, y.guard)
        return AffineValue(bases, x.offsets, guard, x.operations + y.operations)


_FAMILIES: dict[tuple[Op, ...], Callable[..., AffineValue | None]] = {
    (Op.ADD, Op.SUB): AffineAnalysis._sum,
    (Op.MUL, Op.SHL): AffineAnalysis._product,
    tuple(_ON_OFFSETS): AffineAnalysis._bitwise,
    (Op.ZEXT, Op.SEXT, Op.PACK): AffineAnalysis._widened,
    (Op.HIGH, Op.UDIV, Op.UMIN, Op.UMAX, Op.SMIN, Op.SMAX): AffineAnalysis._run_by_run,
    (Op.TRUNC,): AffineAnalysis._narrowed,
    (Op.SELECT,): AffineAnalysis._choice,
}
_TRANSFER_FUNCTIONS = {op: transfer for ops, transfer in _FAMILIES.items() for op in ops}


class LaneRun(NamedTuple):
    """Neighbouring lanes of an affine address, which share a base."""

    lanes: range
    base: Node
    offsets: tuple[int, ...]


def runs_of(node: Node) -> list[LaneRun]:
    """Returns the runs of an access or a probe that has an affine address."""
    assert node.affine
    offsets = node.affine.offsets
    length = len(offsets) // node.affine.runs
    return [
        LaneRun(range(first, first + length), base, offsets[first : first + length])
        for first, base in zip(range(0, len(offsets), length), node.bases, strict=True)
    ]


def address_tree(address: Node) -> tuple[list[Node], list[Node]]:
    """Returns the varying operations that compute an affine address, in order, and their leaves.

    The fast path needs only the bases, so these are rematerialised on the slow path.
    """
    operations: dict[Node, None] = {}
    leaves: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if not node.varying or not node.args:
            leaves[node] = None
        elif node not in operations:
            for arg in node.args:
                visit(arg)
            operations[node] = None

    visit(address)
    return list(operations), list(leaves)
