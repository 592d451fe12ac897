"""Runs the modules of cases/, each in a process of its own."""

import json
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run_cases(softwave_cli, options, module, *cases):
    command = (sys.executable, "-m", f"tests.libraries.cases.{module}", *cases)
    result = softwave_cli(*options, *command, cwd=ROOT, timeout=550)
    assert "passed" in result.stdout
    assert "inside softwave" not in result.stderr
    return result


@pytest.mark.parametrize(
    ("module", "target"),
    [
        ("blas", "gfx1151"),
        ("networks", "gfx1151"),
        ("fourier", "gfx942"),
        ("generators", "gfx942"),
        ("sparse", "gfx942"),
    ],
)
def test_right_and_clean(softwave_cli, backend, module, target):
    """The sanitizer needs the CPU back end."""
    options = ("check" if backend == "cpu" else "run", f"--gpu={target}", f"--backend={backend}")
    result = run_cases(softwave_cli, options, module)
    assert backend != "cpu" or " 0 warnings" in result.stderr


@pytest.mark.parametrize("module", ["releases", "start_up"])
def test_interfaces_behave_as_amds(softwave_cli, module):
    run_cases(softwave_cli, ("run", "--gpu=gfx1151"), module)


def test_workspaces_are_given_back(softwave_cli, backend):
    run_cases(softwave_cli, ("run", "--gpu=gfx942", f"--backend={backend}"), "workspaces")


def test_matrix_cores_and_reductions_in_wave64(softwave_cli, backend):
    options = ("run", "--gpu=gfx942", f"--backend={backend}")
    cases = "case_gemm_of_mixed_types", "case_reductions", "case_reduced_precision"
    run_cases(softwave_cli, options, "blas", *cases)


@pytest.mark.compiler
def test_a_fused_plan_moves_each_array_once(softwave_cli, tmp_path):
    options = ("profile", "-o", tmp_path, "--cflags=-lMIOpen", "examples/fusion.hip")
    assert "the results agree" in softwave_cli(*options, cwd=ROOT).stdout
    dispatches = json.loads((tmp_path / "run.json").read_text())["dispatches"]
    moved = [each["counters"]["FETCH_SIZE"] + each["counters"]["WRITE_SIZE"] for each in dispatches]
    x, w, y = (floats * 4 / 1024 for floats in (32 * 64 * 64, 64 * 32, 64 * 64 * 64))
    assert moved == pytest.approx([x + w + y, 2 * y, 2 * y, x + w + y], abs=2)
