"""Each test has a process of its own, as PyTorch cannot forget a device."""

import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

import softwave
from tests.cases import THOROUGH, choose

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
thorough = pytest.mark.skipif(not THOROUGH, reason="SOFTWAVE_TEST_THOROUGH is not set")

MISTAKES = """import torch
x = torch.ones(1000, device="softwave")
torch.softwave.synchronize()
with torch.softwave.Stream():
    x.add_(x)
y = x + x
z = torch.empty(1000, device="softwave").relu_() + x
torch.softwave.synchronize()
"""


def run_cases(softwave_cli, module, *options):
    command = (sys.executable, "-m", f"tests.pytorch.cases.{module}")
    result = softwave_cli(*options, *command, cwd=ROOT, timeout=3000)
    assert "passed" in result.stdout
    return result


@pytest.mark.timeout(3000)
@pytest.mark.parametrize("target", choose("gfx942", "gfx1151"))
def test_operations_are_right_and_clean(softwave_cli, backend, target, tmp_path):
    (tmp_path / "provoked").write_text("trap gather_kernel")
    command = ("check", f"--suppressions={tmp_path}/provoked") if backend == "cpu" else ("run",)
    options = (*command, f"--gpu={target}", f"--backend={backend}")
    result = run_cases(softwave_cli, "operations", *options)
    assert backend != "cpu" or " 0 warnings" in result.stderr


def test_autocast_resizing_and_refusals_follow_pytorch(softwave_cli, backend):
    run_cases(softwave_cli, "rules", "run", f"--backend={backend}")


def test_code_written_for_cuda(softwave_cli, backend):
    pytest.importorskip("triton")
    options = ("run", f"--backend={backend}", "--torch-cuda", "--torch-fallback")
    result = run_cases(softwave_cli, "as_cuda", *options)
    assert "ran on the host: aten::_linalg_svd (1)" in result.stderr
    assert "only the host's times" in result.stderr and "frame #" not in result.stderr


def test_a_network_trains_and_its_profile_names_the_operations(softwave_cli, tmp_path):
    result = softwave_cli("profile", "-o", tmp_path, "examples/torch_training.py", cwd=ROOT)
    assert int(result.stdout.split()[0]) > 240
    dispatches = json.loads((tmp_path / "run.json").read_text())["dispatches"]
    products = {each["operation"] for each in dispatches if "gemm" in each["kernel"]}
    assert products == {"aten::addmm", "aten::mm"}
    assert re.search(r"aten::_fused_adam_ +240 ", result.stderr)


def test_findings_name_the_operation_and_its_line(softwave_cli, tmp_path):
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    options = ("check", "--gpu=gfx942", "--json=found.json", "mistakes.py")
    assert softwave_cli(*options, cwd=tmp_path, check=False).returncode == 66
    findings = json.loads((tmp_path / "found.json").read_text())["findings"]
    found = {(each["kind"], each["operation"][:9], each["sites"][0]["line"]) for each in findings}
    assert any("torch.zeros" in each["fix"] for each in findings)
    assert ("uninitialised", "aten::rel", 7) in found
    assert found & {("global-race", "aten::add", line) for line in (5, 6)}


@thorough
def test_modelled_bandwidths_are_the_card_s(softwave_cli, tmp_path):
    """datawhalechina/hello-rocm measured these, in GiB/s, on a Radeon 8060S."""
    (script := tmp_path / "copies.py").write_text("""if True:
        import torch

        target = torch.empty(1 << 28, device="cuda")
        for source, moved in (torch.ones(1 << 28).pin_memory(), 1), (torch.ones_like(target), 2):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            target.copy_(source, non_blocking=True)
            end.record()
            end.synchronize()
            print(moved * 1000 / start.elapsed_time(end))
    """)
    result = softwave_cli("run", "--torch-cuda", "--clock=model", script, timeout=550)
    assert list(map(float, result.stdout.split())) == pytest.approx([80, 197], rel=0.2)


@thorough
@pytest.mark.parametrize("model", ["resnet", "distilbert"])
def test_real_weights_give_the_cpu_s_logits(softwave_cli, model):
    pytest.importorskip("transformers")
    command = (sys.executable, "-m", "benchmarks.networks", model, "--repeats=1")
    assert float(softwave_cli("run", *command, cwd=ROOT).stdout.split()[4]) < 1e-3


def test_missing_pytorch_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(softwave.SetupError, match=r"pip install 'softwave\[torch\]'"):
        softwave.use_torch()


def test_an_untested_pytorch_is_refused_before_anything_is_patched(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(__version__="2.15.0+cpu"))
    with pytest.raises(softwave.SetupError, match=r"2\.15\.0.*pip install 'torch>=2\.11,<2\.15'"):
        softwave.use_torch()
