"""Faulty programs are reported at their marked lines, and their clean twins are not."""

import functools
import json
import re
from collections import defaultdict
from pathlib import Path

import pytest

HERE = Path(__file__).parent
MARK = re.compile(r"// (?:(\w+) )?BUG (\w+) ?([\w-]*)$")
FAMILIES = {"gfx1151": "RDNA3", "gfx942": "CDNA"}
# Every source on the default GPU. The others differ in waves, waits, fences and scratch.
RUNS = [
    ("bounds.hip", "gfx1151"),
    ("races.hip", "gfx1151"),
    ("values.hip", "gfx1151"),
    ("bounds.hip", "gfx1030"),
    ("races.hip", "gfx942"),
    ("values.hip", "gfx942"),
    ("values.hip", "gfx1201"),
]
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


@pytest.fixture(scope="module")
def check(softwave_cli, tmp_path_factory):
    @functools.cache
    def run(source, target, *words, cflags=""):
        report = tmp_path_factory.mktemp("check") / "findings.json"
        options = ["--gpu", target, f"--cflags={cflags}", "--json", report]
        result = softwave_cli("check", *options, source, *words, cwd=HERE, check=False)
        assert report.exists() and "inside softwave" not in result.stderr, result.stderr
        return result, json.loads(report.read_text())["findings"]

    return run


def lines_of(finding):
    return {site["line"] for site in finding["sites"]}


@pytest.mark.parametrize(
    ("source", "target", "name"), [(*run, name) for run in RUNS for name in marked(*run)]
)
def test_a_fault_is_reported_at_its_lines(check, source, target, name):
    result, findings = check(source, target, "faulty", *marked(source, target))
    kind, lines = marked(source, target)[name]
    assert result.returncode == 66
    matching = [each for each in findings if each["kind"] == kind and lines <= lines_of(each)]
    assert matching, [each["message"] for each in findings if lines & lines_of(each)]
    assert Path(matching[0]["sites"][0]["file"]).name == source


@pytest.mark.parametrize(("source", "target"), RUNS)
def test_nothing_else_is_reported(check, source, target):
    cases = marked(source, target)
    _, findings = check(source, target, "faulty", *cases)
    expected = {line for _, lines in cases.values() for line in lines}
    assert [each for each in findings if not lines_of(each) & expected] == []


@pytest.mark.parametrize(("source", "target"), RUNS)
def test_the_clean_twins_have_no_finding(check, source, target):
    result, findings = check(source, target, "clean", *marked(source, target))
    assert not findings, result.stderr
    assert (result.returncode, result.stderr.splitlines()[-1]) == (
        0,
        "softwave check: 0 errors, 0 warnings",
    )


@pytest.mark.parametrize(
    ("target", "cflags"),
    # A user's own printing from LLVM must not disturb the notes.
    [("gfx1151", ""), ("gfx90a", ""), ("gfx1151", "-mllvm=-print-after=none")],
)
def test_correct_code_has_no_finding(check, target, cflags):
    names = re.findall(r"^CASE\((\w+)\)", (HERE / "correct.hip").read_text(), re.MULTILINE)
    result, findings = check("correct.hip", target, "clean", *names, cflags=cflags)
    assert (findings, result.returncode) == ([], 0), result.stderr
    assert result.stdout == "1\n"


def line_with(source, text):
    lines = (HERE / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_a_finding_names_the_thread_the_caller_and_the_allocation(check):
    _, findings = check("bounds.hip", "gfx1151", "faulty", *marked("bounds.hip", "gfx1151"))
    [finding] = [each for each in findings if "inlined_atomic" in (each["kernel"] or "")]
    [site], memory = finding["sites"], finding["allocation"]
    assert site["source"].startswith("atomicAdd(&bins[bin], 1);")
    assert [call["line"] for call in site["callers"]] == [line_with("bounds.hip", "CALLS")]
    assert (site["workgroup"], site["thread"]) == ([0, 0, 0], [63, 0, 0])
    assert (site["wave"], site["lane"]) == (1, 31)
    assert (memory["size"], memory["sites"][0]["line"]) == (256, line_with("cases.h", "ALLOCATES"))


def test_a_deadlock_says_who_waits_for_what(check):
    _, findings = check("races.hip", "gfx1151", "faulty", *marked("races.hip", "gfx1151"))
    [finding] = [each for each in findings if "never_set" in (each["kernel"] or "")]
    assert finding["sites"][0]["description"].startswith("4 waves wait for byte 0 of an allocation")
