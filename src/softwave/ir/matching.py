"""Patterns that rules, passes and back ends look for."""

from softwave.ir.graph import Node
from softwave.ir.ops import Op


def is_const(node: Node, value: int) -> bool:
    return node.op is Op.CONST and node.attr == value & node.type.mask


def with_const(node: Node, op: str) -> bool:
    """Whether the node is `op` of something and a constant."""
    return node.op == op and node.args[1].op is Op.CONST


def split_offset(node: Node) -> tuple[Node, int]:
    """The node as something plus a constant."""
    return (node.args[0], node.args[1].attr) if with_const(node, Op.ADD) else (node, 0)
