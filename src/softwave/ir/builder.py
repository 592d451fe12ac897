"""Makes nodes. Equal pure nodes are one object, and each is simplified as it is made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from softwave.ir.folding import fold
from softwave.ir.graph import BY_NAME, Block, Function, Node
from softwave.ir.known_bits import possible_bits
from softwave.ir.ops import Op
from softwave.ir.rules import RULES
from softwave.ir.types import INT1, Type

_COMMUTATIVE = frozenset(  # in their first two arguments
    {"add", "mul", "and", "or", "xor", "umin", "umax", "smin", "smax", "eq", "fadd", "fmul", "fma"}
)
_ALWAYS_VARYING = frozenset({"lane", "lanes", "lanebit", "write_lane", "call", "param"})
_ALWAYS_UNIFORM = frozenset({"ballot", "any", "read_lane"})


def _rank(node: Node) -> tuple[bool, bool, int]:
    """Of two operands that commute, the more constant one goes second."""
    return node.op is Op.CONST, not node.varying, node.serial


class Builder:
    def __init__(self, function: Function, block: Block) -> None:
        self.function = function
        self.block = block
        self.launch_constants = dict(function.facts.constants)
        self._made: dict[tuple[Any, ...], Node] = {}

    def make(self, op: str, type: Type, *args: Node, attr: Any = None) -> Node:
        op = BY_NAME[op]
        if op in _COMMUTATIVE and _rank(args[0]) > _rank(args[1]):
            args = (args[1], args[0], *args[2:])
        key = op, type, args, attr
        node = self._made.get(key)
        if node is None:
            node = self._made[key] = self._simplify(op, type, args, attr)
        return node

    def keep(self, node: Node) -> Node:
        """Takes over a pure node of an earlier builder, unless it has an equal one."""
        known = self._made.setdefault((node.op, node.type, node.args, node.attr), node)
        if known is node:
            self.block.nodes.append(node)
        return known

    def const(self, type: Type, value: int) -> Node:
        """A float is given by its bits."""
        return self.make(Op.CONST, type, attr=value & type.mask)

    def lanes(self, type: Type, values: Sequence[int]) -> Node:
        values = tuple(value & type.mask for value in values)
        if len(set(values)) == 1:
            return self.const(type, values[0])
        return self.make(Op.LANES, type, attr=values)

    def binary(self, op: str, a: Node, b: Node | int) -> Node:
        return self.make(op, a.type, a, self.const(a.type, b) if isinstance(b, int) else b)

    def test(self, op: str, a: Node, b: Node | int) -> Node:
        return self.make(op, INT1, a, self.const(a.type, b) if isinstance(b, int) else b)

    def invert(self, a: Node) -> Node:
        return self.binary("xor", a, -1)

    def select(self, condition: Node, a: Node, b: Node) -> Node:
        return self.make(Op.SELECT, a.type, condition, a, b)

    def effect(
        self, op: str, type: Type, *args: Node, attr: Any = None, varying: bool = False
    ) -> Node:
        node = self.function.new_node(op, type, args, attr, varying)
        self.block.nodes.append(node)
        return node

    def _simplify(self, op: str, type: Type, args: tuple[Node, ...], attr: Any) -> Node:
        if args and all(arg.op in (Op.CONST, Op.LANES) for arg in args):
            value = fold(op, type, args, self.function.wave_size)
            if value is not None:
                return (
                    self.const(type, value) if isinstance(value, int) else self.lanes(type, value)
                )
        rule = RULES.get(op)
        if rule and (simpler := rule(self, type, attr, *args)):
            return simpler

        varying = op in _ALWAYS_VARYING or (
            op not in _ALWAYS_UNIFORM and any(arg.varying for arg in args)
        )
        node = self.function.new_node(op, type, args, attr, varying)
        node.bits = (possible_bits(node) if args else self._source_bits(node)) & type.mask
        if args and type.bits and not node.bits:
            return self.const(type, 0)
        self.block.nodes.append(node)
        return node

    def _source_bits(self, node: Node) -> int:
        bits = 0
        match node.op:
            case "const":
                bits = node.attr
            case "lanes":
                for value in node.attr:
                    bits |= value
            case "lane":
                bits = self.function.wave_size - 1
            case "input":
                bits = node.attr.bits
            case "launch_word" if node.attr in self.function.facts.aligned:
                bits = -16
            case _:
                bits = -1
        return bits
