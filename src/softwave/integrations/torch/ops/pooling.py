"""Pooling by the maximum. Averages are in `resampling`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import implements
from softwave.integrations.torch.launching import (
    At,
    Count,
    Out,
    coordinate,
    each,
    position,
    real_only,
)
from softwave.integrations.torch.layouts import image_like, like
from softwave.integrations.torch.memory import empty
from softwave.integrations.torch.ops.copies import zero

Sizes = Sequence[int]
# For each axis #, a loop that gives the positions p# of an output's window.
_SLIDING = """
for (int tap# = 0; tap# < size#; tap#++)
  if (int p# = at# * stride# - padding# + tap# * dilation#; unsigned(p#) < unsigned(length#))"""
_ADAPTIVE = """
for (int p# = at# * length# / places#; p# * places# < (at# + 1) * length#; p#++)"""
# The outputs p# whose windows cover an input.
_COVERING = """
for (int end# = at# + padding#, p# = larger(end# - int(reach# - stride#) - 1, 0) / int(stride#);
     p# < places# && p# * stride# <= end#; p#++)"""


def _nested(loop: str, axes: int) -> str:
    return "".join("\n#pragma nounroll" + loop.replace("#", str(n)) for n in range(axes))


def per_axis(axes: int, *fields: Sizes) -> list[tuple[int, ...]]:
    if any(len(field) not in (1, axes) for field in fields):
        raise RuntimeError(f"each of {list(map(list, fields))} must have 1 or {axes} elements")
    return list(zip(*(list(field) * (axes // len(field)) for field in fields), strict=True))


def plane_of(x: Tensor, axes: int) -> Sizes:
    if x.dim() not in (axes + 1, axes + 2) or 0 in x.shape[-axes:]:
        raise RuntimeError(
            f"Expected a non-empty {axes + 1}D or {axes + 2}D tensor, but got {list(x.shape)}"
        )
    return tuple(x.shape[-axes:])


def window_places(
    length: int, size: int, stride: int, padding: int, dilation: int, ceil_mode: bool
) -> int:
    span = dilation * (size - 1) + 1
    if min(size, stride, dilation) < 1 or not 0 <= padding <= span // 2:
        raise RuntimeError("a window's sizes must be positive, and its padding at most half of it")
    places = (length + 2 * padding - span + (stride - 1) * ceil_mode) // stride + 1
    places -= ceil_mode and (places - 1) * stride >= length + padding
    if places < 1:
        raise RuntimeError(f"Output size is too small: a window of {span} does not fit in {length}")
    return places


def _largest(x: Tensor, loop: str, windows: Sequence[dict[str, int]]) -> tuple[Tensor, Tensor]:
    real_only(x)
    axes = len(windows)
    first = x.dim() - axes
    shape = (*x.shape[:first], *(window["places"] for window in windows))
    y, indices = (
        image_like(x, shape, dtype) if first == 2 else empty(shape, dtype)
        for dtype in (x.dtype, torch.int64)
    )
    operands: dict[str, Any] = {"x": At(x, (*x.stride()[:first], *[0] * axes))}
    index = "0"
    for n, window in enumerate(windows):
        place = {"at": coordinate(first + n, x.dim()), "length": x.shape[first + n]}
        for name, value in {**place, "step": x.stride(first + n), **window}.items():
            operands[f"{name}{n}"] = value
        index = f"({index}) * int(length{n}) + p{n}"
    formula = f"""int best = -1; y = lowest<T>(); {_nested(loop, axes)} {{
        T value = x[{" + ".join(f"p{n} * step{n}" for n in range(axes))}];
        if (value > y || value != value || best < 0) y = value, best = {index};
    }} index = best;"""
    each("max_pool", formula, shape, x.dtype, y=Out(y), index=Out(indices), **operands)
    return y, indices


def _sliding(
    axes: int,
    x: Tensor,
    size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    names, fields = (
        ("size", "stride", "padding", "dilation"),
        per_axis(axes, size, stride or size, padding, dilation),
    )
    windows = [
        {**dict(zip(names, field, strict=True)), "places": window_places(length, *field, ceil_mode)}  # type: ignore[call-arg, arg-type]
        for length, field in zip(plane_of(x, axes), fields, strict=True)
    ]
    return _largest(x, _SLIDING, windows)


def _adaptive(axes: int, x: Tensor, sizes: Sizes) -> tuple[Tensor, Tensor]:
    plane_of(x, axes)
    return _largest(x, _ADAPTIVE, [{"places": places} for (places,) in per_axis(axes, sizes)])


def _adaptive_backward(axes: int, grad: Tensor, x: Tensor, indices: Tensor) -> Tensor:
    sums = zero(empty((*x.shape[:-axes], prod(x.shape[-axes:])), x.dtype))
    return sums.scatter_add_(-1, indices.flatten(-axes), grad.flatten(-axes)).view(x.shape)


def _sliding_backward(
    axes: int,
    grad: Tensor,
    x: Tensor,
    size: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    indices: Tensor,
) -> Tensor:
    """Computes a pooling's gradient.

    Each pixel asks the windows that cover it, so that the sums repeat exactly.
    """
    first, for_x = x.dim() - axes, like(x)
    operands: dict[str, Any] = {
        name: At(array, (*array.stride()[:first], *[0] * axes))
        for name, array in (("grad", grad), ("index", indices))
    }
    fields = per_axis(axes, size, stride or size, padding, dilation)
    for n, (taps, move, margin, spacing) in enumerate(fields):
        axis = first + n
        values = {"at": coordinate(axis, x.dim()), "places": grad.shape[axis]}
        values |= {"step": grad.stride(axis), "index_step": indices.stride(axis)}
        values |= {"reach": spacing * (taps - 1), "stride": move, "padding": margin}
        operands |= {f"{name}{n}": value for name, value in values.items()}
    term, winner = (
        f"{name}[{' + '.join(f'p{n} * {step}{n}' for n in range(axes))}]"
        for name, step in (("grad", "step"), ("index", "index_step"))
    )
    formula = f"y = 0; {_nested(_COVERING, axes)} if ({winner} == own) y += T({term});"
    own = Count([0] * first + list(position(x.shape[first:]).strides or ()))
    each("max_pool_backward", formula, x.shape, x.dtype, y=Out(for_x), own=own, **operands)
    return for_x


for _axes in (2, 3):
    implements(f"max_pool{_axes}d_with_indices")(partial(_sliding, _axes))
    implements(f"adaptive_max_pool{_axes}d")(partial(_adaptive, _axes))
    implements(f"max_pool{_axes}d_with_indices_backward")(partial(_sliding_backward, _axes))
    implements(f"adaptive_max_pool{_axes}d_backward")(partial(_adaptive_backward, _axes))
