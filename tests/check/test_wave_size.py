"""Code that assumes the other wave size is warned of, and code that works in groups is not."""

import pytest

from tests.check.twins import twin_tests

TARGETS = ("gfx1151", "gfx942")
TestTwins = twin_tests([("wave_size.hip", target) for target in TARGETS])


@pytest.mark.parametrize("target", TARGETS)
def test_groups_of_32_lanes_have_no_finding(check, target):
    result, findings = check("wave_size.hip", target, "clean", "groups_of_32")
    assert (findings, result.returncode) == ([], 0), result.stderr
