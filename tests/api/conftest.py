"""Builds each test program once, and runs it without the command line in between."""

import contextlib
import functools
import os
import subprocess
from pathlib import Path

import pytest

from softwave.native import built_path
from softwave.toolchain import compile_program
from softwave.toolchain.sdk import default_sdk, sdk_environment

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def environment():
    return {**os.environ, **sdk_environment(default_sdk(), os.environ)}


@pytest.fixture(scope="session")
def build(gpu):
    @functools.cache
    def built(source, *flags):
        with contextlib.chdir(HERE):
            return compile_program(Path(source), gpu, ["-Wno-unused-result", *flags])

    return built


@pytest.fixture
def as_release(environment, tmp_path):
    """Returns the variables under which a program gets an older release's library."""

    def variables(major):
        (tmp_path / "libamdhip64.so.7").symlink_to(built_path(f"lib/libamdhip64.so.{major}"))
        return {"LD_LIBRARY_PATH": f"{tmp_path}:{environment['LD_LIBRARY_PATH']}"}

    return variables


@pytest.fixture
def run(environment, tmp_path):
    """Keywords in capitals are environment variables."""

    def run_command(*command, status=0, **variables):
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env={**environment, **variables},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == status, result.stdout + result.stderr
        assert "inside softwave" not in result.stderr
        return result

    return run_command
