"""The `softwave_device` fixture. pytest loads this in every project, so it imports nothing else."""

from __future__ import annotations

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
        "or 'all' (default: SOFTWAVE_GPU, or gfx1151)",
    )
    group.addoption(
        "--softwave-backend",
        choices=("cpu", "cuda"),
        help="what runs their kernels (default: SOFTWAVE_BACKEND, or cpu)",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("softwave_gpu"):
        _targets(config)  # a wrong name ends the run at once


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "softwave_gpu" not in metafunc.fixturenames:
        return
    for mark in metafunc.definition.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        if "softwave_gpu" in names:
            return
    metafunc.parametrize("softwave_gpu", _targets(metafunc.config), scope="session")


def _targets(config: pytest.Config) -> list[str]:
    from softwave.errors import SetupError
    from softwave.settings import Settings
    from softwave.targets import GPUS, find_gpu

    try:
        names = ",".join(config.getoption("softwave_gpu") or [Settings.from_environment().gpu])
        names = names.replace(" ", "")
        if "all" in names.split(","):
            return [gpu.target for gpu in GPUS]
        return list(dict.fromkeys(find_gpu(name).target for name in names.split(",")))
    except SetupError as error:
        raise pytest.UsageError(f"--softwave-gpu: {error}") from None


@pytest.fixture(scope="session")
def softwave_gpu(pytestconfig: pytest.Config) -> str:
    """The target name of each GPU in --softwave-gpu."""
    return _targets(pytestconfig)[0]


@pytest.fixture(scope="session")
def softwave_device(softwave_gpu: str, pytestconfig: pytest.Config) -> Device:
    """A softwave.Device for each GPU in --softwave-gpu. Fixtures of any scope may use it."""
    from softwave.python.device import Device

    return Device(softwave_gpu, backend=pytestconfig.getoption("softwave_backend"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    """Waits for a test's kernels, so that a fault fails that test and not the next."""
    device = getattr(item, "funcargs", {}).get("softwave_device")
    if device is None:
        return (yield)
    try:
        yield
    except BaseException:
        device._context.stop()
        raise
    device.synchronize()
