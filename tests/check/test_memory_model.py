"""Acquires, releases and scopes as LLVM's AMDGPUUsage has them, and what the findings say."""

import pytest

from tests.check.twins import lines_of, marked, twin_tests

SOURCE = "memory_model.hip"
TestTwins = twin_tests([(SOURCE, "gfx1151"), (SOURCE, "gfx942")])


@pytest.mark.parametrize("target", ["gfx1151", "gfx942"])
@pytest.mark.parametrize(
    ("name", "message", "fix"),
    [
        ("no_acquire", "no acquire fence", "after reading the flag"),
        ("stale_line", "no acquire fence", "after reading the flag"),
        ("no_release", "no release fence of device scope", "before setting the flag"),
        ("group_scope", "workgroup scope is too narrow", "__HIP_MEMORY_SCOPE_AGENT"),
        ("wave_scope", "wavefront scope is too narrow", "__HIP_MEMORY_SCOPE_WORKGROUP"),
        ("volatile_sum", "two workgroups", "make the update atomic"),
    ],
)
def test_a_race_says_what_is_missing(check, target, name, message, fix):
    cases = marked(SOURCE, target)
    _, findings = check(SOURCE, target, "faulty", *cases)
    own = [each for each in findings if lines_of(each) & cases[name][1]]
    assert own and all(message in each["message"] and fix in each["fix"] for each in own), own
