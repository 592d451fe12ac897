"""The tools on memory that is mapped, or that another process writes. cases/ has the programs."""

import json

import pytest

CORRECT = [
    ("memory_ipc", "another_process_opens_an_allocation"),
    ("memory_ipc", "a_kernel_waits_for_another_process"),
    ("memory_ipc", "another_process_imports_a_pool_and_physical_memory"),
    ("virtual_memory", "aliases_and_imports_are_one_memory"),
]


def _program(build, area):
    return build(f"cases/{area}.hip", "-std=c++17", "-lhiprtc")


@pytest.mark.parametrize(("area", "name"), CORRECT)
def test_check_finds_nothing(build, softwave_cli, tmp_path, area, name):
    report = tmp_path / "findings.json"
    options = "--devices=2", "--json", report
    softwave_cli("check", *options, _program(build, area), name, cwd=tmp_path)
    assert json.loads(report.read_text())["findings"] == []


def test_profile_takes_a_kernel_over_several_mappings(build, softwave_cli, tmp_path):
    program, name = _program(build, "virtual_memory"), "a_range_grows_and_copies_span_its_mappings"
    result = softwave_cli("profile", program, name, cwd=tmp_path)
    assert "number" in result.stdout + result.stderr
