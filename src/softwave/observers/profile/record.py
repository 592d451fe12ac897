"""Makes the run record from the journals of a run's processes. docs/profiling.md describes it."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from softwave.codeobject.source_texts import SourceText
from softwave.observers.profile import built_in
from softwave.observers.profile.advice import advise
from softwave.observers.profile.journal import EVENTS, RESULTS
from softwave.observers.profile.logs import read_log
from softwave.observers.profile.predictions import Predictor, Results, work_of
from softwave.observers.profile.profiles import Kernel, Outcome, Profile, Shape, describe_gpu
from softwave.observers.profile.sources import lines_near, read_lines
from softwave.runtime.mapping import Mapping
from softwave.targets import Gpu, find_gpu
from softwave.timing.timeline import CALL_NS, HostThreads, Timeline, Work
from softwave.timing.transfers import Side, Transfer

FORMAT = 1

Event = list[Any]
Entry = dict[str, Any]


class _Run:
    def __init__(self) -> None:
        self.gpus: dict[Gpu, int] = {}
        self.kernels: dict[tuple[object, ...], Kernel] = {}
        self.folders: dict[int, str] = {}  # where each kernel's process was, for relative paths
        self._texts: dict[SourceText, str] = {}  # compiled from strings, and what we call them
        self.profiles: list[Profile] = []
        self.dispatches: list[Entry] = []
        self.transfers: list[Entry] = []
        self.calls: list[Entry] = []
        self.ranges: list[Entry] = []
        self.lost = 0
        self.failures: set[str] = set()  # why journals could not be written

    def read(self, path: Path) -> bytes:
        data, failure = read_log(path)
        if failure:
            self.failures.add(failure)
        return data

    def add_text(self, source: SourceText, instructions: list[Entry]) -> None:
        """Several may have had one name, so the instructions get one that tells them apart."""
        if source not in self._texts:
            earlier = sum(other.name == source.name for other in self._texts)
            self._texts[source] = f"{source.name} ({earlier + 1})" if earlier else source.name
        for row in instructions:
            if "line" in row and source.stands_for(row["file"]):
                row["file"] = self._texts[source]

    def sources(self) -> dict[str, dict[str, str]]:
        wanted: dict[str, tuple[str, set[int]]] = {}
        for kernel in self.kernels.values():
            for row in kernel.description["instructions"]:
                if "line" in row:
                    place = self.folders[kernel.number], set[int]()
                    wanted.setdefault(row["file"], place)[1].add(row["line"])
        texts = {name: each.text.encode(errors="replace") for each, name in self._texts.items()}
        return {
            file: lines_near(texts[file], lines)
            if file in texts
            else read_lines(os.path.join(folder, file), lines) or read_lines(file, lines)
            for file, (folder, lines) in wanted.items()
        }

    def notes(self) -> Iterator[str]:
        if self.failures:
            yield (
                "This profile is incomplete: the program could not write all of its journal "
                f"({'; '.join(sorted(self.failures))}). Set TMPDIR to a disk with room, check "
                "`ulimit -f`, and run it again."
            )
        sampled = [each for each in self.dispatches if each["sampled"]]
        wholly = sum(e["counted_workgroups"] < e["counters"]["workgroups"] for e in sampled)
        for count, what in ((wholly, "All counters"), (len(sampled) - wholly, "The cache figures")):
            if count:
                share = f"{count:,} of {len(self.dispatches):,} dispatches"
                remedy = "--exact or SOFTWAVE_EXACT=1 counts more"
                yield f"{what} of {share} are sampled and scaled up; {remedy}."
        if skipped := sum(not each["executed_all"] for each in self.dispatches):
            yield (
                f"Only representative workgroups of {skipped:,} dispatches were executed, so the "
                "program's results are incomplete, and so is the data that later kernels saw."
            )
        if stopped := sum(not each["complete"] for each in self.dispatches):
            yield f"Dispatches that were stopped, and whose counters are partial: {stopped:,}."
        if calling := sum(bool(each["counters"]["host_calls"]) for each in self.dispatches):
            yield (
                "Dispatches that wait for the host, in printf, assert or malloc, and so take "
                f"longer on a card than is modelled: {calling:,}."
            )
        if self.lost and not self.failures:
            yield f"Dispatches that are left out, as the program ended first: {self.lost:,}."
        listings = (kernel.description["instructions"] for kernel in self.kernels.values())
        if not all(any("line" in row for row in listing) for listing in listings):
            yield "Some kernels have no source lines: compile with -gline-tables-only or -g."


class _Process:
    def __init__(self, run: _Run, path: Path, origin: int) -> None:
        self._run = run
        self._id = int(path.stem.partition("-")[2])
        self._timeline, self._host = Timeline(), HostThreads(origin)
        self._ends: dict[int, int] = defaultdict(int)  # of queues and markers
        self._events: list[Event] = json.loads(b"[" + b",".join(run.read(path).splitlines()) + b"]")
        self._predictor = Predictor(run.kernels)
        self._queues: dict[int, tuple[Gpu, Entry]] = {}
        code_of = {event[5]: event[6] for event in self._events if event[0] == "launch"}
        self._results = Results()
        self._results.read(run.read(path.with_suffix(RESULTS)), code_of)
        run.lost += len(self._results.by_dispatch.keys() - code_of.keys())
        self._last: dict[int, tuple[Outcome, Profile]] = {}  # by code
        self._open_calls: dict[int, Entry] = {}  # by thread
        self._pushed: dict[int, list[Entry]] = defaultdict(list)
        self._started: dict[int, Entry] = {}
        self._operations: dict[int, Entry] = {}  # by thread, for its next command

    def replay(self) -> None:
        host, end = self._host, 0
        for (kind, thread, start, clock, *details), call in _with_calls(self._events):
            if not call:
                host.enter(thread, start)
            elif thread not in self._open_calls:
                self._open_call(call)
            if kind != "call":
                getattr(self, f"_on_{kind}")(thread, *details)
            if not call:
                end = max(end, host.leave(thread, clock))
            elif kind == "call":
                entry = self._open_calls.pop(thread)
                entry["end_ns"] = host.leave(thread, clock, CALL_NS)
                end = max(end, entry["end_ns"])
        for stack in (*self._pushed.values(), self._started.values()):
            for unfinished in stack:
                unfinished["end_ns"] = end

    def _open_call(self, call: Event) -> None:
        _, thread, start, _, name = call
        number = len(self._run.calls) + 1
        entry = {"id": number, "name": name, "process": self._id, "thread": thread}
        entry["start_ns"] = self._host.enter(thread, start)
        self._open_calls[thread] = entry
        self._run.calls.append(entry)

    def _command(self, thread: int, queue: int, work: Work) -> Entry:
        place, ready = self._queues[queue][1], max(self._ends[queue], self._host.now(thread))
        start, end = self._timeline.place((place["gpu_id"], place["device"]), ready, work)
        self._ends[queue] = end
        return {
            **place,
            **self._operations.pop(thread, {}),
            "thread": thread,
            "call_id": self._open_calls.get(thread, {}).get("id"),
            "start_ns": start,
            "end_ns": end,
            "predicted_ns": work.nanoseconds,
        }

    def _on_queue(self, thread: int, number: int, selector: str, device: int, stream: int) -> None:
        gpu = find_gpu(selector)
        gpu_id = self._run.gpus.setdefault(gpu, len(self._run.gpus))
        place = {"process": self._id, "gpu_id": gpu_id, "device": device, "stream": stream}
        self._queues[number] = gpu, place

    def _on_code(
        self,
        thread: int,
        number: int,
        selector: str,
        digest: str,
        folder: str,
        probes: Entry,
        source: list[str] | None,
    ) -> None:
        if source:
            self._run.add_text(SourceText(*source), probes["kernel"]["instructions"])
        kernel = self._predictor.add_code(number, find_gpu(selector), digest, probes)
        self._run.folders.setdefault(kernel.number, folder)

    def _on_launch(self, thread: int, queue: int, number: int, code: int, *sizes: Any) -> None:
        if not (result := self._results.by_dispatch.get(number)):
            self._run.lost += 1
            return
        kernel, reader = self._predictor.codes[code]
        shape = Shape(tuple(sizes[0]), tuple(sizes[1]), *sizes[2:])
        outcome = self._predictor.outcome(code, self._queues[queue][1]["device"], shape, result)
        last = self._last.get(code)
        if not last or last[0] is not outcome:
            profile = kernel.profile_for(reader, outcome, self._run.profiles)
            last = self._last[code] = outcome, profile
        profile = last[1]
        profile.add(outcome)
        self._run.dispatches.append(
            {
                "kernel": kernel.description["name"],
                "kernel_id": kernel.number,
                "profile_id": profile.number,
                **shape.describe(),
                **self._command(thread, queue, work_of(outcome)),
                "bound": outcome.prediction.bound,
                "complete": outcome.measurement.complete,
                "executed_all": outcome.measurement.executed_all,
                "sampled": outcome.measurement.sampled,
                "counted_workgroups": outcome.measurement.counted_workgroups,
                "counters": outcome.counters,
            }
        )

    def _on_copy(self, thread: int, queue: int, size: int, mapping: Any, *sides: list[Any]) -> None:
        source, to = (Side(*side) for side in sides)
        work = self._predictor.transfer(Transfer(self._queues[queue][0], size, source, to))
        entry = {"kind": "copy", "bytes": size, "from_device": source.device}
        entry |= {"to_device": to.device, "pageable": source.pageable or to.pageable}
        entry |= {"map": Mapping(*mapping)._asdict()} if mapping else {}
        self._run.transfers.append(entry | self._command(thread, queue, work))

    def _on_fill(self, thread: int, queue: int, size: int, side: list[Any]) -> None:
        to = Side(*side)
        work = self._predictor.transfer(Transfer(self._queues[queue][0], size, None, to))
        entry = {"kind": "fill", "bytes": size, "from_device": None, "to_device": to.device}
        entry["pageable"] = to.pageable
        self._run.transfers.append(entry | self._command(thread, queue, work))

    def _on_operation(self, thread: int, name: str) -> None:
        self._operations[thread] = {"operation": name}

    def _on_mark(self, thread: int, queue: int, marker: int) -> None:
        self._ends[marker] = max(self._ends[queue], self._host.now(thread))

    def _on_wait(self, thread: int, queue: int, marker: int) -> None:
        self._ends[queue] = max(self._ends[queue], self._ends[marker])

    def _on_await(self, thread: int, queue_or_marker: int) -> None:
        self._host.wait(thread, self._ends[queue_or_marker])

    def _on_roctx(self, thread: int, function: str, subject: Any, result: int) -> None:
        now, stack = self._host.now(thread), self._pushed[thread]
        kinds = {"roctxMarkA": "mark", "roctxRangePushA": "push", "roctxRangeStartA": "start"}
        if kind := kinds.get(function):
            entry = {"kind": kind, "name": subject or "", "process": self._id, "thread": thread}
            entry |= {"start_ns": now, "end_ns": now}
            self._run.ranges.append(entry)
            if kind == "push":
                stack.append(entry)
            elif kind == "start":
                self._started[result] = entry
        elif function == "roctxRangePop" and stack:
            stack.pop()["end_ns"] = now
        elif function == "roctxRangeStop" and subject in self._started:
            self._started.pop(subject)["end_ns"] = now


def _with_calls(events: list[Event]) -> list[tuple[Event, Event | None]]:
    """Pairs each event with the API call that it happened in, which the journal has after it."""
    calls: dict[int, Event] = {}
    paired = []
    for event in reversed(events):
        if event[0] == "call":
            calls[event[1]] = event
        call = calls.get(event[1])
        paired.append((event, call if call and call[2] <= event[2] else None))
    return paired[::-1]


def make_record(folder: Path, command: Sequence[str], status: int) -> Entry:
    run, journals = _Run(), sorted(folder.glob(f"*{EVENTS}"))
    for path in journals:
        _Process(run, path, origin=int(journals[0].stem.partition("-")[0])).replay()
    record = {
        "format": FORMAT,
        "command": list(command),
        "exit_status": status,
        "complete": not run.failures,
        "time_model": "simulation",
        "notes": list(run.notes()),
        "advice": advise(run.profiles),
        "gpus": [describe_gpu(gpu) for gpu in run.gpus],
        "kernels": [
            {"gpu_id": run.gpus[kernel.gpu], **kernel.description}
            for kernel in run.kernels.values()
        ],
        "profiles": [profile.describe() for profile in run.profiles],
        "dispatches": run.dispatches,
        "transfers": run.transfers,
        "calls": run.calls,
        "ranges": run.ranges,
        "sources": run.sources(),
    }
    built_in.mark(record)
    return record
