"""Places allocations gigabytes apart, so that a wild index lands in no other.

That costs a few pages of page tables each, so only the sanitizer asks for it. An address is a hint
to `mmap`, which chooses another if it is taken.
"""

from __future__ import annotations

_FIRST = 0x6800_0000_0000  # between where Linux puts programs and where it puts libraries
_DISTANCE = (4 << 30) + (74 << 20)  # no power of two, as many a wrong stride is one
_SLOTS = 4096


class Spacing:
    """The caller holds a lock."""

    def __init__(self) -> None:
        self._free: list[int] = []
        self._taken: set[int] = set()

    def begin(self) -> None:
        if not self._free and not self._taken:
            self._free = [_FIRST + slot * _DISTANCE for slot in reversed(range(_SLOTS))]

    def take(self, size: int) -> int:
        """Returns an address for a mapping, or 0 to leave the choice to the system."""
        if not self._free or size > _DISTANCE // 2:
            return 0
        self._taken.add(address := self._free.pop())
        return address

    def give_back(self, address: int) -> None:
        if address in self._taken:
            self._taken.remove(address)
            self._free.append(address)


spacing = Spacing()  # one for the process, as its address space is
