"""Constant folding of integer operations, on one number or on one for each lane."""

from __future__ import annotations

import operator
from collections.abc import Callable

from softwave.ir.graph import Node
from softwave.ir.ops import Op
from softwave.ir.types import Type


def signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


_PLAIN: dict[Op, Callable[..., int]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.UDIV: operator.floordiv,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHL: operator.lshift,
    Op.LSHR: operator.rshift,
    Op.UMIN: min,
    Op.UMAX: max,
    Op.EQ: operator.eq,
    Op.ULT: operator.lt,
    Op.ZEXT: int,
    Op.TRUNC: int,
    Op.BITCAST: int,
    Op.CTPOP: int.bit_count,
    Op.HIGH: lambda a: a >> 32,
    Op.PACK: lambda low, high: low | high << 32,
    Op.CARRY: lambda a, b: a + b >> 32,
    Op.BORROW: operator.lt,
    Op.SELECT: lambda condition, a, b: a if condition else b,
}
_SIGNED: dict[Op, Callable[..., int]] = {
    Op.ASHR: operator.rshift,
    Op.SMIN: min,
    Op.SMAX: max,
    Op.SLT: operator.lt,
    Op.SEXT: int,
}
_FOLDED = _PLAIN | _SIGNED
_CONSTANTS = frozenset({Op.CONST, Op.LANES})


def fold(op: Op, type: Type, args: tuple[Node, ...], lanes: int) -> int | tuple[int, ...] | None:
    """Returns the result, or None unless the op is folded and all its operands are constants."""
    if op not in _FOLDED and op is not Op.BITREVERSE:
        return None
    for arg in args:
        if arg.op not in _CONSTANTS:
            return None
    if not any(arg.varying for arg in args):
        return _evaluate(op, args[0].type, *(arg.value for arg in args)) & type.mask
    columns = (arg.values if arg.varying else [arg.value] * lanes for arg in args)
    return tuple(
        _evaluate(op, args[0].type, *row) & type.mask for row in zip(*columns, strict=True)
    )


def _evaluate(op: Op, operand_type: Type, *values: int) -> int:
    if op is Op.BITREVERSE:  # how compilers make a constant that has only high bits
        return int(f"{values[0]:0{operand_type.bits}b}"[::-1], 2)
    if op in _SIGNED:
        values = tuple(signed(value, operand_type.bits) for value in values)
    return _FOLDED[op](*values)
