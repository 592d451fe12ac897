"""Host registration: letting a device's kernels use the memory of a NumPy array."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from softwave.runtime.device import Device


def register(device: Device, array: NDArray[Any], *, exact: bool) -> tuple[int, Callable[[], None]]:
    """Returns the address for kernels, and what unregisters the array and keeps it until then.

    With `exact`, kernels cannot change the rest of the array's first and last page.
    """

    def unregister() -> None:
        device.memory.unregister_range(array.ctypes.data, array.nbytes, exact=exact)

    return device.memory.register_range(array.ctypes.data, array.nbytes, exact=exact), unregister
