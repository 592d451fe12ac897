"""What is allocated where."""

from __future__ import annotations

import threading
from bisect import bisect_right, insort
from collections.abc import Callable, Mapping
from enum import Enum, auto
from itertools import count
from typing import TYPE_CHECKING, Any

from softwave.backends.interface import Access
from softwave.backends.leases import ADDRESSES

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


class Reservation:
    """Addresses that memory can be mapped to."""

    def __init__(self, address: int, size: int, device_index: int) -> None:
        self.address, self.size, self.end = address, size, address + size
        self.device_index = device_index  # whose back end has set them aside
        self.mappings: dict[Allocation, None] = {}  # oldest first


class PhysicalMemory:
    """Memory without an address. It lasts while the program has a handle to it or it is mapped."""

    def __init__(
        self, device_index: int, kind: MemoryKind, pages: Pages, on_freed: Callable[[], None]
    ) -> None:
        self.device_index, self.kind = device_index, kind
        self.pages, self._on_freed = pages, on_freed
        self.handles = 1
        self.mappings: dict[Allocation, None] = {}
        self.is_shared = False  # it has been exported or imported
        self.attributes: dict[object, Any] = {}  # the caller's own, kept for it to ask about

    @property
    def is_freed(self) -> bool:
        return not (self.handles or self.mappings)

    def release(self, mapping: Allocation | None = None) -> None:
        """Drops a mapping, or else a handle. Needs the devices' lock."""
        if mapping is None:
            self.handles -= 1
        else:
            del self.mappings[mapping]
        if self.is_freed:
            self.pages.close()
            self._on_freed()


class Allocation:
    """A range of addresses with memory behind it."""

    owner: object = None  # what must free it, such as a pool
    flags = 0  # the caller's own, kept for it to ask about
    survives_reset = False  # it belongs to HSA or to Python, and not to HIP
    physical: PhysicalMemory | None = None  # if it is a mapping in a reservation
    rights: Mapping[int, Access] = {}  # of each device to such a mapping
    descriptor: int | None = None  # by which other processes map it
    is_imported = False  # another process has allocated it
    attachments = 0  # how often such memory has been opened and not closed
    unmap: Callable[[], None] | None = None  # once it has been freed in quarantine
    quarantines = 0
    aliases: tuple[Callable[[], None], ...] = ()  # what removes them: see aliases.py
    has_given_device_address = False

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
        self.host_address = address  # it differs only for an alias
        self.backing = backing  # the back end's address, before alignment; 0 if REGISTERED
        self.is_fine_grained = kind in HOST_KINDS  # coherent with the host while kernels run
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

    @property
    def is_shared(self) -> bool:
        """Whether another process may touch it."""
        return self.physical.is_shared if self.physical else self.descriptor is not None

    def access_of(self, device_index: int) -> Access:
        """Returns what a device may do with a mapping."""
        return self.rights.get(device_index, Access.NONE)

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
        self.reservations: tuple[Reservation, ...] = ()  # replaced under `device_lock`

    def add(self, allocation: Allocation) -> None:
        with self._lock:
            self._by_start[allocation.address] = allocation
            insort(self._starts, allocation.address)
            self.changes += 1
            ADDRESSES.revoke()

    def discard(self, allocation: Allocation) -> bool:
        """Removes an allocation, and returns whether it was there."""
        with self._lock:
            if self._by_start.get(allocation.address) is not allocation:
                return False
            del self._starts[bisect_right(self._starts, allocation.address) - 1]
            del self._by_start[allocation.address]
            self.changes += 1
            ADDRESSES.revoke()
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

    def overlapping(self, address: int, size: int) -> list[Allocation]:
        """Returns every allocation that overlaps the range."""
        with self._lock:
            first = max(bisect_right(self._starts, address) - 1, 0)
            starts = self._starts[first : bisect_right(self._starts, address + size - 1)]
            return [each for start in starts if address < (each := self._by_start[start]).end]

    def adjoining(self, first: Allocation, end: int) -> list[Allocation]:
        """Returns an allocation, and for a mapping those that follow without a gap up to `end`."""
        found = [first]
        reservation = self.reservation_at(first.address) if first.physical else None
        while reservation and found[-1].end < min(end, reservation.end):
            if (following := self._by_start.get(found[-1].end)) is None:
                break
            found.append(following)
        return found

    def reservation_at(self, address: int, size: int = 1) -> Reservation | None:
        """Returns a reservation that overlaps the range."""
        for each in self.reservations:
            if each.address < address + size and address < each.end:
                return each
        return None

    def allocations(self) -> list[Allocation]:
        with self._lock:
            return list(self._by_start.values())
