"""Events between processes."""

import pytest


@pytest.fixture
def program(build):
    return build("programs/shared_events.hip", "-std=c++17")


@pytest.mark.parametrize(
    "case",
    [
        "a_record_holds_the_other_process",
        "order_passes_through_the_other_process",
        "an_event_is_recorded_any_number_of_times",
        "bad_handles",
    ],
)
def test_case(program, run, backend, case):
    assert run(program, case, SOFTWAVE_BACKEND=backend).stdout == ""


def test_a_wait_ends_when_the_recorder_is_killed(program, run, backend):
    result = run(program, "a_wait_ends_when_the_recorder_is_killed", SOFTWAVE_BACKEND=backend)
    assert result.stderr.count("ended before its record of an event was reached") == 1


def test_check_finds_no_race_across_another_process(program, softwave_cli, tmp_path):
    softwave_cli("check", program, "order_passes_through_the_other_process", cwd=tmp_path)
