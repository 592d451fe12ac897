"""Control-flow analysis: reverse post-order, dominators and natural loops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from softwave.ir.graph import Block

T = TypeVar("T", bound=Hashable)


def reverse_post_order(entry: T, successors: Callable[[T], Sequence[T]]) -> list[T]:
    order = []
    seen = {entry}
    stack = [(entry, iter(successors(entry)))]
    while stack:
        vertex, pending = stack[-1]
        for successor in pending:
            if successor not in seen:
                seen.add(successor)
                stack.append((successor, iter(successors(successor))))
                break
        else:
            order.append(vertex)
            stack.pop()
    return order[::-1]


class Dominators(Generic[T]):
    """The dominator tree, by Cooper, Harvey and Kennedy's iteration in reverse post-order."""

    def __init__(self, order: Sequence[T], predecessors: Callable[[T], Iterable[T]]) -> None:
        self._position = {vertex: index for index, vertex in enumerate(order)}
        self.parent: dict[T, T] = {order[0]: order[0]}
        changed = True
        while changed:
            changed = False
            for vertex in order[1:]:
                first, *others = (each for each in predecessors(vertex) if each in self.parent)
                for other in others:
                    first = self.common(first, other)
                changed |= self.parent.get(vertex) != first
                self.parent[vertex] = first

        # Each subtree gets a range of numbers, so that a query is two comparisons.
        self._size = dict.fromkeys(order, 1)
        for vertex in reversed(order[1:]):
            self._size[self.parent[vertex]] += self._size[vertex]
        self._number = {order[0]: 0}
        next_number = {order[0]: 1}
        for vertex in order[1:]:
            parent = self.parent[vertex]
            self._number[vertex] = next_number[parent]
            next_number[vertex] = next_number[parent] + 1
            next_number[parent] += self._size[vertex]

    def common(self, a: T, b: T) -> T:
        """Returns the nearest common dominator."""
        position, parent = self._position, self.parent
        while a != b:
            if position[a] > position[b]:
                a = parent[a]
            else:
                b = parent[b]
        return a

    def dominates(self, a: T, b: T) -> bool:
        return 0 <= self._number[b] - self._number[a] < self._size[a]


def block_dominators(blocks: Sequence[Block]) -> Dominators[Block]:
    return Dominators(blocks, lambda block: block.predecessors)


def loops(blocks: Sequence[Block]) -> dict[Block, set[Block]]:
    """Returns the body of each loop by its header, which is a block that a back edge leads to."""
    bodies = {}
    for header in blocks:
        pending = [each for each in header.predecessors if each.index >= header.index]
        if not pending:
            continue
        body = bodies[header] = {header}
        while pending:
            block = pending.pop()
            if block not in body and block.index > header.index:
                body.add(block)
                pending += block.predecessors
    return bodies
