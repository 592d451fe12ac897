"""Lays a process's work out in time, as if it had run on the card.

The program's own time between calls is as measured. Time inside softwave is replaced: a call takes
a fixed time, or lasts until the estimated end of the work that it waits for.
"""

from __future__ import annotations


class Timeline:
    """Queues and markers are named by numbers, of one series."""

    def __init__(self, origin: int) -> None:
        """`origin` is the host's clock at time zero."""
        self._threads: dict[int, tuple[int, int]] = {}  # the host's clock and ours, at one moment
        self._latest = (origin, 0)
        self._done: dict[int, int] = {}  # when a marker is reached, or a queue is empty

    def enter(self, thread: int, clock: int) -> int:
        """The thread stops running the program's own code. Returns the time."""
        then, time = self._threads.get(thread, self._latest)
        self._threads[thread] = clock, time + max(clock - then, 0)
        return self.now(thread)

    def leave(self, thread: int, clock: int, cost: int = 0) -> int:
        self._threads[thread] = self._latest = clock, self.now(thread) + cost
        return self.now(thread)

    def now(self, thread: int) -> int:
        return self._threads[thread][1]

    def run(self, thread: int, queue: int, duration: int) -> int:
        """Returns the command's start."""
        start = max(self._done.get(queue, 0), self.now(thread))
        self._done[queue] = start + duration
        return start

    def mark(self, thread: int, queue: int, marker: int) -> None:
        self._done[marker] = self.run(thread, queue, 0)

    def hold(self, queue: int, marker: int) -> None:
        self._done[queue] = max(self._done.get(queue, 0), self._done.get(marker, 0))

    def wait(self, thread: int, queue_or_marker: int) -> None:
        clock, time = self._threads[thread]
        self._threads[thread] = clock, max(time, self._done.get(queue_or_marker, 0))
