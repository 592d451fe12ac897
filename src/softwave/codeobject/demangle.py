"""C++ names as the source spells them."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache


def demangle(name: str) -> str:
    """Returns the name unchanged if it is not a mangled one.

    Users' suppressions hold GNU's spelling, which is gdb's too. But GNU's demangler refuses names
    of over 1,024 characters, and older ones lack the 16-bit floats, so LLVM's takes those.
    """
    if not name.startswith("_Z"):
        return name
    if "DF16" not in name and (text := _gnu_demangler()(name)):
        return text
    import pycxxfilt

    with suppress(ValueError):
        text = (pycxxfilt.demangle(name) or name).replace("std::bfloat16_t", "__bf16")
        return re.sub(">(?=>)", "> ", text)
    return name


@cache
def _gnu_demangler() -> Callable[[str], str | None]:
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return lambda name: None
    # The program's own `free`, as it may have replaced the C library's allocator.
    cxa_demangle, free = library["__cxa_demangle"], ctypes.CDLL(None)["free"]
    cxa_demangle.restype = ctypes.c_void_p

    def call(name: str) -> str | None:
        address = cxa_demangle(name.encode(), None, None, None)
        if not address:
            return None
        text = ctypes.string_at(address).decode(errors="replace")
        free(ctypes.c_void_p(address))
        return text

    return call
