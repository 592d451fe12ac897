"""Runs a queue's host functions in order, on a thread that lives only while there are any."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from threading import Lock, Thread

Step = Callable[[], object]


class Callbacks:
    def __init__(self) -> None:
        self._lock = Lock()
        self._pending: deque[tuple[Step, Step, Step]] = deque()

    def run(self, wait: Step, function: Step, release: Step) -> None:
        if sys.is_finalizing():  # Python has ended its other threads
            for step in (wait, function, release):
                step()
            return
        with self._lock:
            self._pending.append((wait, function, release))
            if len(self._pending) == 1:
                Thread(target=self._serve, name="softwave callbacks", daemon=True).start()

    def _serve(self) -> None:
        while True:
            wait, function, release = self._pending[0]
            try:
                wait()
                function()
            except BaseException:  # the queue must go on
                import traceback

                traceback.print_exc()
            release()
            with self._lock:
                self._pending.popleft()
                if not self._pending:
                    return
