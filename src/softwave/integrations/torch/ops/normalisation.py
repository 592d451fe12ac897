"""Batch, layer and group normalisation, which differ only in their axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from softwave.integrations.torch.dispatch import implements
from softwave.integrations.torch.launching import (
    Given,
    InOut,
    Out,
    each,
    floats_only,
    widened,
)
from softwave.integrations.torch.layouts import like
from softwave.integrations.torch.memory import empty
from softwave.integrations.torch.ops.copies import converted
from softwave.integrations.torch.ops.reductions import Reduction, moments, paired_sums
from softwave.kernels.formulas import Fold

_NORMAL = "(x - mean) * scale"


def _two_sums(term: str) -> Fold:
    return paired_sums(f"{{{term}, {term} * {_NORMAL}}}")


class _Normalisation:
    """A normalisation layer of any kind.

    Statistics are taken over some axes, and the weight and the bias are shared over others.
    """

    def __init__(self, x: Tensor, axes: Sequence[int], shared_axes: Sequence[int]) -> None:
        floats_only(x)
        # A last axis of one keeps either set from being empty, which would mean all axes.
        self._x = x = x if axes and shared_axes else x.unsqueeze(-1)
        self.over = Reduction(x, axes or [-1])
        self._shared = Reduction(x, shared_axes or [-1])

    def _parameter(self, values: Tensor | None, default: float) -> Any:
        if values is None:
            return default
        if values.numel() != self._shared.results:
            raise RuntimeError(
                f"expected {self._shared.results} values for the features, not {values.numel()}"
            )
        return self._shared.spread(values.contiguous())

    def statistics(self, eps: float) -> tuple[Tensor, Tensor]:
        """The mean, and the reciprocal of the deviation."""
        return moments(self.over, widened(self._x.dtype), "rsqrt(variance + eps)", eps=eps)[::-1]

    def apply(
        self,
        mean: Tensor,
        scale: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        eps: float | None = None,
    ) -> Tensor:
        """Normalises the input. With `eps`, the statistics are a running mean and variance."""
        y, x = like(self._x), self._x
        spread = self.over.spread if eps is None else lambda values: self._parameter(values, 0)
        factor = "scale" if eps is None else "rsqrt(scale + eps)"
        each(
            "normalise",
            f"y = (x - mean) * ({factor} * weight) + bias;",
            x.shape,
            x.dtype,
            y=Out(y),
            x=x,
            mean=spread(mean),
            scale=spread(scale),
            weight=self._parameter(weight, 1.0),
            bias=self._parameter(bias, 0.0),
            eps=eps or 0.0,
        )
        return y

    def gradients(
        self,
        grad: Tensor,
        mean: Tensor,
        scale: Tensor,
        weight: Tensor | None,
        wanted: Sequence[bool],
        is_fixed: bool = False,
    ) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        """Returns the gradients for the input, the weight and the bias."""
        x, over, shared = self._x, self.over, self._shared
        for_x = for_weight = for_bias = None
        known = {"grad": grad.reshape(x.shape)}
        known |= {"mean": over.spread(mean.contiguous()), "scale": over.spread(scale.contiguous())}
        store = "p = total.first, q = total.second;"
        if wanted[1] or wanted[2]:
            dtype = x.dtype if weight is None else weight.dtype
            for_bias, for_weight = (empty((shared.results,), dtype) for _ in range(2))
            outs = {"p": Out(for_bias), "q": Out(for_weight)}
            shared.run("normalise_sums", _two_sums("grad"), store, x.dtype, **known, **outs)
        if wanted[0]:
            known["weight"] = self._parameter(weight, 1.0)
            sums: dict[str, Given | float] = {"p": 0.0, "q": 0.0}
            if not is_fixed:
                p, q = (over.result(widened(x.dtype)) for _ in range(2))
                how = _two_sums("grad * weight")
                over.run("normalise_sums", how, store, x.dtype, **known, p=Out(p), q=Out(q))
                sums = {"p": over.spread(p), "q": over.spread(q)}
            formula, for_x = f"y = scale * (grad * weight - (p + q * {_NORMAL}) / count);", like(x)
            count = float(over.count)
            each(
                "normalise_backward",
                formula,
                x.shape,
                x.dtype,
                y=Out(for_x),
                x=x,
                **known,
                **sums,
                count=count,
            )
        return for_x, for_weight if wanted[1] else None, for_bias if wanted[2] else None


def _by_channel(x: Tensor) -> _Normalisation:
    axes = [0, *range(2, x.dim())]
    return _Normalisation(x, axes, axes)


@implements("native_batch_norm", "_native_batch_norm_legit")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    layer = _by_channel(x)
    if not training:
        if running_mean is None or running_variance is None:
            raise RuntimeError("running_mean and running_var must be defined in evaluation mode")
        nothing = (empty((0,), widened(x.dtype)) for _ in range(2))
        return layer.apply(running_mean, running_variance, weight, bias, eps), *nothing
    variance, mean = moments(layer.over, widened(x.dtype), "variance")
    count = layer.over.count
    for running, value, factor in (
        (running_mean, mean, 1),
        (running_variance, variance, count / max(count - 1, 1)),
    ):
        if running is not None:
            formula, share = "y = y * (1 - momentum) + x * share;", momentum * factor
            each(
                "blend",
                formula,
                mean.shape,
                mean.dtype,
                y=InOut(running),
                x=value,
                momentum=momentum,
                share=share,
            )
    return layer.apply(mean, variance, weight, bias, eps), mean, (variance + eps).rsqrt_()


@implements("native_batch_norm_backward")
def batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    mean: Tensor,
    scale: Tensor,
    training: bool,
    eps: float,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    if not training:
        mean, scale = running_mean, (converted(running_variance, widened(x.dtype)) + eps).rsqrt_()
    return _by_channel(x).gradients(grad, mean, scale, weight, wanted, is_fixed=not training)


def _by_layer(x: Tensor, shape: Sequence[int]) -> _Normalisation:
    first = x.dim() - len(shape)
    if not shape or first < 0 or list(x.shape[first:]) != list(shape):
        raise RuntimeError(
            f"Given normalized_shape={list(shape)}, got an input of size {list(x.shape)}"
        )
    return _Normalisation(x.contiguous(), range(first, x.dim()), range(first))


@implements("native_layer_norm")
def layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    layer, kept = _by_layer(x, shape), (*x.shape[: -len(shape)], *[1] * len(shape))
    mean, scale = layer.statistics(eps)
    return (
        _shaped(layer.apply(mean, scale, weight, bias), x.shape),
        mean.view(kept),
        scale.view(kept),
    )


@implements("native_layer_norm_backward")
def layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    shape: Sequence[int],
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    found = _by_layer(x, shape).gradients(grad, mean, scale, weight, wanted)
    return tuple(map(_shaped, found, (x.shape, shape, shape)))


def _by_group(x: Tensor, images: int, channels: int, pixels: int, groups: int) -> _Normalisation:
    return _Normalisation(x.reshape(images, groups, channels // groups, pixels), [2, 3], [0, 3])


@implements("native_group_norm")
def group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any
) -> tuple[Tensor, Tensor, Tensor]:
    *sizes, eps = rest
    layer = _by_group(x, *sizes)
    mean, scale = layer.statistics(eps)
    return _shaped(layer.apply(mean, scale, weight, bias), x.shape), mean, scale


@implements("native_group_norm_backward")
def group_norm_backward(
    grad: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Tensor | None, *rest: Any
) -> tuple[Tensor | None, ...]:
    *sizes, wanted = rest
    for_x, *others = _by_group(x, *sizes).gradients(grad, mean, scale, weight, wanted)
    return _shaped(for_x, x.shape), *others


def _shaped(x: Any, shape: Sequence[int]) -> Any:
    return x if x is None or x.shape == tuple(shape) else x.reshape(shape)
