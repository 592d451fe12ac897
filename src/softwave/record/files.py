"""Reads and writes run records.

The text goes through the standard `json`, and msgspec only converts and validates: its own parser
refuses the surrogate escapes that stand for the undecodable bytes of a path.
"""

import json
import re
from collections.abc import Iterable, Sized
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from softwave.errors import SetupError
from softwave.record.run import FORMAT, RunCosts, RunRecord

MAX_RECORD_BYTES = 2 << 30

T = TypeVar("T")
Document = dict[str, object]

compact_json = json.JSONEncoder(separators=(",", ":"), default=msgspec.to_builtins).encode


class StoredRun(NamedTuple):
    record: RunRecord
    document: Document  # as it was parsed, with the fields of later releases


def record_text(record: RunRecord, stored: Document | None = None) -> str:
    """Returns run.json. Given what the record was read from, it loses no field that it ignores."""
    if stored:
        return _laid_out(_with_unknown(msgspec.to_builtins(record), stored))
    return _laid_out(msgspec.structs.asdict(record))


def read_run(name: str) -> StoredRun:
    """Reads a run.json, or the one in the folder `name`."""
    path, document = _read_document(name)
    record = _converted(path, document, RunRecord)
    _check_references(path, record)
    return StoredRun(record.with_built_ins_marked(), document)


def read_costs(name: str) -> RunCosts:
    return _converted(*_read_document(name), RunCosts)


def damaged(path: object, reason: str) -> SetupError:
    return SetupError(f"{path} is not a run.json from `softwave profile`: {reason}")


def _laid_out(fields: Document) -> str:
    """Gives each entry of a list a line, so that line-based tools can work on the file."""

    def text(value: object) -> str:
        if value and isinstance(value, list) and isinstance(value[0], dict | msgspec.Struct):
            return "[\n" + ",\n".join(map(compact_json, value)) + "\n]"
        return compact_json(value)

    present = ((key, value) for key, value in fields.items() if value is not msgspec.UNSET)
    return "{\n" + ",\n".join(f"{text(key)}: {text(value)}" for key, value in present) + "\n}\n"


def _with_unknown(known: T, stored: object) -> T:
    """Adds to `known`, at any depth, the keys that only `stored` has."""
    if isinstance(known, dict) and isinstance(stored, dict):
        for key, value in stored.items():
            known[key] = _with_unknown(known[key], value) if key in known else value
    elif isinstance(known, list) and isinstance(stored, list):
        for pair in zip(known, stored, strict=False):
            _with_unknown(*pair)
    return known


def _read_document(name: str) -> tuple[Path, Document]:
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
        document = json.loads(data) if data else None
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise damaged(path, str(error)) from error
    if not isinstance(document, dict) or type(number := document.get("format")) is not int:
        raise damaged(path, "it has no format number")
    if number > FORMAT:
        raise SetupError(f"{path} has format {number}: upgrade softwave to read it")
    return path, document


def _converted(path: Path, document: Document, type: type[T]) -> T:
    try:
        return msgspec.convert(document, type)
    except ValueError as error:
        in_list = re.search(r" - at `\$\.(\w+)\[", str(error))
        lead = f"its {in_list[1]} are missing or wrong: " if in_list else ""
        raise damaged(path, f"{lead}{str(error)[:300]}") from error


def _check_references(path: Path, record: RunRecord) -> None:
    def check(name: str, entries: Sized, numbers: Iterable[int]) -> None:
        if (last := max(numbers, default=-1)) >= len(entries):
            raise damaged(path, f"a {name} is {last}, in a list of {len(entries)}")

    for with_gpu in (record.kernels, record.dispatches, record.transfers):
        check("gpu_id", record.gpus, (each.gpu_id for each in with_gpu))
    for with_kernel in (record.profiles, record.dispatches):
        check("kernel_id", record.kernels, (each.kernel_id for each in with_kernel))
    for with_profile in (record.advice, record.dispatches):
        check("profile_id", record.profiles, (each.profile_id for each in with_profile))
