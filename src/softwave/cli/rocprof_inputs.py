"""The files that tell rocprof and rocprofv3 which counters to collect, and for which dispatches."""

import json
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from softwave.errors import SetupError
from softwave.text_files import read_text

_WORDS = re.compile(r"[^\s,]+")


class Job(NamedTuple):
    counters: Sequence[str] = ()
    include: re.Pattern[str] | None = None
    exclude: re.Pattern[str] | None = None
    calls: Sequence[range] = ()  # of each kernel, from 1
    indices: range = range(sys.maxsize)  # among all dispatches, from 0
    devices: Sequence[int] = ()

    def wants(self, index: int, kernel: str, call: int, device: int) -> bool:
        return (
            index in self.indices
            and (not self.include or bool(self.include.search(kernel)))
            and not (self.exclude and self.exclude.pattern and self.exclude.search(kernel))
            and (not self.calls or any(call in each for each in self.calls))
            and (not self.devices or device in self.devices)
        )

    def narrowed(self, other: "Job") -> "Job":
        return self._replace(
            include=other.include or self.include,
            exclude=other.exclude or self.exclude,
            calls=other.calls or self.calls,
        )


def numbers_in(words: object) -> list[range]:
    """Reads `[1, 2, [5-8]]` and its like."""
    text = " ".join(map(str, words)) if isinstance(words, list) else str(words or "")
    if not re.fullmatch(r"[\d\s,\[\]-]*", text) or re.search(r"\d{19}", text):
        raise SetupError(f"{text!r} is no range of iterations: write it like [1, 2, [5-8]]")
    pairs = re.findall(r"(\d+)(?:\s*-\s*(\d+))?", text)
    return [range(int(first), int(last or first) + 1) for first, last in pairs]


def read_jobs(path: str) -> list[Job]:
    """Returns a job for each group of counters."""
    text = read_text(path)
    if path.lower().endswith((".xml", ".yml", ".yaml")):
        raise SetupError(f"{path}: only text and JSON are read; write a line `pmc: COUNTER...`")
    try:
        if path.lower().endswith(".json"):
            return [_json_job(job) for job in json.loads(text)["jobs"]] or [Job()]
        return _text_jobs(text)
    except (
        SetupError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
        OverflowError,
        re.error,
    ) as error:
        raise SetupError(f"{path} cannot be understood: {error}") from error


def _json_job(job: dict[str, Any]) -> Job:
    patterns = ("kernel_include_regex", "kernel_exclude_regex")
    if unknown := job.keys() - {"pmc", "kernel_iteration_range", *patterns}:
        raise ValueError(f"give {min(unknown)} on the command line instead")
    include, exclude = (re.compile(job.get(key, "")) for key in patterns)
    calls = numbers_in(job.get("kernel_iteration_range"))
    return Job(_WORDS.findall(" ".join(job.get("pmc", []))), include, exclude, calls)


def _text_jobs(text: str) -> list[Job]:
    groups, filters = [], Job()
    for line in filter(None, (each.partition("#")[0].strip() for each in text.splitlines())):
        key, _, value = (part.strip() for part in line.partition(":"))
        words = _WORDS.findall(value)
        if key == "pmc":
            groups.append(words)
        elif key == "kernel":
            filters = filters._replace(include=re.compile("|".join(map(re.escape, words))))
        elif key == "gpu":
            filters = filters._replace(devices=list(map(int, words)))
        elif key == "range" and value:
            first, colon, end = (part.strip() for part in value.partition(":"))
            stop = int(end) if end else sys.maxsize if colon else int(first) + 1
            filters = filters._replace(indices=range(int(first or 0), stop))
        elif key != "range":
            raise ValueError(f"{line[:60]!r} does not start with pmc:, range:, kernel: or gpu:")
    return [filters._replace(counters=group) for group in groups or [[]]]
