"""The tree of a random program, and what is in scope at one point of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

INTEGERS = ("i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64")
FLOATS = ("f16", "f32", "f64")
STATEMENT = "statement"

Dim3 = tuple[int, int, int]


def width(kind: str) -> int:
    return int(kind[1:])


@dataclass(eq=False)
class Node:
    """Text with holes. The text holds every guard, so any hole may be refilled with its kind."""

    kind: str  # a C type, STATEMENT, or "" for what must stay
    template: str
    children: list[Node] = field(default_factory=list)
    declares: str = ""

    def __str__(self) -> str:
        pieces = self.template.split("@")
        holes = [*map(str, self.children), ""]
        return "".join(piece + hole for piece, hole in zip(pieces, holes, strict=True))

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()


def node(kind: str, template: str, *children: Node, declares: str = "") -> Node:
    return Node(kind, template, list(children), declares)


def statement(template: str, *children: Node, declares: str = "") -> Node:
    return node(STATEMENT, template + "\n", *children, declares=declares)


def sequence(statements: list[Node]) -> Node:
    return node("", "@" * len(statements), *statements)


class Launch(NamedTuple):
    grid: Dim3
    block: Dim3
    arguments: tuple[int, int, float, int]  # given_u32, given_u64, given_f32, few

    @property
    def threads(self) -> int:
        return prod(self.grid) * prod(self.block)


class Program(NamedTuple):
    name: str
    tree: Node
    launches: list[Launch]


class Variable(NamedTuple):
    name: str
    kind: str
    uniform: bool = False  # the same for a whole workgroup
    counter: bool = False  # from 0 to 63, and changed only by its loop


class Array(NamedTuple):
    name: str
    kind: str
    length: int


class Scope(NamedTuple):
    variables: tuple[Variable, ...] = ()
    private: tuple[Array, ...] = ()
    shared: tuple[Array, ...] = ()  # filled by the workgroup, and not written here
    depth: int = 0
    together: bool = False  # the whole workgroup gets here, so a barrier is allowed
    exits: tuple[str, ...] = ()  # the jumps that would skip no barrier

    def adding(self, variable: Variable) -> Scope:
        return self._replace(variables=(*self.variables, variable))
