"""Finds the line of the first store that gave an element different values in two runs."""

from __future__ import annotations

import os
import subprocess
import sys
from itertools import zip_longest
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from softwave.observers.compare import store
from softwave.observers.compare.events import Question, Write

if TYPE_CHECKING:
    from softwave.report.compare.elements import Mismatch
    from softwave.report.compare.runs import View
    from softwave.report.compare.search import Difference

Line = tuple[str, int, str]  # the file, the number, and the text if it was compiled from a string
# A replay may take this long, and so many times as long as its dispatch did.
_PATIENT_SECONDS, _SLOWDOWN = 60, 20


class LineUnknown(Exception):
    """The text says why."""


def first_differing_store(difference: Difference) -> Line:
    view, found = difference.view, difference.mismatch
    assert view and found
    views = [each.views.get(view.route) if each else None for each in difference.dispatches]
    if difference.origin:  # the other run's dispatch is not this one's like
        views = [each if each is view else None for each in views]
    first, second = (
        _values_by_line(each, found.offset, found.type.bytes) if each else {} for each in views
    )
    for a, b in zip_longest(first, second):
        if a != b:
            return a if a and (not b or a not in second) else b
        if _differ(first[a], second[b], found):
            return a
    raise LineUnknown("no store of this dispatch changed it differently")


def _differ(a: bytes, b: bytes, found: Mismatch) -> bool:
    x, y = (found.type.values(np.frombuffer(each, np.uint8))[0].item() for each in (a, b))
    return a != b and not abs(x - y) <= (found.allowed or 0)


def _values_by_line(view: View, offset: int, size: int) -> dict[Line, bytes]:
    """Replays a dispatch. Returns what each line last left in an element, in that order."""
    event, folder = view.dispatch.event, view.dispatch.run.folder
    if not store.code_path(folder, event.code).exists():
        raise LineUnknown("compile with -g or -gline-tables-only")
    question = Question(os.fsencode(folder), event, view.address + offset, size)
    try:
        answer = subprocess.run(
            [sys.executable, "-P", "-m", "softwave.observers.compare.replay"],
            input=msgspec.json.encode(question),
            capture_output=True,
            timeout=_PATIENT_SECONDS + _SLOWDOWN * event.seconds,
            check=True,
        ).stdout
    except subprocess.SubprocessError as error:
        raise LineUnknown("the dispatch cannot be run again by itself") from error
    values: dict[Line, bytes] = {}
    for write in msgspec.json.decode(answer, type=list[Write]):
        line = os.fsdecode(write.file), write.line, write.text
        values.pop(line, None)
        values[line] = write.value
    return values
