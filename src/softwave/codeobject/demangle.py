"""C++ names as the source spells them, through the system's C++ library."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache

# libstdc++ before GCC 13 does not know the 16-bit float types. Each is swapped for a built-in type
# that GPU code never has: (mangled, its stand-in, the stand-in's name, the real name).
_STAND_INS = (("DF16_", "Dd", "decimal64", "_Float16"), ("DF16b", "De", "decimal128", "__bf16"))


def demangle(name: str) -> str:
    """Returns the name unchanged if it is not a mangled one, or no C++ library is installed."""
    if not name.startswith("_Z"):
        return name
    swaps = [swap for swap in _STAND_INS if swap[0] in name]
    disguised = name
    for mangled, stand_in, _, _ in swaps:
        disguised = disguised.replace(mangled, stand_in)
    text = _demangler()(disguised)
    if text is None or not all(shown in text for _, _, shown, _ in swaps):
        return _demangler()(name) or name
    for _, _, shown, real in swaps:
        text = text.replace(shown, real)
    return text


@cache
def _demangler() -> Callable[[str], str | None]:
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
