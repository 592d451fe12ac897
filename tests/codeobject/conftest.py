from pathlib import Path

import pytest

from softwave.toolchain import compile_code_object

SAMPLE = Path(__file__).with_name("sample.hip")


@pytest.fixture(scope="session")
def build():
    """The sample's code object for a GPU."""
    return lambda gpu, *flags: compile_code_object(SAMPLE, gpu, flags)


@pytest.fixture(scope="session")
def sample(build, gpu):
    return build(gpu)
