"""Recognises other libraries' tensors in device memory, without importing those libraries."""

from __future__ import annotations

from typing import Any

import numpy as np


def is_tensor(value: object) -> bool:
    """Returns whether the value is a PyTorch tensor."""
    return hasattr(value, "data_ptr") and hasattr(value, "untyped_storage")


def is_device_tensor(value: Any) -> bool:
    return is_tensor(value) and value.untyped_storage().device.type == "softwave"


def element_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def element_type(tensor: Any) -> np.dtype[Any] | None:
    """Returns NumPy's type for a tensor's elements. It has none for bfloat16 or fp8."""
    name = element_name(tensor)
    return np.dtype(name) if name in np.sctypeDict else None
