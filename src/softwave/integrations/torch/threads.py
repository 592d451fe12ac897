"""Keeps a context manager entered for the life of each new thread, as PyTorch's modes need."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

_own = threading.local()


class _Entered:
    """Leaves the context when the thread's local data goes, while the thread still has the GIL."""

    def __init__(self, context: AbstractContextManager[object]) -> None:
        self._context, self._thread = context, threading.get_ident()
        context.__enter__()

    def __del__(self, this_thread: Callable[[], int] = threading.get_ident) -> None:
        # After a fork and at exit, one thread clears the data of all the others.
        if this_thread() == self._thread:
            self._context.__exit__(None, None, None)


def enter_in_new_threads(make: Callable[[], AbstractContextManager[object]]) -> None:
    """A profile function is Python's one public hook into the start of a thread."""
    earlier = threading.getprofile()

    def at_start(frame: FrameType, event: Any, argument: object) -> None:
        _own.context = _Entered(make())
        sys.setprofile(earlier)
        if earlier:
            earlier(frame, event, argument)

    threading.setprofile(at_start)
