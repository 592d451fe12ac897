"""What is allocated where."""

from __future__ import annotations

import threading
from bisect import bisect_right, insort
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager

    from softwave.runtime.device import Device
    from softwave.runtime.stream import Stream


class MemoryKind(Enum):
    DEVICE = auto()
    PINNED = auto()
    MANAGED = auto()
    REGISTERED = auto()  # the program's own memory, lent to the GPU
    IMAGE = auto()  # a loaded code object, with its variables


HOST_KINDS = (MemoryKind.PINNED, MemoryKind.MANAGED, MemoryKind.REGISTERED)


@dataclass(eq=False, slots=True)
class Allocation:
    device: Device
    kind: MemoryKind
    address: int
    size: int
    device_address: int  # what kernels use; differs from `address` only if REGISTERED
    backing: int  # what the back end returned, before alignment; zero for the program's memory
    owner: object = None  # what must free it, such as a pool
    flags: int = 0  # these two are the caller's own, kept for it to ask about
    attributes: dict[object, Any] = field(default_factory=dict)
    survives_reset: bool = False  # it belongs to HSA, which lies beneath HIP
    serial: int = field(default_factory=count(1).__next__)

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def on_host(self) -> bool:
        """Whether the host may touch it directly, on every back end."""
        return self.kind in HOST_KINDS


class MemoryWatcher(Protocol):
    """The sanitizer's view of a device's memory."""

    def allocated(self, allocation: Allocation, internal: bool) -> None: ...

    def freed(self, allocation: Allocation, give_back: Callable[[], None]) -> None:
        """It calls `give_back` once the addresses may be used again."""

    def pooled(self, allocation: Allocation, stream: Stream) -> None: ...

    def reused(self, allocation: Allocation, stream: Stream) -> None: ...

    def confined(self, tensors: list[tuple[int, int, str]]) -> AbstractContextManager[None]:
        """Meanwhile, the memory around these (start, end and name) may not be touched."""

    def refused(self, call: str, reason: str, addresses: tuple[int, ...]) -> None:
        """A copy, fill or free has failed because of its pointers."""


class Gauge:
    """A number of bytes, and the most that it has been."""

    def __init__(self) -> None:
        self.current = self.highest = 0

    def add(self, change: int) -> None:
        self.current += change
        self.highest = max(self.highest, self.current)


class AddressSpace:
    """The live allocations of the devices that share it, found by any address inside them."""

    def __init__(self) -> None:
        # Reentrant, because the garbage collector can free an array while this is held.
        self._lock = threading.RLock()
        # Its devices look at each other's streams, and with a lock each they could deadlock.
        self.device_lock = threading.RLock()
        self._starts: list[int] = []
        self._by_start: dict[int, Allocation] = {}
        self.changes = 0

    def add(self, allocation: Allocation) -> None:
        with self._lock:
            self._by_start[allocation.address] = allocation
            insort(self._starts, allocation.address)
            self.changes += 1

    def discard(self, allocation: Allocation) -> bool:
        """Whether it was there."""
        with self._lock:
            if self._by_start.get(allocation.address) is not allocation:
                return False
            del self._starts[bisect_right(self._starts, allocation.address) - 1]
            del self._by_start[allocation.address]
            self.changes += 1
            return True

    def find(self, address: int, size: int = 1) -> Allocation | None:
        """An allocation that overlaps the range."""
        exact = self._by_start.get(address)
        if exact is not None:
            return exact
        with self._lock:
            index = bisect_right(self._starts, address + size - 1)
            below = self._by_start[self._starts[index - 1]] if index else None
        return below if below is not None and address < below.end else None

    def allocations(self) -> list[Allocation]:
        with self._lock:
            return list(self._by_start.values())
