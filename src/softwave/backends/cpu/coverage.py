"""Reference counts for ranges that may overlap."""

from __future__ import annotations

from bisect import bisect_right


class Coverage:
    """An interval map: `_counts[i]` ranges cover the addresses from `_edges[i]` to the next edge.

    Neighbouring counts differ, so a change visits only the ranges that it overlaps.
    """

    def __init__(self) -> None:
        self._edges, self._counts = [0], [0]

    def add(self, start: int, end: int) -> None:
        self._change(start, end, 1)

    def remove(self, start: int, end: int) -> list[range]:
        """Returns the parts that nothing covers any more."""
        return self._change(start, end, -1)

    def _change(self, start: int, end: int, change: int) -> list[range]:
        if start >= end:
            return []
        edges, counts = self._edges, self._counts
        first, last = self._split(start), self._split(end)
        uncovered = []
        for index in range(first, last):
            counts[index] += change
            if not counts[index]:
                uncovered.append(range(edges[index], edges[index + 1]))
        for index in (last, first):
            if index and counts[index] == counts[index - 1]:
                del edges[index], counts[index]
        return uncovered

    def _split(self, address: int) -> int:
        """Returns the index of an interval that starts there."""
        index = bisect_right(self._edges, address)
        if self._edges[index - 1] == address:
            return index - 1
        self._edges.insert(index, address)
        self._counts.insert(index, self._counts[index - 1])
        return index
