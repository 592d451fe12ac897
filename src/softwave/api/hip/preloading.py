"""Loads the kernels that a program launched in earlier runs, before it launches them again.

Loading a kernel from the cache takes milliseconds, where ROCm and CUDA take a fraction of one, and
most programs time their first launch with the rest. So that work moves to a device's first
allocation, which is slow on a card too. The replays are made then as well, so that even the first
launch stays in C. A wrong guess costs only its time, as loading is left alone where it would show:

- Device variables' constructors and destructors run with it, and may print.
- It binds the `__managed__` variables that have been registered so far, and an allocation in a
  static initialiser or before a `dlopen` comes too early for that.
- A rebuilt program may have gained either, so the code must be the same to the bit.
"""

from __future__ import annotations

import atexit
import gc
import marshal
import os
from collections import Counter
from contextlib import suppress
from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from softwave.abi import registrations
from softwave.abi.replays import Key, Kind
from softwave.api.hip.fat_binaries import registered_function
from softwave.api.hip.handles import events
from softwave.api.hip.replays import remember_event, remember_launch, remember_stream, remember_wait
from softwave.cache import Note, cache_key, source_version
from softwave.errors import SoftwaveError
from softwave.runtime import exiting
from softwave.runtime.stream import null_stream

if TYPE_CHECKING:
    from softwave.api.hip.thread import Thread
    from softwave.backends.interface import Dim3
    from softwave.codeobject.code_object import Kernel
    from softwave.runtime.device import Device
    from softwave.runtime.function import Launch

_MOST_LAUNCHES, _MOST_SECONDS = 64, 0.5
_MOST_PER_SHAPE = 4  # as a translation may depend on how the arguments are aligned
_MOST_EVENTS = 16
_AREAS = ("launches", "events", "errors", "devices")  # of the calls that go round a launch


class _FirstLaunch(NamedTuple):
    name: str
    distance: int  # of its stub from its fat binary, which tells kernels of one name apart
    digest: str  # of its code object
    block: Dim3
    dynamic_lds: int
    groups: Dim3
    arguments: bytes


class _History:
    """A program's first launches on one device, in earlier runs and in this one.

    If they use most of its kernels, they serve any command line. Otherwise, as with one case of a
    test suite, they serve only the same.
    """

    def __init__(self, device: Device) -> None:
        with open("/proc/self/cmdline", "rb") as file:
            self._command = cache_key(file.read())
        program = os.readlink(b"/proc/self/exe")
        place = device.gpu.selector, device.backend_name, str(device.index)
        self._note = Note(
            "first-launches", cache_key(source_version("api.hip.preloading"), program, *place)
        )
        data = self._note.read()
        command, launches = marshal.loads(data) if data else (None, [])
        is_alike = command in (None, self._command)
        self.earlier = [_FirstLaunch(*each) for each in launches if is_alike]
        self._launches: list[_FirstLaunch] = []
        self._kernels: set[Kernel] = set()
        self._shapes: Counter[tuple[str, Dim3, int]] = Counter()
        self._has_news = False
        atexit.register(self._save)

    def keep(self, launch: _FirstLaunch, kernel: Kernel) -> None:
        self._launches.append(launch)
        self._kernels.add(kernel)
        self._shapes[launch.name, launch.block, launch.dynamic_lds] += 1

    def add(self, stub: int, launch: Launch, has_new_replay: bool) -> None:
        function, dispatch = launch
        kernel, block = function.kernel, dispatch.block
        lds_bytes = dispatch.lds_bytes - kernel.descriptor.lds_bytes
        most = _MOST_PER_SHAPE if has_new_replay else 1
        if self._shapes[kernel.name, block, lds_bytes] >= most:
            return
        code = kernel.code_object
        if len(self._launches) >= _MOST_LAUNCHES or code.init_kernels or code.fini_kernels:
            return
        if distance := registrations.stub_distance(stub):
            x, y, z = dispatch.workgroups
            values = block, lds_bytes, (x, y, z), dispatch.arguments[: function.argument_bytes]
            self.keep(_FirstLaunch(kernel.name, distance, code.digest, *values), kernel)
            self._has_news = True

    def _save(self) -> None:
        if registrations.managed_variables():
            self._note.write(b"")
        elif self._has_news:
            offered = sum(len(each.kernels) for each in {k.code_object for k in self._kernels})
            command = None if 2 * len(self._kernels) >= offered else self._command
            self._note.write(marshal.dumps((command, list(map(tuple, self._launches)))))


_histories: dict[Device, _History | None] = {}


def preload_kernels(thread: Thread) -> None:
    """Does so for the current device, the first time, unless something watches the program."""
    device = thread.device
    if device in _histories:
        return
    _histories[device] = None
    if thread.process.allows_replays():
        with suppress(OSError, SoftwaveError):  # an error is for the launch itself to report
            history = _histories[device] = _History(device)
            if history.earlier and device.streams.idle():  # a busy card would load nothing
                _preload(thread, history)


def _preload(thread: Thread, history: _History) -> None:
    device, deadline = thread.device, monotonic() + _MOST_SECONDS
    stream = null_stream(device)
    thread.enrol()
    for earlier in history.earlier:
        name, distance, digest, block, dynamic_lds, groups, arguments = earlier
        stub = registrations.find_stub(name, distance) if monotonic() < deadline else 0
        function = registered_function(thread, device, stub, digest)
        if function and function.kernel.code_object.digest == digest:
            launch = function.launch(groups, block, arguments, dynamic_lds)
            device.prepare(launch.dispatch)
            history.keep(earlier, function.kernel)
            if not function.needs_host:  # whose services begin with a real launch
                words = thread.version, stub, *block, dynamic_lds
                remember_launch(Key(Kind.STUB_LAUNCH, device.index, words), stream, launch, None)
    stream.permit_replays()
    remember_stream(thread, Key(Kind.STREAM, device.index), stream)
    remember_wait(Key(Kind.DEVICE_WAIT, device.index), [thread.context], lambda _: True)
    remember_wait(Key(Kind.EVENT_WAIT), thread.process.contexts)
    for event in events.objects()[:_MOST_EVENTS]:
        if event.device is device:  # or it would open that one's back end
            remember_event(thread, event)
    for area in _AREAS:
        import_module(f"softwave.api.hip.{area}")
    if exiting.is_embedded:
        gc.freeze()  # or a collection of all that has been imported may fall into a timed call


def note_launch(stub: int, launch: Launch, *, has_new_replay: bool) -> None:
    """Hears of a launch that Python has served."""
    if history := _histories.get(launch.function.device):
        history.add(stub, launch, has_new_replay)
