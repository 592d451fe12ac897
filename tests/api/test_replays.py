"""Calls that C serves by repeating Python's decision, and the ways in which that goes stale."""

import re
import shutil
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


def test_the_next_run_replays_even_its_first_launch(program, run, backend, tmp_path):
    copy = shutil.copy(program, tmp_path)  # which has no history

    def in_python(*more):
        return int(run(copy, "a_first_launch", *more, SOFTWAVE_BACKEND=backend).stderr.split()[-3])

    assert [in_python(), in_python(), in_python("other arguments")] == [1, 0, 1]


@pytest.mark.parametrize("variable", ["SOFTWAVE_TRACE", "HIP_LAUNCH_BLOCKING"])
def test_nothing_is_replayed_where_every_call_must_be_seen(program, run, variable):
    result = run(program, "arguments_and_grids_change", status=1, **{variable: "1"})
    assert "the loop is replayed" in result.stdout
