"""The benchmarks run, and notice a wrong result. Nothing here looks at a time."""

import subprocess
import sys

import pytest

from benchmarks.workloads import WORKLOADS, WrongResult


def test_headline_kernels_run(pytestconfig):
    command = [sys.executable, "-m", "benchmarks", "threads", "--size=tiny", "--repeats=1"]
    output = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    assert [line.split()[0] for line in output.splitlines()] == ["vector_add", "reduction", "sgemm"]


@pytest.mark.parametrize("name", WORKLOADS)
def test_kernel_that_does_nothing_fails_the_check(name):
    problem = WORKLOADS[name].problem("tiny")
    with pytest.raises(WrongResult):
        problem.check(problem.arguments[0])
