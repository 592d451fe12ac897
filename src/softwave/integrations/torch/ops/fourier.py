"""`torch.fft`, by the kernels that hipFFT uses."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import implements
from softwave.integrations.torch.fallback import Declined
from softwave.integrations.torch.gpu import gpu
from softwave.integrations.torch.launching import address_of, number_of
from softwave.integrations.torch.memory import empty
from softwave.kernels.fourier import Signal, SignalForm, transform, working_size
from softwave.kernels.tensors import MOST_ELEMENTS


def _along(
    x: Tensor,
    dim: int,
    length: int,
    source: SignalForm,
    to: SignalForm,
    sign: int,
    normalisation: int,
) -> Tensor:
    real = x.dtype.to_real()
    if real not in (torch.float32, torch.float64):
        raise Declined(f"on {x.dtype}")
    lines = x.movedim(dim, -1).contiguous()
    kept, count = (
        length // 2 + 1 if to is SignalForm.HALF_SPECTRUM else length,
        prod(lines.shape[:-1]),
    )
    if working_size((count, length)) > MOST_ELEMENTS:
        raise Declined(f"with more than {MOST_ELEMENTS:,} elements")
    y = empty((*lines.shape[:-1], kept), real if to is SignalForm.REAL else real.to_complex())
    if count:
        signals = (
            Signal(address_of(each), form, (each.shape[-1], 1))
            for each, form in ((lines, source), (y, to))
        )
        scale = float(length ** (-normalisation / 2))
        transform(
            gpu.stream, number_of(real), (count, length), next(signals), next(signals), sign, scale
        )
    return y.movedim(-1, dim)


@implements("_fft_c2c")
def complex_to_complex(x: Tensor, dims: Sequence[int], normalisation: int, forward: bool) -> Tensor:
    for dim in dims:
        x = _along(
            x,
            dim,
            x.shape[dim],
            SignalForm.COMPLEX,
            SignalForm.COMPLEX,
            -1 if forward else 1,
            normalisation,
        )
    return x


@implements("_fft_r2c")
def real_to_complex(x: Tensor, dims: Sequence[int], normalisation: int, onesided: bool) -> Tensor:
    form = SignalForm.HALF_SPECTRUM if onesided else SignalForm.COMPLEX
    y = _along(x, dims[-1], x.shape[dims[-1]], SignalForm.REAL, form, -1, normalisation)
    return complex_to_complex(y, dims[:-1], normalisation, forward=True)


@implements("_fft_c2r")
def complex_to_real(x: Tensor, dims: Sequence[int], normalisation: int, length: int) -> Tensor:
    x = complex_to_complex(x.narrow(dims[-1], 0, length // 2 + 1), dims[:-1], normalisation, False)
    return _along(x, dims[-1], length, SignalForm.HALF_SPECTRUM, SignalForm.REAL, 1, normalisation)
