"""Deferred release of what dropped Python objects held on a device."""

import weakref
from collections import deque
from collections.abc import Callable

from softwave.backends.leases import WAITS

# Even the smallest object holds a page, and a little of the process's table of mappings.
_SMALLEST_BYTES = 1 << 16


class Garbage:
    """The resources of dropped objects, which queued work may still use.

    A finaliser runs on any thread, perhaps one that a kernel waits for, so it must not wait. It
    only adds to this queue, which is emptied when the device is next known to be past that work.
    """

    def __init__(self) -> None:
        self.dropped: deque[tuple[Callable[[], None], int]] = deque()
        self._is_closed = False

    @property
    def total_bytes(self) -> int:
        return sum(size for _, size in self.dropped.copy())

    def when_dropped(self, owner: object, release: Callable[[], None], size: int = 0) -> None:
        """Calls `release` once `owner` is gone and the work queued until then has run."""
        weakref.finalize(owner, self._add, release, max(size, _SMALLEST_BYTES)).atexit = False

    def _add(self, release: Callable[[], None], size: int) -> None:
        if self._is_closed:
            release()
        else:
            self.dropped.append((release, size))
            WAITS.revoke()

    def collect_after(self, wait: Callable[[], None]) -> None:
        """Waits for the device, and releases what was dropped before the wait began."""
        count = len(self.dropped)
        wait()
        self._release(count)

    def collect_if(self, is_idle: Callable[[], bool]) -> None:
        count = len(self.dropped)
        if is_idle():
            self._release(count)

    def close(self) -> None:
        """Releases everything now and from now on, for a device that runs nothing any more."""
        self._is_closed = True
        self._release(len(self.dropped))

    def _release(self, count: int) -> None:
        for _ in range(count):
            try:
                release, _size = self.dropped.popleft()
            except IndexError:  # another thread is collecting too
                return
            release()
