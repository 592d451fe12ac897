"""Copies, conversions and fills. Plain ones are the runtime's own transfers, and not kernels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from softwave.arithmetic import ceil_div
from softwave.integrations.torch.dispatch import implements, library
from softwave.integrations.torch.fallback import Declined
from softwave.integrations.torch.gpu import gpu
from softwave.integrations.torch.launching import (
    At,
    Count,
    Given,
    Out,
    Own,
    address_of,
    broadcast_strides,
    each,
    with_stride,
    wrapped,
)
from softwave.integrations.torch.layouts import check_target, dense_strides, is_dense, like
from softwave.integrations.torch.memory import empty, empty_pinned, pinned_memory
from softwave.integrations.torch.ops.storage import empty_strided, strides_for
from softwave.runtime.commands import Box, Copy, Fill

# Resolving a lazy conjugate or negation is itself a copy, so copies must see those bits.
for _key in ("Conjugate", "Negative"):
    library.impl("_copy_from", torch.library.fallthrough_kernel, _key)


@implements("_copy_from")
def copy_from(source: Tensor, to: Tensor, non_blocking: bool = False) -> Tensor:
    if source.shape != to.shape:
        broadcast_strides(source.shape, source.stride(), to.shape)
    if not to.numel():
        return to
    if source.is_cpu:
        _upload(to, source, non_blocking)
    elif to.is_cpu:
        _download(to, source, non_blocking)
    else:
        check_target(to, source)
        copy(to, source)
    return to


def _is_verbatim(to: Tensor, source: Tensor) -> bool:
    """Whether a copy is of one contiguous range of bytes, with no conversion."""
    return bool(
        to.dtype == source.dtype
        and to.shape == source.shape
        and (
            (to.is_contiguous() and source.is_contiguous())
            or (to.stride() == source.stride() and is_dense(to))
        )
        and to.is_conj() == source.is_conj()
        and to.is_neg() == source.is_neg()
    )


def copy(to: Tensor, source: Tensor) -> Tensor:
    """Copies a tensor within the device."""
    conjugates, negates = to.is_conj() != source.is_conj(), to.is_neg() != source.is_neg()
    if _is_verbatim(to, source):
        if to.data_ptr() != source.data_ptr():
            gpu.stream.submit(Copy.linear(address_of(to), address_of(source), to.nbytes))
    elif to.dtype == source.dtype and not (conjugates or negates):
        each("copy", "y = x;", to.shape, None, y=Out(to), x=source)
    else:
        value = "conjugate(x)" if conjugates else "x"
        value = f"negative({value})" if negates else value
        each(
            "convert",
            f"y = convert<decltype(y)>({value});",
            to.shape,
            to.dtype,
            y=Out(to),
            x=Own(source),
        )
    return to


def _transfer(to: Tensor, source: Tensor, host: Tensor, non_blocking: bool) -> None:
    stream = gpu.stream
    address_of(source if to is host else to)
    stream.submit(Copy.linear(to.data_ptr(), source.data_ptr(), to.nbytes))
    if non_blocking and pinned_memory.holds(host):
        stream.keep(host.untyped_storage())
    else:
        gpu.wait(stream.synchronize)


def _upload(to: Tensor, source: Tensor, non_blocking: bool) -> None:
    if _is_verbatim(to, source):
        _transfer(to, source, source, non_blocking)
    else:
        source = source.resolve_conj().resolve_neg()
        source = source if is_dense(source) else source.contiguous()
        staged = empty(source.shape, source.dtype, source.stride())
        _transfer(staged, source, source, non_blocking)
        copy(to, staged)


def _download(to: Tensor, source: Tensor, non_blocking: bool) -> None:
    if _is_verbatim(to, source):
        _transfer(to, source, to, non_blocking)
    elif is_dense(to) and not (to.is_conj() or to.is_neg()):
        _transfer(to, copy(empty(to.shape, to.dtype, to.stride()), source), to, non_blocking)
    else:
        staged = torch.empty(to.shape, dtype=to.dtype, device="cpu")
        _download(staged, source, False)
        to.copy_(staged)


@implements("_to_copy")
def to_copy(
    source: Tensor,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: torch.device | None = None,
    pin_memory: bool | None = None,
    non_blocking: bool = False,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    if source.layout != torch.strided:
        raise Declined(f"with the layout {source.layout}")
    if torch.nn.parameter.is_lazy(source):  # it refuses to give its shape
        source = source.data
    shape, dtype, device = source.shape, dtype or source.dtype, device or source.device
    keeps_order = memory_format in (None, torch.preserve_format)
    strides = dense_strides(source) if keeps_order else strides_for(shape, memory_format)
    if device.type not in ("cpu", "meta"):
        to = empty_strided(shape, strides, dtype, layout, device)
    else:
        strides = strides or torch.empty(shape, device="meta").stride()
        if device.type == "cpu" and (non_blocking or pin_memory):
            to = empty_pinned(shape, dtype, strides)
        else:
            to = torch.empty_strided(shape, strides, dtype=dtype, device=device)
    return to if to.is_meta else copy_from(source, to, non_blocking)


@implements("_local_scalar_dense")
def item(tensor: Tensor) -> Any:
    host = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    return copy_from(tensor, host).item()


def converted(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else copy(like(tensor, dtype), tensor)


@implements("fill_.Scalar", "fill_.Tensor")
def fill(to: Tensor, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        if value.dim():
            raise RuntimeError(f"fill_ takes a tensor of 0 dimensions, not of {value.dim()}")
        if not value.is_cpu:
            return copy(to, value)
        value = value.item()
    element = torch.empty(1, dtype=to.dtype, device="cpu").fill_(value)  # rounds, or refuses
    pattern = bytes(element.view(torch.uint8).tolist())
    if is_dense(to) and pattern[:4] * ceil_div(len(pattern), 4) == pattern:
        gpu.stream.submit(Fill(Box(address_of(to)), pattern[:4], (to.nbytes, 1, 1)))
    else:
        each("fill", "y = value;", to.shape, to.dtype, y=Out(to), value=element[0])
    return to


@implements("zero_")
def zero(to: Tensor) -> Tensor:
    if not is_dense(to):
        return fill(to, 0)
    gpu.stream.submit(Fill(Box(address_of(to)), b"\0", (to.nbytes, 1, 1)))
    return to


@implements("cat")
def concatenate(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    if not tensors:
        raise ValueError("torch.cat(): expected a non-empty list of Tensors")
    dtype = reduce(torch.promote_types, (each.dtype for each in tensors))
    parts = [each for each in tensors if each.shape != (0,)] or tensors
    first = parts[0]
    if not all(part.dim() for part in parts):
        raise RuntimeError("a zero-dimensional tensor cannot be concatenated")
    dim = wrapped(dim, first.dim())
    shape = with_stride(first.shape, dim)
    for part in parts:
        address_of(part)
        if part.dim() != first.dim() or with_stride(part.shape, dim) != shape:
            raise RuntimeError(
                f"Sizes of tensors must match except in dimension {dim}, but got "
                f"{list(first.shape)} and {list(part.shape)}"
            )
    shape[dim] = sum(part.shape[dim] for part in parts)
    is_channels_last = first.dim() == 4 and all(
        not part.is_contiguous() and part.is_contiguous(memory_format=torch.channels_last)
        for part in parts
    )
    out = empty(shape, dtype, strides_for(shape, torch.channels_last if is_channels_last else None))
    start = 0
    for part in parts:
        if part.numel():
            copy(out.as_strided(part.shape, out.stride(), start * out.stride(dim)), part)
        start += part.shape[dim]
    return out


@implements("flip")
def flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    axes = {wrapped(dim, x.dim()) for dim in dims}
    if len(axes) < len(dims):
        raise RuntimeError(f"a dimension appears more than once in {list(dims)}")
    strides = [-step if axis in axes else step for axis, step in enumerate(x.stride())]
    last = sum((n - 1) * -step for n, step in zip(x.shape, strides, strict=True) if step < 0)
    y = like(x)
    each("flip", "y = x[last];", x.shape, None, y=Out(y), x=At(x, strides), last=last)
    return y


def _triangle(x: Tensor, sign: int, diagonal: int) -> Tensor:
    if x.dim() < 2:
        raise RuntimeError("tril and triu need a tensor with at least 2 dimensions")
    y, beyond = (
        empty(x.shape, x.dtype),
        Count([0] * (x.dim() - 2) + [-sign, sign], -sign * diagonal),
    )
    each(
        "triangle", "y = beyond > 0 ? T(0) : x;", x.shape, None, y=Out(y), x=Given(x), beyond=beyond
    )
    return y


implements("tril")(lambda x, diagonal=0: _triangle(x, 1, diagonal))
implements("triu")(lambda x, diagonal=0: _triangle(x, -1, diagonal))
