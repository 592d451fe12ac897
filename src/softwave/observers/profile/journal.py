"""What one process leaves for the profiler: a log of events, and a log of native results.

Each event is a line of JSON, a `JournalEntry`. analysis/journals.py reads both logs.
"""

from __future__ import annotations

import json
import os
import threading
import time
from functools import cache
from itertools import count
from pathlib import Path

import msgspec

from softwave.analysis.events import EVENTS, RESULTS, Event
from softwave.errors import SetupError
from softwave.observers.profile.logs import Log

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def host_clock() -> int:
    """Reads the one clock that `--clock model` leaves alone, in nanoseconds."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def _logs_in(folder: Path) -> tuple[Log, Log]:
    stem = folder / f"{host_clock():020}-{os.getpid()}"
    try:
        return Log(stem.with_suffix(EVENTS)), Log(stem.with_suffix(RESULTS))
    except OSError as error:
        raise SetupError(f"the profiler cannot write to {folder}: {error.strerror}") from error


class Journal:
    """The logs of one process. Without a folder it drops the events."""

    def __init__(self, folder: Path | None) -> None:
        self._log: Log | None
        self._log, results = _logs_in(folder) if folder else (None, None)
        self.result_logs = [results] if results else []  # the model clock adds its own
        self.numbers = count(1)
        self.codes: dict[object, tuple[int, int]] = {}  # each translation's number and address
        self._owner = os.getpid()

    def write(self, event: Event, start: int = 0) -> None:
        """Logs an event that has just ended. Without a `start`, it took no time."""
        if self._log and os.getpid() == self._owner:
            end = host_clock()
            entry = threading.get_native_id(), start or end, end, msgspec.to_builtins(event)
            self._log.append(f"{_encode(entry)}\n".encode())


@cache
def journal_in(folder: Path | None) -> Journal:
    return Journal(folder)


os.register_at_fork(after_in_child=journal_in.cache_clear)
