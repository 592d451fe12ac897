"""Values that were never written, and values that are never used."""

import re

import pytest

from tests.check.twins import twin_tests

RUNS = [
    ("definedness.hip", "gfx1151"),
    ("definedness.hip", "gfx942"),
    ("unused.hip", "gfx1151"),
    ("unused.hip", "gfx942"),
]
TestTwins = twin_tests(RUNS)


def test_origins_lead_to_the_allocation_that_was_never_written(check):
    _, [finding] = check("definedness.hip", "gfx1151", "faulty", "shifted_copy")
    assert finding["allocation"]["size"] == 77
    assert finding["sites"][1]["description"] == "read from a copy"


TENSORS = """\
import sys, softwave, torch, triton, triton.language as tl
@triton.jit
def double(X, Y, n):
    i = tl.arange(0, 64)
    tl.store(Y + i, 2 * tl.load(X + i), mask=i < n)
def begun(count, device):
    tensor = torch.empty(count, device=device)
    tensor[:40] = torch.ones(40)
    return tensor
def recycled():
    torch.ones(64).cuda()
    return begun(64, "cuda")
gpu, out = softwave.Device(), torch.empty(64, device="cuda")
for n in 40, 41:
    for use in sys.argv[1:]:
        eval(use)
        torch.cuda.synchronize()
        print(*(f"{each.kind}:{each.allocation.sites[0].line}" for each in gpu.findings()))
"""
# Each is right if `n` is 40. If not, the finding leads to this line, where the allocation has one.
USES = {
    "double[1,](begun(64, 'cuda'), out, n)": 7,
    "double[1,](recycled(), out, n)": 7,
    "double[1,](begun(64, 'cuda').half().float(), out, n)": 7,
    "begun(64, 'cuda').clone()[n - 1].item()": 7,
    "begun(64, 'cuda')[:n].sum()": 7,
    "begun(64, 'cuda').take(torch.arange(50).cuda())[n - 1].item()": 7,
    "double[1,](begun(64, 'cpu'), out, n)": None,
    "double[1,](begun(1 << 19, 'cpu'), out, n)": None,
    "double[1,](begun(64, 'cpu').cuda(), out, n)": None,
    "double[1,]((gpu.zeros if n == 40 else gpu.empty)(64), gpu.empty(64), n)": None,
}


def test_tensors_and_arrays_start_undefined(softwave_cli, tmp_path):
    pytest.importorskip("triton")
    (tmp_path / "uses.py").write_text(TENSORS)
    result = softwave_cli("check", "--torch-cuda", "uses.py", *USES, cwd=tmp_path, check=False)
    lines = result.stdout.splitlines()
    assert lines[: len(USES)] == [""] * len(USES), result.stderr
    for found, (use, line) in zip(lines[len(USES) :], USES.items(), strict=True):
        assert re.fullmatch(f"uninitialised:{line or '.'}", found), use


SPARE_WARPS = """\
import softwave, torch, triton, triton.language as tl
from triton.language.extra import libdevice
@triton.jit
def in_place(X, S, N: tl.constexpr):
    i, total = tl.arange(0, N), tl.zeros([N], tl.float32)
    for row in range(tl.num_programs(0) * 3):
        x = tl.load(X + row * N + i)
        tl.store(X + row * N + i, libdevice.tanh(x), mask=x > 0)
        total += x
    tl.store(S, tl.sum(total))
for n in 32, 128:
    total = torch.zeros(1)
    in_place[1,](torch.ones(3 * n), total, n, num_warps=8)
    print(total.item() == 3 * n, "global-race" in [f.kind for f in softwave.Device().findings()])
@triton.jit
def swapped_in(X, S, n, rows):  # its atomic is a compare-and-swap loop
    i = tl.arange(0, 8)
    for row in range(rows):
        x = tl.load(X + row * n + i, mask=i < n)
        tl.atomic_add(S + i, x, sem="relaxed", mask=i < n)
        tl.store(X + row * n + i, x + x, mask=i < n)
swapped_in[1,](torch.ones(16).bfloat16(), torch.ones(8).bfloat16(), 8, 2)
@triton.jit
def scanned(X, S):
    i = tl.arange(0, 128)
    x = tl.load(X + i)
    tl.store(X + i, x + 1)
    tl.store(S + i, tl.cumsum(x))
scanned[1,](torch.ones(128), torch.ones(128), num_warps=8)
print(softwave.Device().findings())
"""


@pytest.mark.parametrize("target", ["gfx1151", "gfx942"])
def test_spare_warps_race_only_if_their_values_reach_a_result(softwave_cli, tmp_path, target):
    """Where a sum takes several warps, Triton has the spare ones store theirs to the same LDS."""
    pytest.importorskip("triton")
    (tmp_path / "spare.py").write_text(SPARE_WARPS)
    result = softwave_cli("check", "--gpu", target, "spare.py", cwd=tmp_path, check=False)
    assert result.stdout.splitlines() == ["True False", "False True", "[]"], result.stderr


def test_one_call_of_a_library_kernel_does_not_hide_another(softwave_cli, tmp_path):
    pytest.importorskip("torch")
    line = "torch.empty(64, device='cuda').sum()\n"
    (tmp_path / "twice.py").write_text("import torch\n" + 2 * line)
    result = softwave_cli("check", "--torch-cuda", "twice.py", cwd=tmp_path, check=False)
    assert re.findall(r"^twice.py:(\d): error", result.stderr, re.MULTILINE) == ["2", "3"]
