"""Finds the selects by which an array of registers is read or written at an index.

That must be uniform, unless the caller allows a `varying` one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from softwave.ir.graph import Node
from softwave.ir.matching import with_const
from softwave.ir.ops import Op
from softwave.ir.types import INT32

# Whether a back end would index values like this select's.
IsElement = Callable[[Node], bool]


class ArrayRead(NamedTuple):
    """A chain of selects, each of which is the only user of the next."""

    result: Node
    position: Node  # the index
    otherwise: Node
    registers: dict[int, Node]  # by their cases


class RegisterWrite(NamedTuple):
    """One register's share of a write."""

    result: Node
    position: Node  # the index
    case: int
    lanes: Node | None  # in which it changes, if not in all
    new: Node
    old: Node


def case_of(node: Node, is_element: IsElement, varying: bool = False) -> tuple[Node, int] | None:
    """Returns the index and the constant, if the node selects by their being equal."""
    if node.op is not Op.SELECT or not is_element(node):
        return None
    test = node.condition
    is_case = with_const(test, Op.EQ) and (varying or not test.varying) and test.lhs.type is INT32
    return (test.lhs, test.rhs.value) if is_case else None


def array_reads(
    nodes: list[Node], uses: Counter[Node], is_element: IsElement, varying: bool = False
) -> Iterator[ArrayRead]:
    inner = set()
    for node in reversed(nodes):
        if node in inner or not (first := case_of(node, is_element, varying)):
            continue
        registers: dict[int, Node] = {}
        rest = node
        while (
            (case := case_of(rest, is_element, varying))
            and case[0] is first[0]
            and (rest is node or uses[rest] == 1)
        ):
            registers.setdefault(case[1], rest.if_true)
            inner.add(rest)
            rest = rest.if_false
        yield ArrayRead(node, first[0], rest, registers)


def register_writes(
    nodes: list[Node], is_element: IsElement, varying: bool = False
) -> Iterator[RegisterWrite]:
    masked = {
        node.if_true: node
        for node in nodes
        if node.op is Op.SELECT
        and case_of(node.if_true, is_element, varying)
        and node.if_true.if_false is node.if_false
    }
    for node in nodes:
        if case := case_of(node, is_element, varying):
            result = masked.get(node, node)
            lanes = None if result is node else result.condition
            yield RegisterWrite(result, *case, lanes, node.if_true, node.if_false)
