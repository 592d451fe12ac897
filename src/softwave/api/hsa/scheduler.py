"""What waits for signals, and what runs on a device until it changes one.

Whoever changes a signal through the library starts the work that was waiting for it, so no thread
stands between a doorbell and its launch. Kernels and the program can also change a signal, or
finish writing a packet, with a plain store. While work waits for such words, one thread sleeps on
them in native code.
"""

import ctypes
import functools
import threading
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

from softwave.abi.entries import say_defect
from softwave.abi.waiting import Word, await_change, has_changed
from softwave.backends.blocking import blocked_until
from softwave.backends.interface import Marker
from softwave.errors import SoftwaveError
from softwave.runtime.clock import Span
from softwave.runtime.device import Device
from softwave.runtime.stream import Command, Stream

Watch = Callable[[], list[Word] | None]
"""Tries to go on. Returns None once it has finished, or else the words that hold it up."""
Ending = Callable[[SoftwaveError | None, Span], None]
"""Receives the device's fault, if any, and when the work started and ended."""

# A call to the library ends most waits sooner than this, and those then cost no switch of threads.
_UNWATCHED_SECONDS = 0.004

lock = threading.RLock()
_watches: list[Watch] = []
_unsettled = 0


def watch(step: Watch) -> None:
    with lock:
        _watches.append(step)
        settle()


def settle() -> None:
    """Runs the watches after a change, with the lock held, until they change nothing more."""
    global _unsettled
    _unsettled += 1
    if _unsettled > 1:  # a watch's own change only asks for one more round
        return
    try:
        while _unsettled:
            _unsettled, awaited = 1, []
            for step in _watches.copy():
                if (words := step()) is None:
                    _watches.remove(step)
                else:
                    awaited += words
            _unsettled -= 1
        if awaited != _store_watcher.words:
            _store_watcher.watch(awaited)
    finally:
        _unsettled = 0


class _StoreWatcher:
    """Settles the watches when a plain store changes a word that one of them waits for."""

    def __init__(self) -> None:
        self.words: list[Word] = []
        self._edition = ctypes.c_uint64()  # of that list, so that a new one ends the sleep too
        self._has_words = threading.Condition(lock)
        self._is_started = False

    def watch(self, words: list[Word]) -> None:
        if not self.words:
            self._has_words.notify()
        self.words = words
        self._edition.value += 1
        if not self._is_started:
            self._is_started = True
            threading.Thread(target=self._serve, name="softwave hsa stores", daemon=True).start()

    def _serve(self) -> None:
        while True:
            with blocked_until(lambda: bool(self.words)), lock:
                self._has_words.wait_for(lambda: self.words)
            time.sleep(_UNWATCHED_SECONDS)
            with lock:
                if not self.words:
                    continue
                words = [Word(self._edition, self._edition.value), *self.words]
            with blocked_until(functools.partial(has_changed, words)):
                await_change(words)
            with lock:
                try:
                    if has_changed(self.words):
                        settle()
                except Exception as error:  # the other watches still need this thread
                    say_defect("work that waited for a signal", error)


_store_watcher = _StoreWatcher()


def call_back(function: Callable[[], object]) -> None:
    """Queues a handler of the program's. They run one at a time, on a thread of their own."""
    with lock:
        _callbacks().put(function)


@functools.cache
def _callbacks() -> SimpleQueue[Callable[[], object]]:
    pending: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def serve() -> None:
        while True:
            with blocked_until(lambda: not pending.empty()):
                handler = pending.get()
            try:
                handler()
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
        """Queues a command. The caller holds the lock."""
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
        """Ends the engine's thread and stream, once the commands under way have ended."""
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
            self._device.streams.wait_for(marker)
        except SoftwaveError as error:
            fault = error
        span = self._device.clock.span(marker, start)
        with lock:
            stream.awaited = number
            self._running.popleft()
            ending(fault, span)
            settle()
