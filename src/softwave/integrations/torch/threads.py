"""Keeps a context manager entered for the life of each new thread, as PyTorch's modes need."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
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
    """Hooks the start of each thread by its profile and trace functions, which it then hands back.

    Either is enough, so a profiler or a debugger may later take the other for itself.
    """

    def hook(earlier: Any, install: Callable[[Any], None]) -> Callable[..., Any]:
        def at_start(*event: object) -> Any:
            if not hasattr(_own, "context"):
                _own.context = _Entered(make())
            install(earlier)
            return earlier and earlier(*event)

        return at_start

    threading.setprofile(hook(threading.getprofile(), sys.setprofile))
    threading.settrace(hook(threading.gettrace(), sys.settrace))
