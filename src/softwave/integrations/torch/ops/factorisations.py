"""LU, Cholesky and QR, a column at a time, and what is solved with them. For small matrices."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.linalg import solve_triangular

from softwave.integrations.torch.dispatch import implements
from softwave.integrations.torch.fallback import Declined
from softwave.integrations.torch.memory import empty
from softwave.integrations.torch.ops.copies import copy, zero


def _working_copy(a: Tensor, is_square: bool = True) -> Tensor:
    if a.dtype not in (torch.float32, torch.float64):
        raise Declined(f"on {a.dtype}")
    if a.dim() < 2 or (is_square and a.shape[-1] != a.shape[-2]):
        kind = "square matrices" if is_square else "matrices"
        raise RuntimeError(f"expected a batch of {kind}, but got a shape of {list(a.shape)}")
    return copy(empty(a.shape, a.dtype), a)


def _first(failures: Tensor, name: str, check_errors: bool) -> Tensor:
    """LAPACK's `info`: the number of the first column that failed, or zero."""
    if not failures.shape[-1]:
        return zero(empty(failures.shape[:-1], torch.int32))
    any_failed, place = failures.max(-1)
    info = ((place + 1) * any_failed).int()
    if check_errors:
        torch._linalg_check_errors(info, name, is_matrix=not info.dim())
    return info


def _identity(a: Tensor, rows: int, columns: int) -> Tensor:
    eye = torch.eye(rows, columns, dtype=a.dtype, device=a.device)
    return eye.repeat(*a.shape[:-2], 1, 1)


def _exchange_rows(a: Tensor, row: int, other: Tensor) -> None:
    index = other[..., None].expand_as(a[..., :1, :])
    theirs = a.gather(-2, index)
    a.scatter_(-2, index, a[..., row : row + 1, :].clone())
    a[..., row : row + 1, :] = theirs


@implements("linalg_lu_factor_ex")
def lu_factor(a: Tensor, pivot: bool = True, check_errors: bool = False) -> tuple[Tensor, ...]:
    lu, count = _working_copy(a, is_square=False), min(a.shape[-2:])
    pivots = torch.arange(count, device=a.device).repeat(*a.shape[:-2], 1)
    for k in range(count):
        if pivot:
            pivots[..., k] += lu[..., k:, k].abs().argmax(-1)
            _exchange_rows(lu, k, pivots[..., k : k + 1])
        corner, below = lu[..., k : k + 1, k : k + 1], lu[..., k + 1 :, k : k + 1]
        below /= corner.masked_fill(corner == 0, 1)
        lu[..., k + 1 :, k + 1 :].addcmul_(below, lu[..., k : k + 1, k + 1 :], value=-1)
    info = _first(lu.diagonal(0, -2, -1) == 0, "torch.linalg.lu_factor_ex", check_errors)
    return lu, (pivots + 1).int(), info


@implements("lu_unpack")
def lu_unpack(lu: Tensor, pivots: Tensor, *_: bool) -> tuple[Tensor, Tensor, Tensor]:
    rows, count = lu.shape[-2], min(lu.shape[-2:])
    order, others = _identity(lu, rows, rows), pivots.long() - 1
    for k in range(pivots.shape[-1]):
        _exchange_rows(order, k, others[..., k : k + 1])
    lower = lu[..., :count].tril(-1) + _identity(lu, rows, count)
    return order.mT, lower, lu[..., :count, :].triu()


@implements("linalg_lu")
def lu(a: Tensor, pivot: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    order, lower, upper = lu_unpack(*lu_factor(a, pivot)[:2])
    return order if pivot else empty((0,), a.dtype), lower, upper


@implements("linalg_lu_solve")
def lu_solve(
    lu: Tensor, pivots: Tensor, b: Tensor, left: bool = True, adjoint: bool = False
) -> Tensor:
    if not left:
        return lu_solve(lu, pivots, b.mT, adjoint=not adjoint).mT
    order = lu_unpack(_working_copy(lu), pivots)[0]
    if adjoint:
        y = solve_triangular(lu.mT, b, upper=False)
        return order @ solve_triangular(lu.mT, y, upper=True, unitriangular=True)
    y = solve_triangular(lu, order.mT @ b, upper=False, unitriangular=True)
    return solve_triangular(lu, y, upper=True)


@implements("_linalg_solve_ex")
def solve(
    a: Tensor, b: Tensor, left: bool = True, check_errors: bool = False
) -> tuple[Tensor, ...]:
    lu, pivots, info = lu_factor(_working_copy(a), check_errors=check_errors)
    is_vector = b.dim() == 1 or b.shape == a.shape[:-1]
    x = lu_solve(lu, pivots, b[..., None] if is_vector else b, left)
    return x[..., 0] if is_vector else x, lu, pivots, info


@implements("linalg_inv_ex")
def inverse(a: Tensor, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    lu, pivots, info = lu_factor(_working_copy(a), check_errors=check_errors)
    return lu_solve(lu, pivots, _identity(a, *a.shape[-2:])), info


def _determinant_factors(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the LU factors for a determinant.

    PyTorch's gradient takes the factors of a contiguous matrix to be those of its transpose.
    """
    square = _working_copy(a)
    lu, pivots, _ = lu_factor(square.mT if a.is_contiguous() else square)
    diagonal, unmoved = lu.diagonal(0, -2, -1), torch.arange(1, a.shape[-1] + 1, device=a.device)
    return torch.where(pivots == unmoved, diagonal, -diagonal), lu, pivots


@implements("_linalg_det")
def determinant(a: Tensor) -> tuple[Tensor, ...]:
    factors, *rest = _determinant_factors(a)
    return factors.prod(-1), *rest


@implements("_linalg_slogdet")
def log_determinant(a: Tensor) -> tuple[Tensor, ...]:
    factors, *rest = _determinant_factors(a)
    return factors.sign().prod(-1), factors.abs().log().sum(-1), *rest


@implements("linalg_cholesky_ex")
def cholesky(a: Tensor, upper: bool = False, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    lower = _working_copy(a.mT if upper else a)
    for k in range(a.shape[-1]):
        lower[..., k:, k] /= lower[..., k : k + 1, k].sqrt()
        below = lower[..., k + 1 :, k : k + 1].clone()
        lower[..., k + 1 :, k + 1 :].addcmul_(below, below.mT, value=-1)
    info = _first(~(lower.diagonal(0, -2, -1) > 0), "torch.linalg.cholesky_ex", check_errors)
    return lower.tril().mT if upper else lower.tril(), info


@implements("_cholesky_solve_helper")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = factor.mH if upper else factor
    return solve_triangular(lower.mH, solve_triangular(lower, b, upper=False), upper=True)


@implements("cholesky_inverse")
def cholesky_inverse(factor: Tensor, upper: bool = False) -> Tensor:
    return cholesky_solve(_identity(factor, *factor.shape[-2:]), factor, upper)


@implements("linalg_qr")
def qr(a: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Computes the QR factorisation by Householder's reflections, with LAPACK's signs."""
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"mode must be reduced, complete or r, not {mode!r}")
    r, (rows, columns) = _working_copy(a, is_square=False), a.shape[-2:]
    count, mirrors = rows if mode == "complete" else min(rows, columns), []
    for k in range(min(rows - 1, columns)):
        v = r[..., k:, k : k + 1].clone()
        is_done = (v[..., 1:, :] == 0).all(-2, keepdim=True)
        v[..., :1, :] += v.norm(dim=-2, keepdim=True).copysign(v[..., :1, :])
        mirrors.append((v / v.norm(dim=-2, keepdim=True)).masked_fill_(is_done, 0))
        _reflect(r[..., k:, k:], mirrors[-1])
    if mode == "r":
        return empty((0,), a.dtype), r[..., :count, :].triu()
    q = _identity(a, rows, count)
    for k, mirror in reversed(list(enumerate(mirrors))):
        _reflect(q[..., k:, :], mirror)
    return q, r[..., :count, :].triu()


def _reflect(block: Tensor, normal: Tensor) -> None:
    block.addcmul_(normal, normal.mT @ block, value=-2)
