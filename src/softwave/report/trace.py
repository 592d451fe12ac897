"""A trace in the Trace Event format, which ui.perfetto.dev and chrome://tracing open."""

from __future__ import annotations

import json
from collections.abc import Iterator

from softwave.record.files import compact_json
from softwave.record.run import (
    CallRecord,
    DispatchRecord,
    RangeRecord,
    RunRecord,
    StreamCommand,
    TransferRecord,
)
from softwave.report.labels import copy_text

Event = dict[str, object]
Track = dict[str, int]  # a `pid` and a `tid`

_FIRST_GPU_TRACK = 1 << 23  # beyond any process's ID
_SHOWN_COUNTERS = ("SQ_WAVES", "FETCH_SIZE", "WRITE_SIZE", "VALUUtilization", "lds_conflict_cycles")


def trace_text(record: RunRecord) -> str:
    events = ",\n".join(map(compact_json, _events(record)))
    times = f"GPU times are {record.time_model} estimates"
    about = json.dumps({"times": times, "notes": record.notes})
    return f'{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":[\n{events}\n]}}\n'


def _span(
    entry: CallRecord | RangeRecord | StreamCommand, name: str, category: str, track: Track
) -> Event:
    times = {"ts": entry.start_ns / 1000, "dur": (entry.end_ns - entry.start_ns) / 1000}
    return {"ph": "X", "name": name, "cat": category, **track, **times}


def _host_track(entry: CallRecord | RangeRecord) -> Track:
    return {"pid": entry.process, "tid": entry.thread}


def _name(what: str, track: Track, name: str) -> Event:
    return {"ph": "M", "name": f"{what}_name", **track, "args": {"name": name}}


def _events(record: RunRecord) -> Iterator[Event]:
    processes = {each.process for each in record.calls} | {each.process for each in record.ranges}
    for process in sorted(processes):
        yield _name("process", {"pid": process, "tid": process}, "Host")
    for number, entry in enumerate(record.ranges):
        span = _span(entry, entry.name, "roctx", _host_track(entry))
        if entry.kind == "push":
            yield span
            continue
        del span["dur"]
        if entry.kind == "mark":
            yield span | {"ph": "i", "s": "t"}
        else:  # these need not nest
            yield span | {"ph": "b", "id": number}
            yield span | {"ph": "e", "id": number, "ts": entry.end_ns / 1000}
    for call in record.calls:
        yield _span(call, call.name, "api", _host_track(call))
    yield from _gpu_events(record)


def _gpu_events(record: RunRecord) -> Iterator[Event]:
    calls = {call.id: call for call in record.calls}
    devices: dict[tuple[int, ...], int] = {}
    streams: dict[tuple[int, int], Track] = {}
    for number, entry in enumerate(record.commands, 1):
        key = entry.process, entry.gpu_id, entry.device
        is_new = key not in devices
        device = devices.setdefault(key, _FIRST_GPU_TRACK + len(devices))
        if is_new:
            title = f"GPU {entry.device}: {record.gpus[entry.gpu_id].product}"
            yield _name("process", {"pid": device, "tid": device}, f"{title} (estimated times)")
        if not (track := streams.get((device, entry.stream))):
            track = {"pid": device, "tid": 2 * _FIRST_GPU_TRACK + len(streams)}
            streams[device, entry.stream] = track
            yield _name("thread", track, f"Stream {entry.stream}")

        span = _command_span(entry, track)
        yield span
        if call := calls.get(entry.call_id or 0):
            flow = {"name": "submitted", "cat": "flow", "id": number}
            yield {"ph": "s", **flow, **_host_track(call), "ts": call.start_ns / 1000}
            yield {"ph": "f", "bp": "e", **flow, **track, "ts": span["ts"]}


def _command_span(command: DispatchRecord | TransferRecord, track: Track) -> Event:
    details: dict[str, object]
    if isinstance(command, DispatchRecord):
        span = _span(command, command.kernel, "kernel", track)
        details = {"grid": command.grid, "block": command.block, "bound": command.bound}
        details |= {name: command.counters[name] for name in _SHOWN_COUNTERS}
        if command.built_in:
            details["built_in"] = "softwave's own kernel: this is not the time of AMD's"
    else:
        name = "fill" if command.kind == "fill" else f"copy {copy_text(command)}"
        span, details = _span(command, name, command.kind, track), {"bytes": command.bytes}
    if command.operation:
        details["operation"] = command.operation
    return span | {"args": details}
