"""Makes nodes, with common subexpression elimination (CSE) by hash-consing."""

from __future__ import annotations

from collections.abc import Sequence

from softwave.ir.graph import Attribute, Block, Function, Node
from softwave.ir.known_bits import TRANSFER_FUNCTIONS, source_bits
from softwave.ir.ops import Op, Uniformity
from softwave.ir.types import INT1, Type

_CONST = Op.CONST  # looking a member up is slow before Python 3.12, and this is the hottest path
_COMMUTATIVE = frozenset(op for op in Op if op.signature.commutes)
_ALWAYS_VARYING = frozenset(op for op in Op if op.signature.uniformity is Uniformity.VARYING)
_ALWAYS_UNIFORM = frozenset(op for op in Op if op.signature.uniformity is Uniformity.UNIFORM)


class Builder:
    """Appends nodes to `block`. Equal pure nodes are one object, whichever block lists it.

    Rules and instruction semantics are written against this class. Translation uses its subclass
    `SimplifyingBuilder`, which applies those rules.
    """

    def __init__(self, function: Function, block: Block) -> None:
        self.function = function
        self.block = block
        self.launch_constants = dict(function.facts.constants)
        self._made: dict[tuple[Op, Type, tuple[Node, ...], Attribute], Node] = {}

    def make(self, op: Op, type: Type, *args: Node, attr: Attribute = None) -> Node:
        """Returns a pure node with this value."""
        if op in _COMMUTATIVE:  # varying operands come first, then uniform ones, then constants
            a, b = args[0], args[1]
            if (a.op is _CONST, b.varying, a.serial) > (b.op is _CONST, a.varying, b.serial):
                args = (b, a, *args[2:])
        key = op, type, args, attr
        node = self._made.get(key)
        if node is None:
            node = self._made[key] = self._create(op, type, args, attr)
        return node

    def keep(self, node: Node) -> Node:
        """Takes over a pure node of an earlier builder, or returns an equal one that it has."""
        known = self._made.setdefault((node.op, node.type, node.args, node.attr), node)
        if known is node:
            self.block.nodes.append(node)
        return known

    def const(self, type: Type, value: int) -> Node:
        """Returns a uniform constant. A float is given by its bits."""
        value &= type.mask
        return self._made.get((_CONST, type, (), value)) or self.make(_CONST, type, attr=value)

    def lanes(self, type: Type, values: Sequence[int]) -> Node:
        """Returns a constant with a value for each lane."""
        values = tuple(value & type.mask for value in values)
        if len(set(values)) == 1:
            return self.const(type, values[0])
        return self.make(Op.LANES, type, attr=values)

    def binary(self, op: Op, a: Node, b: Node | int) -> Node:
        return self.make(op, a.type, a, self.const(a.type, b) if isinstance(b, int) else b)

    def test(self, op: Op, a: Node, b: Node | int) -> Node:
        return self.make(op, INT1, a, self.const(a.type, b) if isinstance(b, int) else b)

    def invert(self, a: Node) -> Node:
        return self.binary(Op.XOR, a, -1)

    def select(self, condition: Node, a: Node, b: Node) -> Node:
        return self.make(Op.SELECT, a.type, condition, a, b)

    def effect(
        self, op: Op, type: Type, *args: Node, attr: Attribute = None, varying: bool = False
    ) -> Node:
        node = self.function.new_node(op, type, args, attr, varying)
        self.block.nodes.append(node)
        return node

    def _create(self, op: Op, type: Type, args: tuple[Node, ...], attr: Attribute) -> Node:
        node = self._new_node(op, type, args, attr)
        self.block.nodes.append(node)
        return node

    def _new_node(self, op: Op, type: Type, args: tuple[Node, ...], attr: Attribute) -> Node:
        """Returns a node that is in no block yet, with its uniformity and known bits."""
        varying = op in _ALWAYS_VARYING
        if op not in _ALWAYS_UNIFORM:
            for arg in args:
                varying |= arg.varying
        function = self.function
        function.serials += 1
        node = Node(op, type, args, attr, varying, function.serials)
        if not args:
            node.bits &= source_bits(node, function)
        elif op in TRANSFER_FUNCTIONS:
            node.bits &= TRANSFER_FUNCTIONS[op](node, args[0].bits, args[-1].bits)
        return node
