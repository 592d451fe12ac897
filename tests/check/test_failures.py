"""A run in which a kernel was not checked to its end never passes, and a long one never fails."""

import json
import re
import shlex
from pathlib import Path

import pytest

from softwave.toolchain import compile_program

SOURCE = Path(__file__).with_name("failures.hip")


@pytest.fixture(scope="module")
def program(gpu):
    return compile_program(SOURCE, gpu, ["-w"])


@pytest.fixture
def check(softwave_cli, tmp_path):
    def run(*words):
        report = tmp_path / "findings.json"
        result = softwave_cli("check", "--json", report, *words, check=False, timeout=120)
        return result, json.loads(report.read_text())["findings"]

    return run


def marked_line(name):
    lines = SOURCE.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if re.search(rf"[;}}]  // .*\b{name}\b", line))


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("bounds", "refused-launch", []),
        ("empty", "refused-launch", []),
        ("instruction", "unsupported", []),
        ("target", "missing-code", ["--gpu=gfx90a"]),
        ("assertion", "trap", ["--leaks"]),  # no leak: after a fault, nothing can be freed
        ("trap", "trap", []),
        ("peer", "fault", ["--devices=2"]),
        ("overrun", "out-of-bounds", []),
        ("flags", "deadlock", []),
        ("joined", "deadlock", []),
    ],
)
def test_it_is_an_error_at_its_line(check, program, name, kind, options):
    result, [finding] = check(*options, program, name)
    assert (result.returncode, finding["kind"], finding["count"]) == (66, kind, 1)
    assert finding["sites"][0]["line"] == marked_line(name)


def test_a_missing_call_is_a_warning(check, program):
    result, [finding] = check(program, "call")
    assert (result.returncode, finding["kind"]) == (0, "unsupported-call")
    assert finding["sites"][0]["line"] == marked_line("call")


@pytest.mark.parametrize("name", ["finite", "released"])
def test_a_long_wait_is_no_deadlock(check, program, name):
    result, findings = check(program, name)
    assert (result.returncode, findings) == (0, [])


def test_a_finding_that_cannot_be_written_is_printed_and_fails_the_run(check, program):
    command = f"trap '' XFSZ; ulimit -f 0; exec {shlex.quote(str(program))} bounds"
    result, [finding] = check("sh", "-c", command)
    assert (result.returncode, finding["kind"]) == (66, "lost-findings")
    assert f"failures.hip:{marked_line('bounds')}: error: cannot launch" in result.stderr


def test_the_summary_says_that_the_program_died(check):
    result, _ = check("sh", "-c", "kill -ABRT $$")
    assert "0 warnings (the program did not use the GPU and was ended by signal 6" in result.stderr
