"""The tests of test_NAME.py get the kernels of NAME.hip, on each back end and in each variant.

A test file may set VARIANTS, to replace those that CI runs, and FLAGS for the compiler.
"""

import pytest

pytest.register_assert_rewrite("tests.kernels.harness")

from tests.kernels.harness import THREADS, Kernels, source_text, variants  # noqa: E402


def pytest_generate_tests(metafunc):
    if "variant" in metafunc.fixturenames:
        chosen = getattr(metafunc.module, "VARIANTS", None) or variants()
        metafunc.parametrize("variant", chosen, ids=str, scope="module")


@pytest.fixture(scope="module")
def device(variant, gpu, backend):
    return variant.device_or_skip(gpu, backend, THREADS)


@pytest.fixture(scope="module")
def kernels(request, device, gpu, variant):
    source = source_text(request.path.stem.removeprefix("test_"))
    return Kernels(device, gpu, variant, source, *getattr(request.module, "FLAGS", ()))
