"""Making tensors, and changing how they see their memory."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import KEY, composite, implements, library, overload
from softwave.integrations.torch.fallback import Declined
from softwave.integrations.torch.gpu import NAME
from softwave.integrations.torch.memory import CPU_KEYS, empty, make_room
from softwave.integrations.torch.module import set_device
from softwave.runtime.clock import inside_softwave

_KEY = torch._C.DispatchKey.PrivateUse1

# The CPU's kernels for these never touch the elements.
_METADATA = """
    as_strided view _reshape_alias unfold view_as_real view_as_complex is_set_to set_.source_Storage
    set_.source_Tensor
"""
for _name in _METADATA.split():
    library.impl(_name, inside_softwave(partial(overload(_name).redispatch, CPU_KEYS)), KEY)


@composite("_has_compatible_shallow_copy_type")
def may_replace_data(tensor: Tensor, other: Tensor) -> bool:
    """Lets a parameter's data move to this device in place.

    Otherwise `Module.to` makes new parameters, unties weights and strands optimisers.
    """
    keys = map(torch._C._dispatch_keys, (tensor, other))
    return all(each.has(_KEY) or each.has(torch._C.DispatchKey.CPU) for each in keys)


def strides_for(shape: Sequence[int], memory_format: torch.memory_format | None) -> Any:
    if memory_format in (None, torch.contiguous_format):
        return None
    return torch.empty(shape, device="meta", memory_format=memory_format).stride()


@implements("empty_strided")
def empty_strided(
    size: Sequence[int],
    stride: Sequence[int] | None,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: torch.device | None = None,
    pin_memory: bool | None = None,
) -> Tensor:
    if device is not None and device.index:
        set_device(device.index)
    if pin_memory:
        raise RuntimeError("Only dense CPU tensors can be pinned")
    if layout not in (None, torch.strided):
        raise Declined(f"with the layout {layout}")
    return empty(size, dtype or torch.get_default_dtype(), stride)


@implements("empty.memory_format")
def empty_in_format(
    size: Sequence[int], memory_format: torch.memory_format | None = None, **options: Any
) -> Tensor:
    return empty_strided(size, strides_for(size, memory_format), **options)


@implements("_efficientzerotensor")
def zeros(size: Sequence[int], **options: Any) -> Tensor:
    return empty_in_format(size, **options).zero_()


@implements("set_")
def clear(tensor: Tensor) -> Tensor:
    return tensor.set_(empty((0,), tensor.dtype))


@implements("set_.source_Storage_storage_offset")
def place(
    tensor: Tensor, storage: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()
) -> Tensor:
    if storage.device.type == NAME and len(stride) in (0, len(size)) and offset >= 0:
        make_room(storage, tensor.dtype, offset, size, stride or None)
    set_storage = overload("set_.source_Storage_storage_offset").redispatch
    return set_storage(CPU_KEYS, tensor, storage, offset, size, stride)


@implements("resize_")
def resize(
    tensor: Tensor, size: Sequence[int], memory_format: torch.memory_format | None = None
) -> Tensor:
    if tensor.shape == tuple(size) and memory_format is None:
        return tensor
    strides = torch.empty(size, device="meta", memory_format=memory_format).stride()
    return place(tensor, tensor.untyped_storage(), tensor.storage_offset(), size, strides)
