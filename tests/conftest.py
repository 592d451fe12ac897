"""Fixtures for every test: the back ends, the command line, and HIP programs."""

import functools
import os
import resource
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

from softwave.backends import describe_backend
from softwave.errors import SetupError
from softwave.targets import Gpu, find_gpu
from tests.programs.variants import variants

ROOT = Path(__file__).absolute().parent.parent

os.environ["SOFTWAVE_CACHE_DIR"] = os.path.abspath(
    os.environ.get("SOFTWAVE_CACHE_DIR") or ROOT / ".softwave_cache"
)
# Tests see softwave as pip leaves it, whatever the user has added with `softwave install`.
os.environ["SOFTWAVE_DATA_DIR"] = str(ROOT / "build/no-components")
os.environ.setdefault("SOFTWAVE_VERIFY_IR", "1")  # after every pass, in child processes too
for name in ("AMD_LOG_LEVEL", "HIP_LAUNCH_BLOCKING", "HIP_VISIBLE_DEVICES"):
    os.environ.pop(name, None)
# With core dumps on, as in many containers, a kernel's fault aborts its process.
resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
pytest.register_assert_rewrite("tests.kernels.harness", "tests.check.twins")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "compiler: needs ziglang, whatever the cache holds")


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("compiler"):
        pytest.importorskip("ziglang")


@functools.cache
def _why_no_nvidia() -> str | None:
    try:
        describe_backend("cuda")
    except SetupError as error:
        return str(error)
    return None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """A test that takes `backend` runs on each that this machine has.

    One that takes `variant` too runs in those of its module's VARIANTS that the back end has.
    """
    backends = ["cpu"] if _why_no_nvidia() else ["cpu", "cuda"]
    if "variant" in metafunc.fixturenames and hasattr(metafunc.module, "VARIANTS"):
        pairs = [(v, each) for each in backends for v in variants(metafunc.module.VARIANTS, each)]
        ids = [f"{backend}-{variant}" for variant, backend in pairs]
        metafunc.parametrize(("variant", "backend"), pairs, ids=ids, scope="module")
    elif "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", backends, scope="session")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if reason := _why_no_nvidia():
        terminalreporter.write_line(f"The NVIDIA back end's cases were left out: {reason}")


@pytest.fixture(scope="session")
def gpu() -> Gpu:
    return find_gpu("gfx1151")


@pytest.fixture(scope="session")
def amd_headers() -> Path:
    """A SOFTWAVE_DATA_DIR that holds the component `headers`. Tests must not change it.

    Where SOFTWAVE_TEST_DATA_DIR names the folder, as in CI, its absence fails and does not skip.
    """
    named = os.environ.get("SOFTWAVE_TEST_DATA_DIR")
    folder = Path(named or ROOT / "build/components").absolute()
    if not folder.is_dir():
        give_up = pytest.fail if named else pytest.skip
        give_up(f"run `SOFTWAVE_DATA_DIR={folder} softwave install headers`")
    return folder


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
