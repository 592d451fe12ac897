"""Tensors whose elements follow from their positions."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import fit, implements
from softwave.integrations.torch.launching import Cast, Out, each, is_whole, position
from softwave.integrations.torch.ops.copies import zero


def _working(out: Tensor) -> torch.dtype:
    return torch.complex128 if out.is_complex() else torch.float64


def _sequence(
    name: str, text: str, out: Tensor, count: int, dtype: torch.dtype, /, **values: Any
) -> Tensor:
    if out.numel() != count:
        out.resize_(count)
    formula, operands = (
        f"y = convert<decltype(y)>({text});",
        {k: Cast(v) for k, v in values.items()},
    )
    each(name, formula, out.shape, dtype, y=Out(out), at=position(out.shape), **operands)
    return out


@implements("arange.start_out")
def arange(start: Any, end: Any, step: Any = 1, *, out: Tensor) -> Tensor:
    count = len(
        torch._C._VariableFunctions.arange(start, end, step, dtype=out.dtype, device="meta")
    )
    dtype = torch.int64 if is_whole(out.dtype) else _working(out)
    return _sequence("arange", "start + step * T(at)", out, count, dtype, start=start, step=step)


def _spaced(
    name: str, text: str, start: Any, end: Any, steps: int, out: Tensor, **more: Any
) -> Tensor:
    """Fills in evenly spaced values. Each half counts from its own end, so that both are exact."""
    if steps < 0:
        raise RuntimeError("number of steps must be non-negative")
    point = "(at < real(count) / 2 ? start + step * T(at) : end - step * (count - T(at + 1)))"
    step = (end - start) / max(steps - 1, 1)
    values = {"start": start, "end": end, "step": step, "count": steps}
    return _sequence(name, text.format(point), out, steps, _working(out), **values, **more)


@implements("linspace.out")
def linspace(start: Any, end: Any, steps: int, *, out: Tensor) -> Tensor:
    if is_whole(out.dtype):
        start, end = int(start), int(end)
    return _spaced("linspace", "{}", start, end, steps, out)


@implements("logspace.out")
def logspace(start: Any, end: Any, steps: int, base: float = 10.0, *, out: Tensor) -> Tensor:
    return _spaced("logspace", "pow(base, {})", start, end, steps, out, base=base)


@implements("eye.out", "eye.m_out")
def eye(rows: int, columns: int | None = None, *, out: Tensor) -> Tensor:
    fit(out, (rows, rows if columns is None else columns), out.dtype)
    zero(out).diagonal().fill_(1)
    return out
