"""The table of rules, and the patterns that several of them look for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from softwave.ir.graph import Node

# Called with the builder, the result's type, the attribute and the arguments.
Rule = Callable[..., Node | None]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(op: str) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES[op] = function
        return function

    return register


def is_const(node: Node, value: int) -> bool:
    return node.op == "const" and node.attr == value & node.type.mask


def with_const(node: Node, op: str) -> bool:
    """Whether the node is `op` of something and a constant."""
    return node.op == op and node.args[1].op == "const"


def split_offset(node: Node) -> tuple[Node, int]:
    """The node as something plus a constant."""
    return (node.args[0], node.args[1].attr) if with_const(node, "add") else (node, 0)
