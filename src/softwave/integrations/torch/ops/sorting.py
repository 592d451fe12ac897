"""Sorting and searching, and what is built on them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import implements
from softwave.integrations.torch.launching import (
    At,
    Cast,
    Out,
    Own,
    coordinate,
    each,
    real_only,
    with_stride,
    wrapped,
)
from softwave.integrations.torch.memory import empty
from softwave.integrations.torch.ops.copies import converted, copy, zero

# Leaves `low` at the first place, up to `high`, whose element is not ahead.
_SEARCH = """
while (low < high) {
  int middle = (unsigned(low) + high) / 2;
  if (is_ahead(middle)) low = middle + 1;
  else high = middle;
}"""
# Runs of `width` are merged in pairs: an element's place is its rank in both. It is stable.
_MERGE = f"""
int own = at & -width, other = own ^ width;
int low = smaller(long(other), length), high = smaller(other + width, length), start = low;
T key = keys[at];
auto is_ahead = [&](int place) {{
  T theirs = keys[place];
  bool swaps = (other < own) != descending;
  return before(swaps ? key : theirs, swaps ? theirs : key) != (other < own);
}};
{_SEARCH}
int to = (own & ~width) + (at - own) + (low - start);
new_keys[to] = keys[at], new_indices[to] = index;
"""


@implements("sort.stable")
def sort(
    x: Tensor, stable: bool | None = None, dim: int = -1, descending: bool = False
) -> tuple[Tensor, Tensor]:
    real_only(x)
    dim = wrapped(dim, x.dim())
    lines = x.movedim(dim, -1) if x.dim() else x.view(1)
    shape, length = lines.shape, lines.shape[-1]
    keys, indices = copy(empty(shape, x.dtype), lines), empty(shape, torch.int64)
    at, starts = coordinate(len(shape) - 1, len(shape)), (*keys.stride()[:-1], 0)
    each("coordinate", "y = at;", shape, torch.int64, y=Out(indices), at=at)
    for power in range(max(length - 1, 0).bit_length()):
        old = {"index": Own(indices), "keys": At(keys, starts)}
        keys, indices = empty(shape, x.dtype), empty(shape, torch.int64)
        new = {"new_keys": At(keys, starts), "new_indices": At(indices, starts)}
        sizes = {"width": 1 << power, "length": length}
        each("merge", _MERGE, shape, x.dtype, **old, **new, at=at, **sizes, descending=descending)
    if not x.dim():
        return keys.view(()), indices.view(())
    return keys.movedim(-1, dim).contiguous(), indices.movedim(-1, dim).contiguous()


def _ranked(x: Tensor, dim: int, first: int, count: int, descending: bool) -> list[Tensor]:
    if first < 0 or count < 0 or first + count > (x.shape or (1,))[wrapped(dim, x.dim())]:
        raise RuntimeError("selected index k out of range")
    results = sort(x, dim=dim, descending=descending)
    return [each.narrow(dim, first, count).clone() if x.dim() else each for each in results]


@implements("topk")
def top(
    x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, ...]:
    return tuple(_ranked(x, dim, 0, k, largest))


@implements("kthvalue")
def kth(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    return tuple(
        each if keepdim else each.squeeze(dim) for each in _ranked(x, dim, k - 1, 1, False)
    )


def _median(x: Tensor, dim: int, keepdim: bool, skips_nans: bool) -> tuple[Tensor, ...]:
    length = (x.shape or (1,))[wrapped(dim, x.dim())]
    if not length:
        raise IndexError(f"Expected reduction dim {dim} to have non-zero size")
    numbers = (x == x).sum(dim, keepdim=True)  # the NaNs sort after them
    place = (numbers - 1).clamp_(min=0) // 2
    place = place if skips_nans else torch.where(numbers < length, numbers, place)
    found = (each.gather(dim, place) for each in sort(x, dim=dim))
    return tuple(each if keepdim else each.squeeze(dim) for each in found)


def _overall_median(x: Tensor, skips_nans: bool) -> Tensor:
    return (
        _median(x.reshape(-1), 0, False, skips_nans)[0] if x.numel() else x.new_full((), torch.nan)
    )


implements("median.dim")(lambda x, dim, keepdim=False: _median(x, dim, keepdim, False))
implements("nanmedian.dim")(lambda x, dim, keepdim=False: _median(x, dim, keepdim, True))
implements("median")(lambda x: _overall_median(x, False))
implements("nanmedian")(lambda x: _overall_median(x, True))


@implements("mode")
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    if not x.dim():
        return x.clone(), zero(empty((), torch.int64))
    values, indices = sort(x.movedim(dim, -1))
    ends = search(values, values, right=True)
    last = ends.gather(-1, (ends - search(values, values)).argmax(-1, keepdim=True)) - 1
    found = (each.gather(-1, last).movedim(-1, dim) for each in (values, indices))
    return tuple(each if keepdim else each.squeeze(dim) for each in found)


@implements("searchsorted.Tensor", "searchsorted.Scalar")
def search(
    ordered: Tensor,
    x: Any,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    real_only(ordered)
    shape = x.shape if isinstance(x, Tensor) else ()
    if not ordered.dim() or (ordered.dim() > 1 and ordered.shape[:-1] != shape[:-1]):
        raise RuntimeError(f"cannot search {list(ordered.shape)} for values of shape {list(shape)}")
    if side not in (None, "left", "right") or (side == "left" and right):
        raise RuntimeError(f"side cannot be {side!r} with right={right}")
    ordered = (ordered if sorter is None else ordered.gather(-1, sorter)).contiguous()
    strides = (
        with_stride(ordered.stride(), ordered.dim() - 1) if ordered.dim() > 1 else [0] * len(shape)
    )
    y = empty(shape, torch.int32 if out_int32 else torch.int64)
    each(
        "search",
        "auto is_ahead = [&](int at) {"
        "T e = convert<T>(line[at]); return right ? !(e > x) : !(e >= x); };"
        f"int low = 0, high = length; {_SEARCH} y = low;",
        shape,
        torch.result_type(ordered, x),
        y=Out(y),
        x=Cast(x),
        line=At(ordered, strides),
        length=ordered.shape[-1],
        right=right or side == "right",
    )
    return y


@implements("bucketize.Tensor", "bucketize.Scalar")
def bucketize(x: Any, boundaries: Tensor, **options: bool) -> Tensor:
    if boundaries.dim() != 1:
        raise RuntimeError(f"boundaries tensor must be 1 dimension, but got {boundaries.dim()}")
    return search(boundaries, x, **options)  # type: ignore[arg-type]


def _runs(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The first of each run of equal rows, each row's run, and the runs' lengths."""
    is_first = torch.ones(len(rows), dtype=torch.bool, device=rows.device)
    differs = rows[1:] != rows[:-1]
    is_first[1:] = differs.flatten(1).any(1) if rows.dim() > 1 else differs
    starts = is_first.nonzero()[:, 0]
    lengths = torch.diff(starts, append=starts.new_full((1,), len(rows)))
    return rows[starts], is_first.cumsum(0) - 1, lengths


@implements("unique_consecutive")
def unique_consecutive(
    x: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    values, inverse, counts = _runs(x.reshape(-1) if dim is None else x.movedim(dim, 0))
    if dim is None:
        return values, inverse.view(x.shape), counts
    return values.movedim(0, dim), inverse, counts


@implements("_unique2")
def unique(x: Tensor, *_: bool) -> tuple[Tensor, Tensor, Tensor]:
    ordered, order = sort(x.reshape(-1))
    values, runs, counts = _runs(ordered)
    return values, torch.empty_like(runs).scatter_(0, order, runs).view(x.shape), counts


implements("_unique")(lambda x, *_: unique(x)[:2])


@implements("unique_dim")
def unique_slices(x: Tensor, dim: int, *_: bool) -> tuple[Tensor, Tensor, Tensor]:
    rows = x.movedim(dim, 0)
    order = torch.arange(len(rows), device=x.device)
    for column in reversed(rows.unsqueeze(-1).flatten(1).unbind(1)):
        order = order[sort(column[order])[1]]
    values, runs, counts = _runs(rows[order])
    return values.movedim(0, dim), torch.empty_like(runs).scatter_(0, order, runs), counts


@implements("isin.Tensor_Tensor")
def is_in(x: Tensor, among: Tensor, assume_unique: bool = False, invert: bool = False) -> Tensor:
    ordered = sort(among.reshape(-1))[0]
    ordered = ordered[ordered == ordered] if ordered.is_floating_point() else ordered
    return (search(ordered, x, right=True) > search(ordered, x)) != invert


@implements("bincount")
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    least, most = map(int, torch.aminmax(x)) if x.numel() else (0, -1)
    if x.dim() != 1 or x.is_floating_point() or min(least, minlength) < 0:
        raise RuntimeError("bincount only supports 1-d non-negative integral inputs")
    if weights is None:
        weights = x.new_ones((), dtype=torch.int64).expand(x.shape)
    elif weights.dtype is not torch.float32:
        weights = converted(weights, torch.float64)
    counts = zero(empty((max(most + 1, minlength),), weights.dtype))
    return counts.index_add_(0, converted(x, torch.int64), weights)


@implements("histc")
def histogram(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    real_only(x)
    if min == max and x.numel():
        min, max = map(float, torch.aminmax(x))
    low, high = (min - 1.0, max + 1.0) if min == max else (float(min), float(max))
    if bins < 1 or not -torch.inf < low < high < torch.inf:
        raise RuntimeError(f"cannot make {bins} bins of the range [{min}, {max}]")
    counts = zero(empty((bins,), torch.int32))
    each(
        "histogram",
        "if (x >= low && x <= high)"
        "add_to(y + smaller(long((x - low) * bins / (high - low)), bins - 1), 1);",
        x.shape,
        x.dtype if x.is_floating_point() else torch.float64,
        x=x,
        y=At(counts, [0] * x.dim()),
        low=low,
        high=high,
        bins=bins,
    )
    return converted(counts, x.dtype)


@implements("repeat_interleave.Tensor")
def repeat_indices(repeats: Tensor, output_size: int | None = None) -> Tensor:
    if repeats.dim() != 1 or (repeats < 0).any():
        raise RuntimeError("repeats must be a vector with no negative element")
    ends = repeats.cumsum(0)
    size = int(ends[-1]) if len(ends) else 0
    if output_size not in (None, size):
        raise RuntimeError(f"output_size is {output_size}, but the repeats add up to {size}")
    places = torch.arange(size, device=repeats.device)
    return search(ends, places, out_int32=repeats.dtype is torch.int32, right=True)
