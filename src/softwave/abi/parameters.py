"""The types of an entry point's parameters. Each says how C passes it and what Python receives.

A pointer must not be null, unless its type is written `T | None`.
"""

import ctypes
import struct
from collections.abc import Callable
from types import NoneType
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from softwave.abi.structures import Structure
from softwave.runtime.host_memory import MEMORY


class CType(NamedTuple):
    declaration: str = "uint64_t {0}"
    format: str = "K"  # for Py_BuildValue
    values: str = "{0}"  # the C expressions that the format consumes
    # From the calling thread's state and the raw value, makes what the function receives.
    convert: Callable[[Any, Any], object] | None = None
    never_null: bool = False
    optional: bool = False  # null becomes None


class NullArgument(Exception):
    """A pointer that is needed is null."""


class Out:
    """An output parameter: where the caller wants a number or a pointer."""

    __slots__ = ("_layout", "address")

    def __init__(self, address: int, layout: struct.Struct) -> None:
        self.address = address
        self._layout = layout

    def get(self) -> Any:
        return self._layout.unpack_from(MEMORY, self.address)[0]

    def set(self, value: float) -> None:
        self._layout.pack_into(MEMORY, self.address, value)


def _out(code: str) -> CType:
    layout = struct.Struct(code)
    return CType(convert=lambda _, address: Out(address, layout), never_null=True)


def field_of(structure: Structure, name: str) -> Out:
    """Returns a structure's pointer or size member as an output parameter."""
    address = ctypes.addressof(structure) + getattr(type(structure), name).offset
    return Out(address, struct.Struct("Q"))


def _by_value(code: str, name: str, count: int) -> CType:
    """Returns the type of one of bridge.h's small structures, received as a tuple."""
    values = ", ".join(f"{{0}}.at[{index}]" for index in range(count))
    return CType(f"{name} {{0}}", f"({code * count})", values)


Int = Annotated[int, CType("int {0}", "i")]
Unsigned = Annotated[int, CType("unsigned {0}", "I")]
Size = Annotated[int, CType()]
Address = Annotated[int, CType()]  # may be zero
Pointer = Annotated[int, CType(never_null=True)]
Text = Annotated[bytes, CType("const char *{0}", "y", never_null=True)]
IntPair = Annotated[tuple[int, int], _by_value("i", "int_pair", 2)]
UnsignedTriple = Annotated[tuple[int, int, int], _by_value("I", "unsigned_triple", 3)]
SizeTriple = Annotated[tuple[int, int, int], _by_value("K", "size_triple", 3)]
SizeQuadruple = Annotated[tuple[int, int, int, int], _by_value("K", "size_quadruple", 4)]
IpcHandle = Annotated[tuple[int, ...], _by_value("K", "size_octuple", 8)]  # 64 opaque bytes
ThreeUnsigned = Annotated[  # three parameters in C
    tuple[int, int, int],
    CType("unsigned {0}x, unsigned {0}y, unsigned {0}z", "(III)", "{0}x, {0}y, {0}z"),
]
OutInt = Annotated[Out, _out("i")]
OutUnsigned = Annotated[Out, _out("I")]
OutFloat = Annotated[Out, _out("f")]
OutSize = Annotated[Out, _out("Q")]
OutPointer = Annotated[Out, _out("P")]


def c_type_of(annotation: Any) -> CType:
    if get_origin(annotation) is Annotated:
        found: CType = annotation.__metadata__[0]
        return found
    if NoneType in get_args(annotation):
        return c_type_of(get_args(annotation)[0])._replace(never_null=False, optional=True)
    if not issubclass(annotation, Structure):
        raise TypeError(f"{annotation} has no form in C")
    return CType(convert=lambda _, address: annotation.from_address(address), never_null=True)


def read_array(address: int, count: int, code: str = "Q") -> tuple[int, ...]:
    """Reads a C array, by default of pointers or sizes."""
    if count <= 0:
        return ()
    if not address:
        raise NullArgument(f"an array of {count} is null")
    return struct.unpack_from(f"{count}{code}", MEMORY, address)


def write_array(address: int, values: list[int], code: str = "Q") -> None:
    if values:
        if not address:
            raise NullArgument(f"an array of {len(values)} is null")
        struct.pack_into(f"{len(values)}{code}", MEMORY, address, *values)


def read_texts(address: int, count: int) -> list[bytes]:
    pointers = read_array(address, count)
    if not all(pointers):
        raise NullArgument("an array of strings holds a null")
    return list(map(ctypes.string_at, pointers))
