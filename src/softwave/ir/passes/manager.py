"""The pass manager. Every transformation of a function, a back end's too, runs as a `Pass`.

SOFTWAVE_VERIFY_IR=1 verifies the function after every pass. SOFTWAVE_DUMP_IR prints it to stderr
after the passes that it names, separated by commas, or after `all`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Concatenate, Generic, ParamSpec, TypeVar

from softwave.ir.graph import Function
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.printer import function_text
from softwave.ir.verifier import InvalidIr, verify
from softwave.settings import dumped_passes, verifies_ir

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class Pass(Generic[P, R]):
    """A named transformation. The edits that it leaves are carried through by `rebuild`."""

    def __init__(self, name: str, transform: Callable[Concatenate[Function, P], R]) -> None:
        self.name = name
        self.transform = transform

    def __call__(self, function: Function, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result = self.transform(function, *args, **kwargs)
        if function.edited:
            rebuild(function)
        if not dumped_passes().isdisjoint((self.name, "all")):
            sys.stderr.write(f"; after {self.name}\n{function_text(function)}\n\n")
        if verifies_ir():
            try:
                verify(function)
            except InvalidIr as error:
                raise InvalidIr(f"{function.name}, after {self.name}: {error}") from None
        return result


PASSES: dict[str, Pass[..., object]] = {}  # those whose modules have been imported


def ir_pass(name: str) -> Callable[[Callable[Concatenate[Function, P], R]], Pass[P, R]]:
    """Returns a decorator that registers a transformation as a pass."""

    def register(transform: Callable[Concatenate[Function, P], R]) -> Pass[P, R]:
        if name in PASSES:
            raise ValueError(f"two passes are named {name}")
        PASSES[name] = made = Pass(name, transform)
        return made

    return register
