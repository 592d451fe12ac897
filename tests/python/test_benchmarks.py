"""The benchmarks run, and notice a wrong result. Nothing here looks at a time."""

import subprocess
import sys

import pytest

import softwave
from benchmarks import ours
from benchmarks.problem import WrongResult
from benchmarks.sets import EVERY_WORKLOAD
from benchmarks.timing import checked

NAMES = list(EVERY_WORKLOAD)


def test_headline_kernels_run(pytestconfig):
    command = [sys.executable, "-m", "benchmarks", "threads", "--size=tiny", "--repeats=1"]
    output = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    assert [line.split()[0] for line in output.splitlines()] == ["vector_add", "reduction", "sgemm"]


@pytest.mark.parametrize("name", NAMES)
def test_kernel_that_does_nothing_fails_the_check(name):
    problem = EVERY_WORKLOAD[name].problem("tiny")
    with pytest.raises(WrongResult):
        problem.check(problem.output(problem.arguments.__getitem__))


@pytest.mark.parametrize("name", NAMES)
def test_kernel_agrees_with_numpy(name):
    """In wave64, since the sanitizer's tests run the tuned kernels in wave32."""
    workload = EVERY_WORKLOAD[name]
    problem = workload.problem("tiny")
    checked(ours.load(softwave.Device("gfx942", backend="cpu"), workload, problem, "wall"), problem)
