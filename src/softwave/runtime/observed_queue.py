"""The queue of a stream whose device has observers: it shows them each packet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from softwave.errors import UnsupportedError
from softwave.runtime.failures import note_failure
from softwave.runtime.observers import Hook, Observers, enclose
from softwave.runtime.packets import (
    BarrierPacket,
    CallPacket,
    CallRole,
    CopyPacket,
    FillPacket,
    LaunchPacket,
    MarkPacket,
    Packet,
    StreamView,
)

if TYPE_CHECKING:
    from softwave.backends.interface import Dispatch, Marker, ProbeSet, Region
    from softwave.runtime.observer import Observer


class ObservedQueue:
    def __init__(self, view: StreamView, observers: Observers) -> None:
        self.view = view
        self._queue, self._observers = view.queue, observers

    def submit(self, packet: Packet, action: Callable[[], object]) -> None:
        enclose(self._observers.hooks("submit"), action, packet)

    def launch(self, dispatch: Dispatch) -> None:
        device, observers = self.view.device, self._observers
        observers.note_activity()
        probes = observers.probes(dispatch.kernel, device)
        prepare = partial(device.backend.prepare, dispatch, tuple(probes.values()))
        packet = LaunchPacket(self.view, dispatch, prepare)
        starts: list[Marker] = []

        def queue() -> None:
            packet.prepare()  # translation does not count as the dispatch's time
            if observers.hooks("completed"):
                starts.append(self._mark(observers.clock_hooks))
            self._launch(packet, probes)

        try:
            self.submit(packet, queue)
        except UnsupportedError as error:
            note_failure("the launch", error, is_launch=True)
            raise
        if starts:
            self._report_completion(packet, *starts)

    def _launch(self, packet: LaunchPacket, probes: dict[Observer, ProbeSet]) -> None:
        if not probes:
            return self._queue.launch(packet.dispatch)
        plan = packet.prepare()
        watchers = [
            each.watch(packet, sites) for each, sites in zip(probes, plan.sites, strict=True)
        ]
        self.view.device.backend.launch_watched(self._queue, packet.dispatch, plan, watchers)

    def _report_completion(self, packet: LaunchPacket, start: Marker) -> None:
        observers, clock = self._observers, self.view.device.clock
        end = self._mark(observers.clock_hooks)

        def report() -> None:
            observers.completed(packet, clock.elapsed(start, end))

        call = CallPacket(self.view, CallRole.RUNTIME)
        enclose(observers.clock_hooks, partial(self._queue.call, report), call)

    def copy(self, to: Region, source: Region, width: int, rows: int = 1) -> None:
        details = to, source, width, rows
        self._observers.note_activity()
        self.submit(CopyPacket(self.view, *details), partial(self._queue.copy, *details))

    def fill(self, to: Region, pattern: bytes, width: int, rows: int = 1) -> None:
        details = to, pattern, width, rows
        self._observers.note_activity()
        self.submit(FillPacket(self.view, *details), partial(self._queue.fill, *details))

    def mark(self) -> Marker:
        return self._mark(self._observers.hooks("submit"))

    def _mark(self, hooks: Sequence[Hook]) -> Marker:
        packet = MarkPacket(self.view)

        def queue() -> None:
            packet.marker = self._queue.mark()

        enclose(hooks, queue, packet)
        return packet.marker

    def wait(self, marker: Marker) -> None:
        self.submit(BarrierPacket(self.view, marker), partial(self._queue.wait, marker))

    def call(
        self, function: Callable[[], None], role: CallRole = CallRole.RUNTIME, address: int = 0
    ) -> None:
        self.submit(CallPacket(self.view, role, address), partial(self._queue.call, function))

    def idle(self) -> bool:
        return self._queue.idle()

    def synchronize(self) -> None:
        self._observers.wait(self.view.device, self.view, self._queue.synchronize)

    def close(self) -> None:
        self.view.closed = True
        self._queue.close()
