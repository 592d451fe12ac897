"""The profiler's hooks. They tell the journal of each command, wait and library call."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from softwave.analysis import events
from softwave.observers.profile.journal import host_clock, journal_in
from softwave.observers.profile.recorder import Recorder, dispatch_numbers, side_of
from softwave.runtime.mapping import current_mapping
from softwave.runtime.observer import ApiCall, Around, Observer
from softwave.runtime.operations import current_operation
from softwave.runtime.packets import (
    BarrierPacket,
    CopyPacket,
    FillPacket,
    LaunchPacket,
    MarkPacket,
    Packet,
)

if TYPE_CHECKING:
    from softwave.backends.interface import Marker, ProbeSet
    from softwave.codeobject.code_object import Kernel
    from softwave.runtime.packets import DeviceView, StreamView

_LONGEST_MESSAGE = 1024


class Profiler(Observer):
    """The observer of `softwave profile`."""

    name, title = "profile", "`softwave profile`"
    needs_cpu_backend = is_built_in = True

    def __init__(self) -> None:
        self._recorders: WeakKeyDictionary[DeviceView, Recorder] = WeakKeyDictionary()
        # Queues and markers take their numbers from one series, so a wait can name either.
        self._numbers: WeakKeyDictionary[StreamView | Marker, int] = WeakKeyDictionary()

    def attached(self, device: DeviceView) -> None:
        self._journal = journal_in(
            device.settings.observation and device.settings.observation.folder
        )
        if device.settings.clock != "model":  # whose own recorder writes to the same journal
            self._recorders[device] = Recorder(device)

    def probes(self, kernel: Kernel, device: DeviceView) -> ProbeSet | None:
        return recorder.probes if (recorder := self._recorders.get(device)) else None

    def watch(self, launch: LaunchPacket, sites: object) -> int:
        return self._recorders[launch.stream.device].watch(launch, sites)

    def opened(self, stream: StreamView) -> None:
        number = self._numbers[stream] = next(self._journal.numbers)
        device = stream.device
        self._journal.write(
            events.NewQueue(number, device.gpu.selector, device.index, stream.number)
        )

    def submit(self, packet: Packet) -> Around:
        journal, queue = self._journal, self._numbers[packet.stream]
        if isinstance(packet, LaunchPacket | CopyPacket | FillPacket):
            if current_operation.name:
                journal.write(events.OperationName(current_operation.name))
            start = host_clock()
            yield
            journal.write(_command(queue, packet), start)
        elif isinstance(packet, MarkPacket):
            yield
            number = self._numbers[packet.marker] = next(journal.numbers)
            journal.write(events.Mark(queue, number))
        elif isinstance(packet, BarrierPacket) and packet.marker in self._numbers:
            journal.write(events.QueueWait(queue, self._numbers[packet.marker]))

    def wait(self, device: DeviceView, target: Marker | StreamView) -> Around:
        start = host_clock()
        try:
            yield
        finally:
            if number := self._numbers.get(target):
                self._journal.write(events.HostWait(number), start)

    def api_call(self, call: ApiCall) -> Around:
        if call.name.startswith("roctx"):
            yield
            self._journal.write(events.Roctx(call.name, _subject(call), call.result))
            return
        start = host_clock()
        try:
            yield
        finally:
            self._journal.write(events.CallEvent(call.name), start)


def _command(queue: int, packet: LaunchPacket | CopyPacket | FillPacket) -> events.Event:
    if isinstance(packet, LaunchPacket):
        dispatch = packet.dispatch
        number, code = dispatch_numbers[packet]
        shape = dispatch.grid, dispatch.block, dispatch.lds_bytes, dispatch.scratch_bytes
        return events.LaunchEvent(queue, number, code, *shape)
    device, size = packet.stream.device, packet.width * packet.rows
    to = side_of(device, packet.to)
    if isinstance(packet, FillPacket):
        return events.FillEvent(queue, size, to)
    return events.CopyEvent(queue, size, current_mapping.get(), side_of(device, packet.source), to)


def _subject(call: ApiCall) -> str | int | None:
    """Returns a roctx call's message, or its range's ID."""
    subject = next(iter(call.arguments), None)
    if isinstance(subject, bytes):
        return subject[:_LONGEST_MESSAGE].decode(errors="replace")
    return subject if isinstance(subject, int) else None
