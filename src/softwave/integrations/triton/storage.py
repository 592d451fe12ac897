"""Makes host memory reachable for the length of one launch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import numpy as np

from softwave.python.mirrors import bytes_at, merge_changes
from softwave.runtime.commands import Copy
from softwave.runtime.device_memory import BACKEND_ALIGNMENT

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from softwave.python.context import Context
    from softwave.runtime.memory import Allocation

# A small tensor is mostly parts of pages, in which each lane's access needs a check of its own.
# A copy is faster.
LARGEST_COPIED_BYTES = 1 << 20
_MOST_SPARE_BUFFERS = 16


class HostStorages:
    """Registers or copies the storages of CPU tensors, for one launch at a time."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._device = context.device
        self._shares_memory = context.device.backend.device_memory_is_host_visible
        self._spare: list[Allocation] = []  # touching fresh pages costs more than the copy

    @contextmanager
    def reachable(self, storages: Iterable[range]) -> Iterator[dict[range, int]]:
        """Gives what to add to the addresses in each storage. On leaving, waits for the device."""
        context, memory = self._context, self._device.memory
        shifts: dict[range, int] = {}
        copies: dict[range, tuple[int, NDArray[np.uint8]]] = {}  # address, and first content
        with ExitStack() as cleanup:
            try:
                for span, members in _merged(storages):
                    if self._is_copied(span):
                        before = bytes_at(span).copy()
                        address = self._copy(span, before, cleanup)
                        copies[span] = address, before
                    else:
                        address = memory.register_range(span.start, len(span), exact=True)
                        cleanup.callback(memory.unregister_range, span.start, len(span), exact=True)
                    shifts |= dict.fromkeys(members, address - span.start)
                yield shifts
                context.synchronize()
            except BaseException:
                context.stop()  # nothing may still be running when the memory is taken back
                raise
            for span, (address, before) in copies.items():
                self._copy_back(span, address, before)

    def _is_copied(self, span: range) -> bool:
        # With XNACK the kernel may also reach the original, through a table of pointers.
        is_small = len(span) <= LARGEST_COPIED_BYTES and not self._device.xnack
        return is_small or not self._shares_memory

    def _copy(self, span: range, content: NDArray[np.uint8], cleanup: ExitStack) -> int:
        size = len(span) + BACKEND_ALIGNMENT
        buffer = next((each for each in self._spare if each.size == size), None)
        if buffer:
            self._spare.remove(buffer)
        else:
            buffer = self._context.allocate(size)
        cleanup.callback(self._put_aside, buffer)
        # Triton has specialised the kernel on its pointers' alignment.
        address = buffer.address + span.start % BACKEND_ALIGNMENT
        with self._device.clock.unnoticed():
            self._context.stream.submit(Copy.linear(address, content.ctypes.data, len(span)))
        return address

    def _put_aside(self, buffer: Allocation) -> None:
        is_large = buffer.size > LARGEST_COPIED_BYTES + BACKEND_ALIGNMENT
        if is_large or self._device.observers.tracks_memory:
            self._device.memory.release(buffer)
            return
        self._spare.append(buffer)
        if len(self._spare) > _MOST_SPARE_BUFFERS:
            self._device.memory.release(self._spare.pop(0))

    def _copy_back(self, span: range, address: int, before: NDArray[np.uint8]) -> None:
        if self._shares_memory:
            result = bytes_at(range(address, address + len(span)))
        else:
            result = np.empty_like(before)
            self._context.copy(result.ctypes.data, address, len(span))
        merge_changes(bytes_at(span), result, before)


def _merged(storages: Iterable[range]) -> list[tuple[range, list[range]]]:
    """Groups storages that overlap, as those of one NumPy array do, so that they share a copy."""
    groups: list[tuple[range, list[range]]] = []
    for storage in sorted(storages, key=lambda each: each.start):
        if groups and storage.start < groups[-1][0].stop:
            span, members = groups.pop()
            groups.append((range(span.start, max(span.stop, storage.stop)), [*members, storage]))
        else:
            groups.append((storage, [storage]))
    return groups
