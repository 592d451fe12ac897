"""Convolution. MIOpen's kernel does the usual kind; all else is matrix products of patches."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import implements
from softwave.integrations.torch.gpu import gpu
from softwave.integrations.torch.launching import (
    At,
    Out,
    address_of,
    coordinate,
    each,
    number_of,
)
from softwave.integrations.torch.layouts import image_like, is_channels_last
from softwave.integrations.torch.memory import empty, shown_device
from softwave.integrations.torch.ops.copies import copy
from softwave.kernels import layers, tensors
from softwave.kernels.tensors import Epilogue, Window

Sizes = Sequence[int]
LIBRARY_TYPES = (torch.float32, torch.float16, torch.bfloat16)
# PyTorch chooses among these when it sees that the input is on the CPU.
_FOR_HOST_INPUTS = """
    mkldnn_convolution _nnpack_spatial_convolution _slow_conv2d_forward slow_conv3d_forward
    slow_conv_dilated2d slow_conv_dilated3d slow_conv_transpose2d slow_conv_transpose3d
"""


def _view(x: Tensor) -> tensors.Tensor:
    return tensors.Tensor(number_of(x.dtype), address_of(x), tuple(x.shape), x.stride())


def _window(*fields: Sizes) -> Window:
    axes = len(fields[0])
    return Window(*(tuple(field) * (axes // len(field)) for field in fields))


def patches(x: Tensor, window: Window, places: Sizes | None = None) -> Tensor:
    """Returns the im2col matrix. Its axes are images, channels by taps, and window places."""
    places = places or window.output_sizes(x.shape[2:])
    if min(places) < 1:
        raise RuntimeError(f"a window of {window.sizes} does not fit in {list(x.shape[2:])}")
    if any(window.padding):
        x = torch.constant_pad_nd(x, [n for n in window.padding[::-1] for _ in range(2)])
    strides = x.stride()
    taps, moves = (
        [p * q for p, q in zip(strides[2:], by, strict=True)]
        for by in (window.dilations, window.strides)
    )
    view = x.as_strided((*x.shape[:2], *window.sizes, *places), (*strides[:2], *taps, *moves))
    return view.reshape(len(x), x.shape[1] * prod(window.sizes), prod(places))


def overlaid(columns: Tensor, window: Window, plane: Sizes, places: Sizes) -> Tensor:
    """The transpose of `patches`: each pixel is the sum of the taps that fall on it."""
    images, channels, axes = len(columns), columns.shape[1] // prod(window.sizes), len(plane)
    columns = columns.reshape(images, channels, *window.sizes, *places)
    y, strides = empty((images, channels, *plane), columns.dtype), columns.stride()
    operands: dict[str, object] = {}
    loops, offsets = [], []
    for n, (size, padding, stride, dilation) in enumerate(zip(*window, strict=True)):
        operands |= {f"at{n}": coordinate(2 + n, 2 + axes), f"places{n}": places[n]}
        operands |= {f"tap_step{n}": strides[2 + n], f"step{n}": strides[2 + axes + n]}
        loops.append(
            f"\n#pragma nounroll\nfor (int tap{n} = 0; tap{n} < {size}; tap{n}++)"
            f" if (int p{n} = at{n} + {padding} - tap{n} * {dilation};"
            f" p{n} >= 0 && p{n} % {stride} == 0 && p{n} / {stride} < places{n})"
        )
        offsets.append(f"tap{n} * tap_step{n} + p{n} / {stride} * step{n}")
    formula = f"y = 0; {''.join(loops)} y += T(x[{' + '.join(offsets)}]);"
    each(
        "overlay",
        formula,
        y.shape,
        y.dtype,
        y=Out(y),
        x=At(columns, (*strides[:2], *[0] * axes)),
        **operands,
    )
    return y


def _grouped(x: Tensor, groups: int) -> Tensor:
    """Reshapes a tensor to images, groups, a group's channels, and pixels."""
    return x.reshape(len(x), groups, x.shape[1] // groups, prod(x.shape[2:]))


def _filters(weight: Tensor, groups: int) -> Tensor:
    return weight.reshape(groups, len(weight) // groups, prod(weight.shape[1:]))


def _forward(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int, places: Sizes
) -> Tensor:
    shape = (len(x), len(weight), *places)
    if x.dim() == 4 and x.dtype in LIBRARY_TYPES:
        y = image_like(weight if is_channels_last(weight) else x, shape)
        bias = None if bias is None else bias.contiguous()
        epilogue = Epilogue(0 if bias is None else address_of(bias))
        layers.convolve(gpu.stream, _view(y), _view(x), _view(weight), window, epilogue)
        return y
    y = _filters(weight, groups) @ _grouped(patches(x, window, places), groups)
    return _biased(y.reshape(shape), bias)


def _transposed(y: Tensor, weight: Tensor, window: Window, groups: int, plane: Sizes) -> Tensor:
    columns = (_filters(weight, groups).mT @ _grouped(y, groups)).flatten(1, 2)
    if (
        prod(window.sizes) == prod(window.strides) == 1
        and tuple(plane) == y.shape[2:]
        and not any(window.padding)
    ):
        return columns.view(len(y), -1, *plane)
    return overlaid(columns, window, plane, y.shape[2:])


def _biased(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y.add_(bias.view(-1, *[1] * (y.dim() - 2)))


@implements("convolution_overrideable")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor:
    for other in (weight, x if bias is None else bias):
        if other.dtype != x.dtype:
            raise RuntimeError(
                f"Input type ({x.dtype}) and weight type ({other.dtype}) should be the same"
            )
    window = _window(weight.shape[2:], padding, stride, dilation)
    if not transposed:
        return _forward(x, weight, bias, window, groups, window.output_sizes(x.shape[2:]))
    plane = [
        (length - 1) * step - 2 * margin + spacing * (size - 1) + extra + 1
        for length, size, margin, step, spacing, extra in zip(
            x.shape[2:], *window, output_padding, strict=True
        )
    ]
    return _biased(_transposed(x, weight, window, groups, plane), bias)


@implements("convolution_backward_overrideable")
def convolution_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    window = _window(weight.shape[2:], padding, stride, dilation)
    for_x = for_weight = None
    if wanted[0] and transposed:
        for_x = _forward(grad, weight, None, window, groups, x.shape[2:])
    elif wanted[0]:
        for_x = _transposed(grad, weight, window, groups, x.shape[2:])
    if wanted[1]:
        wide, narrow = (grad, x) if transposed else (x, grad)
        # One product sums over images as well as pixels.
        p, q = (
            _grouped(each, groups).permute(1, 2, 0, 3).flatten(2)
            for each in (narrow, patches(wide, window, narrow.shape[2:]))
        )
        for_weight = torch.bmm(p, q.mT).view(weight.shape)
    return for_x, for_weight, grad.sum([0, *range(2, grad.dim())]) if wanted[2] else None


@implements("im2col")
def unfold(x: Tensor, size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> Tensor:
    if x.dim() not in (3, 4):
        raise RuntimeError(f"Expected a 3D or 4D tensor, but got {list(x.shape)}")
    y = patches(x if x.dim() == 4 else x[None], _window(size, padding, stride, dilation))
    y = y if x.dim() == 4 else y[0]
    return copy(empty(y.shape, y.dtype), y)


@implements("col2im")
def fold(
    x: Tensor, plane: Sizes, size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> Tensor:
    window = _window(size, padding, stride, dilation)
    y = overlaid(x if x.dim() == 3 else x[None], window, plane, window.output_sizes(plane))
    return y if x.dim() == 3 else y[0]


@implements(*_FOR_HOST_INPUTS.split())
def refuse_host_input(*_: object) -> None:
    raise RuntimeError(
        "Input type and weight type should be the same, but the input is on the CPU and the "
        f"weight on {shown_device()}"
    )
