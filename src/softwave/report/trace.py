"""A trace in the Trace Event format, which ui.perfetto.dev and chrome://tracing open."""

from __future__ import annotations

import json
from collections.abc import Iterator

from softwave.report.records import Entry, Record, copy_text, end_of

_FIRST_GPU_TRACK = 1 << 23  # beyond any process's ID
_SHOWN_COUNTERS = ("SQ_WAVES", "FETCH_SIZE", "WRITE_SIZE", "VALUUtilization", "lds_conflict_cycles")


def trace_text(record: Record) -> str:
    events = ",\n".join(map(json.JSONEncoder(separators=(",", ":")).encode, _events(record)))
    times = f"GPU times are {record['time_model']} estimates"
    about = json.dumps({"times": times, "notes": record["notes"]})
    return f'{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":[\n{events}\n]}}\n'


def _span(entry: Entry, name: str, category: str, track: Entry) -> Entry:
    times = {"ts": entry["start_ns"] / 1000, "dur": (end_of(entry) - entry["start_ns"]) / 1000}
    return {"ph": "X", "name": name, "cat": category, **track, **times}


def _host_track(entry: Entry) -> Entry:
    return {"pid": entry["process"], "tid": entry["thread"]}


def _name(what: str, track: Entry, name: str) -> Entry:
    return {"ph": "M", "name": f"{what}_name", **track, "args": {"name": name}}


def _events(record: Record) -> Iterator[Entry]:
    for process in sorted({each["process"] for each in record["calls"] + record["ranges"]}):
        yield _name("process", {"pid": process, "tid": process}, "Host")
    for number, entry in enumerate(record["ranges"]):
        span = _span(entry, entry["name"], "roctx", _host_track(entry))
        if entry["kind"] == "push":
            yield span
            continue
        del span["dur"]
        if entry["kind"] == "mark":
            yield span | {"ph": "i", "s": "t"}
        else:  # these need not nest
            yield span | {"ph": "b", "id": number}
            yield span | {"ph": "e", "id": number, "ts": end_of(entry) / 1000}
    for call in record["calls"]:
        yield _span(call, call["name"], "api", _host_track(call))
    yield from _gpu_events(record)


def _gpu_events(record: Record) -> Iterator[Entry]:
    calls = {call["id"]: call for call in record["calls"]}
    devices: dict[tuple[int, ...], int] = {}
    streams: dict[tuple[int, int], Entry] = {}
    for number, entry in enumerate(record["dispatches"] + record["transfers"], 1):
        key = entry["process"], entry["gpu_id"], entry["device"]
        is_new = key not in devices
        device = devices.setdefault(key, _FIRST_GPU_TRACK + len(devices))
        if is_new:
            title = f"GPU {entry['device']}: {record['gpus'][entry['gpu_id']]['product']}"
            yield _name("process", {"pid": device, "tid": device}, f"{title} (estimated times)")
        if not (track := streams.get((device, entry["stream"]))):
            track = {"pid": device, "tid": 2 * _FIRST_GPU_TRACK + len(streams)}
            streams[device, entry["stream"]] = track
            yield _name("thread", track, f"Stream {entry['stream']}")

        if "kernel" in entry:
            span = _span(entry, entry["kernel"], "kernel", track)
            span["args"] = {key: entry[key] for key in ("grid", "block", "bound")}
            span["args"] |= {name: entry["counters"][name] for name in _SHOWN_COUNTERS}
            if entry["built_in"]:
                span["args"]["built_in"] = "softwave's own kernel: this is not the time of AMD's"
        else:
            name = "fill" if entry["kind"] == "fill" else f"copy {copy_text(entry)}"
            span = _span(entry, name, entry["kind"], track) | {"args": {"bytes": entry["bytes"]}}
        if "operation" in entry:
            span["args"]["operation"] = entry["operation"]
        yield span
        if call := calls.get(entry["call_id"]):
            flow = {"name": "submitted", "cat": "flow", "id": number}
            yield {"ph": "s", **flow, **_host_track(call), "ts": call["start_ns"] / 1000}
            yield {"ph": "f", "bp": "e", **flow, **track, "ts": span["ts"]}
