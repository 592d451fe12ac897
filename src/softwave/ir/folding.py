"""Integer operations on constants, be they one number or one for each lane."""

from __future__ import annotations

import operator
from collections.abc import Callable

from softwave.ir.graph import Node
from softwave.ir.types import Type


def signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


_PLAIN: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "udiv": operator.floordiv,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "lshr": operator.rshift,
    "umin": min,
    "umax": max,
    "eq": operator.eq,
    "ult": operator.lt,
    "zext": int,
    "trunc": int,
    "bitcast": int,
    "ctpop": int.bit_count,
    "high": lambda a: a >> 32,
    "pack": lambda low, high: low | high << 32,
    "carry": lambda a, b: a + b >> 32,
    "borrow": operator.lt,
    "select": lambda condition, a, b: a if condition else b,
}
_SIGNED: dict[str, Callable[..., int]] = {
    "ashr": operator.rshift,
    "smin": min,
    "smax": max,
    "slt": operator.lt,
    "sext": int,
}


def fold(op: str, type: Type, args: tuple[Node, ...], lanes: int) -> int | tuple[int, ...] | None:
    """For arguments that are all `const` or `lanes`. None where the op is not folded."""
    function = _PLAIN.get(op) or _SIGNED.get(op)
    if function is None:
        return None

    def evaluate(*values: int) -> int:
        if op in _SIGNED:
            values = tuple(signed(value, args[0].type.bits) for value in values)
        return function(*values) & type.mask

    if not any(arg.varying for arg in args):
        return evaluate(*(arg.attr for arg in args))
    return tuple(map(evaluate, *(arg.attr if arg.varying else [arg.attr] * lanes for arg in args)))
