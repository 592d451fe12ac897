"""The parts of streams and events that replayed calls share with Python (abi/native/replays.h).

Stale guards point into these structures, so they are never freed, but used again.
"""

from __future__ import annotations

import ctypes
from ctypes import byref, c_uint64, c_void_p
from typing import TYPE_CHECKING, Generic, TypeVar

from softwave.backends.leases import Lease, immortal
from softwave.native import bridge_holding_gil, fields_of

if TYPE_CHECKING:
    from softwave.backends.interface import Backend, Marker


class NativeStream(ctypes.Structure):
    _fields_ = (
        *fields_of(Lease, "life order"),
        *fields_of(c_uint64, "permit submitted replayed awaited"),
        *fields_of(c_void_p, "operations queue"),
        *fields_of(c_uint64, "identity device"),
    )


class EventRecord(ctypes.Structure):
    _fields_ = (("marker", c_void_p), *fields_of(c_uint64, "stream position"))


class NativeEvent(ctypes.Structure):
    _fields_ = (
        ("life", Lease),
        ("operations", c_void_p),
        *fields_of(c_uint64, "device has_timing"),
        ("marker", c_void_p),  # these three are `latest`, which only `take_record` may rely on
        *fields_of(c_uint64, "stream position"),
    )

    def take_record(self, backend: Backend) -> tuple[Marker, int, int] | None:
        """Returns the record that C has made since, if any: its marker, stream and position."""
        record = EventRecord()
        bridge_holding_gil().softwave_take_record(byref(self), byref(record))
        if not record.marker:
            return None
        return backend.adopt_marker(record.marker), record.stream, record.position


N = TypeVar("N", NativeStream, NativeEvent)


class Spares(Generic[N]):
    """The structures of one kind whose owners have gone."""

    def __init__(self, kind: type[N]) -> None:
        self._kind: type[N] = kind
        self._spare: list[N] = []

    def add(self, native: N) -> None:
        self._spare.append(native)

    def take(self) -> N:
        """Returns one under a new lease of life. The caller sets the rest."""
        try:
            native = self._spare.pop()
        except IndexError:
            native = immortal(self._kind())
        native.life.revoke()
        return immortal(self._kind()) if native.life.is_in_use() else native
