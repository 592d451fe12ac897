"""`profile` and `diff`."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from softwave.cli import outputs, recording
from softwave.errors import SetupError
from softwave.record.files import Document, damaged, read_costs, read_run, record_text
from softwave.record.run import RunRecord
from softwave.report import comparison
from softwave.report.summary import summary

# The record is first, since the others can be made from it.
_FILES = (
    *("run.json", "report.html", "trace.json", "results.csv", "results.stats.csv"),
    *("run_kernel_trace.csv", "run_kernel_stats.csv", "run_counter_collection.csv"),
    *("run_hip_api_trace.csv", "run_memory_copy_trace.csv", "run_marker_api_trace.csv"),
    "run_agent_info.csv",
)


def profile(arguments: Namespace) -> int:
    folder, stored = Path(arguments.output), arguments.stored
    if stored and arguments.target:
        raise SetupError("--from makes the reports of a stored run, so it takes no TARGET")
    outputs.require_folder(folder)
    outputs.require_writable([folder / name for name in _FILES])
    if not stored:
        with recording.recorded_run(arguments) as record:
            places = outputs.write_files(_files_of(record, folder))
        _summarise(summary(record), places[folder / "report.html"])
        return recording.exit_after(record, in_place=outputs.are_in_place(places))
    record, document = (
        (recording.kept_run(stored), None) if recording.holds_journals(stored) else read_run(stored)
    )
    try:  # all of them first, so that a damaged record replaces nothing
        text, files = summary(record), _files_of(record, folder, document)
        texts = {path: partial(str, make()) for path, make in files.items()}
    except recording.INCONSISTENT as error:
        raise damaged(stored, f"{error!r}") from error
    places = outputs.write_files(texts)
    _summarise(text, places[folder / "report.html"])
    return 0 if outputs.are_in_place(places) else outputs.INCOMPLETE


def _summarise(text: str, page: Path) -> None:
    print(f"softwave: {text}\n\nOpen {page} for the detail.", file=sys.stderr)


def _files_of(record: RunRecord, folder: Path, stored: Document | None = None) -> outputs.Files:
    from softwave.analysis.metrics import RECORDED
    from softwave.report import rocprof
    from softwave.report.page import page_text
    from softwave.report.trace import trace_text

    tables = rocprof.Tables(record)
    makers: dict[str, Callable[[], str]] = {
        "run.json": partial(record_text, record, stored),
        "report.html": partial(page_text, record),
        "trace.json": partial(trace_text, record),
        "results.csv": tables.v1_results,
        "results.stats.csv": lambda: rocprof.v1_stats(tables.durations("kernel", v1=True)),
        "run_kernel_trace.csv": tables.kernel_trace,
        "run_kernel_stats.csv": lambda: rocprof.stats(tables.durations("kernel")),
        "run_counter_collection.csv": partial(tables.counter_collection, RECORDED),
        "run_hip_api_trace.csv": tables.hip_api_trace,
        "run_memory_copy_trace.csv": tables.memory_copy_trace,
        "run_marker_api_trace.csv": tables.marker_api_trace,
        "run_agent_info.csv": tables.agent_info,
    }
    return {folder / name: makers[name] for name in _FILES}


def diff(arguments: Namespace) -> int:
    watched = arguments.counter or [comparison.TIME]
    threshold = 0.0 if arguments.counter and arguments.fail_above is None else arguments.fail_above
    records = read_costs(arguments.before), read_costs(arguments.after)
    result = comparison.compare(*records, watched, threshold)
    print(
        json.dumps(msgspec.to_builtins(result))
        if arguments.json
        else comparison.comparison_text(result, watched)
    )
    return 1 if result.regressions else 0
