"""Loads native/replays.c, and mirrors its structures."""

from __future__ import annotations

import ctypes
from ctypes import c_bool, c_char_p, c_size_t, c_uint32, c_void_p
from enum import IntEnum
from functools import cache

from softwave.errors import SetupError
from softwave.native import built_path, fields_of


class Word(IntEnum):
    """What eight bytes of a launch's arguments are."""

    NARROW = 0  # parts of several arguments
    ALIGNED_POINTER = 1
    OTHER = 2


class NativePlan(ctypes.Structure):
    """The beginning of `struct plan`, which a `Word` for each of its words follows."""

    _fields_ = (
        ("function", c_void_p),
        *fields_of(c_uint32, "threads shared_bytes arguments_offset count"),
    )


class NativeMarker(ctypes.Structure):
    _fields_ = (("event", c_void_p),)


@cache
def native() -> ctypes.PyDLL:
    library = ctypes.PyDLL(str(built_path("libsoftwave_cuda.so")))  # none of these calls blocks
    library.sw_find_driver.restype = c_bool
    library.sw_classify_words.argtypes = c_char_p, c_size_t, c_char_p
    library.sw_new_marker.restype = c_void_p
    library.sw_drop_marker.argtypes = (c_void_p,)
    if not library.sw_find_driver():
        raise SetupError("the NVIDIA driver's libcuda.so.1 cannot be loaded: use --backend cpu")
    return library
