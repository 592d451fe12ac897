"""What waits for signals, and what runs on a device until it changes one.

Whoever changes a signal starts the work that was waiting for it, so no thread stands between a
doorbell and its launch.
"""

import functools
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from softwave.abi.entries import say_defect
from softwave.backends.blocking import blocked_until
from softwave.backends.interface import Marker
from softwave.errors import SoftwaveError
from softwave.runtime.clock import Span
from softwave.runtime.commands import Command
from softwave.runtime.device import Device
from softwave.runtime.stream import Stream

# Kernels, and programs that hold a pointer to its value, change a signal without telling us.
POLL_SECONDS = 0.01

Watch = Callable[[], bool]
"""Tries to go on, and says whether it has finished."""
Ending = Callable[[SoftwaveError | None, Span], None]
"""Receives the device's fault, if any, and when the work started and ended."""

lock = threading.RLock()
changed = threading.Condition(lock)
_watches: list[Watch] = []
_unsettled = 0


def watch(step: Watch) -> None:
    with lock:
        _watches.append(step)
        settle()
        if _watches:
            _callbacks()


def settle() -> None:
    """After a change, with the lock held. A watch's own changes only ask for one more round."""
    global _unsettled
    changed.notify_all()
    _unsettled += 1
    if _unsettled > 1:
        return
    try:
        while _unsettled:
            _unsettled = 1
            for step in _watches.copy():
                if step():
                    _watches.remove(step)
            _unsettled -= 1
    finally:
        _unsettled = 0


def call_back(function: Callable[[], object]) -> None:
    """The program's handlers run one at a time, on a thread of their own."""
    with lock:
        _callbacks().put(function)


@functools.cache
def _callbacks() -> SimpleQueue[Callable[[], object]]:
    pending: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def next_handler() -> Callable[[], object]:
        with blocked_until(lambda: not pending.empty()):
            while True:
                with suppress(Empty):
                    return pending.get(timeout=POLL_SECONDS)
                with lock:
                    settle()

    def serve() -> None:
        while True:
            try:
                next_handler()()
            except Exception as error:
                say_defect("an HSA handler", error)

    threading.Thread(target=serve, name="softwave hsa handlers", daemon=True).start()
    return pending


class Engine:
    """Runs commands in order, and tells of each one's end with the lock held."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._stream: Stream | None = None
        self._running: deque[tuple[Stream, int, Marker, Ending, int]] = deque()
        self._wakeups: SimpleQueue[bool] | None = None

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def run(self, command: Command, ending: Ending) -> None:
        """With the lock held."""
        if self._stream is None or self._stream.closed:  # as hipDeviceReset leaves it
            self._stream = Stream(self._device, blocking=False)
        stream, start = self._stream, self._device.clock.now()
        stream.submit(command)
        marker = stream.queue.mark()
        self._running.append((stream, stream.submitted, marker, ending, start))
        if len(self._running) == 1 and marker.reached():
            return self._finish_oldest()
        if self._wakeups is None:
            self._wakeups = SimpleQueue()
            name = "softwave hsa completions"
            threading.Thread(
                target=self._serve, args=[self._wakeups], name=name, daemon=True
            ).start()
        self._wakeups.put(True)

    def close(self) -> None:
        """Commands that are under way still end."""
        if self._wakeups is not None:
            self._wakeups.put(False)
        if self._stream is not None:
            self._stream.close()

    def _serve(self, wakeups: SimpleQueue[bool]) -> None:
        while wakeups.get():
            self._finish_oldest()

    def _finish_oldest(self) -> None:
        stream, number, marker, ending, start = self._running[0]
        fault = None
        try:
            marker.synchronize()
        except SoftwaveError as error:
            fault = error
        span = self._device.clock.span(marker, start)
        with lock:
            stream.awaited = number
            self._running.popleft()
            ending(fault, span)
            settle()
