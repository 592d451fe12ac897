"""The host's half of `malloc` in kernels.

ockl manages small blocks itself, in slabs of 2 MiB that it asks the host for and finds again by
masking addresses. It asks for larger blocks one by one, and knows them by their page alignment.
"""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from softwave.errors import OutOfMemoryError

if TYPE_CHECKING:
    from softwave.runtime.device import Device

_STATE_BYTES = 128 << 10  # all zero is an empty heap
_SMALLEST_BLOCK, _SLAB = 4096, 2 << 20


class DeviceHeap:
    """A heap that keeps freed blocks for reuse, as a back end cannot free while kernels run."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.address = device.memory.allocate(_STATE_BYTES, internal=True).address
        device.memory.write(self.address, bytes(_STATE_BYTES))
        self._sizes: dict[int, int] = {}
        self._unused: defaultdict[int, list[int]] = defaultdict(list)

    def allocate(self, size: int) -> int:
        """Returns a block's address, or zero if there is no room."""
        size = max(1 << (size - 1).bit_length(), _SMALLEST_BLOCK)
        unused = self._unused[size]
        if not unused:
            try:
                chunk = self._device.memory.allocate(
                    max(size, _SLAB), alignment=min(size, _SLAB), internal=True
                )
            except OutOfMemoryError:
                return 0
            unused.extend(reversed(range(chunk.address, chunk.end, size)))
        address = unused.pop()
        self._sizes[address] = size
        return address

    def free(self, address: int) -> None:
        if address not in self._sizes:
            raise ValueError(f"free({address:#x}): malloc did not return it, or it is already free")
        self._unused[self._sizes.pop(address)].append(address)
