"""The C++ types of a kernel's parameters, as the compiler recorded them.

A mangled name has them with aliases resolved, but does not say whether a named type is an
enumeration or a structure, and an `extern "C"` name has none. DWARF tells the rest.
"""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING

import numpy as np

from softwave.cache import cache_key, cached_bytes, source_version
from softwave.python.names import parameter_types

if TYPE_CHECKING:
    from softwave.codeobject.code_object import CodeObject, Kernel
    from softwave.codeobject.metadata import Argument

# The short names of unsigned types are OpenCL's.
SCALARS = {
    name: np.dtype(code)
    for code, names in {
        "?": ("bool",),
        "i1": ("char", "signed char", "int8_t"),
        "u1": ("unsigned char", "uchar", "uint8_t", "char8_t"),
        "i2": ("short", "int16_t"),
        "u2": ("unsigned short", "ushort", "uint16_t", "char16_t"),
        "i4": ("int", "int32_t", "wchar_t"),
        "u4": ("unsigned int", "unsigned", "uint", "uint32_t", "char32_t"),
        "i8": ("long", "long long", "int64_t"),
        "u8": ("unsigned long", "unsigned long long", "ulong", "uint64_t", "size_t"),
        "f2": ("_Float16", "__fp16", "__half", "half"),
        "f4": ("float",),
        "f8": ("double",),
    }.items()
    for name in names
}
BFLOAT16 = ("__bf16", "__hip_bfloat16", "hip_bfloat16")
WIDE_INTEGERS = ("__int128", "unsigned __int128")
QUALIFIERS = re.compile(r"\b(const|volatile|restrict|__restrict|__restrict__|AS\d+)\b")


def unqualified(type_name: str) -> str:
    return QUALIFIERS.sub("", type_name).strip()


def needs_dwarf(kernel: Kernel) -> bool:
    """Returns whether a kernel's name and metadata leave the type of some argument open."""
    return not all(map(_is_settled, kernel.parameters, _named_types(kernel)))


def types_of(kernel: Kernel, described: CodeObject) -> list[str]:
    """Returns each parameter's type, empty where unknown. `described` may have the DWARF."""
    named = _named_types(kernel)
    if not needs_dwarf(kernel):
        return named
    found = _prototypes(described).get(kernel.name, [])
    return found if len(found) == len(named) else named


def _named_types(kernel: Kernel) -> list[str]:
    arguments, mangled = kernel.parameters, parameter_types(kernel.name)
    if mangled is not None and len(mangled) == len(arguments):
        return mangled
    return [argument.type_name for argument in arguments]


def _is_settled(argument: Argument, type_name: str) -> bool:
    if argument.kind != "by_value":
        return bool(type_name)
    return unqualified(type_name) in (*SCALARS, *BFLOAT16, *WIDE_INTEGERS)


def _prototypes(code_object: CodeObject) -> dict[str, list[str]]:
    """Returns each kernel's types from the cache, as importing a DWARF reader is slow."""

    def read() -> bytes:
        from softwave.codeobject.prototypes import prototypes

        return json.dumps(prototypes(code_object.data)).encode()

    key = cache_key(source_version("codeobject"), code_object.digest)
    found: dict[str, list[str]] = json.loads(cached_bytes("prototypes", key, read))
    return found
