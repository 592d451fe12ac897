"""Averaging, interpolation and padding: linear maps that take one axis at a time.

Each is stated once, as the calls of tap(position, weight) that make the output `at` from an axis
of `length` elements. Going forward the taps are summed, and going backward they are scattered.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import implements
from softwave.integrations.torch.fallback import Declined
from softwave.integrations.torch.launching import At, Out, coordinate, each, widened, with_stride
from softwave.integrations.torch.layouts import image_like, is_channels_last
from softwave.integrations.torch.memory import empty
from softwave.integrations.torch.ops.copies import converted, zero
from softwave.integrations.torch.ops.pooling import per_axis, plane_of, window_places

Sizes = Sequence[int]

_SUMMING = "y = 0; auto tap = [&](int p, T weight) { y += scaled(weight, T(x[p * step])); };"
_SCATTERING = "auto tap = [&](int p, T weight) { add_to(x + p * step, scaled(weight, grad)); };"
_IN_ORDER = """
auto tap = [&](int p, T weight) {
  x[p * step] += scaled(weight, convert<T>(grad[at * grad_step]));
};
for (; at < places; at++) { TAPS }"""
_MEAN = """
int first = at * stride - padding, end = smaller(first + size, length + padding);
int padded = end - first;
first = larger(first, 0), end = smaller(end, int(length));
T weight = T(1) / (divisor ? divisor : counts_padding ? padded : end - first);
for (int p = first; p < end; p++) tap(p, weight);"""
_ADAPTIVE_MEAN = """
int first = at * length / places, end = ((at + 1) * length + places - 1) / places;
for (int p = first; p < end; p++) tap(p, T(1) / (end - first));"""
_NEAREST = "tap(smaller(long((at + float(shift)) * float(scale)), length - 1), 1);"
_SOURCE = "auto source = scale * (at + shift) - shift;"
_LINEAR = f"""{_SOURCE}
int p = smaller(long(source = larger(source, T(0))), length - 1);
T share = smaller(source - p, T(1));
tap(p, 1 - share), tap(p + (p < length - 1), share);"""
_CUBIC_WEIGHT = (
    "d < 1 ? ((a + 2) * d - a - 3) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0"
)
_CUBIC = f"""{_SOURCE}
for (int n = -1; n < 3; n++) {{
  T p = floor(source) + n, d = absolute(source - p), a = -.75;
  tap(clamped(int(p), 0, int(length) - 1), {_CUBIC_WEIGHT});
}}"""
_SMOOTHED = """
T stretch = larger(scale, T(1)), centre = scale * (at + T(.5)), sum = 0, a = -.5;
int first = larger(int(centre - REACH * stretch + T(.5)), 0);
int end = smaller(int(centre + REACH * stretch + T(.5)), int(length));
auto weight = [&](int p) -> T { T d = absolute((p - centre + T(.5)) / stretch); return WEIGHT; };
for (int p = first; p < end; p++) sum += weight(p);
for (int p = first; p < end; p++) tap(p, sum ? weight(p) / sum : 0);"""
_SMOOTHED_LINEAR = _SMOOTHED.replace("REACH", "1").replace("WEIGHT", "larger(1 - d, T(0))")
_SMOOTHED_CUBIC = _SMOOTHED.replace("REACH", "2").replace("WEIGHT", _CUBIC_WEIGHT)
_REFLECTED = "tap(length - 1 - magnitude(length - 1 - magnitude(at - before)), 1);"
_REPLICATED = "tap(clamped(at - before, 0l, length - 1), 1);"


class Map(NamedTuple):
    """The mapping from output to input positions along one axis."""

    taps: str
    places: int
    values: dict[str, Any]


def _forward(name: str, x: Tensor, maps: Sequence[Map]) -> Tensor:
    y, is_image = x, x.dim() == len(maps) + 2 and is_channels_last(x)
    for axis, (taps, places, values) in enumerate(maps, x.dim() - len(maps)):
        source, shape = y, with_stride(y.shape, axis, places)
        dtype = x.dtype if axis == x.dim() - 1 else widened(x.dtype)
        y = image_like(x, shape, dtype) if is_image else empty(shape, dtype)
        each(
            name,
            _SUMMING + taps,
            shape,
            x.dtype,
            y=Out(y),
            **_along(source, axis),
            places=places,
            **values,
        )
    return y


def _backward(name: str, grad: Tensor, plane: Sizes, maps: Sequence[Map]) -> Tensor:
    """Computes a resampling's gradient.

    A card's sums repeat exactly for some of these, and for all when PyTorch is asked.
    """
    in_order = "nearest" in name or "pool" in name or torch.are_deterministic_algorithms_enabled()
    sums = grad
    for axis, (taps, places, values) in enumerate(maps, grad.dim() - len(maps)):
        if grad.shape[axis] != places:
            raise RuntimeError(
                f"the gradient has {grad.shape[axis]} elements in dimension {axis}, not {places}"
            )
        terms = sums
        sums = zero(
            empty(with_stride(terms.shape, axis, plane[axis - grad.dim()]), widened(grad.dtype))
        )
        operands = {"grad": terms, **_along(sums, axis), "places": places, **values}
        formula, shape = _SCATTERING + taps, terms.shape
        if in_order:
            line = At(terms, with_stride(terms.stride(), axis))
            operands |= {"at": 0, "grad": line, "grad_step": terms.stride(axis)}
            formula, shape = _IN_ORDER.replace("TAPS", taps), with_stride(shape, axis, 1)
        each(f"{name}_backward", formula, shape, grad.dtype, **operands)
    return converted(sums, grad.dtype)


def _along(x: Tensor, axis: int) -> dict[str, Any]:
    line = At(x, with_stride(x.stride(), axis))
    return {
        "x": line,
        "step": x.stride(axis),
        "length": x.shape[axis],
        "at": coordinate(axis, x.dim()),
    }


def _means(
    plane: Sizes,
    size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> list[Map]:
    if divisor == 0:
        raise RuntimeError("divisor must be not zero")
    maps: list[Map] = []
    fields = per_axis(len(plane), size, stride or size, padding)
    for length, (span, step, margin) in zip(plane, fields, strict=True):
        values = {"size": span, "stride": step, "padding": margin, "counts_padding": counts_padding}
        values["divisor"] = 0 if divisor is None else 1 if maps else divisor
        maps.append(Map(_MEAN, window_places(length, span, step, margin, 1, ceil_mode), values))
    return maps


def _adaptive_means(plane: Sizes, sizes: Sizes) -> list[Map]:
    return [Map(_ADAPTIVE_MEAN, places, {}) for (places,) in per_axis(len(plane), sizes)]


def _interpolations(
    taps: str,
    shift: float,
    plane: Sizes,
    sizes: Sizes,
    *scales: float | None,
    corners: bool = False,
) -> list[Map]:
    if len(sizes) != len(plane) or min(sizes) < 1:
        raise RuntimeError(f"cannot resize {list(plane)} to {list(sizes)}")
    maps = []
    for length, places, factor in zip(plane, sizes, (*scales, None, None, None), strict=False):
        scale = 1 / factor if factor and factor > 0 else length / places
        if corners:
            scale = (length - 1) / (places - 1) if places > 1 else 0.0
        maps.append(Map(taps, places, {"scale": scale, "shift": 0.0 if corners else shift}))
    return maps


def _blends(
    taps: str, plane: Sizes, sizes: Sizes, corners: bool, *scales: float | None
) -> list[Map]:
    return _interpolations(taps, 0.5, plane, sizes, *scales, corners=corners)


def _pads(taps: str, plane: Sizes, padding: Sizes) -> list[Map]:
    maps = []
    for length, before, after in zip(plane, padding[-2::-2], padding[::-2], strict=True):
        if length + before + after < 1 or (taps is _REFLECTED and max(before, after) >= length):
            raise RuntimeError(f"a dimension of {length} cannot be padded by ({before}, {after})")
        maps.append(Map(taps, length + before + after, {"before": before}))
    return maps


def _register(name: str, axes: int, maps: Callable[..., list[Map]]) -> None:
    label = name.strip("_")

    def forward(x: Tensor, *args: Any) -> Tensor:
        if not (x.is_floating_point() or "pad" in name or "nearest" in name):
            raise Declined(f"on {x.dtype}")
        return _forward(label, x, maps(plane_of(x, axes), *args))

    def backward(grad: Tensor, *args: Any) -> Tensor:
        if "upsample" in name:  # its arguments have the input's size, after the output's
            plane, rest = args[1][2:], (args[0], *args[2:])
        else:
            plane, rest = args[0].shape[-axes:], args[1:] or (grad.shape[-axes:],)
        return _backward(label, grad, plane, maps(plane, *rest))

    implements(name)(forward)
    implements(f"{name}_backward")(backward)


for _axes, _prefix in enumerate(("", "bi", "tri"), 1):
    _register(f"upsample_nearest{_axes}d", _axes, partial(_interpolations, _NEAREST, 0.0))
    _register(f"_upsample_nearest_exact{_axes}d", _axes, partial(_interpolations, _NEAREST, 0.5))
    _register(f"upsample_{_prefix}linear{_axes}d", _axes, partial(_blends, _LINEAR))
    _register(f"reflection_pad{_axes}d", _axes, partial(_pads, _REFLECTED))
    _register(f"replication_pad{_axes}d", _axes, partial(_pads, _REPLICATED))
for _axes in (2, 3):
    _register(f"avg_pool{_axes}d", _axes, _means)
    _register(f"_adaptive_avg_pool{_axes}d", _axes, _adaptive_means)
_register("upsample_bicubic2d", 2, partial(_blends, _CUBIC))
_register("_upsample_bilinear2d_aa", 2, partial(_blends, _SMOOTHED_LINEAR))
_register("_upsample_bicubic2d_aa", 2, partial(_blends, _SMOOTHED_CUBIC))
