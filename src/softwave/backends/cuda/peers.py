"""Which simulated devices may reach each allocation. The one card itself reaches them all."""

from __future__ import annotations

import struct
from bisect import bisect_right, insort
from threading import RLock
from typing import NamedTuple


class Foreign(NamedTuple):
    start: int
    size: int
    owner: int | None  # None for a mapping, which no device reaches by default


class PeerAccess:
    def __init__(self) -> None:
        self._lock = RLock()
        self._starts: list[int] = []
        self._allocations: dict[int, tuple[Foreign, set[int | None]]] = {}

    def add(self, start: int, size: int, owner: int | None) -> None:
        with self._lock:
            self._allocations[start] = Foreign(start, size, owner), {owner}
            insort(self._starts, start)

    def remove(self, start: int) -> None:
        with self._lock:
            if self._allocations.pop(start, None):
                del self._starts[bisect_right(self._starts, start) - 1]

    def share(self, start: int, devices: set[int]) -> None:
        with self._lock:
            if start in self._allocations:
                self._allocations[start][1].update(devices)

    def withhold(self, start: int, device: int) -> None:
        with self._lock:
            if start in self._allocations:
                self._allocations[start][1].discard(device)

    def foreign_at(self, address: int, device: int) -> Foreign | None:
        """Returns the allocation that holds an address, if the device may not reach it."""
        with self._lock:
            if not (index := bisect_right(self._starts, address)):
                return None
            found, allowed = self._allocations[self._starts[index - 1]]
            return found if address < found.start + found.size and device not in allowed else None

    def guards(self, arguments: bytes, device: int) -> bytes:
        """Returns the start and size of each such allocation that an argument points into."""
        words = struct.unpack_from(f"<{len(arguments) // 8}Q", arguments)
        found = sorted({each for word in words if word and (each := self.foreign_at(word, device))})
        return b"".join(struct.pack("<2Q", each.start, each.size) for each in found)
