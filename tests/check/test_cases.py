"""Faulty programs are reported at their marked lines, and their clean twins are not."""

import re

import pytest

from tests.check.twins import HERE, line_with, marked, twin_tests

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
TestTwins = twin_tests(RUNS)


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
