"""Reservations and mappings, through the driver's calls of the same purpose."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from softwave.backends.cuda.driver import DriverError, card
from softwave.backends.descriptors import ForeignDescriptor, with_room_to_spare
from softwave.backends.interface import Access


class CardPages:
    """One of the driver's allocation handles. It does not tell the size of an imported one."""

    def __init__(self, handle: Any, size: int | None, *, on_host: bool = False) -> None:
        self.handle, self.size, self.on_host = handle, size, on_host

    def export(self) -> int:
        descriptor = card()("cuMemExportToShareableHandle", self.handle, _as_descriptor(), 0)
        return with_room_to_spare(int(descriptor))

    def close(self) -> None:
        with suppress(DriverError):  # after a fault, the driver refuses everything
            card()("cuMemRelease", self.handle)


def _as_descriptor() -> Any:
    return card().api.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR


def _place(location: Any, on_host: bool) -> None:
    """Fills in a CUmemLocation. Its id stays 0, for the first card or the first NUMA node."""
    kind = "HOST_NUMA" if on_host else "DEVICE"
    location.type = getattr(card().api.CUmemLocationType, f"CU_MEM_LOCATION_TYPE_{kind}")


def _properties(on_host: bool) -> Any:
    api = card().api
    properties = api.CUmemAllocationProp()
    properties.type = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.requestedHandleTypes = _as_descriptor()
    _place(properties.location, on_host)
    return properties


def granularity() -> int:
    least = card().api.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
    return int(card()("cuMemGetAllocationGranularity", _properties(False), least))


def create_pages(obtain: Callable[..., Any], size: int, on_host: bool) -> CardPages:
    return CardPages(obtain("cuMemCreate", size, _properties(on_host), 0), size, on_host=on_host)


def import_pages(descriptor: int) -> CardPages:
    try:
        handle = card()("cuMemImportFromShareableHandle", descriptor, _as_descriptor())
    except DriverError as error:
        raise ForeignDescriptor(f"cannot import descriptor {descriptor}: {error}") from error
    return CardPages(handle, None)


def set_access(
    submit: Callable[..., Any], address: int, size: int, access: Access, *, of_host: bool = False
) -> None:
    api = card().api
    wanted = api.CUmemAccessDesc()
    wanted.flags = api.CUmemAccess_flags(access.value)  # the numbers are HIP's too
    _place(wanted.location, of_host)
    submit("cuMemSetAccess", address, size, [wanted], 1)
