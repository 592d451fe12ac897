"""Turns a Triton launch's Python values into the bytes of its kernel's parameters."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from softwave.python.arguments import ArgumentError
from softwave.python.array import Array
from softwave.python.context import Context

# bfloat16 is the upper half of a float.
_FLOATS = {"fp16": "f2", "bf16": "f4", "fp32": "f4", "f32": "f4", "fp64": "f8"}


class Value(NamedTuple):
    """What one parameter gets."""

    kernel: str
    name: str
    type: str  # as Triton spells it: i32, *fp16...
    given: Any

    def _tensor(self) -> Any:
        if isinstance(self.given, Array) or hasattr(self.given, "untyped_storage"):
            return self.given
        return getattr(self.given, "base", None)  # of what `triton.reinterpret` returns

    def view(self) -> range:
        """Returns the addresses from a tensor's first element to its last."""
        tensor = self._tensor()
        if isinstance(tensor, Array):
            return range(tensor.address, tensor.address + tensor.nbytes)
        axes = zip(tensor.shape, tensor.stride(), strict=True)
        elements = 1 + sum((size - 1) * stride for size, stride in axes) if tensor.numel() else 0
        return range(tensor.data_ptr(), tensor.data_ptr() + elements * tensor.element_size())

    @property
    def place(self) -> str | None:
        """Where a pointer's memory is: "cpu" or "softwave" for a tensor, or "array"."""
        tensor = self._tensor()
        if isinstance(tensor, Array):
            return "array"
        if not self.type.startswith("*") or not hasattr(tensor, "untyped_storage"):
            return None
        device = tensor.untyped_storage().device  # the tensor's own may go by "cuda"
        if device.type not in ("cpu", "softwave"):
            raise self._misfit(f"is on the {device} device; softwave needs CPU tensors, or its own")
        return str(device.type)

    def require_device(self, context: Context) -> None:
        array = self._tensor()
        if isinstance(array, Array) and array._memory.context.device is not context.device:
            raise self._misfit("is an array of another Device; give that to softwave.use_triton")

    def storage(self) -> range | None:
        """Returns the addresses of a CPU tensor's whole storage, which a view's kernel may use."""
        if self.place != "cpu":
            return None
        tensor = self._tensor()
        storage = tensor.untyped_storage()
        return range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())

    def encode(self, size: int, shift: int) -> bytes:
        """Returns the bytes, narrowed as by Triton's launcher.

        `shift` moves a pointer to a copy.
        """
        try:
            if self.type in _FLOATS:
                with np.errstate(over="ignore"):
                    return np.array(float(self.given), _FLOATS[self.type]).tobytes()[-size:]
            number = self._address() + shift if self.type.startswith("*") else self.given
            return (operator.index(number) % (1 << 8 * size)).to_bytes(size, "little")
        except (TypeError, ValueError):
            raise self._misfit(f"cannot be made from a {type(self.given).__name__}") from None

    def _address(self) -> int:
        if self.given is None:
            return 0
        return operator.index(getattr(self.given, "data_ptr", lambda: self.given)())

    def _misfit(self, reason: str) -> ArgumentError:
        return _refusal(self.kernel, f"argument {self.name} ({self.type}) {reason}")


def flatten(kernel: str, signature: Mapping[object, Any], arguments: Sequence[Any]) -> list[Value]:
    """Drops constants, and opens tuples and tensor descriptors."""
    if len(arguments) != len(signature):
        raise _refusal(
            kernel,
            f"it takes {len(signature)} arguments, constexpr ones included, "
            f"but was given {len(arguments)}",
        )
    return [
        Value(kernel, *leaf)
        for (name, kind), given in zip(signature.items(), arguments, strict=True)
        for leaf in _leaves(str(name), kind, given)
    ]


def _leaves(name: str, kind: Any, given: Any) -> Iterator[tuple[str, str, Any]]:
    if isinstance(kind, tuple):
        for index, item in enumerate(zip(kind, given, strict=True)):
            yield from _leaves(f"{name}[{index}]", *item)
    elif kind.startswith("tensordesc"):
        flags = [given.padding == "nan"]
        if hasattr(given, "round_f32_to_tf32"):  # from Triton 3.7
            flags.append(given.round_f32_to_tf32)
        layout = [*given.shape, *given.strides]
        yield name, "*i8", given.base
        for number in (*layout, *flags, *layout):
            yield name, "i64", number
    elif kind != "constexpr":
        yield name, kind, given


def _refusal(kernel: str, reason: str) -> ArgumentError:
    return ArgumentError(f"cannot launch {kernel}: {reason}")
