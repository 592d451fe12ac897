"""Sets of lanes as Boolean functions of unknown conditions: reduced ordered BDDs, after Bryant.

A set is an index into a table of (condition, set if false, set if true), which is hash-consed, so
equal sets are equal numbers. A condition with a higher number lies nearer the root. Every
operation is an if-then-else, and is memoised.
"""

from __future__ import annotations

from collections.abc import Callable

NONE, ALL = 0, 1
# Work is bounded, so that tangled conditions cost speed in the kernel, not time in translation.
_MOST_OPERATIONS = 400_000


class TooComplex(Exception):
    """The diagrams outgrew their budget."""


class LaneSets:
    def __init__(self) -> None:
        self._nodes = [(-1, NONE, NONE), (-1, ALL, ALL)]  # condition, if false, if true
        self._numbers: dict[tuple[int, int, int], int] = {}
        self._choices: dict[tuple[int, int, int], int] = {}

    def _node(self, condition: int, low: int, high: int) -> int:
        if low == high:
            return low
        key = condition, low, high
        if key not in self._numbers:
            self._numbers[key] = len(self._nodes)
            self._nodes.append(key)
        return self._numbers[key]

    def where(self, condition: int) -> int:
        return self._node(condition, NONE, ALL)

    def choose(self, test: int, a: int, b: int) -> int:
        """Returns the lanes of `a` within `test`, and those of `b` outside it."""
        if test == ALL or a == b:
            return a
        if test == NONE:
            return b
        if a == ALL and b == NONE:
            return test
        key = test, a, b
        result = self._choices.get(key)
        if result is None:
            if len(self._choices) > _MOST_OPERATIONS:
                raise TooComplex
            nodes = self._nodes
            top = max(nodes[test][0], nodes[a][0], nodes[b][0])
            lows = [nodes[each][1] if nodes[each][0] == top else each for each in key]
            highs = [nodes[each][2] if nodes[each][0] == top else each for each in key]
            result = self._choices[key] = self._node(top, self.choose(*lows), self.choose(*highs))
        return result

    def both(self, a: int, b: int) -> int:
        return self.choose(a, b, NONE)

    def either(self, a: int, b: int) -> int:
        return a if a == b else self.choose(a, ALL, b)

    def without(self, a: int, b: int) -> int:
        return self.choose(b, NONE, a)

    def forget_after(self, lanes: int, last: int) -> int:
        """Quantifies existentially over the conditions numbered above `last`, giving a superset."""
        if self._nodes[lanes][0] <= last:
            return lanes
        result, seen, pending = NONE, set(), [lanes]
        while pending and result != ALL:
            each = pending.pop()
            if each not in seen:
                seen.add(each)
                condition, low, high = self._nodes[each]
                if condition > last:
                    pending += (low, high)
                else:
                    result = self.either(result, each)
        return result

    def rewriter(self, meaning: Callable[[int], int | None]) -> Callable[[int], int]:
        """Returns a substitution of sets for conditions. One that has None is quantified out."""
        done = {NONE: NONE, ALL: ALL}

        def rewrite(lanes: int) -> int:
            if lanes not in done:
                condition, low, high = self._nodes[lanes]
                test, low, high = meaning(condition), rewrite(low), rewrite(high)
                done[lanes] = (
                    self.either(low, high) if test is None else self.choose(test, high, low)
                )
            return done[lanes]

        return rewrite
