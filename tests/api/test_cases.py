"""Runs each CASE of the programs in cases/ in a process of its own."""

import re
from pathlib import Path

import pytest

NEVER_CACHED = {"a_compile_error_is_in_the_log"}
CASES = [
    pytest.param(path.stem, name, marks=[pytest.mark.compiler] if name in NEVER_CACHED else [])
    for path in sorted(Path(__file__).with_name("cases").glob("*.hip"))
    for name in re.findall(r"^CASE\((\w+)\)", path.read_text("utf-8"), re.MULTILINE)
]


@pytest.mark.parametrize(("area", "name"), CASES)
def test_case(build, run, backend, area, name):
    program = build(f"cases/{area}.hip", "-std=c++17", "-lhiprtc")
    assert run(program, name, SOFTWAVE_BACKEND=backend, SOFTWAVE_DEVICES="2").stdout == ""


@pytest.mark.parametrize("name", [c.values[1] for c in CASES if c.values[0] == "streams_capture"])
def test_capture_in_rocm_6(build, run, as_release, name):
    """These cases choose what they expect by hipRuntimeGetVersion."""
    program = build("cases/streams_capture.hip", "-std=c++17", "-lhiprtc")
    assert run(program, name, SOFTWAVE_DEVICES="2", **as_release(6)).stdout == ""
