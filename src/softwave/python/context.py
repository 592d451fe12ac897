"""A runtime device with Python's manners: faults pass, memory is collected, output is `sys`'s."""

from __future__ import annotations

import atexit
import sys
import weakref
from collections import deque
from collections.abc import Callable

from softwave.errors import KernelFault, OutOfMemoryError, SetupError
from softwave.runtime.commands import Command, Copy
from softwave.runtime.device import Device
from softwave.runtime.memory import Allocation, MemoryKind
from softwave.settings import MAX_THREADS, Settings
from softwave.targets import find_gpu

# Garbage beyond this is worth waiting for the queued kernels that may still use it.
_MOST_GARBAGE_BYTES = 128 << 20

_contexts: weakref.WeakSet[Context] = weakref.WeakSet()


class Context:
    """Settings that are not given come from the SOFTWAVE_* variables."""

    def __init__(
        self, gpu: str | None = None, backend: str | None = None, threads: int | None = None
    ) -> None:
        self.settings = settings = Settings.from_environment()
        if threads is None:
            threads = settings.threads
        elif not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
            raise SetupError(f"threads must be from 1 to {MAX_THREADS}, not {threads!r}")
        if not isinstance(gpu, str | None):
            raise SetupError(f"name the GPU, as in Device({settings.gpu!r}); {gpu!r} is no name")
        self.device = Device(find_gpu(gpu or settings.gpu), backend or settings.backend, threads)
        self.device.output = _print
        self.stream = self.device.null_stream
        self._garbage: deque[tuple[Callable[[], None], int]] = deque()
        weakref.finalize(self, self.device.reset).atexit = False
        _contexts.add(self)

    def wait(self, until: Callable[[], object] | None = None) -> None:
        """Waits, by default for all work. After a fault or Ctrl-C the device is usable again."""
        try:
            (until or self.device.synchronize)()
        except (KernelFault, KeyboardInterrupt):
            self.device.recover()
            raise

    def synchronize(self) -> None:
        count = len(self._garbage)  # what is dropped during the wait may be in use after it
        self.wait()
        for _ in range(count):
            try:
                release, _size = self._garbage.popleft()
            except IndexError:  # another thread is collecting too
                break
            release()

    def run(self, command: Command) -> None:
        """Runs a command after all earlier work, and waits for it."""
        self.stream.submit(command)
        self.synchronize()

    def copy(self, to: int, source: int, size: int) -> None:
        self.run(Copy.linear(to, source, size))

    def allocate(self, size: int, kind: MemoryKind = MemoryKind.DEVICE) -> Allocation:
        if self._garbage and sum(size for _, size in self._garbage.copy()) > _MOST_GARBAGE_BYTES:
            self.synchronize()
        try:
            return self.device.allocate(max(size, 1), kind)
        except OutOfMemoryError:
            self.synchronize()
            return self.device.allocate(max(size, 1), kind)

    def when_dropped(self, owner: object, release: Callable[[], None], size: int = 0) -> None:
        """Calls `release` once `owner` is gone and the work queued until then has run.

        A finaliser runs on any thread, perhaps one that a kernel waits for, so it must not wait.
        """
        # Even the smallest object holds a page, and a little of the process's table of mappings.
        garbage = (release, max(size, 1 << 16))
        weakref.finalize(owner, self._garbage.append, garbage).atexit = False


def _print(text: bytes, to_stderr: bool) -> None:
    file = sys.stderr if to_stderr else sys.stdout
    if file is not None:
        file.write(text.decode(errors="replace"))
        file.flush()


@atexit.register
def _stop_kernels() -> None:
    """Python is about to free memory that running kernels may use."""
    for context in list(_contexts):
        context.device.recover()
