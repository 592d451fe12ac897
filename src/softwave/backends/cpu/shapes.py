"""Finds the integers that follow a pattern across the lanes, above all addresses.

A shape gives each lane's value as a scalar base plus a constant. A wave may be cut into equal runs
with a base each, as when it covers two rows of a matrix.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from softwave.ir.builder import Builder
from softwave.ir.folding import signed
from softwave.ir.graph import INT1, INT32, INT64, Node
from softwave.ir.known_bits import low_zeros

_SHORTEST_RUN = 8
_MOST_STEPS = 24  # the slow path of an access computes the address again, step by step


class Shape(NamedTuple):
    bases: tuple[Node, ...]
    offsets: tuple[int, ...]
    guard: Node  # false where widening a sum that wraps has broken the pattern
    steps: int = 0

    def spread(self, runs: int) -> tuple[Node, ...]:
        return tuple(self.bases[run * len(self.bases) // runs] for run in range(runs))


class Shapes:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.lanes = builder.function.wave_size
        self._known: dict[Node, Shape | None] = {}

    def of(self, node: Node) -> Shape | None:
        """Nodes must be asked about in order, each after its arguments."""
        if not node.varying:
            return Shape((node,), (0,) * self.lanes, self.builder.const(INT1, 1))
        if node not in self._known:
            self._known[node] = None
            shape = self._derive(node) if node.type in (INT32, INT64) else None
            if shape and shape.steps < _MOST_STEPS:
                offsets = tuple(
                    signed(each & node.type.mask, node.type.bits) for each in shape.offsets
                )
                self._known[node] = shape._replace(offsets=offsets, steps=shape.steps + 1)
        return self._known[node]

    def _derive(self, node: Node) -> Shape | None:
        b, op = self.builder, node.op
        if op == "lanes":
            return Shape((b.const(node.type, 0),), node.attr, b.const(INT1, 1))
        if op not in _RULES or any(arg.varying and not self._known.get(arg) for arg in node.args):
            return None
        return _RULES[op](self, node, *map(self.of, node.args))

    def _sum(self, node: Node, x: Shape, y: Shape, op: str = "add") -> Shape:
        b, runs = self.builder, max(len(x.bases), len(y.bases))
        sign = 1 if op == "add" else -1
        return Shape(
            tuple(b.binary(op, *pair) for pair in zip(x.spread(runs), y.spread(runs), strict=True)),
            tuple(p + sign * q for p, q in zip(x.offsets, y.offsets, strict=True)),
            b.binary("and", x.guard, y.guard),
            x.steps + y.steps,
        )

    def _difference(self, node: Node, x: Shape, y: Shape) -> Shape:
        return self._sum(node, x, y, "sub")

    def _as_runs(self, x: Shape) -> Shape | None:
        """The same with no offsets, if they are constant over long enough runs."""
        runs = len(x.bases)
        while self.lanes // runs >= _SHORTEST_RUN:
            length = self.lanes // runs
            if all(each == x.offsets[lane & -length] for lane, each in enumerate(x.offsets)):
                pairs = zip(x.spread(runs), x.offsets[::length], strict=True)
                bases = tuple(self.builder.binary("add", *pair) for pair in pairs)
                return x._replace(bases=bases, offsets=(0,) * self.lanes)
            runs *= 2
        return None

    def _run_by_run(self, node: Node, *shapes: Shape) -> Shape | None:
        b = self.builder
        flat = [each for each in map(self._as_runs, shapes) if each]
        if len(flat) < len(shapes):
            return None
        runs = max(len(each.bases) for each in flat)
        columns = zip(*(each.spread(runs) for each in flat), strict=True)
        bases = tuple(b.make(node.op, node.type, *args) for args in columns)
        guard = b.binary("and", flat[0].guard, flat[-1].guard)
        return Shape(bases, flat[0].offsets, guard, sum(each.steps for each in flat))

    def _product(self, node: Node, x: Shape, y: Shape) -> Shape | None:
        factor = node.args[1]
        if factor.op != "const":
            return self._run_by_run(node, x, y)
        scale = factor.attr if node.op == "mul" else 1 << factor.attr
        bases = tuple(self.builder.binary(node.op, base, factor) for base in x.bases)
        return x._replace(bases=bases, offsets=tuple(each * scale for each in x.offsets))

    def _bitwise(self, node: Node, x: Shape, y: Shape) -> Shape | None:
        """Where a base and its offsets have no bit in common, each is treated by itself."""
        op, other = node.op, node.args[1]
        if op in ("or", "xor") and not node.args[0].bits & other.bits:
            return self._sum(node, x, y)
        room = (1 << min(node.type.bits - 1, *(low_zeros(base.bits) for base in x.bases))) - 1
        if other.op != "const" or not all(0 <= each <= room for each in x.offsets):
            return self._run_by_run(node, x, y)
        low = other.attr & room
        change: Callable[[int], int] = {
            "and": low.__and__,
            "or": low.__or__,
            "xor": low.__xor__,
        }.get(op, other.attr.__rrshift__)
        operand = other.attr & ~room if op in ("or", "xor") else other.attr
        bases = tuple(self.builder.binary(op, base, operand) for base in x.bases)
        return x._replace(bases=bases, offsets=tuple(map(change, x.offsets)))

    def _widened(self, node: Node, x: Shape, *high: Shape) -> Shape | None:
        b = self.builder
        op = "sext" if node.op == "sext" else "zext"
        least, reach = min(x.offsets), max(x.offsets) - min(x.offsets)
        if reach >= 1 << 30 or (high and node.args[1].varying):
            return None
        bases, guard = [], x.guard
        for base in x.bases:
            first = b.binary("add", base, least)
            if reach >> low_zeros(first.bits):
                test, end = ("slt", 1 << 31) if op == "sext" else ("ult", 1 << 32)
                guard = b.binary("and", guard, b.test(test, first, end - reach))
            bases.append(b.make(node.op, INT64, first, *node.args[1:]))
        return Shape(tuple(bases), tuple(each - least for each in x.offsets), guard, x.steps)

    def _narrowed(self, node: Node, x: Shape) -> Shape:
        return x._replace(bases=tuple(self.builder.make("trunc", INT32, base) for base in x.bases))

    def _choice(self, node: Node, condition: Shape, x: Shape, y: Shape) -> Shape | None:
        if x.offsets != y.offsets:
            return None
        b, runs = self.builder, max(len(x.bases), len(y.bases))
        pairs = zip(x.spread(runs), y.spread(runs), strict=True)
        bases = tuple(b.select(node.args[0], *pair) for pair in pairs)
        return Shape(bases, x.offsets, b.binary("and", x.guard, y.guard), x.steps + y.steps)

    def as_uniform(self, node: Node) -> Node | None:
        shape = self.of(node)
        if not shape or shape.guard.op != "const" or not shape.guard.attr:
            return None
        if len(set(shape.bases)) > 1 or len(set(shape.offsets)) > 1:
            return None
        return self.builder.binary("add", shape.bases[0], shape.offsets[0])

    def in_any_lane(self, test: Node) -> Node | None:
        """Whether a comparison with a scalar holds anywhere, by asking the lowest lane."""
        if test.op not in ("ult", "slt", "eq") or test.args[1].varying:
            return None
        shape = self.of(test.args[0])
        if not shape or len(shape.bases) > 1 or shape.guard.op != "const" or not shape.guard.attr:
            return None
        lowest = self.builder.binary("add", shape.bases[0], min(shape.offsets))
        reach = max(shape.offsets) - min(shape.offsets)
        if test.op == "eq":
            if len(set(shape.offsets)) <= reach:  # there are gaps
                return None
            distance = self.builder.binary("sub", test.args[1], lowest)
            return self.builder.test("ult", distance, reach + 1)
        if reach >> min(low_zeros(lowest.bits), lowest.type.bits - 1):
            return None
        return self.builder.test(test.op, lowest, test.args[1])


_FAMILIES: dict[str, Callable[..., Shape | None]] = {
    "add": Shapes._sum,
    "sub": Shapes._difference,
    "mul shl": Shapes._product,
    "and or xor lshr ashr": Shapes._bitwise,
    "zext sext pack": Shapes._widened,
    "udiv umin umax smin smax": Shapes._run_by_run,
    "trunc": Shapes._narrowed,
    "select": Shapes._choice,
}
_RULES = {op: rule for ops, rule in _FAMILIES.items() for op in ops.split()}
