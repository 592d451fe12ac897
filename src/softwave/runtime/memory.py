"""What is allocated where."""

from __future__ import annotations

import threading
from bisect import bisect_right, insort
from collections.abc import Callable
from enum import Enum, auto
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from softwave.runtime.errors import BadMapping

if TYPE_CHECKING:
    from softwave.backends.interface import Pages

_allocation_serials = count(1)


class MemoryKind(Enum):
    DEVICE = auto()
    PINNED = auto()
    MANAGED = auto()
    REGISTERED = auto()  # the program's own host memory, which kernels may reach
    IMAGE = auto()  # a loaded code object, with its variables


HOST_KINDS = (MemoryKind.PINNED, MemoryKind.MANAGED, MemoryKind.REGISTERED)


class Reservation(NamedTuple):
    """Addresses that memory can be mapped to."""

    address: int
    size: int


class PhysicalMemory:
    """Memory without an address. It lasts until it has been closed and is mapped nowhere."""

    def __init__(self, pages: Pages, on_freed: Callable[[], None]) -> None:
        self.pages, self._on_freed = pages, on_freed
        self.is_closed = False
        self._references = 1

    def export(self) -> int:
        """Returns a file descriptor for `DeviceMemory.import_memory`, which the caller closes."""
        if self.is_closed:
            raise BadMapping("the memory has been closed")
        return self.pages.export()

    def retained(self) -> PhysicalMemory:
        self._references += 1
        return self

    def release(self) -> None:
        self._references -= 1
        if not self._references:
            self.pages.close()
            self._on_freed()

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self.release()


class Allocation:
    """A range of addresses with memory behind it."""

    owner: object = None  # what must free it, such as a pool
    flags = 0  # the caller's own, kept for it to ask about
    survives_reset = False  # it belongs to HSA or to Python, and not to HIP
    physical: PhysicalMemory | None = None  # if it was mapped step by step
    unmap: Callable[[], None] | None = None  # once it has been freed in quarantine
    quarantines = 0

    def __init__(
        self,
        device_index: int,
        kind: MemoryKind,
        address: int,
        size: int,
        device_address: int,
        backing: int,
        internal: bool = False,
    ) -> None:
        self.device_index, self.kind, self.address, self.size = device_index, kind, address, size
        self.device_address = device_address  # what kernels use; it differs only if REGISTERED
        self.backing = backing  # the back end's address, before alignment; 0 if REGISTERED
        self.internal = internal  # the runtime's own, such as printf's buffer
        self.attributes: dict[object, Any] = {}  # the caller's own, as `flags` are
        self.serial = next(_allocation_serials)

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def on_host(self) -> bool:
        """Whether the host may touch it directly, on every back end."""
        return self.kind in HOST_KINDS

    def quarantine(self) -> Callable[[], None]:
        """Keeps it mapped even once it is freed, until the function that this returns is called.

        That does not hold for memory in a reservation, whose addresses are the program's to reuse.
        """
        self.quarantines += 1
        return self._end_quarantine

    def _end_quarantine(self) -> None:
        self.quarantines -= 1
        if not self.quarantines and (unmap := self.unmap):
            self.unmap = None
            unmap()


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
        """Removes an allocation, and returns whether it was there."""
        with self._lock:
            if self._by_start.get(allocation.address) is not allocation:
                return False
            del self._starts[bisect_right(self._starts, allocation.address) - 1]
            del self._by_start[allocation.address]
            self.changes += 1
            return True

    def find(self, address: int, size: int = 1) -> Allocation | None:
        """Returns an allocation that overlaps the range."""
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
