"""The GitHub Action's shell steps, run as GitHub's manual says that its runner runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parent.parent
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
# pip is the one thing stood in for, as softwave is installed already.
PYTHON = f"""#!/bin/sh
[ "$2" = pip ] || exec "{sys.executable}" "$@"
printf '%s\\n' "$@" >"$RUNNER_TEMP/pip"
"""


class Runner:
    def __init__(self, folder):
        self.folder = folder
        (folder / "python3").write_text(PYTHON)
        (folder / "python3").chmod(0o755)
        self.environment = {
            "PATH": f"{folder}:{os.defpath}",
            "RUNNER_TEMP": str(folder),
            "GITHUB_ACTION_PATH": str(ROOT),
            **{f"GITHUB_{name}": str(folder / name) for name in ("ENV", "PATH", "OUTPUT")},
        }

    def use_action(self, **inputs):
        values = {name: each["default"] for name, each in ACTION["inputs"].items()} | inputs
        for step in ACTION["runs"]["steps"]:
            if "run" in step and ("if" not in step or values[step["if"].removeprefix("inputs.")]):
                assert "${{" not in step["run"], "an input would be read as shell code"
                names = {k: re.search(r"inputs\.(\S+)", v)[1] for k, v in step["env"].items()}
                self.run(step["run"], **{key: values[name] for key, name in names.items()})

    def run(self, script, **variables):
        for name in ("ENV", "PATH"):
            (self.folder / name).write_text("")
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
        result = subprocess.run(
            shell, env=self.environment | variables, capture_output=True, text=True, check=True
        )
        assignment = r"(?m)^(\w+)(?:=(.*)|<<(\w+)\n((?s:.*?))\n\3)$"
        for name, line, _, lines in re.findall(assignment, (self.folder / "ENV").read_text()):
            self.environment[name] = line or lines
        for folder in (self.folder / "PATH").read_text().splitlines():
            self.environment["PATH"] = f"{folder}:{self.environment['PATH']}"
        return result.stdout


def test_later_steps_see_the_gpu(tmp_path):
    runner, prefix = Runner(tmp_path), tmp_path / "the $HOME of 'rocm'"
    runner.use_action(gpu="mi300x", devices="2", prefix=str(prefix), extras="torch,triton")
    assert (tmp_path / "pip").read_text().splitlines()[-1] == f"{ROOT}[torch,triton]"
    assert runner.run("amdgpu-arch").split() == ["gfx942", "gfx942"]
    assert runner.run("command -v hipcc; printenv ROCM_PATH") == f"{prefix}/bin/hipcc\n{prefix}\n"
    for step in ACTION["runs"]["steps"]:
        if step.get("uses", "").startswith("actions/cache"):
            kept = step["with"]["path"].replace("${{ runner.temp }}", str(tmp_path))
            assert kept in runner.environment.values()


def test_a_wrong_component_fails_the_job(tmp_path):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        Runner(tmp_path).use_action(components="headers\n  cublas\n")
    assert "cublas" in failure.value.stderr


def test_the_manual_lists_every_input():
    manual = (ROOT / "docs/ci.md").read_text()
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", manual)
    assert set(re.findall(r"`(.*?)`", " ".join(first_cells))) == set(ACTION["inputs"])
