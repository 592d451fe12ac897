"""Shadow propagation, as in MemorySanitizer: follows undefined values through a kernel's IR.

A shadow is a uniform 64-bit value. For a varying node it has a bit for each lane. For a uniform one
it has a bit for each bit, as those may be lanes of a mask, and a Boolean has all or none. A node
that cannot be undefined has no shadow. Where a rule must guess, it guesses "defined".
"""

from __future__ import annotations

from functools import reduce

from softwave.ir.analyses.slices import forward_slice
from softwave.ir.builder import Builder
from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT64

_SOURCES = frozenset({Op.LOAD, Op.ATOMIC, Op.GET})
_BITWISE = frozenset({Op.AND, Op.OR, Op.XOR})


def _whole_bytes(bits: int) -> int:
    return sum(0xFF << shift for shift in range(0, 64, 8) if bits >> shift & 0xFF)


def _is_loaded(node: Node) -> bool:
    return _is_loaded(node.operand) if node.op in (Op.ZEXT, Op.TRUNC) else node.op is Op.PART


def _packs(a: Node, b: Node) -> bool:
    """Returns whether an `or` puts two values side by side, or one into a cleared bit-field."""
    if not _whole_bytes(a.bits) & _whole_bytes(b.bits):
        return True
    lower, upper = sorted((a, b), key=lambda each: each.bits)
    is_cleared = upper.op is Op.AND and _is_loaded(upper.lhs) and upper.bits >> 7
    return bool(is_cleared) and not lower.bits & upper.bits


def shadow_register(register: int) -> int:
    """Returns the uniform register that holds the shadow of one that is kept in memory."""
    return -1 - register


class Shadows:
    """The shadow of each node. Nodes are visited in order, and then the phis are closed."""

    def __init__(self, function: Function, builder: Builder) -> None:
        self._function, self._b = function, builder
        self._none = builder.const(INT64, 0)
        self._shadows: dict[Node, Node] = {}
        self._loaded: dict[Node, list[Node]] = {}  # the shadow of each dword
        self._phis: list[tuple[Node, Node]] = []
        sources = (node for node in function.nodes() if node.op in _SOURCES)
        suspects = forward_slice(sources, function.nodes())
        for block in function.blocks:
            for phi in [each for each in block.phis if each in suspects]:
                self._shadows[phi] = function.new_node(Op.PHI, INT64, ())
                block.phis.append(self._shadows[phi])
                self._phis.append((phi, self._shadows[phi]))

    def close(self) -> None:
        """Gives the shadows of phis their operands, once every node has been visited."""
        for phi, shadow in self._phis:
            shadow.args = tuple(map(self.lanes if phi.varying else self.of, phi.args))

    def of(self, node: Node) -> Node:
        return self._shadows.get(node, self._none)

    def lanes(self, node: Node) -> Node:
        """Returns the lanes in which a node is undefined, be it uniform or not."""
        shadow = self.of(node)
        return shadow if node.varying or node.type is INT1 else self.smear(shadow)

    def is_absent(self, shadow: Node) -> bool:
        return shadow is self._none

    def assign(self, node: Node, shadow: Node) -> None:
        self._shadows[node] = shadow

    def assign_dwords(self, load: Node, shadows: list[Node]) -> None:
        self._loaded[load] = shadows

    def union(self, *shadows: Node) -> Node:
        return reduce(lambda a, b: self._b.binary(Op.OR, a, b), shadows, self._none)

    def _both(self, a: Node, b: Node) -> Node:
        return self._b.binary(Op.AND, a, b)

    def smear(self, shadow: Node) -> Node:
        """Returns all ones if the shadow has any."""
        return self._everywhere(self._b.invert(self._b.test(Op.EQ, shadow, 0)))

    def _everywhere(self, condition: Node) -> Node:
        return self._b.select(condition, self._b.const(INT64, -1), self._none)

    def _widened(self, node: Node) -> Node:
        return node if node.type is INT64 else self._b.make(Op.ZEXT, INT64, node)

    def truth(self, node: Node) -> Node:
        """Returns the lanes in which an integer is not zero."""
        b = self._b
        flag = node if node.type is INT1 else b.invert(b.test(Op.EQ, node, 0))
        if not flag.varying:
            return self._everywhere(flag)
        return self._widened(b.make(Op.BALLOT, self._function.mask_type, flag))

    def visit(self, node: Node) -> None:
        """Appends the shadow computation of a node that is not an access or a probe."""
        b = self._b
        if node.op is Op.GET:
            self._shadows[node] = b.effect(Op.GET, INT64, attr=shadow_register(node.register))
        elif node.op is Op.SET:
            shadow = (self.lanes if node.varying else self.of)(node.operand)
            b.effect(Op.SET, INT64, shadow, attr=shadow_register(node.register))
        elif node.op is Op.PART and node.whole in self._loaded:
            self._shadows[node] = self._part(node)
        elif not all(self.is_absent(self.of(arg)) for arg in node.args):
            shadow = self._of_lanes(node) if node.varying else self._of_uniform(node)
            if not node.varying and node.type is not INT1:
                shadow = b.binary(Op.AND, shadow, node.bits)
            self._shadows[node] = shadow

    def _part(self, node: Node) -> Node:
        dwords = self._loaded[node.whole][node.position // 4 :][: max(node.type.bits // 32, 1)]
        if node.varying:
            return self.union(*dwords)
        return self.union(
            *(self._b.binary(Op.AND, each, 0xFFFF_FFFF << 32 * n) for n, each in enumerate(dwords))
        )

    def _logic(self, op: Op, a: Node, b: Node, truth_a: Node, truth_b: Node) -> Node:
        """Returns the shadow of logic, in which a defined 0 decides an `and`, and a 1 an `or`."""
        if op is Op.XOR:
            return self.union(a, b)
        if op is Op.OR:
            truth_a, truth_b = self._b.invert(truth_a), self._b.invert(truth_b)
        return self.union(self._both(a, self.union(b, truth_b)), self._both(b, truth_a))

    def _of_lanes(self, node: Node) -> Node:
        b, op, args = self._b, node.op, node.args
        if op is Op.LANEBIT:
            return self.of(node.operand)
        if op is Op.CALL and not node.routine.lanewise:
            return self._none  # a matrix may have undefined rows that nobody wants
        shadows = [self.lanes(arg) for arg in args]
        if op is Op.SELECT:
            return self._select(node, shadows)
        if op in (Op.AND, Op.MUL) or (op in _BITWISE and node.type is INT1):
            truths = map(self.truth, args)
            return self._logic(Op.AND if op is Op.MUL else op, shadows[0], shadows[1], *truths)
        if op is Op.OR and _packs(*args):
            return self._both(*shadows)
        if op is Op.PERMUTE:
            _, source = args
            flags = b.make(Op.ZEXT, source.type, self._lane_flags(shadows[0]))
            moved = b.make(Op.PERMUTE, source.type, flags, source)
            return self.union(self.truth(moved), shadows[1])
        if op is Op.WRITE_LANE:
            _, written, lane = args
            bit = b.binary(Op.SHL, b.const(INT64, 1), self._widened(lane))
            is_whole = self._everywhere(b.test(Op.EQ, self.of(written), written.type.mask))
            return self.union(self._both(shadows[0], b.invert(bit)), self._both(is_whole, bit))
        return self.union(*shadows)

    def _lane_flags(self, shadow: Node) -> Node:
        mask_type = self._function.mask_type
        mask = shadow if mask_type is INT64 else self._b.make(Op.TRUNC, mask_type, shadow)
        return self._b.make(Op.LANEBIT, INT1, mask)

    def _select(self, node: Node, shadows: list[Node]) -> Node:
        b, (condition, first, second) = self._b, node.args
        doubt, *choices = shadows
        if not condition.varying:
            chosen = b.select(condition, *choices)
        elif choices[0] is choices[1]:
            chosen = choices[0]
        else:
            taken = self.truth(condition)
            chosen = self.union(
                self._both(taken, choices[0]), self._both(b.invert(taken), choices[1])
            )
        if node.type is INT1 and not self.is_absent(doubt):
            differs = self.truth(b.binary(Op.XOR, first, second))
            doubt = self._both(doubt, self.union(differs, *choices))
        return self.union(doubt, chosen)

    def _of_uniform(self, node: Node) -> Node:
        b, op, args = self._b, node.op, node.args
        shadows = [self.of(arg) for arg in args]
        if op in (Op.BALLOT, Op.TRUNC, Op.ZEXT, Op.BITCAST) and node.type is not INT1:
            return shadows[0]
        if op in _BITWISE:
            truths = map(self.truth if node.type is INT1 else self._widened, args)
            return self._logic(op, shadows[0], shadows[1], *truths)
        if op is Op.SELECT:
            return self._select(node, shadows)
        if op is Op.PACK:
            return self.union(shadows[0], b.binary(Op.SHL, shadows[1], 32))
        if op is Op.HIGH:
            return b.binary(Op.LSHR, shadows[0], 32)
        if op in (Op.SHL, Op.LSHR) and node.rhs.op is Op.CONST:
            return b.binary(op, shadows[0], node.rhs.value)
        if op is Op.READ_LANE:
            value, lane = args
            moved = b.binary(Op.LSHR, self.lanes(value), self._widened(lane))
            return self.smear(b.binary(Op.AND, moved, 1))
        if op is Op.ANY:
            doubt = b.binary(Op.AND, shadows[0], self._function.mask_type.mask)
            return self._unless_decided(doubt, self.truth(node.operand))
        if op is Op.EQ and node.lhs.type is not INT1:
            difference = self._widened(b.binary(Op.XOR, *args))
            return self._unless_decided(self.union(*shadows), difference)
        return self.smear(self.union(*shadows))

    def _unless_decided(self, doubt: Node, ones: Node) -> Node:
        """Returns the shadow of a test for any 1, which a single defined 1 decides."""
        b = self._b
        return self._both(
            self.smear(doubt), b.invert(self.smear(self._both(ones, b.invert(doubt))))
        )
