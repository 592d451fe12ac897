"""Host memory that a device's kernels may use, until it is taken back or the device is dropped."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from softwave.runtime.device import Device


class Loans:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._open: dict[object, tuple[NDArray[Any], bool]] = {}

    def lend(self, array: NDArray[Any], *, exact: bool) -> tuple[int, Callable[[], None]]:
        """Returns the address for kernels, and what ends the loan. The array lives until then."""
        address = self._device.backend.register(array.ctypes.data, array.nbytes, exact=exact)
        self._open[key := object()] = array, exact
        return address, partial(self._take_back, key)

    def _take_back(self, key: object) -> None:
        if loan := self._open.pop(key, None):
            array, exact = loan
            self._device.backend.unregister(array.ctypes.data, array.nbytes, exact=exact)

    def take_all_back(self) -> None:
        """Registrations are the process's, and would outlive the device and the arrays."""
        for key in list(self._open):
            self._take_back(key)
