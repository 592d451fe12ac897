"""The `softwave_device` fixture. pytest loads this in every project, so it imports nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from softwave.python.device import Device


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("softwave")
    group.addoption(
        "--softwave-gpu",
        action="append",
        metavar="NAMES",
        help="run tests that use softwave_device on these GPUs: names with commas between, "
        "or 'all' (default: SOFTWAVE_GPU, or softwave's default GPU)",
    )
    group.addoption(
        "--softwave-backend",
        choices=("cpu", "cuda"),
        help="what runs their kernels (default: SOFTWAVE_BACKEND, or cpu)",
    )
    group.addoption(
        "--softwave-check",
        action="store_true",
        help="run their kernels under the sanitizer, and fail a test in which it finds an error",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("softwave_gpu"):
        _gpus(config)  # a wrong name ends the run at once


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "softwave_gpu" not in metafunc.fixturenames:
        return
    for mark in metafunc.definition.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        if "softwave_gpu" in (re.split(r"[\s,]+", names) if isinstance(names, str) else names):
            # softwave_device lasts for the session, so what it depends on must too.
            mark.kwargs.setdefault("scope", "session")  # type: ignore[attr-defined]
            return
    metafunc.parametrize("softwave_gpu", _gpus(metafunc.config), scope="session")


def _gpus(config: pytest.Config) -> list[str]:
    """Returns the names in --softwave-gpu as given, one for each different GPU."""
    from softwave.errors import SetupError
    from softwave.settings import Settings
    from softwave.targets import DEFAULT_GPU, GPUS, find_gpu

    try:
        settings = Settings.from_environment()
        given = ",".join(config.getoption("softwave_gpu") or [settings.gpu or DEFAULT_GPU.target])
        names: dict[str, str] = {}
        for word in map(str.strip, given.split(",")):
            for name in [gpu.target for gpu in GPUS] if word == "all" else [word]:
                gpu = find_gpu(name, xnack=settings.xnack)
                # A file's path is made absolute, as a test may change folder.
                names.setdefault(gpu.selector, gpu.variant_file or name)
        return list(names.values())
    except SetupError as error:
        raise pytest.UsageError(f"--softwave-gpu: {error}") from None


@pytest.fixture(scope="session")
def softwave_gpu(pytestconfig: pytest.Config) -> str:
    """The name of each GPU in --softwave-gpu."""
    return _gpus(pytestconfig)[0]


@pytest.fixture(scope="session")
def softwave_device(softwave_gpu: str, pytestconfig: pytest.Config) -> Device:
    """A softwave.Device for each GPU in --softwave-gpu. Fixtures of any scope may use it."""
    from softwave.python.device import Device

    return Device(
        softwave_gpu,
        backend=pytestconfig.getoption("softwave_backend"),
        check=pytestconfig.getoption("softwave_check"),
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    """Waits for a test's kernels, so that a fault fails that test and not the next."""
    device = getattr(item, "funcargs", {}).get("softwave_device")
    if device is None:
        return (yield)
    checks = item.config.getoption("softwave_check")
    try:
        yield
    except BaseException:
        device._context.stop()
        if checks and (findings := device.findings()):
            item.add_report_section("call", "softwave check", "\n\n".join(map(str, findings)))
        raise
    if not checks:
        device.synchronize()
        return None
    findings = device.findings()
    if any(finding.severity == "error" for finding in findings):
        pytest.fail("\n\n".join(map(str, findings)), pytrace=False)
    for finding in findings:
        item.warn(pytest.PytestWarning(str(finding)))
