"""The registry of ALU references, by instruction name."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tests.instructions.reference.formats import Format, format_named


class Operation(NamedTuple):
    name: str
    result: Format | None  # None for a compare
    sources: tuple[Format, ...]  # in assembly order; a lane mask is a `u1`
    implicit: tuple[str, ...]  # passed after them: dst, scc, vcc, exec, lane or mode
    compute: Callable
    # The second result, which is SCC or a carry: `returned` after the first, or whether the
    # first is `nonzero`.
    flag: str | None = None
    clamps: bool = True  # false where the open sources give the clamp bit no meaning
    ignores_clamp: bool = False
    approximate: bool = False
    values: tuple[str | None, ...] = ()  # for each source, a special kind of input
    in_halves: bool = False  # a packed instruction, which computes this for each half

    @property
    def is_scalar(self) -> bool:
        return self.name.startswith(("s_", "v_s_"))


OPERATIONS: dict[str, Operation] = {}


def define(name: str, signature: str, compute: Callable, types: str = "", **options) -> None:
    """`signature` is `RESULT = SOURCE... [+ IMPLICIT...]`; a compare's result is `flag`.

    In the name and the signature, `{t}` stands for each of `types`, and `{n}` for its width. A
    source written `FORMAT:KIND` gets inputs of that kind.
    """
    for type in types.split() or [""]:
        fields = {"t": type, "n": type.lstrip("biuf")}
        result, operands = signature.format(**fields).split(" =")
        explicit, _, implicit = operands.partition("+")
        sources = [source.partition(":") for source in explicit.split()]
        operation = Operation(
            name.format(**fields),
            None if result == "flag" else format_named(result),
            tuple(format_named(format) for format, _, _ in sources),
            tuple(implicit.split()),
            compute,
            values=tuple(kind or None for _, _, kind in sources),
            **{"clamps": not re.fullmatch(r"b\d+", result)} | options,
        )
        assert operation.name not in OPERATIONS, operation.name
        OPERATIONS[operation.name] = operation


def reversed_operands(compute: Callable) -> Callable:
    return lambda a, b, *rest: compute(b, a, *rest)
