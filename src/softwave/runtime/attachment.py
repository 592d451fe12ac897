"""An observer while it is attached, and the containment of its exceptions."""

from __future__ import annotations

import gc
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import GeneratorType
from typing import TypeVar

from softwave.errors import ObserverError
from softwave.progress import say
from softwave.runtime import exiting
from softwave.runtime.observer import Around, Observer, title_of

T = TypeVar("T")


class Attachment:
    """Calls an observer's hooks, and keeps the first exception that one of them raises.

    Hooks run where an exception would be lost or leave the runtime half done: in finalisers, under
    C callers, on a queue's thread. So it is said at once, and raised by a later wait.
    """

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.devices = 0  # how many it watches
        self.error: ObserverError | None = None
        self.is_raised = False
        self.is_finished = False

    def hook(self, name: str) -> Callable[..., Around | None]:
        """Returns a hook of the observer, made safe to call."""
        hook: Callable[..., Around | None] = getattr(self.observer, name)
        if self.observer.is_built_in:
            return hook

        def contained(*arguments: object) -> Around | None:
            result = self._attempt(name, hook, *arguments)
            return self._steps(name, result) if isinstance(result, GeneratorType) else None

        return contained

    def _steps(self, name: str, steps: Around) -> Around:
        self._attempt(name, next, steps, None)
        try:
            yield
            self._attempt(name, next, steps, None)
        finally:
            self._attempt(name, steps.close)

    def _attempt(self, name: str, function: Callable[..., T], *arguments: object) -> T | None:
        try:
            return None if self.error else function(*arguments)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._fail(name, error)
            return None
        finally:
            if exiting.is_embedded:  # such a Python never ends, so nothing else would flush it
                with suppress(OSError, ValueError, AttributeError):
                    sys.stdout.flush()

    def _fail(self, hook: str, error: BaseException) -> None:
        from traceback import extract_tb

        frames = extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == hook]
        place = f", at {os.path.basename(own[0].filename)}:{own[0].lineno}" if own else ""
        self.error = ObserverError(
            f"{title_of(type(self.observer))} failed in `{hook}`{place}, and is switched off: "
            f"{type(error).__name__}: {error}"
        )
        self.error.__cause__ = error
        say(str(self.error))

    def raise_error(self) -> None:
        """Raises the observer's error, but only once."""
        if self.error and not self.is_raised:
            self.is_raised = True
            raise self.error

    def finish(self) -> None:
        if not self.is_finished:
            self.is_finished = True
            self.hook("finish")()
            if exiting.is_embedded and not self.observer.is_built_in:
                _flush_files()


def _flush_files() -> None:
    """Flushes every open file, as the end of an ordinary Python would."""
    for each in gc.get_objects():
        if issubclass(type(each), io.IOBase):
            with suppress(OSError, ValueError):
                each.flush()
