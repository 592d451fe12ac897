"""Missing waits and wait states are reported as a kernel runs."""

import pytest

from tests.check.twins import marked, twin_tests

TestTwins = twin_tests([("waits.hip", target) for target in ("gfx1151", "gfx942", "gfx1201")])


@pytest.mark.parametrize(
    ("target", "kernel", "fix"),
    [
        ("gfx1151", "overwritten", "`s_waitcnt vmcnt(0)`"),
        ("gfx1151", "store_at_barrier", "`s_waitcnt_vscnt null, 0`"),
        ("gfx1201", "clock_read", "`s_wait_kmcnt 0`"),
        ("gfx1201", "read_at_barrier", "`s_wait_dscnt 0`"),
        ("gfx942", "clock_read", "`s_waitcnt lgkmcnt(0)`"),
        ("gfx942", "others_load_into_lds", "`s_waitcnt vmcnt(0)`"),
        ("gfx942", "lane_select", "`s_nop 0`"),
    ],
)
def test_the_fix_names_the_wait_that_helps(check, target, kernel, fix):
    _, findings = check("waits.hip", target, "faulty", *marked("waits.hip", target))
    [finding] = [each for each in findings if kernel in each["kernel"]]
    assert fix in finding["fix"]
