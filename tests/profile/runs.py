"""What the profiler's tests read of a run."""

import csv
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

HERE = Path(__file__).absolute().parent
EXAMPLES = HERE.parents[1] / "examples" / "performance"
TARGETS = ("gfx1151", "gfx1100", "gfx1030", "gfx1201", "gfx90a", "gfx942")


def name_of(entry):
    return entry["kernel"].removeprefix("void ").partition("(")[0]


def line_of(source, text):
    (number,) = (n for n, line in enumerate(source.read_text().splitlines(), 1) if text in line)
    return number


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


class Run(NamedTuple):
    folder: Path
    record: dict
    process: CompletedProcess

    def dispatches(self, kernel):
        return [each for each in self.record["dispatches"] if name_of(each) == kernel]

    def counters(self, kernel):
        (dispatch,) = self.dispatches(kernel)
        return dispatch["counters"]

    def profile(self, kernel):
        return self.record["profiles"][self.dispatches(kernel)[0]["profile_id"]]

    def advice(self, kernel):
        assert self.dispatches(kernel)
        return [each["kind"] for each in self.record["advice"] if name_of(each) == kernel]
