"""Runs each CASE of the programs in cases/ in a process of its own."""

import re
from pathlib import Path

import pytest

CASES = [
    (path.stem, name)
    for path in sorted(Path(__file__).with_name("cases").glob("*.hip"))
    for name in re.findall(r"^CASE\((\w+)\)", path.read_text("utf-8"), re.MULTILINE)
]


@pytest.mark.parametrize(("area", "name"), CASES)
def test_case(build, run, backend, area, name):
    program = build(f"cases/{area}.hip", "-std=c++17", "-lhiprtc")
    assert run(program, name, SOFTWAVE_BACKEND=backend, SOFTWAVE_DEVICES="2").stdout == ""
