"""Defines routines by Python functions that build their bodies."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from softwave.ir.builder import Builder
from softwave.ir.graph import Block, Exit, Function, Node, Routine
from softwave.ir.launch import LaunchFacts
from softwave.ir.ops import Op
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.ir.types import Type


def define_routine(
    name: str,
    parameters: tuple[Type, ...],
    body: Callable[[Builder, Sequence[Node]], Sequence[Node]],
    lanewise: bool = True,
    shortcut: Callable[..., Node | None] | None = None,
) -> Routine:
    """Returns a routine whose body is built only when a back end asks for it."""

    def build(wave_size: int) -> Function:
        function = Function(wave_size, LaunchFacts(), name)
        block = Block(0)
        block.exit = Exit.END
        function.blocks = [block]
        builder = SimplifyingBuilder(function, block)
        arguments = [
            builder.make(Op.PARAM, type, attr=index) for index, type in enumerate(parameters)
        ]
        function.results = tuple(body(builder, arguments))
        return function

    return Routine(name, parameters, build, lanewise, shortcut)
