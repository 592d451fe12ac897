"""A device of the platform, as Python uses it: faults raise, and dropped memory is collected."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable

from softwave.errors import KernelFault, ObserverError, SetupError, StackOverflow
from softwave.observers import observers_for
from softwave.python.mirrors import Mirrors
from softwave.runtime.commands import Copy
from softwave.runtime.device import Device
from softwave.runtime.memory import Allocation, MemoryKind
from softwave.runtime.platform import Platform, platform_for
from softwave.runtime.stream import Command, Stream, null_stream
from softwave.settings import Settings

# Garbage beyond this is worth waiting for the queued kernels that may still use it.
_MOST_GARBAGE_BYTES = 128 << 20

_contexts = weakref.WeakValueDictionary[Device, "Context"]()
_opening = threading.Lock()


class Context:
    """What the Python API, PyTorch and Triton share of one device. Made by `context_for`."""

    def __init__(self, platform: Platform, device: Device) -> None:
        self.platform = platform
        self.device = device
        self.garbage = platform.garbage[device]
        self.mirrors = Mirrors(device, self.garbage)
        self._stream = null_stream(device)
        device.output = _print
        platform.clients.add(self)

    @property
    def stream(self) -> Stream:
        """The null stream."""
        self._refuse_if_forked()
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
        try:
            self.mirrors.push()  # a running kernel may wait for it
            (until or self.device.synchronize)()
        except ObserverError:
            raise  # nothing is wrong with the kernels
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
        self.garbage.collect_after(self.wait)

    def submit(self, command: Command, stream: Stream | None = None) -> None:
        """Queues a command that may use the host's arrays, by default on the null stream."""
        self.mirrors.push()
        (stream or self.stream).submit(command)

    def run(self, command: Command) -> None:
        """Queues a command on the null stream, and waits for all work."""
        self.submit(command)
        self.synchronize()

    def copy(self, to: int, source: int, size: int) -> None:
        self.run(Copy.linear(to, source, size))

    def allocate(self, size: int, kind: MemoryKind = MemoryKind.DEVICE) -> Allocation:
        """Returns memory that neither hipFree nor hipDeviceReset can take from its Python owner."""
        if self.garbage.dropped and self.garbage.total_bytes > _MOST_GARBAGE_BYTES:
            self.synchronize()
        allocation = self.platform.allocate(self.device, max(size, 1), kind)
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


def context_for(settings: Settings, index: int) -> Context:
    platform = platform_for(settings, observers_for)
    count = len(platform.devices)
    if not count:
        raise SetupError("the *_VISIBLE_DEVICES variables hide every device")
    if not isinstance(index, int) or not 0 <= index < count:
        raise SetupError(
            f"there is no device {index!r}: the program sees {count}, "
            "as --devices (SOFTWAVE_DEVICES) decides"
        )
    device = platform.devices[index]
    with _opening:
        return _contexts.get(device) or _contexts.setdefault(device, Context(platform, device))


def _print(text: bytes, to_stderr: bool) -> None:
    file = sys.stderr if to_stderr else sys.stdout
    if file is not None:
        file.write(text.decode(errors="replace"))
        file.flush()
