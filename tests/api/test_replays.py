"""Calls that C serves by repeating Python's decision, and the ways in which that goes stale."""

import re
import shutil
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
CASES = re.findall(r"^CASE\((\w+)\)", (PROGRAMS / "replays.hip").read_text(), re.MULTILINE)


@pytest.fixture(scope="session")
def program(build):
    return build("programs/replays.hip", "-std=c++17", "-lhiprtc", "-rdynamic")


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


def test_rebuilt_code_waits_for_its_first_use(build, run, tmp_path):
    def output(value):
        program = build("programs/preloaded.hip", "-rdynamic", f"-DVALUE={value}")
        return run(shutil.copy(program, tmp_path / "program")).stdout.strip()

    assert list(map(output, (1, 1, 2, 2))) == ["1 Python", "1 C", "2 Python", "2 C"]


def test_an_early_allocation_leaves_out_no_managed_variable(run):
    sources = [PROGRAMS / name for name in ("preloaded.hip", "late_variable.hip")]
    run("hipcc", "-w", "-DVALUE=7", *sources, "-o", "program")
    assert [run("./program").stdout[:2] for _ in range(2)] == ["7 ", "7 "]


@pytest.mark.parametrize("variable", ["SOFTWAVE_TRACE", "HIP_LAUNCH_BLOCKING"])
def test_nothing_is_replayed_where_every_call_must_be_seen(program, run, variable):
    result = run(program, "arguments_and_grids_change", status=1, **{variable: "1"})
    assert "the loop is replayed" in result.stdout
