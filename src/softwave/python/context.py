"""A device of the platform, as Python uses it: faults raise, and dropped memory is collected."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable

from softwave.errors import KernelFault, ObserverError, OutOfMemoryError, SetupError, StackOverflow
from softwave.observers import observers_for
from softwave.python.mirrors import Mirrors
from softwave.runtime.commands import Copy
from softwave.runtime.device import Device
from softwave.runtime.function import Launch
from softwave.runtime.garbage import Garbage
from softwave.runtime.memory import Allocation, MemoryKind
from softwave.runtime.platform import Platform, platform_for
from softwave.runtime.stream import Command, Stream, null_stream
from softwave.runtime.visibility import NO_DEVICE
from softwave.settings import Settings

# Garbage beyond this is worth waiting for the queued kernels that may still use it.
_MOST_GARBAGE_BYTES = 128 << 20


class _Shared:
    """What all the contexts of one device have in common."""

    def __init__(self, device: Device, garbage: Garbage) -> None:
        self.mirrors = Mirrors(device, garbage)
        self.contexts = weakref.WeakSet["Context"]()
        # Each wait for all work begins a period. Work from those before `confirmed` has run.
        self.period = self.confirmed = 0


_shared = weakref.WeakValueDictionary[Device, _Shared]()
_opening = threading.Lock()


class Context:
    """One `softwave.Device` object's use of a device, which others may share."""

    def __init__(self, platform: Platform, device: Device) -> None:
        self.platform = platform
        self.device = device
        self.garbage = platform.garbage[device]
        with _opening:
            self._shared = _shared.get(device) or _Shared(device, self.garbage)
            _shared[device] = self._shared
            self._shared.contexts.add(self)
        self.mirrors = self._shared.mirrors
        self._stream = null_stream(device)
        self._submitted_in = -1  # the period of its latest work
        self._dropped_by: str | None = None  # what another context has cleared, with that work
        device.output = _print
        platform.clients.add(self)

    @property
    def stream(self) -> Stream:
        """The null stream, for a caller that may go on to submit work."""
        self._refuse_if_forked()
        self._submitted_in = self._shared.period
        return self._stream

    def _refuse_if_forked(self) -> None:
        if self.platform.is_inherited:
            raise SetupError(
                "a Device's threads do not survive a fork: make a new Device in the child, "
                "or use multiprocessing's 'spawn' start method"
            )

    def stop(self) -> None:
        """Stops running kernels, drops queued ones and forgets a fault."""
        if not self.platform.is_inherited:
            self.device.recover()

    def wait(self, until: Callable[[], object] | None = None) -> None:
        """Waits, by default for all work. After a fault or Ctrl-C the device is usable again."""
        self._refuse_if_forked()
        shared = self._shared
        try:
            self.mirrors.push()  # a running kernel may wait for it
            if until:
                until()
            else:
                shared.period = period = shared.period + 1
                self.device.synchronize()
                shared.confirmed = period
        except ObserverError:
            raise  # nothing is wrong with the kernels
        except BaseException as error:  # whatever a signal handler raises, too
            if isinstance(error, KernelFault):
                error.was_returned = True
            self._tell_others(error)
            self.stop()
            if isinstance(error, StackOverflow):
                error.add_note("From Python, raise Device.stack_bytes.")
            raise
        finally:
            self.mirrors.pull()
        if self._dropped_by:
            cause, self._dropped_by = self._dropped_by, None
            raise KernelFault(
                f"queued work may have been dropped, as another user of this GPU met {cause}"
            )

    def _tell_others(self, error: BaseException) -> None:
        """Makes the next wait raise in every other context whose work may be about to be lost."""
        with _opening:
            contexts = list(self._shared.contexts)
        for each in contexts:
            if each._submitted_in >= self._shared.confirmed:
                each._dropped_by = f"{type(error).__name__}: {error}"
                each._submitted_in = -1
        self._dropped_by = None

    def synchronize(self) -> None:
        self.garbage.collect_after(self.wait)

    def submit(self, command: Command, stream: Stream | None = None) -> None:
        """Queues a command that may use the host's arrays, by default on the null stream."""
        self.mirrors.push()
        default = self.stream
        (stream or default).submit(command)
        if self.device.settings.serialises_kernels and isinstance(command, Launch):
            self.wait(until=(stream or default).wait_until_idle)

    def submit_last(self, command: Command) -> None:
        """Queues a command behind the earlier work of every stream."""
        if not all(each.blocking or each.null for each in self.device.streams.busy_streams()):
            self.wait()  # as the null stream does not
        self.submit(command)

    def run(self, command: Command) -> None:
        """Runs a command after all earlier work, and waits for it."""
        self.submit_last(command)
        self.synchronize()

    def copy(self, to: int, source: int, size: int) -> None:
        self.run(Copy.linear(to, source, size))

    def allocate(self, size: int, kind: MemoryKind = MemoryKind.DEVICE) -> Allocation:
        """Returns memory that neither hipFree nor hipDeviceReset can take from its Python owner."""
        if self.garbage.dropped and self.garbage.total_bytes > _MOST_GARBAGE_BYTES:
            self.synchronize()
        try:
            allocation = self.device.memory.allocate(max(size, 1), kind)
        except OutOfMemoryError:
            self.synchronize()
            allocation = self.device.memory.allocate(max(size, 1), kind)
        allocation.owner, allocation.survives_reset = self.garbage, True
        return allocation

    def free_bytes(self) -> int:
        return self.platform.free_bytes(self.device)

    def allocation_at(self, address: int) -> Allocation | None:
        """Returns the allocation at an address, if it is this device's or pinned."""
        found = self.platform.address_space.find(address)
        return (
            found if found and (found.on_host or found.device_index == self.device.index) else None
        )

    def prepare_exit(self) -> None:
        if hasattr(sys, "last_value"):  # the script failed, so a kernel's flag may never be set
            self.stop()
        else:
            self.mirrors.push()

    def kernels_finished(self, *, has_fault: bool) -> None:
        if has_fault:  # later exit handlers may still want to save their arrays
            self.stop()
        self.mirrors.pull()


def context_for(settings: Settings, index: int, *, shared: bool) -> Context:
    platform = platform_for(settings, observers_for, shared=shared)
    count = len(platform.devices)
    if not count:
        raise SetupError(NO_DEVICE)
    if not isinstance(index, int) or not 0 <= index < count:
        raise SetupError(
            f"there is no device {index!r}: the program sees {count}, "
            "as --devices (SOFTWAVE_DEVICES) decides"
        )
    return Context(platform, platform.devices[index])


def _print(text: bytes, to_stderr: bool) -> None:
    file = sys.stderr if to_stderr else sys.stdout
    if file is not None:
        file.write(text.decode(errors="replace"))
        file.flush()
