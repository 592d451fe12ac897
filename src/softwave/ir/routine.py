"""A long pure computation that stays one node, and is compiled once however often it is used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from softwave.ir.builder import Builder
from softwave.ir.graph import Block, Exit, Function, Node, Type
from softwave.lift.variant import LaunchFacts


@dataclass(frozen=True, eq=False, repr=False)
class Routine:
    name: str
    parameters: tuple[Type, ...]
    body: Callable[[Builder, Sequence[Node]], Sequence[Node]]
    lanewise: bool = True  # a lane's results depend on that lane's arguments only
    # Given the builder and a call's arguments, may find a cheaper node equal to its one result.
    shortcut: Callable[..., Node | None] | None = None

    def __repr__(self) -> str:
        return self.name

    def build(self, wave_size: int) -> Function:
        function = Function(wave_size, LaunchFacts())
        block = Block(0)
        block.exit = Exit.END
        function.blocks = [block]
        builder = Builder(function, block)
        arguments = [
            builder.make("param", type, attr=index) for index, type in enumerate(self.parameters)
        ]
        function.results = tuple(self.body(builder, arguments))
        return function
