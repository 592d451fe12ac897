"""Replays each process's journal on a modelled timeline, and collects what happened."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple, TypedDict, assert_never

from msgspec import UNSET, UnsetType

from softwave.analysis import events
from softwave.analysis.outcomes import Outcome, Predictor, ProfiledKernel, Shape
from softwave.analysis.profiles import Profile, Profiles
from softwave.analysis.results import NativeResults
from softwave.analysis.sources import Sources
from softwave.record.run import CallRecord, DispatchRecord, MappedItem, RangeRecord, TransferRecord
from softwave.targets import Gpu, find_gpu
from softwave.timing.timeline import CALL_NS, HostThreads, Timeline, Work
from softwave.timing.transfers import TimedTransfer

if TYPE_CHECKING:
    from softwave.analysis.journals import ProcessJournal

_RANGE_KINDS = {"roctxMarkA": "mark", "roctxRangePushA": "push", "roctxRangeStartA": "start"}


class Collected:
    """What the replays of a run's processes add to."""

    def __init__(self) -> None:
        self.gpus: dict[Gpu, int] = {}
        self.kernels: dict[Hashable, ProfiledKernel] = {}
        self.sources = Sources()
        self.profiles = Profiles()
        self.dispatches: list[DispatchRecord] = []
        self.transfers: list[TransferRecord] = []
        self.calls: list[CallRecord] = []
        self.ranges: list[RangeRecord] = []
        self.lost_dispatches = 0
        self.failures: set[str] = set()  # why journals could not be written


class _Stream(NamedTuple):
    gpu: Gpu
    gpu_id: int
    device: int
    number: int


class _Call(NamedTuple):
    name: str
    start: int


class _Placement(TypedDict):
    """The fields of a `StreamCommand`."""

    process: int
    gpu_id: int
    device: int
    stream: int
    operation: str | UnsetType
    thread: int
    call_id: int | None
    start_ns: int
    end_ns: int
    predicted_ns: int


class ProcessReplay:
    def __init__(self, run: Collected, journal: ProcessJournal, origin: int) -> None:
        """`origin` is the host's clock at the start of the run."""
        self._run, self._process, self._entries = run, journal.process, journal.entries
        self._timeline, self._host = Timeline(), HostThreads(origin)
        self._ends: dict[int, int] = defaultdict(int)  # of queues and markers
        self._predictor = Predictor(run.kernels)
        self._streams: dict[int, _Stream] = {}  # by queue
        launches = (
            each.event for each in self._entries if isinstance(each.event, events.LaunchEvent)
        )
        code_of = {launch.number: launch.code for launch in launches}
        self._results = NativeResults()
        self._results.read(journal.results, code_of)
        run.lost_dispatches += len(self._results.by_dispatch.keys() - code_of.keys())
        run.failures |= journal.failures
        self._last: dict[int, tuple[Outcome, Profile]] = {}  # by code
        self._started: dict[object, RangeRecord] = {}  # by roctx's ID
        # These three are by thread.
        self._open_calls: dict[int, CallRecord] = {}
        self._pushed: dict[int, list[RangeRecord]] = defaultdict(list)
        self._operations: dict[int, str] = {}  # for its next command

    def replay(self) -> None:
        host, last_ns = self._host, 0
        for (thread, start, end, event), call in _with_calls(self._entries):
            if not call:
                host.enter(thread, start)
            elif thread not in self._open_calls:
                self._open_call(thread, call)
            self._apply(thread, event)
            if not call:
                last_ns = max(last_ns, host.leave(thread, end))
            elif isinstance(event, events.CallEvent):
                closed = self._open_calls.pop(thread)
                closed.end_ns = host.leave(thread, end, CALL_NS)
                last_ns = max(last_ns, closed.end_ns)
        for stack in (*self._pushed.values(), self._started.values()):
            for unfinished in stack:
                unfinished.end_ns = last_ns

    def _open_call(self, thread: int, call: _Call) -> None:
        number, now = len(self._run.calls) + 1, self._host.enter(thread, call.start)
        self._open_calls[thread] = CallRecord(number, call.name, self._process, thread, now, now)
        self._run.calls.append(self._open_calls[thread])

    def _apply(self, thread: int, event: events.Event) -> None:
        ends = self._ends
        match event:
            case events.CallEvent():
                pass
            case events.LaunchEvent():
                self._launch(thread, event)
            case events.CopyEvent() | events.FillEvent():
                self._transfer(thread, event)
            case events.OperationName():
                self._operations[thread] = event.name
            case events.Mark():
                ends[event.marker] = max(ends[event.queue], self._host.now(thread))
            case events.QueueWait():
                ends[event.queue] = max(ends[event.queue], ends[event.marker])
            case events.HostWait():
                self._host.wait(thread, ends[event.number])
            case events.Roctx():
                self._annotate(thread, event)
            case events.NewQueue():
                gpu = find_gpu(event.gpu_selector)
                gpu_id = self._run.gpus.setdefault(gpu, len(self._run.gpus))
                self._streams[event.number] = _Stream(gpu, gpu_id, event.device, event.stream)
            case events.NewCode():
                self._run.sources.add(event.probes.listing, event.folder, event.source)
                gpu = find_gpu(event.gpu_selector)
                self._predictor.add_code(event.number, gpu, event.digest, event.probes)
            case _:
                assert_never(event)

    def _place(self, thread: int, queue: int, work: Work) -> _Placement:
        stream, ready = self._streams[queue], max(self._ends[queue], self._host.now(thread))
        start, end = self._timeline.place((stream.gpu_id, stream.device), ready, work)
        self._ends[queue] = end
        call = self._open_calls.get(thread)
        return _Placement(
            process=self._process,
            gpu_id=stream.gpu_id,
            device=stream.device,
            stream=stream.number,
            operation=self._operations.pop(thread, UNSET),
            thread=thread,
            call_id=call.id if call else None,
            start_ns=start,
            end_ns=end,
            predicted_ns=work.nanoseconds,
        )

    def _launch(self, thread: int, launch: events.LaunchEvent) -> None:
        if not (result := self._results.by_dispatch.get(launch.number)):
            self._run.lost_dispatches += 1
            return
        code, device = launch.code, self._streams[launch.queue].device
        kernel, reader = self._predictor.codes[code]
        shape = Shape(launch.grid, launch.block, launch.lds_bytes, launch.scratch_bytes)
        outcome, last = self._predictor.outcome(code, device, shape, result), self._last.get(code)
        if not last or last[0] is not outcome:
            last = self._last[code] = outcome, self._run.profiles.find(kernel, reader, outcome)
        profile, measurement = last[1], outcome.measurement
        profile.add(outcome)
        self._run.dispatches.append(
            DispatchRecord(
                kernel=kernel.resources.name,
                kernel_id=kernel.number,
                profile_id=profile.number,
                grid=shape.grid,
                block=shape.block,
                lds_bytes=shape.lds_bytes,
                scratch_bytes=shape.scratch_bytes,
                bound=outcome.prediction.bound,
                complete=measurement.complete,
                executed_all=measurement.executed_all,
                sampled=measurement.sampled,
                counted_workgroups=measurement.counted_workgroups,
                counters=outcome.counters,
                **self._place(thread, launch.queue, outcome.work),
            )
        )

    def _transfer(self, thread: int, event: events.CopyEvent | events.FillEvent) -> None:
        source, mapping = None, None
        if isinstance(event, events.CopyEvent):
            source, mapping = event.source, event.mapping
        gpu = self._streams[event.queue].gpu
        work = self._predictor.transfer(TimedTransfer(gpu, event.size, source, event.to))
        self._run.transfers.append(
            TransferRecord(
                kind="copy" if source else "fill",
                bytes=event.size,
                from_device=source.device if source else None,
                to_device=event.to.device,
                pageable=event.to.pageable or bool(source and source.pageable),
                map=MappedItem(*mapping) if mapping else UNSET,
                **self._place(thread, event.queue, work),
            )
        )

    def _annotate(self, thread: int, call: events.Roctx) -> None:
        now, stack = self._host.now(thread), self._pushed[thread]
        if kind := _RANGE_KINDS.get(call.function):
            entry = RangeRecord(kind, str(call.subject or ""), self._process, thread, now, now)
            self._run.ranges.append(entry)
            if kind == "push":
                stack.append(entry)
            elif kind == "start":
                self._started[call.result] = entry
        elif call.function == "roctxRangePop" and stack:
            stack.pop().end_ns = now
        elif call.function == "roctxRangeStop" and call.subject in self._started:
            self._started.pop(call.subject).end_ns = now


def _with_calls(
    entries: list[events.JournalEntry],
) -> list[tuple[events.JournalEntry, _Call | None]]:
    """Pairs each entry with the API call that it happened in, which the journal has after it."""
    calls: dict[int, _Call] = {}  # the next of each thread
    paired = []
    for entry in reversed(entries):
        if isinstance(entry.event, events.CallEvent):
            calls[entry.thread] = _Call(entry.event.name, entry.start)
        call = calls.get(entry.thread)
        paired.append((entry, call if call and call.start <= entry.start else None))
    return paired[::-1]
