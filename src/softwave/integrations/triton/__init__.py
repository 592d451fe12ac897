"""Runs the code of Triton's own AMD back end, on PyTorch CPU tensors."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from softwave.errors import SetupError

if TYPE_CHECKING:
    from softwave.python.device import Device

_OLDEST_TRITON = (3, 5)


def use_triton(device: Device | str | None = None) -> None:
    """Makes `@triton.jit` kernels compile for a simulated GPU, and run on it.

    `device` is a `Device` or a GPU's name. Without one, the SOFTWAVE_* variables choose.
    """
    try:
        import triton
    except ModuleNotFoundError as error:
        if error.name != "triton":
            raise
        raise SetupError("Triton is not installed: pip install 'softwave[triton]'") from None
    if tuple(map(int, re.findall(r"\d+", triton.__version__)[:2])) < _OLDEST_TRITON:
        oldest = ".".join(map(str, _OLDEST_TRITON))
        raise SetupError(f"Triton {triton.__version__} is too old: install {oldest} or later")
    if "amd" not in triton.backends.backends:
        raise SetupError("this build of Triton has no AMD back end: install the one on PyPI")

    from softwave.integrations.triton.driver import driver_for

    triton.runtime.driver.set_active(driver_for(device))
