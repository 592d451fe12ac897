"""Matrix products and triangular systems, by the kernels that rocBLAS uses."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch.dispatch import implements
from softwave.integrations.torch.fallback import Declined
from softwave.integrations.torch.gpu import gpu
from softwave.integrations.torch.launching import (
    Cast,
    Given,
    Out,
    address_of,
    broadcast_strides,
    fold,
    is_whole,
    number_of,
    widened,
)
from softwave.integrations.torch.memory import empty
from softwave.integrations.torch.ops.copies import copy
from softwave.kernels.formulas import Fold
from softwave.kernels.operands import ONE, ZERO, Matrix, Part, Scalar
from softwave.kernels.products import multiply, solve

_NARROWEST_TILED = 4  # a tile for fewer rows or columns would be nearly all padding
_DOT = Fold("T", "0", "p * q")


def _matrix(x: Tensor, shape: tuple[int, ...] | None = None) -> Matrix:
    strides = x.stride() if shape is None else broadcast_strides(x.shape, x.stride(), shape)
    *batch, rows, columns = shape or x.shape
    batch_stride = strides[0] if batch else 0
    number, address = number_of(x.dtype), address_of(x)
    return Matrix(number, address, rows, columns, strides[-2], strides[-1], batch_stride)


def _plain(x: Tensor) -> Tensor:
    """Resolves a lazy conjugate, which PyTorch leaves to these kernels."""
    return x.resolve_conj() if x.is_conj() else x


def _product(
    axes: int,
    a: Tensor,
    b: Tensor,
    addend: Tensor | None = None,
    dtype: torch.dtype | None = None,
    beta: Any = 1,
    alpha: Any = 1,
) -> Tensor:
    if a.dim() != axes or b.dim() != axes:
        raise RuntimeError(
            f"both operands must have {axes} dimensions, not {a.dim()} and {b.dim()}"
        )
    if a.shape[-1] != b.shape[-2] or a.shape[:-2] != b.shape[:-2]:
        sizes = " and ".join("x".join(map(str, each.shape)) for each in (a, b))
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({sizes})")
    if a.is_floating_point() and a.element_size() == 1:
        raise Declined(f"on {a.dtype}")
    for other in (b, a if addend is None else addend):
        if other.dtype != a.dtype:
            raise RuntimeError(
                f"mat1 and mat2 must have the same dtype, but got {a.dtype} and {other.dtype}"
            )
    if dtype not in (None, a.dtype, widened(a.dtype)):
        raise RuntimeError(f"a product of {a.dtype} cannot have the out_dtype {dtype}")
    a, b, shape = _plain(a), _plain(b), (*a.shape[:-1], b.shape[-1])
    y, addend = (
        empty(shape, dtype or a.dtype),
        None if addend is None or beta == 0 else _plain(addend),
    )
    if min(shape[-2:]) < _NARROWEST_TILED or is_whole(a.dtype):
        _multiply_by_folding(y, a, b, addend, beta, alpha)
        return y
    d = _matrix(y)
    c, factor = (d, ZERO) if addend is None else (_matrix(addend, shape), Scalar(beta))
    batches = shape[0] if axes == 3 else 1
    multiply(gpu.stream, batches, Scalar(alpha), _matrix(a), _matrix(b), factor, c, d)
    return y


def _multiply_by_folding(
    y: Tensor, a: Tensor, b: Tensor, addend: Tensor | None, beta: Any, alpha: Any
) -> None:
    *a_batch, a_row, a_depth = a.stride()
    *b_batch, b_depth, b_column = b.stride()
    p = Given(a, (*a_batch, a_row, 0, a_depth))
    q = Given(b, (*b_batch, 0, b_column, b_depth))
    p, q = (p, q) if a.numel() >= b.numel() else (q, p)  # the threads follow the larger
    formula, more = "y = scaled(alpha, total);", {}
    if addend is not None:
        strides = (*broadcast_strides(addend.shape, addend.stride(), y.shape), 0)
        formula, more = (
            f"{formula} y += scaled(beta, c);",
            {"c": Given(addend, strides), "beta": Cast(beta)},
        )
    shape = (*y.shape, a.shape[-1])
    fold(
        "dot",
        _DOT,
        formula,
        shape,
        [y.dim()],
        y.dtype,
        p=p,
        q=q,
        y=Out(y),
        alpha=Cast(alpha),
        **more,
    )


implements("mm", "mm.dtype")(lambda a, b, *dtype: _product(2, a, b, None, *dtype))
implements("bmm", "bmm.dtype")(lambda a, b, *dtype: _product(3, a, b, None, *dtype))
implements("addmm")(lambda c, a, b, **factors: _product(2, a, b, c, **factors))
implements("baddbmm")(lambda c, a, b, **factors: _product(3, a, b, c, **factors))
implements("_int_mm")(lambda a, b: _product(2, a.int(), b.int()))


@implements("addmv")
def add_matrix_by_vector(c: Tensor | None, a: Tensor, x: Tensor, **factors: Any) -> Tensor:
    addend = None if c is None else c.unsqueeze(-1)
    return _product(2, a, x.unsqueeze(-1), addend, **factors).squeeze(-1)


implements("mv")(lambda a, x: add_matrix_by_vector(None, a, x))


@implements("dot")
def dot(x: Tensor, y: Tensor) -> Tensor:
    if x.dim() != 1 or y.dim() != 1:
        raise RuntimeError(f"1D tensors expected, but got {x.dim()}D and {y.dim()}D tensors")
    return _product(2, x.unsqueeze(0), y.unsqueeze(1)).view(())


implements("vdot")(lambda x, y: dot(x.conj(), y))


@implements("addbmm")
def add_summed_products(c: Tensor, a: Tensor, b: Tensor, **factors: Any) -> Tensor:
    if a.dim() != 3 or b.dim() != 3 or len(a) != len(b):
        raise RuntimeError(f"batches of {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    return _product(2, a.transpose(0, 1).flatten(1), b.flatten(0, 1), c, **factors)


@implements("linalg_solve_triangular")
def solve_triangular(
    a: Tensor, b: Tensor, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if a.dtype != b.dtype or a.dtype not in (
        torch.float32,
        torch.float64,
        torch.cfloat,
        torch.cdouble,
    ):
        raise Declined(f"on {a.dtype} and {b.dtype}")
    if not left:
        return solve_triangular(a.mT, b.mT, not upper, True, unitriangular).mT
    if min(a.dim(), b.dim()) < 2 or not a.shape[-1] == a.shape[-2] == b.shape[-2]:
        raise RuntimeError(f"cannot solve a system of {list(a.shape)} for {list(b.shape)}")
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    x = copy(empty((*batch, *b.shape[-2:]), b.dtype), b)
    if x.numel():
        a = _plain(a).resolve_neg().expand(*batch, -1, -1).reshape(-1, *a.shape[-2:])
        part, unknowns = Part.UPPER if upper else Part.LOWER, _matrix(x.view(-1, *x.shape[-2:]))
        solve(gpu.stream, len(a), _matrix(a), part, unitriangular, ONE, unknowns)
    return x
