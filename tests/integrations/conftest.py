import functools
import os

import pytest

import softwave
from softwave.integrations.triton.versions import check_target
from softwave.targets import find_gpu

os.environ["TRITON_CACHE_DIR"] = os.path.join(os.environ["SOFTWAVE_CACHE_DIR"], "triton")
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # or Triton 3.9 warns that it is unset


@functools.cache
def _device(target, backend):
    return softwave.Device(target, backend=backend)


@pytest.fixture
def target():
    return "gfx1151"


@pytest.fixture
def triton_device(target, backend):
    """Points Triton at `target`, which a test may parametrise, and seeds PyTorch."""
    import torch

    try:
        check_target(find_gpu(target))
    except softwave.SetupError as error:
        pytest.skip(str(error))
    torch.manual_seed(1)
    softwave.use_triton(_device(target, backend))
    return _device(target, backend)
