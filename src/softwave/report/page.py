"""report.html: one file, which draws itself from the record that it holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from softwave.record.files import compact_json
from softwave.record.run import CallRecord, DispatchRecord, RangeRecord, RunRecord
from softwave.report.labels import copy_text, grouped, kernel_label

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("elements", "code", "charts", "access", "time", "timeline", "report")
_MOST_CALLS = 200_000  # on the timeline, so that a browser can open the page


class _Track(NamedTuple):
    process: int
    order: int  # among the tracks of its process
    title: str


class _Bar(NamedTuple):
    """One span on the timeline."""

    start_ns: int
    end_ns: int
    kind: str
    subject: str | int  # a name, or the number of a profile


def page_text(record: RunRecord) -> str:
    notes = record.notes
    if len(record.calls) > _MOST_CALLS:
        note = f"The timeline shows the first {_MOST_CALLS:,} API calls; trace.json has them all."
        notes = [*notes, note]
    data = {
        "command": record.command,
        "exit_status": record.exit_status,
        "time_model": record.time_model,
        "notes": notes,
        "advice": record.advice,
        "gpus": record.gpus,
        "profiles": record.profiles,
        "sources": record.sources,
        "complete": record.complete is not False,
        "kernels": [
            {**msgspec.to_builtins(kernel), "short_name": kernel_label(record, number, 80)}
            for number, kernel in enumerate(record.kernels)
        ],
        "tracks": _tracks(record),
    }
    # With no `<` in it, no text of the user's can end the script or open a comment.
    text = compact_json(data).replace("<", "\\u003c")
    scripts = "\n".join((_ASSETS / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    page = (_ASSETS / "report.html").read_text("utf-8")
    page = page.replace("/*STYLE*/", (_ASSETS / "report.css").read_text("utf-8"))
    return page.replace("/*SCRIPT*/", scripts).replace("/*DATA*/", text, 1)


def _tracks(record: RunRecord) -> list[dict[str, object]]:
    tracks = grouped(_bars(record), lambda pair: pair[0])
    several = len({track.process for track in tracks}) > 1
    return [
        {
            "title": f"{track.process}: {track.title}" if several else track.title,
            "spans": sorted((bar for _, bar in tracks[track]), key=lambda bar: bar.start_ns),
        }
        for track in sorted(tracks)
    ]


def _bars(record: RunRecord) -> Iterator[tuple[_Track, _Bar]]:
    threads: dict[int, int] = {}
    on_host: tuple[tuple[str, str, Sequence[RangeRecord | CallRecord]], ...] = (
        ("range", "roctx", record.ranges),
        ("call", "API calls", record.calls[:_MOST_CALLS]),
    )
    for order, (kind, title, entries) in enumerate(on_host):
        for entry in entries:
            thread = threads.setdefault(entry.thread, len(threads) + 1)
            track = _Track(entry.process, order, f"Thread {thread}: {title}")
            yield track, _Bar(entry.start_ns, entry.end_ns, kind, entry.name)
    for each in record.commands:
        track = _Track(each.process, len(on_host), f"GPU {each.device}, stream {each.stream}")
        if isinstance(each, DispatchRecord):
            yield track, _Bar(each.start_ns, each.end_ns, "kernel", each.profile_id)
        else:
            what = "Fill" if each.kind == "fill" else f"Copy {copy_text(each)}"
            yield track, _Bar(each.start_ns, each.end_ns, "copy", f"{what}, {each.bytes:,} bytes")
