"""Sums, extremes, norms and variances, over any axes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from math import inf, nan, prod
from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import implements
from softwave.integrations.torch.launching import (
    BadIndex,
    Count,
    Given,
    Out,
    fold,
    is_whole,
    real_only,
    widened,
    wrapped,
)
from softwave.integrations.torch.memory import empty, strides_in_order
from softwave.integrations.torch.ops.copies import converted
from softwave.kernels.formulas import Fold

Dims = Sequence[int] | int | None
SUM = Fold("T", "0", "x")
_LARGEST = Fold("T", "lowest<T>()", "x", "larger(a, b)")
_SMALLEST = Fold("T", "highest<T>()", "x", "smaller(a, b)")
_SIZE = "magnitude(x)"
_NORMS = {
    0: (Fold("Real<T>", "0", "x != T(0)"), "total"),
    1: (Fold("Real<T>", "0", _SIZE), "total"),
    2: (Fold("Real<T>", "0", "real(x * conjugate(x))"), "square_root(total)"),
    inf: (Fold("Real<T>", "0", _SIZE, "larger(a, b)"), "total"),
    -inf: (Fold("Real<T>", "__builtin_inff()", _SIZE, "smaller(a, b)"), "total"),
}
_ANY_NORM = Fold("Real<T>", "0", f"pow({_SIZE}, p)"), "pow(total, 1 / p)"


@lru_cache(4096)
def _geometry(
    sizes: tuple[int, ...], dims: tuple[int, ...], keepdim: bool
) -> tuple[tuple[int, ...], ...]:
    """The folded axes, the result's shape, and its step along each of the tensor's axes."""
    axes = {wrapped(each, len(sizes)) for each in dims}
    if len(axes) < len(dims):
        raise RuntimeError(f"a dimension appears more than once in {list(dims)}")
    kept = [1 if axis in axes else size for axis, size in enumerate(sizes)]
    strides = strides_in_order(kept, range(len(kept)))
    return (
        tuple(sorted(axes)) if sizes else (),
        tuple(size for axis, size in enumerate(kept) if keepdim or axis not in axes),
        tuple(step * (axis not in axes) for axis, step in enumerate(strides)),
    )


class Reduction:
    """A reduction of one tensor. No dimensions mean all of them."""

    def __init__(self, x: Tensor, dim: Dims = None, keepdim: bool = False) -> None:
        dims = (dim,) if isinstance(dim, int) else tuple(dim or range(x.dim()))
        self.x = x
        self.axes, self.shape, self._strides = _geometry(x.shape, dims, keepdim)
        self.count, self.results = prod(map(x.shape.__getitem__, self.axes)), prod(self.shape)

    def result(self, dtype: torch.dtype) -> Tensor:
        return empty(self.shape, dtype)

    def spread(self, result: Tensor) -> Given:
        """A result as an operand, at each point that went into it."""
        return Given(result, self._strides)

    def run(self, name: str, how: Fold, formula: str, dtype: torch.dtype, /, **more: Any) -> None:
        fold(name, how, formula, self.x.shape, self.axes, dtype, x=self.x, **more)

    def single(
        self, name: str, how: Fold, dtype: torch.dtype, value: str = "total", /, **more: Any
    ) -> Tensor:
        y = self.result(dtype)
        working = self.x.dtype if self.x.is_complex() and not dtype.is_complex else dtype
        self.run(name, how, f"y = convert<decltype(y)>({value});", working, y=Out(y), **more)
        return y

    def mean(self, dtype: torch.dtype) -> Tensor:
        return self.single("mean", SUM, dtype, "total / T(count)", count=float(self.count))

    def refuse_if_empty(self) -> None:
        real_only(self.x)
        if not self.count:
            raise BadIndex("Expected the reduction's dimensions to have non-zero size")


def paired_sums(term: str) -> Fold:
    """Two sums in one pass. The term is a Pair<T>."""
    return Fold("Pair<T>", "{}", term, "{a.first + b.first, a.second + b.second}")


def summed_type(x: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    return dtype or (torch.int64 if is_whole(x.dtype) else x.dtype)


def _rounded(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    """Converts terms to the result's type first, which matters only if that is narrow."""
    return converted(x, dtype) if dtype and dtype is not widened(dtype) else x


def _need_floats(name: str, dtype: torch.dtype) -> None:
    if is_whole(dtype):
        raise RuntimeError(f"{name} needs a floating point or complex dtype, but got {dtype}")


def _accumulate(
    name: str,
    how: Fold,
    x: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    return Reduction(_rounded(x, dtype), dim, keepdim).single(name, how, summed_type(x, dtype))


total = implements("sum", "sum.dim_IntList")(partial(_accumulate, "sum", SUM))
implements("nansum")(partial(_accumulate, "nansum", Fold("T", "0", "x == x ? x : T(0)")))
implements("prod", "prod.dim_int")(partial(_accumulate, "prod", Fold("T", "1", "x", "a * b")))


@implements("mean", "mean.dim")
def mean(
    x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: torch.dtype | None = None
) -> Tensor:
    _need_floats("mean", dtype or x.dtype)
    return Reduction(_rounded(x, dtype), dim, keepdim).mean(dtype or x.dtype)


def _extreme(name: str, how: Fold, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    reduction = Reduction(x, dim, keepdim)
    reduction.refuse_if_empty()
    return reduction.single(name, how, x.dtype)


largest = implements("amax", "max")(partial(_extreme, "max", _LARGEST))
smallest = implements("amin", "min")(partial(_extreme, "min", _SMALLEST))


@implements("aminmax")
def extremes(x: Tensor, dim: Dims = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return smallest(x, dim, keepdim), largest(x, dim, keepdim)


def _locate(
    is_largest: bool, x: Tensor, dim: int | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """Finds an extreme and its index. A NaN wins, and of equal elements the first."""
    reduction = Reduction(x, dim, keepdim)
    reduction.refuse_if_empty()
    sizes = [size if axis in reduction.axes else 1 for axis, size in enumerate(x.shape)]
    strides = strides_in_order(sizes, range(len(sizes)))
    at = Count([step * (axis in reduction.axes) for axis, step in enumerate(strides)])
    beats = f"p {'>' if is_largest else '<'} q || (p != p && q == q)"
    how = Fold(
        "Pair<T, unsigned>",
        f"{{{'lowest' if is_largest else 'highest'}<T>(), ~0u}}",
        "{x, unsigned(at)}",
        f"({{ auto beats = [](T p, T q) {{ return {beats}; }}; "
        "bool is_a = beats(a.first, b.first) || (!beats(b.first, a.first) && a.second < b.second); "
        "A{is_a ? a.first : b.first, is_a ? a.second : b.second}; })",
    )
    values, indices = reduction.result(x.dtype), reduction.result(torch.int64)
    name, formula = "argmax" if is_largest else "argmin", "y = total.first, index = total.second;"
    reduction.run(name, how, formula, x.dtype, at=at, y=Out(values), index=Out(indices))
    return values, indices


implements("max.dim")(partial(_locate, True))
implements("min.dim")(partial(_locate, False))
implements("argmax")(lambda *args: _locate(True, *args)[1])
implements("argmin")(lambda *args: _locate(False, *args)[1])


def _test(name: str, how: Fold, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    dtype = torch.uint8 if x.dtype is torch.uint8 else torch.bool
    if dim == []:
        return (x != 0).to(dtype)
    reduction = Reduction(x, dim, keepdim)
    y = reduction.result(dtype)
    reduction.run(name, how, "y = total;", torch.bool, y=Out(y))
    return y


implements("any", "any.dim", "any.dims")(partial(_test, "any", Fold("int", "0", "x", "a | b")))
implements("all", "all.dim", "all.dims")(partial(_test, "all", Fold("int", "1", "x", "a & b")))


@implements("count_nonzero.dim_IntList")
def count_nonzero(x: Tensor, dim: Dims) -> Tensor:
    reduction = Reduction(x, dim)
    y = reduction.result(torch.int64)
    reduction.run("count", Fold("int", "0", "x"), "y = total;", torch.bool, y=Out(y))
    return y


@implements("equal")
def equal(x: Tensor, other: Tensor) -> bool:
    return bool(x.shape == other.shape and (x == other).all())


@implements("linalg_vector_norm", "norm.ScalarOpt_dim", "norm.ScalarOpt_dim_dtype")
def norm(
    x: Tensor,
    ord: float | None = 2,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    _need_floats("a norm", x.dtype)
    ord, reduction = (
        2 if ord is None else ord,
        Reduction(converted(x, dtype or x.dtype), dim, keepdim),
    )
    if (ord < 0 or ord == inf) and not reduction.count:
        raise RuntimeError(f"the {ord} norm of an empty dimension has no value")
    how, value = _NORMS.get(ord, _ANY_NORM)
    return reduction.single("norm", how, reduction.x.dtype.to_real(), value, p=float(ord))


def moments(
    reduction: Reduction, dtype: torch.dtype, value: str, correction: float = 0, **more: Any
) -> tuple[Tensor, Tensor]:
    """An expression of the `variance`, and the mean in the widened type. Two passes lose least."""
    middle = reduction.mean(widened(reduction.x.dtype))
    y, squares = (
        reduction.result(dtype),
        Fold("Real<T>", "0", "real((x - mean) * conjugate(x - mean))"),
    )
    reduction.run(
        "variance",
        squares,
        f"auto variance = total / count; y = {value};",
        middle.dtype,
        y=Out(y),
        mean=reduction.spread(middle),
        count=float(max(reduction.count - correction, 0)) if reduction.count else nan,
        **more,
    )
    return y, middle


def _spread(
    value: str, x: Tensor, dim: Dims = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    _need_floats("a variance", x.dtype)
    lost = 1 if correction is None else correction
    y, middle = moments(Reduction(x, dim, keepdim), x.dtype.to_real(), value, lost)
    return y, converted(middle, x.dtype)


for _name, _value in (("var", "variance"), ("std", "square_root(variance)")):
    _both = implements(f"{_name}_mean.correction")(partial(_spread, _value))
    implements(f"{_name}.correction")(lambda *args, both=_both, **kwargs: both(*args, **kwargs)[0])
