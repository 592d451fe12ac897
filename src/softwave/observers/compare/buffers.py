"""The program's memory, and the part of it that a dispatch can reach."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np

from softwave.backends.interface import Queue, Region
from softwave.errors import KernelFault
from softwave.observers.compare.store import PIECE_BYTES
from softwave.runtime.host_memory import MEMORY, HostBuffer, is_mapped
from softwave.runtime.memory import Allocation, MemoryKind

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from softwave.backends.interface import Backend, Dispatch
    from softwave.runtime.observer import Around, Tensor


@dataclass(eq=False)
class Buffer:
    address: int
    size: int
    is_shared: bool  # the program can see its contents without a copy
    card: Backend | None = None  # where the host cannot touch it
    number: int = field(default_factory=count().__next__)


class Table:
    """Finds the buffers that words point into, or just past."""

    def __init__(self, buffers: list[Buffer]) -> None:
        self._buffers: list[Buffer] = []
        end = 0
        for buffer in sorted(buffers, key=lambda each: (each.address, -each.size)):
            if buffer.address + buffer.size > end:  # a registration may lie inside another
                self._buffers.append(buffer)
                end = buffer.address + buffer.size
        self._starts = np.array([each.address for each in self._buffers], np.uint64)
        self._ends = np.array([each.address + each.size for each in self._buffers], np.uint64)

    def pointers(self, data: bytes | memoryview) -> Iterator[tuple[int, int, Buffer]]:
        """Yields the offset and value of the first pointer to each buffer, in order."""
        if not self._buffers:
            return
        words: NDArray[Any] = np.frombuffer(data, np.uint64, len(data) // 8)
        at = np.flatnonzero((words >= self._starts[0]) & (words <= self._ends[-1]))
        if not len(at):
            return
        owners = self._starts.searchsorted(words[at], "right") - 1
        inside = words[at] <= self._ends[owners]
        at, owners = at[inside], owners[inside]
        for first in np.sort(np.unique(owners, return_index=True)[1]):
            yield 8 * int(at[first]), int(words[at[first]]), self._buffers[owners[first]]

    def find(self, address: int) -> Buffer | None:
        return next((buffer for *_, buffer in self.pointers(address.to_bytes(8, "little"))), None)

    @cached_property
    def high_halves(self) -> list[int]:
        """The high halves of the process's addresses, by which any other pointer is known."""
        with open("/proc/self/maps", "rb") as maps:
            spans = [[int(edge, 16) for edge in line.split()[0].split(b"-")] for line in maps]
        edges = [edge for span in spans for edge in span] + self._starts.tolist()
        return sorted({edge >> 32 for edge in edges} - {0})


class Buffers:
    """The memory of every device of the process. Nothing is freed while `lock` is held."""

    def __init__(self) -> None:
        self.lock = RLock()
        self._allocated: dict[int, Buffer] = {}  # by the allocation's serial number
        self._registered: dict[tuple[int, int], list[Buffer]] = {}
        self._variables: dict[int, dict[str, Buffer]] = {}  # by the address of their image
        self._tensors: list[Buffer] = []  # of the Triton launch that is running
        self._table: Table | None = None
        self._queues: dict[Backend, Queue] = {}

    def allocated(self, allocation: Allocation, backend: Backend) -> None:
        if allocation.internal or allocation.kind is MemoryKind.IMAGE:
            return
        card = None if allocation.on_host or backend.device_memory_is_host_visible else backend
        buffer = Buffer(allocation.address, allocation.size, allocation.on_host, card)
        with self.lock:
            self._allocated[allocation.serial], self._table = buffer, None
            # The host's new pages are zero, and a card's hold whatever was there.
            if card and not (allocation.physical or allocation.is_imported):
                self._queue(card).fill(Region(buffer.address), b"\0", buffer.size)
                with suppress(KernelFault):
                    self._queue(card).synchronize()

    def freed(self, allocation: Allocation) -> None:
        with self.lock:
            self._allocated.pop(allocation.serial, None)
            self._variables.pop(allocation.address, None)
            self._table = None

    def confine(self, tensors: list[Tensor]) -> Around:
        """Lets tensors replace the memory that holds them, whose layout varies between runs."""
        spans: list[tuple[int, int]] = []
        for start, end, _ in sorted(tensors):
            if spans and start < spans[-1][1]:
                start, end = spans[-1][0], max(end, spans.pop()[1])
            spans.append((start, end))
        with self.lock:
            self._tensors = [
                Buffer(start, end - start, True, holder.card)
                for start, end in spans
                if (holder := self.table().find(start))
            ]
            self._table = None
        try:
            yield
        finally:
            with self.lock:
                self._tensors, self._table = [], None

    def registered(self, address: int, size: int) -> None:
        with self.lock:
            self._registered.setdefault((address, size), []).append(Buffer(address, size, True))
            self._table = None

    def unregistered(self, address: int, size: int) -> None:
        with self.lock:
            self._registered[address, size].pop()
            if not self._registered[address, size]:
                del self._registered[address, size]
            self._table = None

    def variables(self, dispatch: Dispatch, backend: Backend) -> dict[str, Buffer]:
        """Returns the variables that the dispatch's code object can change, by mangled name."""
        if dispatch.image not in self._variables:
            code = dispatch.kernel.code_object
            card = None if backend.device_memory_is_host_visible else backend
            self._table = None
            self._variables[dispatch.image] = {
                name: Buffer(dispatch.image + symbol.address, symbol.size, False, card)
                for name, symbol in code.writable_variables.items()
                if symbol.size
            }
        return self._variables[dispatch.image]

    def table(self) -> Table:
        if self._table is None:
            registered = [same[0] for same in self._registered.values()]
            variables = [each for image in self._variables.values() for each in image.values()]
            others = [*self._allocated.values(), *registered, *variables]
            if self._tensors:
                holders = set(map(Table(others).find, (each.address for each in self._tensors)))
                others = [each for each in others if each not in holders]
            self._table = Table([*others, *self._tensors])
        return self._table

    def pieces(self, buffer: Buffer, start: int, size: int) -> Iterator[memoryview]:
        """Reads in pieces. Zeros stand for memory that is gone, or on a card that has faulted."""
        is_there = self.table().find(buffer.address) and (buffer.card or is_mapped(start, size))
        for at in range(start, start + size, PIECE_BYTES):
            length = min(PIECE_BYTES, start + size - at)
            if is_there and not buffer.card:
                yield MEMORY[at : at + length]
                continue
            copy = HostBuffer(length)
            if is_there and buffer.card:
                self._queue(buffer.card).copy(Region(copy.address), Region(at), length)
                with suppress(KernelFault):
                    self._queue(buffer.card).synchronize()
            yield memoryview(bytes(copy))

    def _queue(self, card: Backend) -> Queue:
        """Returns a queue of our own, as a thread that waits for us may hold the device's lock."""
        if card not in self._queues:
            self._queues[card] = card.create_queue()
        return self._queues[card]
