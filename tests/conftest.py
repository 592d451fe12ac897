"""Fixtures for every test: the back ends, the command line, and HIP programs."""

import functools
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

from softwave.backends import describe_backend
from softwave.errors import SetupError
from softwave.settings import BACKENDS
from softwave.targets import Gpu, find_gpu

ROOT = Path(__file__).absolute().parent.parent
SHARED = ROOT.parent / "shared"

os.environ["SOFTWAVE_CACHE_DIR"] = os.path.abspath(
    os.environ.get("SOFTWAVE_CACHE_DIR") or ROOT / ".softwave_cache"
)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "compiler: needs ziglang, whatever the cache holds")


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("compiler"):
        pytest.importorskip("ziglang")


@functools.cache
def _why_unusable(backend: str) -> str | None:
    try:
        describe_backend(backend)
    except SetupError as error:
        return str(error)
    return None


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request: pytest.FixtureRequest) -> str:
    """The name of each back end in turn."""
    if request.param != "cpu" and (reason := _why_unusable(request.param)):
        pytest.skip(reason)
    return request.param


@pytest.fixture(scope="session")
def gpu() -> Gpu:
    return find_gpu("gfx1151")


@pytest.fixture(scope="session")
def shared() -> Path:
    """Reference material that is no part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


def _softwave(
    *arguments: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    timeout: float = 300,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [sys.executable, "-P", "-m", "softwave.cli", *arguments],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        check=False,
    )
    if check and result.returncode:
        pytest.fail(f"exit code {result.returncode}\n{result.stdout}\n{result.stderr}", False)
    return result


@pytest.fixture(scope="session")
def softwave_cli():
    """Runs `softwave ARGUMENTS...`. Unless `check=False`, a non-zero exit code fails the test."""
    return _softwave


@pytest.fixture(scope="session")
def run_hip(tmp_path_factory: pytest.TempPathFactory):
    """Runs a program, given as a file or as text, through `softwave run`.

    It runs in the source's folder, so that its entry in the cache serves a checkout elsewhere.
    Other keywords are those of `softwave_cli`.
    """

    def run(
        source: Path | str,
        *arguments: str,
        backend: str = "cpu",
        cflags: str = "",
        options: Sequence[str] = (),
        **keywords,
    ) -> subprocess.CompletedProcess[str]:
        if isinstance(source, str):
            text, source = source, tmp_path_factory.mktemp("program") / "program.hip"
            source.write_text(text)
        flags = [f"--backend={backend}", f"--cflags={cflags}", *options]
        return _softwave("run", *flags, source.name, *arguments, cwd=source.parent, **keywords)

    return run
