"""Reads and writes run records."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from softwave.errors import SetupError
from softwave.observers.profile import built_in
from softwave.report.text import short_name

Record = dict[str, Any]
Entry = dict[str, Any]

NEWEST_FORMAT = 1
MAX_RECORD_BYTES = 2 << 30
# What code that trusts a record's shape raises on a damaged one.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


def record_text(record: Record) -> str:
    """An entry to a line, so that line-based tools can work on it."""
    compact = json.JSONEncoder(separators=(",", ":")).encode

    def field(value: object) -> str:
        if value and isinstance(value, list) and isinstance(value[0], dict):
            return "[\n" + ",\n".join(map(compact, value)) + "\n]"
        return compact(value)

    return "{\n" + ",\n".join(f'"{key}": {field(value)}' for key, value in record.items()) + "\n}\n"


def read_record(name: str) -> Record:
    """`name` is a run.json, or the folder that holds one."""
    path = Path(name, "run.json") if Path(name).is_dir() else Path(name)
    try:
        with path.open("rb") as file:
            size, data = path.stat().st_size, bytearray()
            # In pieces, as a pipe has no size and a read sets aside all that it asks for.
            while max(size, len(data)) <= MAX_RECORD_BYTES and (piece := file.read(1 << 20)):
                data += piece
                if b"{" not in data[:64]:
                    raise damaged(path, "it is not a JSON object")
        if max(size, len(data)) > MAX_RECORD_BYTES:
            raise SetupError(f"{path} is larger than {MAX_RECORD_BYTES >> 30} GiB")
        record = json.loads(data) if data else None
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise damaged(path, str(error)) from error
    if not isinstance(record, dict) or type(record.get("format")) is not int:
        raise damaged(path, "it has no format number")
    if record["format"] > NEWEST_FORMAT:
        raise SetupError(f"{path} has format {record['format']}: upgrade softwave to read it")
    dispatches = record.get("dispatches")
    if not isinstance(dispatches, list) or not all(map(_is_dispatch, dispatches)):
        raise damaged(path, "its dispatches are missing or wrong")
    try:
        built_in.mark(record)  # as an older record is not
    except MALFORMED as error:
        raise damaged(path, "its kernels or notes are wrong") from error
    return record


def damaged(path: object, reason: str) -> SetupError:
    return SetupError(f"{path} is not a run.json from `softwave profile`: {reason}")


def _is_dispatch(entry: Any) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("counters"), dict):
        return False
    numbers: list[Any] = [entry.get("predicted_ns"), *entry["counters"].values()]
    return isinstance(entry.get("kernel"), str) and all(
        type(each) in (int, float) and abs(each) < 1e30 and math.isfinite(each) for each in numbers
    )


def grouped(entries: list[Entry], key: str) -> dict[Any, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry[key]].append(entry)
    return groups


def kernel_label(record: Record, kernel_id: int, width: int = 44) -> str:
    """Its short name, whether it is built in, and its GPU if the run had several."""
    kernel, gpus = record["kernels"][kernel_id], record["gpus"]
    name = labelled(short_name(kernel["name"], width), kernel)
    return f"{name} on {gpus[kernel['gpu_id']]['target']}" if len(gpus) > 1 else name


def labelled(name: str, *entries: Entry) -> str:
    """For a time that comes from these kernels or dispatches."""
    return f"{name} {built_in.LABEL}" if any(each.get("built_in") for each in entries) else name


def end_of(entry: Entry) -> int:
    return int(entry["end_ns"] if "end_ns" in entry else entry["start_ns"] + entry["predicted_ns"])


def copy_text(copy: Entry) -> str:
    """Its direction, and the OpenMP list item that it moves."""
    mapped = " of {item} ({file}:{line})".format_map(copy["map"]) if "map" in copy else ""
    return direction_of(copy) + mapped


def direction_of(transfer: Entry) -> str:
    sides = (
        "host" if transfer[side] is None else "device" for side in ("from_device", "to_device")
    )
    return " to ".join(sides)
