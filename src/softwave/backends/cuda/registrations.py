"""The program's own memory, pinned for the card. The driver takes each page only once."""

from __future__ import annotations

from bisect import bisect, bisect_left, insort
from collections import Counter
from collections.abc import Callable
from threading import Lock
from typing import Any

from softwave.arithmetic import align_up

_PAGE = 4096
_PORTABLE_AND_MAPPED = 3


class Registrations:
    def __init__(self, driver: Callable[..., Any]) -> None:
        self._driver = driver
        self._lock = Lock()
        self._users: Counter[tuple[int, int]] = Counter()  # by the start and end of what is pinned
        self._held: dict[tuple[int, int], list[list[tuple[int, int]]]] = {}
        self._edges: list[int] = []  # each start and end, in order

    def room_before_edge(self, address: int, size: int) -> int:
        """The driver refuses a transfer that runs out of what it pinned in one call."""
        with self._lock:
            index = bisect(self._edges, address)
            return min(size, self._edges[index] - address) if index < len(self._edges) else size

    def add(self, address: int, size: int) -> None:
        first, end = address & -_PAGE, align_up(address + size, _PAGE)
        with self._lock:
            # What is pinned is disjoint, so starts have even indices and ends odd ones.
            low, high = bisect(self._edges, first), bisect_left(self._edges, end)
            inner = self._edges[low - low % 2 : high + high % 2]
            pieces = list(zip(inner[::2], inner[1::2], strict=True))
            edges = [first, *inner, end]
            for start, stop in zip(edges[::2], edges[1::2], strict=True):
                if start < stop:
                    self._driver("cuMemHostRegister", start, stop - start, _PORTABLE_AND_MAPPED)
                    self._users[start, stop] = 0
                    pieces.append((start, stop))
                    insort(self._edges, start)
                    insort(self._edges, stop)
            self._users.update(pieces)
            self._held.setdefault((address, size), []).append(pieces)

    def remove(self, address: int, size: int) -> None:
        with self._lock:
            for piece in self._held[address, size].pop():
                self._users[piece] -= 1
                if not self._users[piece]:
                    del self._users[piece]
                    for edge in piece:
                        del self._edges[bisect(self._edges, edge) - 1]
                    self._driver("cuMemHostUnregister", piece[0])
            if not self._held[address, size]:
                del self._held[address, size]
