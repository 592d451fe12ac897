"""A device's clock in modelled time, and the commands and waits that move it."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from softwave.analysis.outcomes import Shape
from softwave.observers.clock.dispatches import Launched
from softwave.observers.clock.schedule import QueueTime, TimedCommand, Times, schedule_in
from softwave.observers.profile.recorder import Recorder, dispatch_numbers, probes_of, side_of
from softwave.runtime.clock import Clock, Span, inside_softwave, program_clock, time_skipped
from softwave.runtime.packets import (
    BarrierPacket,
    CallPacket,
    CopyPacket,
    FillPacket,
    LaunchPacket,
    MarkPacket,
    Packet,
    StreamView,
)
from softwave.timing.timeline import CALL_NS, WAKE_NS
from softwave.timing.transfers import Side, TimedTransfer

if TYPE_CHECKING:
    from softwave.backends.interface import Marker
    from softwave.codeobject.code_object import Kernel
    from softwave.lift.probes import Instrumenter
    from softwave.runtime.observer import Around
    from softwave.runtime.packets import DeviceView
    from softwave.targets import Gpu

# What its probes depend on, beside the translator.
SOURCES = (*Recorder.sources, "observers.clock")


class _Thread(threading.local):
    steady = 0
    is_unnoticed = False


_thread = _Thread()
_points: WeakKeyDictionary[Marker, QueueTime] = WeakKeyDictionary()  # of every device


class _ClockRecorder(Recorder):
    """Adds the probes by which a kernel reads modelled clocks."""

    sources = SOURCES

    @staticmethod
    def _instrumenter(kernel: Kernel, gpu: Gpu) -> Instrumenter:
        from softwave.observers.clock.instrumenter import instrumenter_for

        return instrumenter_for(kernel, gpu)


class _Queue(QueueTime):
    def __init__(self, device: tuple[Gpu, int]) -> None:
        super().__init__(device)
        self.latest_reading = ctypes.c_double()  # of a clock, by one of its kernels


class ModelClock(Clock):
    """A device's steady host time passes to the threads that use it, and on to their others."""

    is_modelled = True

    def __init__(self, device: DeviceView) -> None:
        observation = device.settings.observation
        self._schedule = schedule_in(observation and observation.folder)
        self.recorder = _ClockRecorder(device)
        self._device = device.gpu, device.index
        self._queues: WeakKeyDictionary[StreamView, _Queue] = WeakKeyDictionary()
        self._launched: WeakKeyDictionary[LaunchPacket, Launched] = WeakKeyDictionary()
        self._program = program_clock()
        self._program.softwave_clock_set_call_cost(CALL_NS)

    def now(self) -> int:
        return int(self._program.softwave_clock_now())

    def _times(self) -> Times:
        steady = max(_thread.steady, self._schedule.host_times.get(self._device, 0))
        return Times(steady, self.now())

    def spend(self, nanoseconds: int | None = None) -> None:
        self._reach(self._times().steady + (nanoseconds or CALL_NS))

    def _reach(self, steady: int) -> None:
        _thread.steady = self._schedule.host_times[self._device] = steady

    def fill_caches(self, size: int) -> None:
        gpu, index = self._device
        fill = TimedTransfer(gpu, size, None, Side(index))
        self._schedule.add(TimedCommand(QueueTime(self._device), self._times(), fill))

    def _placed(self, point: QueueTime) -> QueueTime:
        if not point.is_known:
            self._schedule.settle()
        return point

    def span(self, marker: Marker, submitted: int) -> Span:
        point = self._placed(_points[marker])
        return max(point.last_start, submitted), max(point.end.shown, submitted)

    @inside_softwave
    def elapsed(self, earlier: Marker, later: Marker) -> int:
        return self._placed(_points[later]).end.steady - self._placed(_points[earlier]).end.steady

    @inside_softwave
    def has_reached(self, marker: Marker) -> bool:
        point = self._placed(_points[marker])
        return point.is_known and point.end.shown <= self.now() and marker.reached()

    @contextmanager
    def unnoticed(self) -> Iterator[None]:
        before, _thread.is_unnoticed = _thread.is_unnoticed, True
        try:
            yield
        finally:
            _thread.is_unnoticed = before

    def add_stream(self, stream: StreamView) -> None:
        self._queues[stream] = _Queue(self._device)

    def submit(self, packet: Packet) -> Around:
        with time_skipped():
            yield
            if command := self._command(packet):
                if command.work:
                    self.spend()
                self._schedule.add(command)

    def _command(self, packet: Packet) -> TimedCommand | None:
        """Describes a packet that has just been queued, unless the model leaves it out."""
        stream, gpu = packet.stream, self._device[0]
        queue, now = self._queues[stream], self._times()
        match packet:
            case LaunchPacket():
                may_spin = packet.prepare().may_spin
                return TimedCommand(
                    queue, now, self._launched[packet], stream.queue.mark(), may_spin
                )
            case CopyPacket() | FillPacket() if not _thread.is_unnoticed:
                source = None
                if isinstance(packet, CopyPacket):
                    source = side_of(stream.device, packet.source)
                to = side_of(stream.device, packet.to)
                return TimedCommand(
                    queue, now, TimedTransfer(gpu, packet.width * packet.rows, source, to)
                )
            case MarkPacket():
                _points[packet.marker] = point = QueueTime(self._device, now)
                return TimedCommand(queue, now, marks=point)
            case BarrierPacket():
                return TimedCommand(queue, now, awaits=_points[packet.marker])
            case CallPacket():
                return TimedCommand(queue, now, done=stream.queue.mark(), may_hang=True)
        return None

    def host_waits(self, target: Marker | StreamView) -> Around:
        with time_skipped():
            if isinstance(target, StreamView):
                point = QueueTime(self._device, now := self._times())
                self._schedule.add(TimedCommand(self._queues[target], now, marks=point))
            else:
                point = _points[target]
            yield
            if not _thread.is_unnoticed:
                self._waited_until(self._placed(point).end)

    def _waited_until(self, end: Times) -> None:
        now = self._times()
        self._reach(max(now.steady, end.steady))
        if end.shown > now.shown:
            self._program.softwave_clock_reach(end.shown + WAKE_NS)

    def watch(self, launch: LaunchPacket, sites: object) -> int:
        """Announces a dispatch to the model, and returns the address of its watcher."""
        dispatch, queue, probes = launch.dispatch, self._queues[launch.stream], probes_of(sites)
        if probes.reads_clock:  # it must know when it starts
            self._schedule.settle()
        request = self.recorder.request_for(launch, sites)
        (number, code), (gpu, index) = dispatch_numbers[launch], self._device
        digest, time = dispatch.kernel.code_object.digest, None
        if costs := self._schedule.dispatches.expect(number, code, gpu, digest, probes):
            ready = queue.end.or_later(self._times()).steady
            time = costs.start(request, dispatch.waves_per_group, ready, queue.latest_reading)
            request.time = ctypes.addressof(time)
        shape = Shape(dispatch.grid, dispatch.block, dispatch.lds_bytes, dispatch.scratch_bytes)
        self._launched[launch] = Launched(number, code, index, shape, time)
        return self.recorder.start(request)
