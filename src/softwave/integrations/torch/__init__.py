"""PyTorch's "softwave" device, through PrivateUse1 and with no C++ extension."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING

from softwave.errors import SetupError

if TYPE_CHECKING:
    from torch import Tensor

    from softwave.python.array import Array
    from softwave.python.device import Device

_OLDEST, _NEWEST = (2, 11), (2, 14)


def use_torch(
    device: Device | str | None = None, *, cuda: bool = False, cpu_fallback: bool = False
) -> None:
    """Gives PyTorch a device called "softwave". Call it before any `backward()`.

    `device` is a `Device` or a GPU's name. Without one, the SOFTWAVE_* variables choose. With
    `cuda`, the device also answers to "cuda" and `torch.cuda`. With `cpu_fallback`, an operation
    that has no kernel runs on the host, and is counted.
    """
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise SetupError("PyTorch is not installed: pip install 'softwave[torch]'") from None
    version = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    remedy = "pip install 'torch>=2.11,<2.15'"
    if version < _OLDEST:
        raise SetupError(f"PyTorch {torch.__version__} is too old: {remedy}")
    if version > _NEWEST:  # a change in a C++ class's layout would corrupt the process
        raise SetupError(f"PyTorch {torch.__version__} is newer than softwave knows: {remedy}")

    from softwave.integrations.torch.registration import activate

    activate(device, cuda, cpu_fallback)


def as_tensor(array: Array) -> Tensor:
    """Returns a tensor on the "softwave" device that shares an array's memory."""
    if not hasattr(sys.modules.get("torch"), "softwave"):
        use_torch()

    from softwave.integrations.torch.memory import over_array

    return over_array(array)
