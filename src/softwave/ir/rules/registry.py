"""The table of rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from softwave.ir.graph import Node
from softwave.ir.ops import Op

# Called with the builder, the result's type, the attribute and the operands.
Rule = Callable[..., Node | None]
R = TypeVar("R", bound=Rule)

RULES: dict[Op, Rule] = {}


def rule(op: Op) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES[op] = function
        return function

    return register
