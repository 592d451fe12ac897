"""Files made when the package is built: C libraries, AMD's headers and the device libraries."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from softwave.errors import SetupError

if TYPE_CHECKING:
    from ctypes import CDLL, PyDLL

BUILT_DIRECTORY = Path(__file__).absolute().parent / "_built"
CLOCK_LIBRARY = "libsoftwave_clock.so"
BRIDGE = "libsoftwave_bridge.so"


def built_path(name: str) -> Path:
    path = BUILT_DIRECTORY / name
    if not path.exists():
        raise SetupError(
            f"{path} is missing. Install softwave again with pip; "
            "in a checkout, run `python scripts/build_native.py`."
        )
    return path


@cache
def bridge() -> CDLL:
    """Loads the C side of the runtime, which a Python program has not loaded by itself."""
    from ctypes import CDLL

    return CDLL(str(built_path(f"lib/{BRIDGE}")))


@cache
def bridge_holding_gil() -> PyDLL:
    """Returns the bridge for calls that never block, and so are cheaper with the GIL held."""
    from ctypes import PyDLL

    return PyDLL(bridge()._name)


def fields_of(type: type, names: str) -> list[tuple[str, type]]:
    """Returns members of one type, for the ctypes mirror of a structure that native code shares."""
    return [(name, type) for name in names.split()]


def function_in(library: CDLL, name: str) -> Any:
    """Returns the library's function, or None if it has none of that name."""
    try:
        return library[name]
    except (AttributeError, UnicodeDecodeError):  # ctypes decodes a path in the error as UTF-8
        return None
