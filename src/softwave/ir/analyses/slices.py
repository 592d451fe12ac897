"""Program slices: what a value depends on, and what depends on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from softwave.ir.graph import Node


def forward_slice(
    sources: Iterable[Node],
    among: Iterable[Node],
    operands: Callable[[Node], Iterable[Node]] = lambda node: node.args,
) -> set[Node]:
    """Returns the sources, and the nodes that depend on them through the nodes of `among`."""
    users = defaultdict(list)
    for node in among:
        for arg in operands(node):
            users[arg].append(node)
    found = set(sources)
    pending = list(found)
    while pending:
        for user in users[pending.pop()]:
            if user not in found:
                found.add(user)
                pending.append(user)
    return found


def backward_slice(nodes: Iterable[Node], goes_through: Callable[[Node], bool]) -> list[Node]:
    """Returns the nodes, and the operands of each that the search goes through, nearest first."""
    found = list(dict.fromkeys(nodes))
    seen = set(found)
    for node in found:
        for arg in node.args if goes_through(node) else ():
            if arg not in seen:
                seen.add(arg)
                found.append(arg)
    return found
