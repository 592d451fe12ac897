"""Stand-ins for host arrays, for a back end that cannot keep kernels out of the rest of a page.

A mirror is a private mapping, with a third copy of what it and the array last agreed on. Either
side's changes since then go to the other: the host's before a command, and kernels' after a wait.
"""

from __future__ import annotations

import mmap
from collections.abc import Callable
from functools import partial
from threading import RLock
from typing import TYPE_CHECKING, Protocol
from weakref import WeakSet

import numpy as np

from softwave.python.registration import register
from softwave.runtime.host_memory import MEMORY

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from softwave.runtime.device import Device
    from softwave.runtime.garbage import Garbage

    Bytes = NDArray[np.uint8]

_MARGIN_BYTES = 1 << 20  # where an overrun lands on a card that reaches all host memory
_CHUNK_BYTES = 1 << 18  # fits the cache


def bytes_at(span: range) -> Bytes:
    return np.frombuffer(MEMORY[span.start : span.stop], np.uint8)


def merge_changes(to: Bytes, source: Bytes, base: Bytes) -> None:
    """Writes the bytes in which `source` differs from `base`, to `to` and to `base`.

    Other bytes may be read-only, or have changes of their own.
    """
    for start in range(0, len(base), _CHUNK_BYTES):
        chunk = slice(start, start + _CHUNK_BYTES)
        if np.array_equal(source[chunk], base[chunk]):
            continue
        new = source[chunk].copy()  # a kernel or thread may still be writing
        changed = new != base[chunk]
        marks = changed.tobytes()
        run = slice(marks.find(1), marks.rfind(1) + 1)
        target, old = to[chunk][run], base[chunk][run]
        # A masked copy is ten times slower, so it is kept for where both sides have changed.
        np.copyto(target, new[run], where=np.array_equal(target, old) or changed[run])
        old[:] = new[run]


class Movable(Protocol):
    """An array's memory, whose address changes when its mirror is merged into a larger one."""

    address: int


class _Mirror:
    def __init__(self, device: Device, span: range, owners: list[object]) -> None:
        self.span, self.owners = span, owners  # they keep the host's bytes valid
        self.memories: WeakSet[Movable] = WeakSet()
        self.references = 0
        self.host = bytes_at(span)
        self.base = self.host.copy()
        lead = _MARGIN_BYTES + span.start % mmap.PAGESIZE
        mapping = mmap.mmap(-1, lead + len(span) + _MARGIN_BYTES, mmap.MAP_PRIVATE)
        self.copy = np.frombuffer(mapping, np.uint8, len(span), lead)
        self.copy[:] = self.base
        self.address, self.unregister = register(device, self.copy, exact=False)


class Mirrors:
    """The mirrors of one device. Arrays that overlap share a mirror, and so still alias."""

    def __init__(self, device: Device, garbage: Garbage) -> None:
        self._device, self._garbage = device, garbage
        self._lock = RLock()
        self._all: list[_Mirror] = []  # later ones may contain earlier ones

    def place(self, memory: Movable, span: range, owner: object, wait: Callable[[], None]) -> None:
        """Points `memory` at a mirror of the span, for as long as it lives."""
        with self._lock:
            others = self._overlapping(span)
            mirror = others[-1] if others else None
            if not (mirror and mirror.span.start <= span.start and span.stop <= mirror.span.stop):
                if others:  # queued kernels use the mirrors that are about to be replaced
                    wait()
                mirror = self._join(span, owner, others)
            self._attach(memory, span.start, mirror)

    def _overlapping(self, span: range) -> list[_Mirror]:
        return [m for m in self._all if m.span.start < span.stop and span.start < m.span.stop]

    def _join(self, span: range, owner: object, others: list[_Mirror]) -> _Mirror:
        """Returns a mirror of the span and the others, to which their arrays move.

        The others last as long as those arrays, whose old addresses a kernel may have kept.
        """
        spans = [span, *(other.span for other in others)]
        whole = range(min(each.start for each in spans), max(each.stop for each in spans))
        mirror = _Mirror(
            self._device, whole, [owner, *(o for other in others for o in other.owners)]
        )
        self._all.append(mirror)
        for other in others:
            while other.memories:
                memory = other.memories.pop()
                self._attach(memory, other.span.start + memory.address - other.address, mirror)
        return mirror

    def _attach(self, memory: Movable, start: int, mirror: _Mirror) -> None:
        memory.address = mirror.address + start - mirror.span.start
        mirror.memories.add(memory)
        mirror.references += 1
        release = partial(self._release, mirror)
        self._garbage.when_dropped(memory, release, len(mirror.span))

    def _release(self, mirror: _Mirror) -> None:
        with self._lock:
            mirror.references -= 1
            if not mirror.references:
                # The wait before this may have been HIP's, which pulls nothing.
                merge_changes(mirror.host, mirror.copy, mirror.base)
                self._all.remove(mirror)
                mirror.unregister()

    def push(self) -> None:
        """Shows kernels what the host has written."""
        if self._all:
            with self._lock:
                for mirror in self._all:
                    merge_changes(mirror.copy, mirror.host, mirror.base)

    def pull(self) -> None:
        """Shows the host what kernels have written."""
        if self._all:
            with self._lock:
                for mirror in self._all:
                    merge_changes(mirror.host, mirror.copy, mirror.base)
