"""Runs a formula of `softwave.kernels.formulas` on tensors.

Operands are given by name. A plain tensor is broadcast, read, and seen as the working type T. A
plain number is a bool, a long or a T, as its Python type says. The classes here give other roles.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from softwave.integrations.torch.fallback import Declined
from softwave.integrations.torch.gpu import gpu
from softwave.integrations.torch.memory import shown_device, strides_in_order
from softwave.kernels import operands as numbers
from softwave.kernels.formulas import Elementwise, Fold, Folding, Operand, Plan, Role
from softwave.kernels.operands import BITS, BOOL, C128, F64, I64, Number

# Whether a value too large for it becomes a NaN depends on PyTorch's version.
_PAST_E4M3 = (
    "SATURATED"
    if torch.tensor(1e4, device="cpu").to(torch.float8_e4m3fn).item() == 448
    else "NOT_A_NUMBER"
)
_EIGHT_BITS = {
    torch.float8_e5m2: "2, 15, INFINITE",
    torch.float8_e4m3fn: f"3, 7, {_PAST_E4M3}",
    torch.float8_e5m2fnuz: "2, 16, UNSIGNED_ZERO",
    torch.float8_e4m3fnuz: "3, 8, UNSIGNED_ZERO",
}
_NARROW = {torch.float16, torch.bfloat16, *_EIGHT_BITS}
NUMBERS = {
    **{dtype: Number(f"Float8<{form}>", "B", 1) for dtype, form in _EIGHT_BITS.items()},
    torch.bool: BOOL,
    torch.uint8: numbers.U8,
    torch.uint16: numbers.U16,
    torch.uint32: numbers.U32,
    torch.uint64: numbers.U64,
    torch.int8: numbers.I8,
    torch.int16: numbers.I16,
    torch.int32: numbers.I32,
    torch.int64: I64,
    torch.float16: numbers.F16,
    torch.bfloat16: numbers.BF16,
    torch.float32: numbers.F32,
    torch.float64: F64,
    torch.complex64: numbers.C64,
    torch.complex128: C128,
}
_VALUES = {bool: BOOL, int: I64, float: F64, complex: C128}
_LOWEST_ADDRESS = 1 << 36  # of memory that is allocated
Strides = Sequence[int] | None


class BadIndex(IndexError, RuntimeError):
    """PyTorch raises the one or the other, by the operation and the overload."""


class Given:
    """An operand with a role. `strides`, one for each axis of the formula, replace the tensor's."""

    __slots__ = ("strides", "value")
    role = Role.READ

    def __init__(self, value: Any, strides: Strides = None) -> None:
        self.value, self.strides = value, None if strides is None else tuple(strides)


class Own(Given):
    """An operand that is read in its own type, as an index or a mask is."""


class Cast(Given):
    """An operand that is seen as T, even if it is a number."""


class Out(Given):
    """An operand that is written. In a fold, it is packed, with an element for each result."""

    role = Role.WRITE


class InOut(Given):
    role = Role.UPDATE


class At(Given):
    role = Role.POINTER


class Count(Given):
    role = Role.COUNTER

    def __init__(self, strides: Sequence[int], start: int = 0) -> None:
        super().__init__(start, strides)


def coordinate(axis: int, axes: int) -> Count:
    return Count([each == axis for each in range(axes)])


def position(shape: Sequence[int]) -> Count:
    """Returns an operand that counts the elements in packed order."""
    return Count(strides_in_order(shape, range(len(shape))))


def with_stride(strides: Sequence[int], axis: int, stride: int = 0) -> list[int]:
    return [*strides[:axis], stride, *strides[axis + 1 :]]


def wrapped(dim: int, axes: int) -> int:
    axes = max(axes, 1)
    if not -axes <= dim < axes:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-axes}, {axes - 1}], "
            f"but got {dim})"
        )
    return dim % axes


def is_whole(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in _NARROW else dtype


def number_of(dtype: torch.dtype) -> Number:
    if dtype not in NUMBERS:
        raise Declined(f"on {dtype}")
    return NUMBERS[dtype]


def real_only(tensor: Tensor) -> None:
    if tensor.is_complex():
        raise Declined(f"on {tensor.dtype}")


def floats_only(tensor: Tensor) -> None:
    if not tensor.is_floating_point():
        raise Declined(f"on {tensor.dtype}")


def address_of(tensor: Tensor) -> int:
    if tensor.is_cpu or tensor.is_meta or tensor.is_cuda:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{shown_device()} and {tensor.device}!"
        )
    address: int = tensor.data_ptr()
    if address < _LOWEST_ADDRESS and tensor.numel() and not tensor.untyped_storage().nbytes():
        raise RuntimeError("the tensor has elements, but its storage was resized to nothing")
    return address


def each(
    name: str, formula: str, shape: Sequence[int], dtype: torch.dtype | None, /, **operands: Any
) -> None:
    """Runs a formula for each element. T is the widened dtype, or with None just the size.

    The threads follow the first operand's memory.
    """
    layouts, values = _described(operands)
    _plan(name, formula, tuple(shape), dtype, layouts).run(gpu.stream, values)


def fold(
    name: str,
    how: Fold,
    formula: str,
    shape: Sequence[int],
    axes: Sequence[int],
    dtype: torch.dtype,
    /,
    **operands: Any,
) -> None:
    layouts, values = _described(operands)
    _plan(name, formula, tuple(shape), dtype, layouts, how, tuple(axes)).run(gpu.stream, values)


def _described(operands: dict[str, Any]) -> tuple[tuple[Any, ...], list[complex]]:
    """Returns what a plan depends on, and the values that it is run with."""
    layouts: list[tuple[Any, ...]] = []
    values: list[complex] = []
    for name, value in operands.items():
        kind, strides = Given, None
        if isinstance(value, Given):
            kind, strides, value = type(value), value.strides, value.value
        if isinstance(value, Tensor):
            if not (value.is_cpu and kind.role is Role.READ and not value.dim()):
                shape = value.shape if strides is None else None
                layouts.append((name, kind, value.dtype, shape, strides or value.stride()))
                values.append(address_of(value))
                continue
            kind, value = Own if kind is Own else Cast, value.item()
        layouts.append((name, kind, type(value), None, strides))
        values.append(value - 2**64 if type(value) is int and value >= 2**63 else value)
    return tuple(layouts), values


@lru_cache(8192)
def _plan(
    name: str,
    formula: str,
    shape: tuple[int, ...],
    dtype: torch.dtype | None,
    layouts: tuple[Any, ...],
    how: Fold | None = None,
    axes: tuple[int, ...] = (),
) -> Plan:
    moved = (BITS[each[2].itemsize] for each in layouts if isinstance(each[2], torch.dtype))
    working = number_of(widened(dtype)) if dtype else next(moved)
    operands = []
    for label, kind, element, sizes, strides in layouts:
        if kind is Count:
            operands.append(Operand(label, Role.COUNTER, I64, I64, tuple(map(int, strides))))
        elif element in _VALUES:
            is_cast = kind is Cast or element is complex
            is_real = element is float and working.real in (numbers.F32, F64)
            seen = working if is_cast else working.real if is_real else _VALUES[element]
            operands.append(Operand(label, Role.VALUE, _VALUES[element], seen))
        else:
            if how and kind is Out:
                kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
                sizes, strides = kept, strides_in_order(kept, range(len(kept)))
            strides = strides if sizes is None else broadcast_strides(sizes, strides, shape)
            if dtype is None and kind is not Own:
                stored = seen = BITS[element.itemsize]
            else:
                stored = number_of(element)
                seen = working if kind in (Given, Cast) else number_of(widened(element))
            operands.append(Operand(label, kind.role, stored, seen, strides))
    if how:
        return Folding(name, formula, working, shape, operands, how, axes)
    return Elementwise(name, formula, working, shape, operands)


def broadcast_strides(
    sizes: Sequence[int], strides: Sequence[int], shape: Sequence[int]
) -> tuple[int, ...]:
    lacking = len(shape) - len(sizes)
    if lacking < 0 or any(n not in (1, m) for n, m in zip(sizes, shape[lacking:], strict=True)):
        raise RuntimeError(f"a tensor of shape {list(sizes)} cannot be broadcast to {list(shape)}")
    return (0,) * lacking + tuple(
        stride * (n != 1) for n, stride in zip(sizes, strides, strict=True)
    )
