"""Softmax, and the loss that goes with it."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import decomposed, implements
from softwave.integrations.torch.gpu import gpu
from softwave.integrations.torch.launching import (
    At,
    Out,
    Own,
    address_of,
    each,
    floats_only,
    fold,
    number_of,
    widened,
    wrapped,
)
from softwave.integrations.torch.memory import empty
from softwave.integrations.torch.ops.convolution import LIBRARY_TYPES
from softwave.integrations.torch.ops.copies import converted, zero
from softwave.integrations.torch.ops.reductions import Reduction, paired_sums
from softwave.kernels import layers, tensors
from softwave.kernels.formulas import Fold

_NONE, _MEAN = 0, 1  # PyTorch's numbers for a loss's reductions


def _softmax(logarithm: bool, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    floats_only(x)
    if x.dtype not in LIBRARY_TYPES:
        return decomposed("_log_softmax" if logarithm else "_softmax", x, dim, half_to_float)
    x, dim = (
        converted(x, torch.float32 if half_to_float else x.dtype).contiguous(),
        wrapped(dim, x.dim()),
    )
    y, sizes = (
        empty(x.shape, x.dtype),
        (prod(x.shape[:dim]), prod(x.shape[dim : dim + 1]), prod(x.shape[dim + 1 :]), 1),
    )
    if x.numel():
        views = (
            tensors.Tensor(
                number_of(x.dtype), address_of(each), sizes, tensors.packed_strides(sizes)
            )
            for each in (y, x)
        )
        kind = layers.Softmax.LOGARITHMIC if logarithm else layers.Softmax.ACCURATE
        layers.softmax(gpu.stream, next(views), next(views), layers.CHANNELS, kind, 1.0, 0.0)
    return y


def _softmax_backward(
    logarithm: bool, grad: Tensor, y: Tensor, dim: int, dtype: torch.dtype
) -> Tensor:
    over = Reduction(grad, dim)
    sums = over.single(
        "softmax_sums", Fold("T", "0", "x" if logarithm else "x * p"), widened(y.dtype), p=y
    )
    for_x = empty(y.shape, dtype)
    formula = "dx = grad - exp(y) * sum;" if logarithm else "dx = y * (grad - sum);"
    each(
        "softmax_backward",
        formula,
        y.shape,
        y.dtype,
        dx=Out(for_x),
        grad=grad,
        y=y,
        sum=over.spread(sums),
    )
    return for_x


implements("_softmax")(partial(_softmax, False))
implements("_log_softmax")(partial(_softmax, True))
implements("_softmax_backward_data")(partial(_softmax_backward, False))
implements("_log_softmax_backward_data")(partial(_softmax_backward, True))


def _targets(
    x: Tensor, target: Tensor, weight: Tensor | None, ignored: int
) -> tuple[str, dict[str, Any]]:
    """Code that finds the `place` in x of a target's class, and its `share` of the loss."""
    floats_only(x)
    axis = min(x.dim() - 1, 1)
    if target.dtype not in (torch.int64, torch.uint8):
        raise RuntimeError(f"expected a target of torch.int64, but found {target.dtype}")
    if target.shape != (x.shape[:axis] + x.shape[axis + 1 :]) and (axis or target.numel() != 1):
        raise RuntimeError(
            f"size mismatch (got input: {list(x.shape)}, target: {list(target.shape)})"
        )
    if weight is not None and weight.numel() != x.shape[axis]:
        raise RuntimeError(f"the weight must have a value for each of the {x.shape[axis]} classes")
    strides = (x.stride()[:axis] + x.stride()[axis + 1 :]) or [0] * target.dim()
    operands = {"target": Own(target), "x": At(x, strides), "step": x.stride(axis)}
    operands |= {"classes": x.shape[axis], "ignored": ignored}
    if weight is not None:
        operands["weight"] = At(weight.contiguous(), [0] * target.dim())
    return (
        "bool counts = target != ignored; long label = counts ? checked(target, classes) : 0;"
        f"T share = counts ? {'1' if weight is None else 'T(weight[label])'} : 0;"
        "auto place = x + label * step;"
    ), operands


@implements("nll_loss_forward", "nll_loss2d_forward")
def likelihood_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> tuple[Tensor, Tensor]:
    (find, operands), loss = _targets(x, target, weight, ignored), "counts ? -share * T(*place) : 0"
    y, shares = (
        empty(target.shape if reduction == _NONE and x.dim() > 1 else (), x.dtype),
        empty((), x.dtype),
    )
    if y.dim():
        each("nll_loss", f"{find} y = {loss};", y.shape, x.dtype, y=Out(y), **operands)
        return y, zero(shares)
    how = paired_sums(f"({{ {find} A{{{loss}, share}}; }})")
    formula = "y = is_mean ? total.first / total.second : total.first, shares = total.second;"
    outs = {"y": Out(y), "shares": Out(shares), "is_mean": reduction == _MEAN}
    fold("nll_loss", how, formula, target.shape, range(target.dim()), x.dtype, **operands, **outs)
    return y, shares


@implements("nll_loss_backward", "nll_loss2d_backward")
def likelihood_loss_backward(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    shares: Tensor,
) -> Tensor:
    for_x = zero(empty(x.shape, x.dtype))
    find, operands = _targets(for_x, target, weight, ignored)
    formula, divisor = (
        f"{find} if (counts) *place = -share * grad / divisor;",
        shares if reduction == _MEAN else 1.0,
    )
    each(
        "nll_loss_backward", formula, target.shape, x.dtype, **operands, grad=grad, divisor=divisor
    )
    return for_x
