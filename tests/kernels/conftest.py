"""The tests of test_NAME.py get the kernels of NAME.hip, on each back end and in each variant.

A test file names the VARIANTS that CI runs, and may set FLAGS for the compiler. Only fixtures
compile, so `pytest --setup-only` fills the cache.
"""

import pytest

from tests.kernels.harness import THREADS, Kernels, source_text


def pytest_configure(config):
    config.addinivalue_line("markers", "timeout: has no effect without pytest-timeout")


@pytest.fixture(scope="module")
def device(variant, backend):
    return variant.device(backend, THREADS)


@pytest.fixture(scope="module")
def build(request, device, variant):
    source = source_text(request.path.stem.removeprefix("test_"))
    return lambda *flags: Kernels(device, variant, source, *flags)


@pytest.fixture(scope="module")
def kernels(request, build):
    return build(*getattr(request.module, "FLAGS", ()))
