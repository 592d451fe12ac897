"""Running totals. Each pass joins several elements that lie further apart than in the last."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import implements
from softwave.integrations.torch.launching import (
    At,
    Out,
    coordinate,
    each,
    real_only,
    widened,
    wrapped,
)
from softwave.integrations.torch.memory import empty
from softwave.integrations.torch.ops.copies import converted, copy
from softwave.integrations.torch.ops.reductions import summed_type

_RADIX = 8
_EARLIER = f"""
#pragma nounroll
for (long back = distance; back < {_RADIX} * distance; back += distance) if (back <= at)"""


def _passes(x: Tensor, dim: int) -> Iterator[dict[str, Any]]:
    dim, distance = wrapped(dim, x.dim()), 1
    while x.dim() and distance < x.shape[dim]:
        yield {"at": coordinate(dim, x.dim()), "distance": distance, "step": x.stride(dim)}
        distance *= _RADIX


def _scan(name: str, join: str, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    dtype = summed_type(x, dtype)
    totals = copy(empty(x.shape, widened(dtype)), x)
    formula = f"y = *x; {_EARLIER} {{ T earlier = x[-back * step]; y = {join}; }}"
    for place in _passes(totals, dim):
        earlier, totals = totals, empty(x.shape, totals.dtype)
        each(name, formula, x.shape, dtype, y=Out(totals), x=At(earlier), **place)
    return converted(totals, dtype)


implements("cumsum")(partial(_scan, "cumsum", "earlier + y"))
implements("cumprod")(partial(_scan, "cumprod", "earlier * y"))


@implements("_logcumsumexp")
def log_cumulative_sum(x: Tensor, dim: int) -> Tensor:
    real_only(x)
    return _scan("logcumsumexp", "log_sum(earlier, y)", x, dim)


def _running_extreme(symbol: str, x: Tensor, values: Tensor, indices: Tensor, dim: int) -> None:
    """Computes a cumulative extreme. A NaN wins, and of equal elements the last."""
    real_only(x)
    best, places = x.contiguous(), empty(x.shape, torch.int64)
    at = coordinate(wrapped(dim, x.dim()), x.dim())
    each("coordinate", "y = at;", x.shape, torch.int64, y=Out(places), at=at)
    formula = f"""y = *x, index = *i; {_EARLIER} {{
        T earlier = x[-back * step];
        if (y == y && (earlier {symbol} y || earlier != earlier))
            y = earlier, index = i[-back * step];
    }}"""
    for place in _passes(best, dim):
        before = {"x": At(best), "i": At(places)}
        best, places = empty(x.shape, x.dtype), empty(x.shape, torch.int64)
        each(
            "running_extreme",
            formula,
            x.shape,
            x.dtype,
            y=Out(best),
            index=Out(places),
            **before,
            **place,
        )
    copy(values, best)
    copy(indices, places)


implements("_cummax_helper")(partial(_running_extreme, ">"))
implements("_cummin_helper")(partial(_running_extreme, "<"))
