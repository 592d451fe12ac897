"""The pass manager: every transformation of a function runs through `ir_pass`."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from softwave.ir.graph import Function
from softwave.ir.passes.rebuild import rebuild

P = ParamSpec("P")
R = TypeVar("R")

PASSES: dict[str, str] = {}  # the module of each pass that has been imported, by the pass's name


def ir_pass(
    name: str,
) -> Callable[[Callable[Concatenate[Function, P], R]], Callable[Concatenate[Function, P], R]]:
    """Makes a pass of a transformation. The edits that it leaves are carried through after it."""

    def register(
        transform: Callable[Concatenate[Function, P], R],
    ) -> Callable[Concatenate[Function, P], R]:
        if name in PASSES:
            raise ValueError(f"two passes are named {name}")
        PASSES[name] = transform.__module__

        @wraps(transform)
        def run(function: Function, /, *args: P.args, **kwargs: P.kwargs) -> R:
            result = transform(function, *args, **kwargs)
            if function.edited:
                rebuild(function)
            return result

        return run

    return register
