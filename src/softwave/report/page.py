"""report.html: one file, which draws itself from the record that it holds."""

from __future__ import annotations

import json
from pathlib import Path

from softwave.report.records import Entry, Record, copy_text, end_of, kernel_label

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("elements", "code", "charts", "access", "time", "timeline", "report")
_MOST_CALLS = 200_000  # on the timeline, so that a browser can open the page
_COPIED = ("command", "exit_status", "time_model", "notes", "advice", "gpus", "profiles", "sources")


def page_text(record: Record) -> str:
    data = {name: record[name] for name in _COPIED}
    data["complete"] = record.get("complete", True)
    data["kernels"] = [
        {**kernel, "short_name": kernel_label(record, number, 80)}
        for number, kernel in enumerate(record["kernels"])
    ]
    if len(record["calls"]) > _MOST_CALLS:
        note = f"The timeline shows the first {_MOST_CALLS:,} API calls; trace.json has them all."
        data["notes"] = [*record["notes"], note]
    data["tracks"] = _tracks(record)
    # With no `<` in it, no text of the user's can end the script or open a comment.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    scripts = "\n".join((_ASSETS / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    page = (_ASSETS / "report.html").read_text("utf-8")
    page = page.replace("/*STYLE*/", (_ASSETS / "report.css").read_text("utf-8"))
    return page.replace("/*SCRIPT*/", scripts).replace("/*DATA*/", text, 1)


def _tracks(record: Record) -> list[Entry]:
    """Each span is its start, its end, its kind, and a name or the number of a profile."""
    tracks: dict[tuple[int, int, str], list[list[object]]] = {}

    def add(entry: Entry, order: int, title: str, kind: str, subject: object) -> None:
        spans = tracks.setdefault((entry["process"], order, title), [])
        spans.append([entry["start_ns"], end_of(entry), kind, subject])

    threads: dict[int, int] = {}
    for order, kind in enumerate(("ranges", "calls")):
        for entry in record[kind][: _MOST_CALLS if kind == "calls" else None]:
            thread = threads.setdefault(entry["thread"], len(threads) + 1)
            title = f"Thread {thread}: {'API calls' if kind == 'calls' else 'roctx'}"
            add(entry, order, title, kind[:-1], entry["name"])
    for entry in record["dispatches"] + record["transfers"]:
        title = f"GPU {entry['device']}, stream {entry['stream']}"
        if "kernel" in entry:
            add(entry, 2, title, "kernel", entry["profile_id"])
        else:
            what = "Fill" if entry["kind"] == "fill" else f"Copy {copy_text(entry)}"
            add(entry, 2, title, "copy", f"{what}, {entry['bytes']:,} bytes")
    several = len({process for process, _, _ in tracks}) > 1
    return [
        {"title": f"{process}: " * several + title, "spans": sorted(spans, key=lambda s: s[:1])}
        for (process, _, title), spans in sorted(tracks.items())
    ]
