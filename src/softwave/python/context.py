"""A runtime device with Python's manners: faults pass, memory is collected, output is `sys`'s."""

from __future__ import annotations

import os
import sys
import weakref
from collections import deque
from collections.abc import Callable

from softwave.errors import KernelFault, OutOfMemoryError, SetupError, StackOverflow
from softwave.python.loans import Loans
from softwave.python.mirrors import Mirrors
from softwave.runtime.cautions import warn_if_exit_is_held_up
from softwave.runtime.commands import Command, Copy
from softwave.runtime.device import Device
from softwave.runtime.exiting import at_exit, report_fault
from softwave.runtime.memory import Allocation, MemoryKind
from softwave.runtime.stream import Stream
from softwave.settings import MAX_THREADS, Settings, require_for_model_clock
from softwave.targets import find_gpu, reaches_host_memory

# Garbage beyond this is worth waiting for the queued kernels that may still use it.
_MOST_GARBAGE_BYTES = 128 << 20

_contexts: weakref.WeakSet[Context] = weakref.WeakSet()


class Context:
    """Settings that are not given come from the SOFTWAVE_* variables."""

    def __init__(
        self,
        gpu: str | None = None,
        backend: str | None = None,
        threads: int | None = None,
        check: bool = False,
    ) -> None:
        self.settings = settings = Settings.from_environment()
        if threads is None:
            threads = settings.threads
        elif not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
            raise SetupError(f"threads must be from 1 to {MAX_THREADS}, not {threads!r}")
        if not isinstance(gpu, str | None):
            raise SetupError(f"name the GPU, as in Device({settings.gpu!r}); {gpu!r} is no name")
        chip = find_gpu(gpu or settings.gpu)
        self.device = Device(
            chip,
            backend or settings.backend,
            threads,
            xnack=reaches_host_memory(chip),
            trace=_trace if settings.trace else None,
        )
        if check and settings.clock == "model":
            require_for_model_clock(self.device.backend_name, "check")
        if settings.observer or settings.clock == "model":
            from softwave.observers import observe

            observe(self.device, settings)
        if check and not settings.observer.startswith("check:"):
            from softwave.observers.check import attach

            attach(self.device)
        self.device.output = _print
        self._stream = self.device.null_stream
        self._forked = False
        self.mirrors = Mirrors()
        self._garbage: deque[tuple[Callable[[], None], int]] = deque()
        self.loans = Loans(self.device)
        self._finalizer = weakref.finalize(self, _close, self.device, self.loans)
        self._finalizer.atexit = False
        _contexts.add(self)

    @property
    def stream(self) -> Stream:
        self._refuse_if_forked()
        return self._stream

    def _refuse_if_forked(self) -> None:
        if self._forked:
            raise SetupError(
                "a Device's threads do not survive a fork: make a new Device in the child, "
                "or use multiprocessing's 'spawn' start method"
            )

    def stop(self) -> None:
        """Stops running kernels, drops queued ones and forgets a fault."""
        if not self._forked:
            self.device.recover()

    def wait(self, until: Callable[[], object] | None = None) -> None:
        """Waits, by default for all work. After a fault or Ctrl-C the device is usable again."""
        self._refuse_if_forked()
        try:
            self.mirrors.push()  # a running kernel may wait for it
            (until or self.device.synchronize)()
        except BaseException as error:  # whatever a signal handler raises, too
            if isinstance(error, KernelFault):
                error.was_returned = True
            self.stop()
            if isinstance(error, StackOverflow):
                error.add_note("From Python, raise Device.stack_bytes.")
            raise
        finally:
            self.mirrors.pull()

    def synchronize(self) -> None:
        count = len(self._garbage)  # what is dropped during the wait may be in use after it
        self.wait()
        for _ in range(count):
            try:
                release, _size = self._garbage.popleft()
            except IndexError:  # another thread is collecting too
                break
            release()

    def submit(self, command: Command, stream: Stream | None = None) -> None:
        """Queues a command that may use the host's arrays, by default after all earlier work."""
        self.mirrors.push()
        (stream or self.stream).submit(command)

    def run(self, command: Command) -> None:
        """Runs a command after all earlier work, and waits for it."""
        self.submit(command)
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


def _close(device: Device, loans: Loans) -> None:
    device.reset()
    loans.take_all_back()


def _print(text: bytes, to_stderr: bool) -> None:
    file = sys.stderr if to_stderr else sys.stdout
    if file is not None:
        file.write(text.decode(errors="replace"))
        file.flush()


def _trace(line: str) -> None:
    print(f"softwave: {line}", file=sys.stderr)


def _finish_kernels() -> None:
    """Python is about to free memory that running kernels may use."""
    failed = hasattr(sys, "last_value")  # then a kernel may wait for a flag that is never set
    for context in list(_contexts):
        try:
            if failed:
                context.stop()
            else:
                warn_if_exit_is_held_up(context.device)
                context.wait()
        except KeyboardInterrupt:
            context.stop()
        except KernelFault as fault:
            fault.was_returned = False
            report_fault(fault)


def _disown_contexts() -> None:
    for context in _contexts:
        context._forked = True
        context._finalizer.detach()
    _contexts.clear()


at_exit(_finish_kernels)
os.register_at_fork(after_in_child=_disown_contexts)
