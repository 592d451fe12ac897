"""Events that several processes record and wait for.

The processes share a memfd. It holds the number of the latest record, and a ring with a slot for
each record: its number, whether it is pending, and a ticket to the file in the recording process.
That process clears the flag from a host function in the recorded stream. If it dies first, its
ticket goes stale, which ends the others' waits.
"""

from __future__ import annotations

import fcntl
import os
import struct
import threading
import time
import weakref
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from softwave.backends.descriptors import create_file, with_room_to_spare
from softwave.progress import say_once
from softwave.runtime.errors import AbandonedRecord
from softwave.runtime.packets import CallRole
from softwave.runtime.sharing import TICKET_BYTES, Ticket
from softwave.runtime.stream import Event, Stream

if TYPE_CHECKING:
    from softwave.runtime.device import Device

_LATEST = struct.Struct("Q")
_SLOT = struct.Struct(f"?Q{TICKET_BYTES}s")
_SLOTS = 1024  # a further record waits for the oldest, as the 33rd does in ROCm
_FILE_BYTES = _LATEST.size + _SLOTS * _SLOT.size
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2e-5, 2e-3  # seconds


class _Records:
    """The shared file. Records count from 1, and number 0 has always been reached."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor).atexit = False
        self.ticket = Ticket.of(descriptor)
        self._lock = threading.Lock()  # flock does not keep a process's own threads apart

    @staticmethod
    def _offset(number: int) -> int:
        return _LATEST.size + number % _SLOTS * _SLOT.size

    def latest(self) -> int:
        return int(_LATEST.unpack(os.pread(self._descriptor, _LATEST.size, 0))[0])

    def _recorder(self, number: int) -> Ticket | None:
        """Returns the ticket of a record's process, while the record is pending."""
        slot = os.pread(self._descriptor, _SLOT.size, self._offset(number))
        is_pending, found, ticket = _SLOT.unpack(slot)
        return Ticket.unpack(ticket) if is_pending and found == number else None

    def is_pending(self, number: int) -> bool:
        """Whether a record is still to be reached. Raises `AbandonedRecord` if it never will be."""
        if (recorder := self._recorder(number)) is None:
            return False
        if recorder.is_live:
            return True
        if self._recorder(number) is None:  # it finished first
            return False
        reason = f"process {recorder.process} ended before its record of an event was reached"
        say_once(reason)
        raise AbandonedRecord(reason)

    def wait(self, number: int) -> None:
        pause = _SHORTEST_PAUSE
        while self.is_pending(number):
            time.sleep(pause)
            pause = min(1.25 * pause, _LONGEST_PAUSE)

    def outlast(self, number: int) -> None:
        """Waits until a record is reached or abandoned."""
        with suppress(AbandonedRecord):
            self.wait(number)

    def begin(self) -> int:
        """Adds a pending record, and returns its number."""
        with self._lock:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            try:
                number = self.latest() + 1
                self.outlast(number - _SLOTS)
                slot = _SLOT.pack(True, number, self.ticket.pack())
                os.pwrite(self._descriptor, slot, self._offset(number))
                os.pwrite(self._descriptor, _LATEST.pack(number), 0)
                return number
            finally:
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def finish(self, number: int) -> None:
        os.pwrite(self._descriptor, b"\0", self._offset(number))


class SharedEvent(Event):
    """An event that other processes can open by its ticket. The latest record of any counts."""

    def __init__(self, device: Device, ticket: Ticket | None = None) -> None:
        """Opens another process's event, or else makes a new one. Raises `StaleTicket`."""
        super().__init__(device, timing=False)
        self._records = _Records(
            with_room_to_spare(ticket.open()) if ticket else create_file("event", _FILE_BYTES)
        )
        self.ticket = self._records.ticket
        self._own_record = 0  # the number of the one that `marker` follows

    def lend(self) -> bytes:
        return b""

    def mark(self, stream: Stream) -> None:
        self._own_record = number = self._records.begin()
        # Like the program's own function, this tells host code that the earlier work is done.
        stream.call(partial(self._records.finish, number), CallRole.PROGRAM)
        super().mark(stream)

    def hold(self, stream: Stream) -> None:
        if (number := self._records.latest()) == self._own_record:
            super().hold(stream)
            return
        with suppress(AbandonedRecord):
            if self._records.is_pending(number):
                stream.call(partial(self._records.outlast, number), CallRole.VALUE_WAIT)

    def reached(self) -> bool:
        if (number := self._records.latest()) == self._own_record:
            return super().reached()
        return not self._records.is_pending(number)

    def synchronize(self) -> None:
        if (number := self._records.latest()) == self._own_record:
            super().synchronize()
        else:
            self._records.wait(number)
