"""Patterns that rules, passes and back ends look for."""

from softwave.ir.graph import Node
from softwave.ir.ops import Op

_CONST = Op.CONST


def is_const(node: Node, value: int) -> bool:
    return node.op is _CONST and node.attr == value & node.type.mask


def with_const(node: Node, op: Op) -> bool:
    """Returns whether the node is `op` of something and a constant."""
    return node.op is op and node.rhs.op is _CONST


def split_offset(node: Node) -> tuple[Node, int]:
    """Returns the node as something plus a constant."""
    return (node.lhs, node.rhs.value) if with_const(node, Op.ADD) else (node, 0)
