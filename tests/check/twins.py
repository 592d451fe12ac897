"""Tests for a source of faulty programs and their clean twins, as cases.h describes them."""

import functools
import re
from collections import defaultdict
from pathlib import Path

import pytest

HERE = Path(__file__).parent
MARK = re.compile(r"// (?:(\w+) )?BUG (\w+) ?([\w-]*)$")
FAMILIES = {"gfx1151": "RDNA3", "gfx942": "CDNA"}
SLOW_TO_SEE = ("lock_within_wave", "too_many_for_barrier")  # the watchdog needs several rounds


@functools.cache
def marked(source, target):
    """For each case, its kind and its lines."""
    kinds, lines = {}, defaultdict(set)
    for number, text in enumerate((HERE / source).read_text().splitlines(), 1):
        mark = MARK.search(text)
        if mark and mark[1] in (None, FAMILIES.get(target)):
            kinds.setdefault(mark[2], mark[3])
            lines[mark[2]].add(number)
    skipped = () if target == "gfx1151" else SLOW_TO_SEE
    return {name: (kind, lines[name]) for name, kind in kinds.items() if name not in skipped}


def lines_of(finding):
    return {site["line"] for site in finding["sites"]}


def line_with(source, text):
    lines = (HERE / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def twin_tests(runs):
    """A class of tests for each (source, target). Bind it to a name that starts with Test."""

    class Twins:
        @pytest.mark.parametrize(
            ("source", "target", "name"), [(*run, name) for run in runs for name in marked(*run)]
        )
        def test_a_fault_is_reported_at_its_lines(self, check, source, target, name):
            result, findings = check(source, target, "faulty", *marked(source, target))
            kind, lines = marked(source, target)[name]
            assert result.returncode == (
                66 if any(f["severity"] == "error" for f in findings) else 0
            )
            matching = [
                each for each in findings if each["kind"] == kind and lines <= lines_of(each)
            ]
            assert matching, [each["message"] for each in findings if lines & lines_of(each)]
            assert Path(matching[0]["sites"][0]["file"]).name == source

        @pytest.mark.parametrize(("source", "target"), runs)
        def test_nothing_else_is_reported(self, check, source, target):
            cases = marked(source, target)
            _, findings = check(source, target, "faulty", *cases)
            expected = {line for _, lines in cases.values() for line in lines}
            assert [each for each in findings if not lines_of(each) & expected] == []

        @pytest.mark.parametrize(("source", "target"), runs)
        def test_the_clean_twins_have_no_finding(self, check, source, target):
            result, findings = check(source, target, "clean", *marked(source, target))
            assert not findings, result.stderr
            assert (result.returncode, result.stderr.splitlines()[-1]) == (
                0,
                "softwave check: 0 errors, 0 warnings",
            )

    return Twins
