"""The sanitizer from Python, Triton and pytest."""

import os
import re
import subprocess
import sys

import pytest

import softwave
from benchmarks import ours
from benchmarks.workloads import WORKLOADS

TRITON = """\
import torch, triton, triton.language as tl

@triton.jit
def fill(out, n):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, 1.0, mask=at < n)

@triton.jit
def total(out, x, ATOMIC: tl.constexpr):
    part = tl.sum(tl.load(x + tl.program_id(0) * 512 + tl.arange(0, 512)))
    if ATOMIC:
        tl.atomic_add(out, part)
    else:
        tl.store(out, part)

import softwave
device = softwave.Device(check=True)
softwave.use_triton(device)
for tensor in (torch.zeros(1001), torch.zeros(300_001), torch.zeros(2000)[4:1005]):
    for excess in (0, 1):
        fill[(triton.cdiv(len(tensor), 1024),)](tensor, len(tensor) + excess)
        print([(each.sites[0].line, each.message) for each in device.findings()])
for atomic in (True, False):
    total[(4,)](torch.zeros(1), torch.arange(2048.0), atomic)
    print([(each.sites[0].line, each.kind) for each in device.findings()])
"""
TESTS = """
import pytest

@pytest.fixture(scope="module")
def fill(softwave_device):
    return softwave_device.compile("__global__ void fill(int* p) { p[threadIdx.x] = 1; }")["fill"]

@pytest.mark.parametrize("threads", [33, 32])
def test_fill(fill, softwave_device, threads):
    fill[1, threads](softwave_device.zeros(32, "int32"))
"""


def python(folder, *words):
    variables = {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "TRITON_CACHE_DIR": os.path.join(os.environ["SOFTWAVE_CACHE_DIR"], "triton"),
    }
    return subprocess.run(
        [sys.executable, *words],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_manual_s_example(pytestconfig, tmp_path):
    manual = (pytestconfig.rootpath / "docs/check.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    result = python(tmp_path, "-c", example)
    assert result.returncode == 0, result.stderr
    assert "| p[threadIdx.x] = 1;" in result.stdout


def test_a_device_that_does_not_check_has_no_findings():
    with pytest.raises(softwave.SetupError, match=r"check=True"):
        softwave.Device(backend="cpu").findings()


def test_triton_has_bounds_for_each_tensor_and_python_lines(tmp_path):
    pytest.importorskip("triton")
    pytest.importorskip("torch")
    (tmp_path / "kernels.py").write_text(TRITON)
    result = python(tmp_path, "kernels.py")
    overrun = "[(6, 'write of 4 bytes starts right at the end of the tensor out ({:,} bytes)')]"
    expected = [line for n in (1001, 300_001, 1001) for line in ("[]", overrun.format(4 * n))]
    assert result.stdout.splitlines() == [*expected, "[]", "[(14, 'global-race')]"], result.stderr


def test_the_plugin_fails_only_the_faulty_test(tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    plugin = "softwave.integrations.pytest_plugin"
    output = python(tmp_path, "-m", "pytest", "-q", "-p", plugin, "--softwave-check").stdout
    assert "FAILED test_it.py::test_fill[gfx1151-33]" in output
    assert "[out-of-bounds]" in output
    assert "1 failed, 1 passed" in output


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_benchmark_kernels_have_no_finding(name):
    device = softwave.Device("gfx1151", backend="cpu", check=True)
    problem = WORKLOADS[name].problem("tiny")
    loaded = ours.load(device, WORKLOADS[name], problem, "wall")
    loaded.launch()
    problem.check(loaded.output())
    assert list(map(str, device.findings())) == []
