from pathlib import Path

import pytest

import softwave


@pytest.fixture(scope="session")
def device(backend):
    return softwave.Device("gfx1151", backend=backend)


@pytest.fixture(scope="session")
def module(device):
    return device.compile(Path(__file__).with_name("kernels.hip"))


@pytest.fixture
def on_cpu(backend):
    if backend != "cpu":
        pytest.skip("only the CPU back end does this")
