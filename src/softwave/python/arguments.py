"""Turns Python values into a kernel's arguments, refusing those that do not fit.

The metadata gives each argument's size, and whether it is a pointer. Where the compiler recorded
its C++ type too, that is checked and decides conversions. A number is never converted by a guess.
"""

from __future__ import annotations

import ctypes
import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from softwave.errors import LaunchError
from softwave.python import foreign
from softwave.python.array import Array
from softwave.python.parameter_types import BFLOAT16, SCALARS, WIDE_INTEGERS, types_of, unqualified

if TYPE_CHECKING:
    from softwave.codeobject.code_object import CodeObject
    from softwave.codeobject.metadata import Argument
    from softwave.python.context import Context
    from softwave.runtime.function import Function

_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}
_LOWEST_ADDRESS = 1 << 16  # Linux maps nothing below, so a smaller number is a misplaced scalar
_CTYPES_DATA: Any = ctypes.c_int.__mro__[-2]
_CTYPES_NUMBERS: Any = tuple({np.ctypeslib.as_ctypes_type(code) for code in "?bBhHiIlLfd"})


class ArgumentError(LaunchError, TypeError):
    """A launch has the wrong number of arguments, or one that does not fit its parameter."""


class _Misfit(Exception):
    """Says what is wrong with a value, for the caller to say where."""


class KernelSignature:
    def __init__(self, context: Context, function: Function, described: CodeObject) -> None:
        self._function = function
        arguments, types = function.parameters, types_of(function.kernel, described)
        self._parameters = [
            _Parameter(context, *pair) for pair in zip(arguments, types, strict=True)
        ]

    def pack(self, values: tuple[Any, ...]) -> bytes:
        parameters = self._parameters
        if len(values) != len(parameters):
            listed = f" ({', '.join(map(str, parameters))})" if parameters else ""
            noun = "argument" if len(parameters) == 1 else "arguments"
            raise self._refusal(
                f"it takes {len(parameters)} {noun}{listed}, but was given {len(values)}"
            )
        packed = []
        for parameter, value in zip(parameters, values, strict=True):
            try:
                packed.append(parameter.encode(value))
            except _Misfit as misfit:
                raise self._refusal(f"argument {len(packed) + 1} ({parameter}) {misfit}") from None
        if (observers := self._function.device.observers).wants_arguments:
            described = list(map(_Parameter.describe, parameters, values))
            observers.describe_arguments(self._function.kernel, described)
        return self._function.pack(packed)

    def _refusal(self, reason: str) -> ArgumentError:
        return ArgumentError(f"cannot launch {self._function.kernel.display_name}: {reason}")


class _Parameter:
    def __init__(self, context: Context, argument: Argument, type_name: str) -> None:
        self._context = context
        self._argument = argument
        self._type_name = type_name
        self._size = argument.size
        self._plain_type = unqualified(type_name)
        self._is_pointer = argument.kind == "global_buffer"
        element = self._plain_type
        if self._is_pointer:
            element = element[:-1].strip() if element.endswith(("*", "&")) else ""
            self.encode = self._pointer
        else:
            self.encode = self._value if argument.kind == "by_value" else self._unsupported
        self._is_bfloat16 = element in BFLOAT16
        self._dtype = SCALARS.get(element)
        if not self._is_pointer and self._dtype is not None and self._dtype.itemsize != self._size:
            self._dtype = None  # a type of the user's own, with a familiar name

    def __str__(self) -> str:
        kind = self._type_name or ("pointer" if self._is_pointer else f"{self._size}-byte value")
        return f"{kind} {self._argument.name}".strip()

    def describe(self, value: Any) -> tuple[str, str]:
        """Returns the name, and the elements' type as far as the value or the kernel tells."""
        if self._plain_type.removesuffix("*").strip() in ("", "void"):
            if isinstance(value, Array) and value.dtype.kind in "biufc":
                return self._argument.name, value.dtype.name
            if foreign.is_tensor(value):
                return self._argument.name, foreign.element_name(value)
        if not self._type_name and isinstance(value, float | np.floating):
            return self._argument.name, f"float{8 * self._size}"
        return self._argument.name, self._type_name

    def _unsupported(self, value: Any) -> bytes:
        raise _Misfit(f"is of the kind {self._argument.kind}, which cannot be passed from Python")

    def _pointer(self, value: Any) -> bytes:
        if isinstance(value, Array):
            if value._memory.context.device is not self._context.device:
                raise _Misfit("is an array of another Device; copy it with Device.array")
            self._check_elements(value.dtype)
            return value.address.to_bytes(8, "little")
        if value is None:
            return bytes(8)
        if isinstance(value, np.uint64 | ctypes.c_void_p):
            return bytes(memoryview(value))  # type: ignore[arg-type]
        if type(value) is int and (value == 0 or _LOWEST_ADDRESS <= value < 1 << 64):
            return value.to_bytes(8, "little")
        if foreign.is_tensor(value) and self._reaches(value):
            dtype = foreign.element_type(value)
            if dtype is None:  # bfloat16 and fp8 pass as their bits
                dtype = np.dtype(f"u{value.element_size()}")
            self._check_elements(dtype, foreign.element_name(value))
            return int(value.data_ptr()).to_bytes(8, "little")
        if foreign.is_device_tensor(value):
            raise _Misfit("is a tensor of another Device; give this one to softwave.use_torch")
        if hasattr(value, "as_c_void_p"):  # as hip-python's pointers and device arrays have
            return bytes(value.as_c_void_p())
        if hasattr(value, "__dlpack__") or isinstance(value, list):
            raise _Misfit(
                f"is a host {type(value).__name__}, which kernels cannot reach; "
                "copy it with Device.array, or share it with Device.from_dlpack"
            )
        raise _Misfit(f"needs a device array, None or an address, not {_described(value)}")

    def _reaches(self, tensor: Any) -> bool:
        if not tensor.data_ptr():
            return foreign.is_device_tensor(tensor) and not tensor.numel()
        return self._context.allocation_at(tensor.data_ptr()) is not None

    def _check_elements(self, given: np.dtype[Any], name: str = "") -> None:
        if self._dtype is not None and not _can_point_to(self._dtype, given):
            raise _Misfit(
                f"needs an array of {self._dtype}, not of {name or given}; "
                f"to pass the same bytes, use .view('{self._dtype}')"
            )
        if self._is_bfloat16 and given.kind in "fc":
            raise _Misfit(f"needs the bits of bfloat16, as uint16, not an array of {given}")

    def _value(self, value: Any) -> bytes:
        if isinstance(value, _CTYPES_NUMBERS):
            return self._numpy_value(np.frombuffer(value, type(value))[0])
        if isinstance(value, np.generic | np.ndarray):
            return self._numpy_value(value)
        if isinstance(value, int | float):
            return self._number(value)
        if isinstance(value, bytes | bytearray | memoryview | _CTYPES_DATA):
            return self._exactly(bytes(value), type(value).__name__)
        raise _Misfit(f"needs a number, a NumPy record or bytes, not {_described(value)}")

    def _numpy_value(self, value: Any) -> bytes:
        if value.dtype.hasobject or not value.dtype.isnative or value.dtype.kind == "U":
            raise _Misfit(f"cannot be made from NumPy's {value.dtype}")
        if self._dtype is not None:
            keeps_bits = _same_class(self._dtype, value.dtype) and (
                self._dtype.kind != "b" or value.dtype.kind in "bV"
            )
        else:
            keeps_bits = value.nbytes == self._size and not (
                self._is_bfloat16 and value.dtype.kind == "f"
            )
        if not keeps_bits and not value.ndim and value.dtype.kind in "biuf":
            return self._number(value.item())
        if not keeps_bits and self._dtype is not None:
            raise _Misfit(f"needs one real number, not NumPy {value.dtype} of shape {value.shape}")
        return self._exactly(value.tobytes(), f"NumPy {value.dtype}")

    def _exactly(self, data: bytes, given: str) -> bytes:
        if len(data) != self._size:
            raise _Misfit(f"has {self._size} bytes, but the {given} given has {len(data)}")
        return data

    def _number(self, value: float) -> bytes:
        kind = self._dtype.kind if self._dtype is not None else ""
        if self._plain_type in WIDE_INTEGERS:
            kind = "u" if self._plain_type.startswith("unsigned") else "i"
        try:
            if self._is_bfloat16:
                return _bfloat16(value)
            if kind == "f":
                return struct.pack(_FLOAT_FORMATS[self._size], float(value))
            if not kind:
                raise _Misfit(self._why_no_number(value))
            if not isinstance(value, int):
                raise _Misfit(f"needs an integer, not {_described(value)}")
            if kind == "b" and value not in (0, 1):
                raise OverflowError
            return value.to_bytes(self._size, "little", signed=kind == "i")
        except OverflowError:
            raise _Misfit(f"cannot hold {value}") from None

    def _why_no_number(self, value: float) -> str:
        size, bits = self._size, 8 * self._size
        if size not in (1, 2, 4, 8):
            return f"needs a NumPy record or {size} bytes, not {value}"
        choices = f"np.int{bits}(...)" + (f" or np.float{bits}(...)" if size > 1 else "")
        lack = "is not known to be a number" if self._type_name else "has no recorded type"
        return (
            f"{lack}, so {value} cannot be converted: pass its exact type, as {choices}, "
            f"a NumPy record or {size} bytes"
        )


def _same_class(wanted: np.dtype[Any], given: np.dtype[Any]) -> bool:
    """Returns whether the bits fit. Signs may differ, and a record may stand for anything."""
    if given.kind == "V":
        return True
    kinds = "f" if wanted.kind == "f" else "biuSmM"
    return given.itemsize == wanted.itemsize and given.kind in kinds


def _can_point_to(wanted: np.dtype[Any], given: np.dtype[Any]) -> bool:
    if given.kind == "c":
        given = np.finfo(given).dtype
    return wanted.char in "bB" or _same_class(wanted, given)


def _bfloat16(value: float) -> bytes:
    """Rounds to nearest even, by way of a float."""
    (bits,) = struct.unpack("<I", struct.pack("<f", float(value)))
    rounded = 0x7FC0 if value != value else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return struct.pack("<H", rounded)


def _described(value: Any) -> str:
    if isinstance(value, Array):
        return "a device array"
    if isinstance(value, int | float | None):
        return str(value)
    return f"a {type(value).__name__}"
