"""Loads the kernels that the same command launched in its last run, before it launches them again.

Loading a kernel from the cache takes milliseconds, where ROCm and CUDA take a fraction of one, and
most programs time their first launch with the rest. So that work moves to a device's first
allocation, which is slow on a card too. Nothing runs, and a wrong guess costs only its time.
"""

from __future__ import annotations

import atexit
import marshal
from contextlib import suppress
from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from softwave.abi import registrations
from softwave.api.hip.fat_binaries import registered_function
from softwave.cache import Note, cache_key
from softwave.errors import SoftwaveError
from softwave.runtime.stream import null_stream

if TYPE_CHECKING:
    from softwave.api.hip.thread import Thread
    from softwave.backends.interface import Dim3
    from softwave.runtime.device import Device
    from softwave.runtime.function import Launch

_MOST_LAUNCHES, _MOST_SECONDS = 64, 0.5
_AREAS = ("launches", "events", "errors", "devices")  # of the calls that go round a launch


class _FirstLaunch(NamedTuple):
    name: str
    distance: int  # of its stub from its fat binary, which tells kernels of one name apart
    block: Dim3
    dynamic_lds: int
    groups: Dim3
    arguments: bytes  # a translation may depend on how their pointers are aligned


class _History:
    """The first launches on one device, in the last run and in this one."""

    def __init__(self, command: bytes, device: Device) -> None:
        place = device.gpu.selector, device.backend_name, str(device.index)
        self._note = Note("first-launches", cache_key(command, *place))
        data = self._note.read()
        self.earlier = [_FirstLaunch(*each) for each in marshal.loads(data)] if data else []
        self.present: dict[tuple[int, Dim3, int], _FirstLaunch | None] = {}
        atexit.register(self._save)

    def _save(self) -> None:
        launches = [tuple(each) for each in list(self.present.values()) if each]
        if [each[:4] for each in launches] != [each[:4] for each in self.earlier]:
            self._note.write(marshal.dumps(launches))


_histories: dict[Device, _History | None] = {}


def preload_kernels(thread: Thread) -> None:
    """Does so for the current device, the first time, unless something watches the program."""
    device = thread.device
    if device in _histories:
        return
    _histories[device] = None
    if not thread.process.allows_replays():
        return
    with suppress(OSError, SoftwaveError), open("/proc/self/cmdline", "rb") as command:
        history = _histories[device] = _History(command.read(), device)
        if history.earlier:
            _load(thread, device, history.earlier)  # an error is for the launch itself to report


def _load(thread: Thread, device: Device, launches: list[_FirstLaunch]) -> None:
    deadline = monotonic() + _MOST_SECONDS
    for area in _AREAS:
        import_module(f"softwave.api.hip.{area}")
    null_stream(device)
    for name, distance, block, dynamic_lds, groups, arguments in launches:
        stub = registrations.find_stub(name, distance) if monotonic() < deadline else 0
        function = registered_function(thread, device, stub)
        if function and function.argument_bytes == len(arguments):
            device.prepare(function.launch(groups, block, arguments, dynamic_lds).dispatch)


def note_launch(stub: int, launch: Launch) -> None:
    function, dispatch = launch
    history, key = _histories.get(function.device), (stub, dispatch.block, dispatch.lds_bytes)
    if not history or key in history.present or len(history.present) >= _MOST_LAUNCHES:
        return
    kernel, distance = function.kernel, registrations.stub_distance(stub)
    history.present[key] = None
    # The constructors of device variables may print, so they must not run any earlier.
    if distance and not kernel.code_object.init_kernels:
        x, y, z = dispatch.workgroups
        lds_bytes = dispatch.lds_bytes - kernel.descriptor.lds_bytes
        arguments = dispatch.arguments[: function.argument_bytes]
        history.present[key] = _FirstLaunch(
            kernel.name, distance, dispatch.block, lds_bytes, (x, y, z), arguments
        )
