"""Code that assumes the other wave size is warned of, and code that works in groups is not."""

import pytest

from tests.check.twins import lines_of, marked, twin_tests

TARGETS = ("gfx1151", "gfx942")
TestTwins = twin_tests([("wave_size.hip", target) for target in TARGETS])


@pytest.mark.parametrize("target", TARGETS)
def test_groups_of_32_lanes_have_no_finding(check, target):
    result, findings = check("wave_size.hip", target, "clean", "groups_of_32", "groups_in_loops")
    assert (findings, result.returncode) == ([], 0), result.stderr


@pytest.mark.parametrize(
    ("name", "lanes"),
    [
        ("short_mask", "leaves out active lanes 32 to 63"),
        ("given_mask", "leaves out active lanes 16 to 19"),
        ("full_mask", "has inactive lanes 20 to 63"),
    ],
)
def test_a_wrong_mask_is_told_by_its_lanes(check, name, lanes):
    _, findings = check("wave_size.hip", "gfx942", "faulty", *marked("wave_size.hip", "gfx942"))
    assert any(name in each["kernel"] and lanes in each["message"] for each in findings)


def test_unoptimised_code_is_warned_of_at_the_users_lines(check):
    names = "half_sum", "half_loop", "short_mask"
    _, findings = check(
        "wave_size.hip", "gfx942", "faulty", "groups_in_loops", *names, cflags="-O0"
    )
    found = [lines_of(each) for each in findings if each["kind"] != "trap"]
    assert sorted(map(sorted, found)) == [
        sorted(marked("wave_size.hip", "gfx942")[name][1]) for name in names
    ]


def test_a_right_mask_has_no_finding_in_unoptimised_code(check):
    result, findings = check("wave_size.hip", "gfx1151", "clean", "short_mask", cflags="-O0")
    assert (findings, result.returncode) == ([], 0), result.stderr
