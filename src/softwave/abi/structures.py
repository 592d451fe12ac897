"""C structures, with their fields written much as in C."""

import ctypes
from typing import Any, Self

_SCALARS: dict[str, Any] = {
    "char": ctypes.c_char,
    "int": ctypes.c_int,
    "unsigned": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "pointer": ctypes.c_size_t,
}


class Structure(ctypes.Structure):
    """A C structure. As a parameter's type, it means a pointer to the caller's."""

    def assign(self, other: "Structure") -> None:
        ctypes.memmove(ctypes.byref(self), ctypes.byref(other), ctypes.sizeof(self))

    def copy(self) -> Self:
        return type(self).from_buffer_copy(self)


def fields(text: str, **structures: type[Structure]) -> list[tuple[str, Any]]:
    """Reads `int a, b[3]; Inner c`, where `Inner` is one of the keywords."""
    result = []
    for declaration in filter(str.strip, text.split(";")):
        type_name, names = declaration.split(maxsplit=1)
        element: Any = structures.get(type_name) or _SCALARS[type_name]
        for item in names.split(","):
            name, _, length = item.strip().rstrip("]").partition("[")
            result.append((name, element * int(length) if length else element))
    return result
