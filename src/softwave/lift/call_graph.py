"""What calls what in machine code, and which calls are worth inlining.

Machine code has no sure bounds of functions: they share tails, and jump into each other. So all
is stated of basic blocks. A call is recursive if its callee can reach the call's own block. Two
functions are in one *family* if they can reach a common block, and so may leave by the same return.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from softwave.ir.flow import strong_components
from softwave.isa.properties import Flow
from softwave.lift.blocks import RETURN_ADDRESS
from softwave.lift.control import Code

Callee = tuple[int, ...]  # the entries that one call may reach
_Vertex = int | Callee  # a block's address, or the choice of an entry

_MOST_INLINED_INSTRUCTIONS = 20_000  # in all, where every call is inlined
_GROWTH_FOR_LOOPS = 8_000  # instructions, where only some are
_GROWTH_BY_SIZE = 0.25  # beside either
_TINY = 32  # instructions: a copy costs no more than a shared call does


class CallGraph:
    def __init__(self, code: Code) -> None:
        self._code, self._blocks = code, code.blocks
        self.calls: dict[_Vertex, Callee] = {
            start: self.targets(start)
            for start, block in code.blocks.items()
            if block.flow is Flow.CALL
        }
        # With links of its own and jumps through pointers, any such jump may be any call's return.
        self.is_irregular = bool(code.indirect_targets) and any(
            block.flow is Flow.CALL and block.instructions[-1].defs() != RETURN_ADDRESS
            for block in code.blocks.values()
        )
        self._families: dict[_Vertex, _Vertex] = {}
        self.inlined = set[int]()  # calls for which the callee and all below it are copied
        self.recursive = set[int]()
        self.fatal = set[int]()  # calls that never return
        if self.calls and not self.is_irregular:
            self._analyse()

    def targets(self, start: int) -> Callee:
        """Returns where a block's call or jump may go, beside back to a caller."""
        target = self._blocks[start].target
        return self._code.indirect_targets.get(start, ()) if target is None else (target,)

    def family(self, vertex: _Vertex) -> _Vertex:
        """Returns the representative, by union-find with path halving."""
        if self.is_irregular:
            return ()
        parents = self._families
        while (parent := parents.get(vertex, vertex)) != vertex:
            parents[vertex] = parents.get(parent, parent)
            vertex = parents[vertex]
        return vertex

    def _within(self, vertex: _Vertex) -> list[_Vertex]:
        """Returns the successors without a call."""
        if isinstance(vertex, tuple):
            return list(vertex)
        if vertex in self.fatal:
            return []
        block = self._blocks[vertex]
        return [self.targets(vertex)] if block.may_return else list(block.successors())

    def _with_calls(self, vertex: _Vertex) -> list[_Vertex]:
        called = [self.calls[vertex]] if vertex in self.calls else []
        return [*self._within(vertex), *called]

    def _with_recursion(self, vertex: _Vertex) -> list[_Vertex]:
        return self._with_calls(vertex) if vertex in self.recursive else self._within(vertex)

    def _find_fatal_calls(self) -> None:
        """What follows such a call may be the next function, which is not to seem reachable."""
        returning = {start for start, block in self._blocks.items() if block.may_return}
        rest, known = sorted(self._blocks.keys() - returning, reverse=True), 0
        while known < len(returning):
            known = len(returning)
            for start in rest:
                is_stuck = start in self.calls and returning.isdisjoint(self.calls[start])
                if not is_stuck and not returning.isdisjoint(self._blocks[start].successors()):
                    returning.add(start)
            rest = [start for start in rest if start not in returning]
        self.fatal.update(
            x for x in rest if x in self.calls and returning.isdisjoint(self.calls[x])
        )

    def _find_families(self, vertices: list[_Vertex]) -> None:
        for vertex in vertices:
            for successor in self._within(vertex):
                if successor != ():
                    self._families[self.family(successor)] = self.family(vertex)

    def _analyse(self) -> None:
        self._find_fatal_calls()
        entry: _Vertex = self._code.kernel.entry
        components: list[list[_Vertex]] = strong_components([entry], self._with_calls)
        vertices = [vertex for component in components for vertex in component]
        self._find_families(vertices)
        for component in map(set, components):
            self.recursive.update(
                x for x in component if isinstance(x, int) and self.calls.get(x) in component
            )
        self._choose_inlined([vertex for vertex in vertices if isinstance(vertex, int)])

    def _choose_inlined(self, blocks: list[int]) -> None:
        """`blocks` has each callee before its callers."""
        calls = [start for start in blocks if start in self.calls and start not in self.recursive]
        sizes: dict[Callee, int] = {}  # with all that they call inlined
        for callee in dict.fromkeys([*(self.calls[x] for x in calls), (self._code.kernel.entry,)]):
            sizes[callee] = self._inlined_size(_blocks_from([callee], self._with_recursion), sizes)
        roots = {(self._code.kernel.entry,), *(self.calls[x] for x in calls if x in self.fatal)}
        own = sum(len(self._blocks[start].instructions) for start in blocks)
        calls = [start for start in calls if start not in self.fatal]
        most = max(_MOST_INLINED_INSTRUCTIONS, own * (1 + _GROWTH_BY_SIZE))
        if sum(sizes[root] for root in roots) <= most:
            self.inlined.update(calls)
        else:
            self._inline_some(calls, sizes, _GROWTH_FOR_LOOPS + own * _GROWTH_BY_SIZE)

    def _inlined_size(self, body: list[int], sizes: dict[Callee, int]) -> int:
        size = 0
        for start in body:
            size += len(self._blocks[start].instructions)
            if start in self.calls and start not in self.recursive and start not in self.fatal:
                size += sizes[self.calls[start]]
        return size

    def _inline_some(self, calls: list[int], sizes: dict[Callee, int], room: float) -> None:
        """Inlines the smallest callees first. One that is called from only one place needs none."""
        components: list[list[_Vertex]] = strong_components(calls, self._within)
        looping = [vertex for each in components if len(each) > 1 for vertex in each]
        below = [self.calls[x] for x in (*looping, *self.recursive) if x in self.calls]
        repeated = {*looping, *_blocks_from(below, self._with_calls)}
        callers = Counter(map(self.family, self.calls.values()))
        for start in sorted(calls, key=lambda each: sizes[self.calls[each]]):
            callee = self.calls[start]
            is_worth_it = start in repeated or sizes[callee] <= _TINY
            if is_worth_it and callers[self.family(callee)] > 1 and sizes[callee] <= room:
                self.inlined.add(start)
                room -= sizes[callee]


def _blocks_from(
    roots: Iterable[_Vertex], successors: Callable[[_Vertex], list[_Vertex]]
) -> list[int]:
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        for successor in successors(pending.pop()):
            if successor not in found:
                found[successor] = None
                pending.append(successor)
    return [vertex for vertex in found if isinstance(vertex, int)]
