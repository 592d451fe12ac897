"""Reads the journals that a run's processes have left in a folder."""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from softwave.analysis.events import EVENTS, RESULTS, JournalEntry

_LOG_HEADER = struct.Struct("<QQ")  # the bytes that follow, and an errno


class ProcessJournal(NamedTuple):
    process: int
    began: int  # by the host's clock
    entries: list[JournalEntry]
    results: bytes
    failures: set[str]  # why more could not be written


def read_journals(folder: Path) -> Iterator[ProcessJournal]:
    """Yields them in the order in which they began. A damaged one raises `ValueError`."""
    for path in sorted(folder.glob(f"*{EVENTS}")):
        began, _, process = path.stem.partition("-")
        failures: set[str] = set()
        lines = _read_log(path, failures).splitlines()
        entries = msgspec.convert(json.loads(b"[%b]" % b",".join(lines)), list[JournalEntry])
        results = _read_log(path.with_suffix(RESULTS), failures)
        yield ProcessJournal(int(process), int(began), entries, results, failures)


def _read_log(path: Path, failures: set[str]) -> bytes:
    try:
        with path.open("rb") as file:
            if len(header := file.read(_LOG_HEADER.size)) < _LOG_HEADER.size:
                failures.add("nothing could be written")
                return b""
            size, error = _LOG_HEADER.unpack(header)
            if size > path.stat().st_size - _LOG_HEADER.size:
                raise ValueError(f"{path.name} is cut short")
            if error:
                failures.add(os.strerror(error))
            return file.read(size)
    except FileNotFoundError:
        failures.add("a file is missing")
        return b""
