"""How results lie in memory."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from softwave.integrations.torch.memory import empty, strides_in_order

_OVERLAP = (
    "unsupported operation: some elements of the input tensor and the written-to tensor refer to a "
    "single memory location. Please clone() the tensor before the operation"
)


@lru_cache(4096)
def following(shape: tuple[int, ...], *models: tuple[int, ...]) -> tuple[int, ...]:
    """Dense strides, with the axes ordered as in the first model that tells them apart."""

    def is_outside(axis: int, other: int) -> bool | None:
        for strides in models:
            if strides[axis] and strides[other]:
                if strides[axis] != strides[other]:
                    return strides[axis] > strides[other]
                if shape[axis] > shape[other]:
                    return True
        return None

    order = list(reversed(range(len(shape))))  # innermost first
    for start in range(1, len(order)):
        moving = start
        for place in reversed(range(start)):
            verdict = is_outside(order[place], order[moving])
            if verdict:
                order[place], order[moving], moving = order[moving], order[place], place
            elif verdict is not None:
                break
    return strides_in_order(shape, order[::-1])


@lru_cache(4096)
def _is_dense(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    expected = 1
    for step, size in sorted(zip(strides, shape, strict=True)):
        if size > 1 and step != expected:
            return False
        expected *= size
    return True


def is_dense(tensor: Tensor) -> bool:
    """Whether its elements fill one run of memory, in any order."""
    return bool(tensor.is_contiguous()) or _is_dense(tensor.shape, tensor.stride())


def dense_strides(tensor: Tensor) -> Sequence[int]:
    strides: tuple[int, ...] = tensor.stride()
    return strides if is_dense(tensor) else following(tensor.shape, strides)


def like(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return empty(tensor.shape, dtype or tensor.dtype, dense_strides(tensor))


def is_channels_last(x: Tensor) -> bool:
    return bool(x.dim() in (4, 5) and x.stride(1) == 1 and not x.is_contiguous())


def image_like(x: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """Returns an empty image, with its channels last if those of x are."""
    order = (0, *range(2, len(shape)), 1) if is_channels_last(x) else range(len(shape))
    return empty(shape, dtype or x.dtype, strides_in_order(shape, order))


def check_target(to: Tensor, *sources: object) -> None:
    """Refuses, as PyTorch does, a write whose result would depend on the order of threads."""
    if not to.is_contiguous():
        if any(size > 1 and not step for size, step in zip(to.shape, to.stride(), strict=True)):
            raise RuntimeError(
                "unsupported operation: more than one element of the written-to tensor refers to "
                "a single memory location. Please clone() the tensor before the operation"
            )
        if not is_dense(to):
            return
    start = to.data_ptr()
    for source in sources:
        if source is to or not isinstance(source, Tensor):
            continue
        if -source.nbytes < (gap := source.data_ptr() - start) < to.nbytes and is_dense(source):
            is_same = not gap and source.nbytes == to.nbytes
            if not is_same or (source.stride() != to.stride() and source.shape == to.shape != ()):
                raise RuntimeError(_OVERLAP)


def check_apart(to: Tensor, *sources: object) -> None:
    """Refuses what `check_target` does, and also an output that overlaps an input."""
    check_target(to, *sources)
    for source in sources:
        if not (isinstance(source, Tensor) and source.numel() and to.numel()):
            continue
        if source.data_ptr() == to.data_ptr() and is_dense(to) and is_dense(source):
            raise RuntimeError(_OVERLAP)
