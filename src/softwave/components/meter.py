"""Measures sizes, and shows how far a download or an unpacking has come."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic

_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 10


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB" if size >= 10e6 else f"{max(size / 1e6, 0.1):.1f} MB"


def size_of(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        with suppress(FileNotFoundError):  # another process is at work there
            size += sum(os.lstat(os.path.join(parent, name)).st_size for name in names)
    return size


class Meter:
    """One line that is redrawn on a terminal, and in a log a line every few seconds."""

    def __init__(self, doing: str, total: int) -> None:
        self._doing, self._total, self._done = doing, total, 0
        self._is_terminal = sys.stderr.isatty()
        self._shown = monotonic()

    def advance(self, size: int) -> None:
        self.reach(self._done + size)

    def reach(self, done: int) -> None:
        self._done = done
        if monotonic() - self._shown < (_TERMINAL_SECONDS if self._is_terminal else _LOG_SECONDS):
            return
        self._shown = monotonic()
        line = f"  {self._doing}: {megabytes(done)} of {megabytes(max(done, self._total))}"
        if self._is_terminal:
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(f"\r{line[: columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@contextmanager
def metered(doing: str, total: int) -> Iterator[Meter]:
    meter = Meter(doing, total)
    try:
        yield meter
    finally:
        meter.erase()
