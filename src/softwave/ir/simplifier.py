"""Simplifies each node as it is made, by constant folding, peephole rules and known bits."""

from __future__ import annotations

from softwave.ir.builder import Builder
from softwave.ir.folding import fold
from softwave.ir.graph import Attribute, Node
from softwave.ir.ops import Op
from softwave.ir.rules import RULES
from softwave.ir.types import Type


class SimplifyingBuilder(Builder):
    def _create(self, op: Op, type: Type, args: tuple[Node, ...], attr: Attribute) -> Node:
        may_fold = args and not args[0].args  # most are spared the call
        value = fold(op, type, args, self.function.wave_size) if may_fold else None
        if value is not None:
            return self.const(type, value) if isinstance(value, int) else self.lanes(type, value)
        rule = RULES.get(op)
        if rule and (simpler := rule(self, type, attr, *args)):
            return simpler
        node = self._new_node(op, type, args, attr)
        if args and type.bits and not node.bits:
            return self.const(type, 0)
        self.block.nodes.append(node)
        return node
