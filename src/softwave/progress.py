"""Tells a person at a terminal what a long silence is about."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

_FIRST_SECONDS = 2
_STDERR = 2


@contextmanager
def long_step(doing: str) -> Iterator[None]:
    """Prints whole lines, ever more seldom: the program may be writing to the same terminal."""
    if not os.isatty(_STDERR):
        yield
        return
    ended, start = threading.Event(), monotonic()

    def report() -> None:
        wait = _FIRST_SECONDS
        while not ended.wait(wait):
            line = f"softwave: {doing} ({monotonic() - start:.0f} s so far)\n"
            with suppress(OSError):
                os.write(_STDERR, line.encode(errors="replace"))
            wait *= 3

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
