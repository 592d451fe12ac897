"""Deferred release of what dropped Python objects held on a device."""

import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress

# Even the smallest object holds a page, and a little of the process's table of mappings.
_SMALLEST_BYTES = 1 << 16


class Garbage:
    """The resources of dropped objects, which queued work may still use.

    A finaliser runs on any thread, perhaps one that a kernel waits for, so it must not wait. It
    only adds to this queue, which is emptied when the device is next known to be past that work.
    """

    def __init__(self) -> None:
        self._dropped: deque[tuple[Callable[[], None], int]] = deque()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._dropped)

    @property
    def bytes(self) -> int:
        return sum(size for _, size in self._dropped.copy())

    def when_dropped(self, owner: object, release: Callable[[], None], size: int = 0) -> None:
        """Calls `release` once `owner` is gone and the work queued until then has run."""
        weakref.finalize(owner, self._add, release, max(size, _SMALLEST_BYTES)).atexit = False

    def _add(self, release: Callable[[], None], size: int) -> None:
        if self._is_closed:
            release()
        else:
            self._dropped.append((release, size))

    def collect_after(self, wait: Callable[[], None]) -> None:
        """`wait` waits for the device. What is dropped meanwhile may be in use after it."""
        count = len(self._dropped)
        wait()
        self._release(count)

    def collect_if(self, is_idle: Callable[[], bool]) -> None:
        count = len(self._dropped)
        if is_idle():
            self._release(count)

    def close(self) -> None:
        """Releases everything now and from now on, for a device that runs nothing any more."""
        self._is_closed = True
        self._release(len(self._dropped))

    def _release(self, count: int) -> None:
        for _ in range(count):
            release = None
            with suppress(IndexError):  # another thread is collecting too
                release, _size = self._dropped.popleft()
            if release:
                release()
