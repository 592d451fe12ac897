"""The append-only logs of native/logs.c."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from softwave.errors import OutOfMemoryError
from softwave.observers.profile.library import library

_NO_MEMORY = "the host has no memory left for the profiler's results"


class Log:
    """A log in a new file, or else in memory. It lasts as long as the process."""

    def __init__(self, path: Path | None = None) -> None:
        if path:
            path.touch(0o600, exist_ok=False)
        self._library = library()
        self.address: int = self._library.sw_log_open(os.fsencode(path.absolute() if path else ""))
        if not self.address:
            raise OutOfMemoryError(_NO_MEMORY)

    def append(self, data: bytes) -> None:
        """Never raises: a failure is noted in the file, for its reader."""
        self._library.sw_log_append(self.address, data, len(data))

    def drain(self) -> bytes:
        room = ctypes.create_string_buffer(0)
        while (size := self._library.sw_log_drain(self.address, room, len(room))) > len(room):
            room = ctypes.create_string_buffer(size)
        if size < 0:
            raise OutOfMemoryError(_NO_MEMORY)
        return room.raw[:size]
