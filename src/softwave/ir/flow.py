"""Control-flow analysis: orders, strong components, dominators, loops and where phis go."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from math import inf
from operator import or_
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


def strong_components(roots: Iterable[T], successors: Callable[[T], Sequence[T]]) -> list[list[T]]:
    """Returns the strongly connected components, each after those that it reaches (Tarjan)."""
    components: list[list[T]] = []
    low: dict[T, float] = {}  # the least place on the stack that it reaches; infinite once done
    stack: list[T] = []
    for root in roots:
        if root in low:
            continue
        low[root] = 0
        stack.append(root)
        path = [(root, 0, iter(successors(root)))]
        while path:
            vertex, place, pending = path[-1]
            for successor in pending:
                if successor not in low:
                    low[successor] = len(stack)
                    path.append((successor, len(stack), iter(successors(successor))))
                    stack.append(successor)
                    break
                low[vertex] = min(low[vertex], low[successor])
            else:
                path.pop()
                if low[vertex] == place:
                    components.append(stack[place:])
                    low.update(dict.fromkeys(components[-1], inf))
                    del stack[place:]
                else:
                    low[path[-1][0]] = min(low[path[-1][0]], low[vertex])
    return components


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
                    first = self._intersect(first, other)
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
        a, b = (a, b) if self._number[a] < self._number[b] else (b, a)
        while self._number[b] >= self._number[a] + self._size[a]:
            a = self.parent[a]
        return a

    def _intersect(self, a: T, b: T) -> T:
        """Is `common` for a tree that is still being built."""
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


def merged_variables(
    joins: Iterable[Block], dominators: Dominators[Block], written: Callable[[Block], int]
) -> dict[Block, int]:
    """Returns the variables, a bit for each, that need a phi in these blocks in minimal SSA form.

    That is the iterated dominance frontier of the blocks that write them, for all at once. The
    result also has the joins on which these depend.
    """
    parent = dominators.parent
    inner: dict[Block, set[Block]] = {}  # the joins that have it in their dominance frontier
    merged: dict[Block, int] = {}
    pending = list(joins)
    while pending:
        join = pending.pop()
        if join in merged:
            continue
        between: set[Block] = set()
        for block in join.predecessors:
            while block is not parent[join] and block not in between:
                between.add(block)
                block = parent[block]
        merged[join] = reduce(or_, map(written, between), 0)
        inner[join] = {block for block in between if len(block.predecessors) > 1}
        pending += inner[join]
    order = sorted(merged, key=lambda block: block.index)
    changed = True
    while changed:
        changed = False
        for join in order:
            variables = reduce(or_, map(merged.__getitem__, inner[join]), merged[join])
            changed |= variables != merged[join]
            merged[join] = variables
    return merged


def post_dominators(blocks: Sequence[Block]) -> dict[Block, Block | None]:
    """Returns the immediate post-dominator of each block from which the wave can end."""
    ends = [block for block in blocks if not block.successors]
    root: Block | None = None
    order = reverse_post_order(root, lambda block: block.predecessors if block else ends)
    parent = Dominators(order, lambda block: (block and block.successors) or [root]).parent
    return {block: join for block, join in parent.items() if block}
