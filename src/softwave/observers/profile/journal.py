"""What one process leaves for the profiler: a log of events, and a log of native results.

Each event is a line of JSON: the kind, the thread, the clock before and after, then details.
"""

from __future__ import annotations

import json
import os
import threading
import time
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from softwave.errors import SetupError
from softwave.observers.profile.logs import Log

EVENTS, RESULTS = ".events", ".results"
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def host_clock() -> int:
    """The one that `--clock model` leaves alone."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def _logs_in(folder: Path) -> tuple[Log, Log]:
    stem = folder / f"{host_clock():020}-{os.getpid()}"
    try:
        return Log(stem.with_suffix(EVENTS)), Log(stem.with_suffix(RESULTS))
    except OSError as error:
        raise SetupError(f"the profiler cannot write to {folder}: {error.strerror}") from error


class Journal:
    """Without a folder it drops the events."""

    def __init__(self, folder: Path | None) -> None:
        self._log: Log | None
        self._log, results = _logs_in(folder) if folder else (None, None)
        self.result_logs = [results] if results else []  # the model clock adds its own
        self.numbers = count(1)
        self.codes: dict[object, Any] = {}  # the recorders', for the life of the process
        self._owner = os.getpid()

    def add(self, kind: str, start: int, *details: object) -> None:
        """With a `start` of zero, the event took no time."""
        if self._log and os.getpid() == self._owner:
            end = host_clock()
            event = kind, threading.get_native_id(), start or end, end, *details
            self._log.append(f"{_encode(event)}\n".encode())


@cache
def journal_in(folder: Path | None) -> Journal:
    return Journal(folder)


os.register_at_fork(after_in_child=journal_in.cache_clear)
