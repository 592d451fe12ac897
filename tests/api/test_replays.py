"""Calls that C serves by repeating Python's decision, and the ways in which that goes stale."""

import re
from pathlib import Path

import pytest

SOURCE = "programs/replays.hip"
CASES = re.findall(r"^CASE\((\w+)\)", (Path(__file__).parent / SOURCE).read_text(), re.MULTILINE)


@pytest.fixture(scope="session")
def program(build):
    return build(SOURCE, "-std=c++17", "-lhiprtc", "-rdynamic")


@pytest.mark.parametrize("name", CASES)
def test_case(program, run, backend, name):
    devices = "2" if name.startswith("two_devices") else "1"
    assert run(program, name, SOFTWAVE_BACKEND=backend, SOFTWAVE_DEVICES=devices).stdout == ""


@pytest.mark.parametrize("name", ["every_form_of_launch", "bad_launches_still_fail"])
def test_case_in_rocm_6(program, run, as_release, name):
    assert run(program, name, **as_release(6)).stdout == ""


def test_a_second_run_loads_its_kernels_at_its_first_allocation(program, run, backend, tmp_path):
    """The dump of a kernel's IR shows when it is loaded. The path makes the command a new one."""
    variables = {"SOFTWAVE_BACKEND": backend, "SOFTWAVE_DUMP_IR": "uniformity"}
    command = program, "launches_after_a_message", tmp_path
    first, second = (run(*command, **variables).stderr.split("allocated\n") for _ in range(2))
    assert (first[0], second[1]) == ("", "") and first[1] and second[0]


@pytest.mark.parametrize("variable", ["SOFTWAVE_TRACE", "HIP_LAUNCH_BLOCKING"])
def test_nothing_is_replayed_where_every_call_must_be_seen(program, run, variable):
    result = run(program, "arguments_and_grids_change", status=1, **{variable: "1"})
    assert "the loop is replayed" in result.stdout
