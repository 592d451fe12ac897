"""Runs each module of cases/: on one GPU under the sanitizer, and on another on each back end."""

import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULES = sorted(
    {path.stem for path in Path(__file__).with_name("cases").glob("*.py")} - {"harness"}
)


def run_cases(softwave_cli, module, *options):
    command = (sys.executable, "-m", f"tests.libraries.cases.{module}")
    result = softwave_cli(*options, *command, cwd=ROOT, timeout=550)
    assert "passed" in result.stdout
    assert "inside softwave" not in result.stderr
    return result


@pytest.mark.parametrize("module", MODULES)
def test_right_and_clean_on_rdna(softwave_cli, module):
    assert " 0 warnings" in run_cases(softwave_cli, module, "check", "--gpu=gfx1151").stderr


@pytest.mark.parametrize("module", MODULES)
def test_right_on_cdna(softwave_cli, module, backend):
    run_cases(softwave_cli, module, "run", "--gpu=gfx942", f"--backend={backend}")
