"""Speaks on stderr beside a running program, as when a long silence needs explaining."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

_FIRST_SECONDS = 2
_STDERR = 2
_said: set[str] = set()


def say(text: str) -> None:
    """Writes a line to stderr in one piece, past the buffers of both C and Python."""
    with suppress(OSError):
        os.write(_STDERR, f"softwave: {text}\n".encode(errors="backslashreplace"))


def say_once(text: str) -> None:
    if text not in _said:
        _said.add(text)
        say(text)


@contextmanager
def long_step(doing: str) -> Iterator[None]:
    """Prints whole lines, ever more seldom: the program may be writing to the same terminal."""
    if not os.isatty(_STDERR) or sys.is_finalizing():
        yield
        return
    ended, start = threading.Event(), monotonic()

    def report() -> None:
        wait = _FIRST_SECONDS
        while not ended.wait(wait):
            say(f"{doing} ({monotonic() - start:.0f} s so far)")
            wait *= 3

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
