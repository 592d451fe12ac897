"""What the driver is given to load: PTX, or during the process's exit a finished cubin."""

from __future__ import annotations

import ctypes

from softwave.backends.apart import compile_apart
from softwave.backends.cuda.driver import DriverError, card
from softwave.errors import SetupError
from softwave.native import bridge


def image_of(ptx: bytes, effort: int) -> bytes:
    """The driver's compiler is a library of its own, which exit handlers may find destroyed."""
    is_exiting = bridge().softwave_exiting
    is_exiting.restype = ctypes.c_bool
    return compile_apart(_cubin, ptx + b"\0", effort) if is_exiting() else ptx + b"\0"


def _cubin(ptx: bytes, effort: int) -> bytes:
    driver, api = card(), card().api
    try:
        link = driver("cuLinkCreate", 1, [api.CUjit_option.CU_JIT_OPTIMIZATION_LEVEL], [effort])
        kind = api.CUjitInputType.CU_JIT_INPUT_PTX
        driver("cuLinkAddData", link, kind, ptx, len(ptx), b"kernel", 0, [], [])
        status, address, size = api.cuLinkComplete(link)
        if int(status):
            raise DriverError("cuLinkComplete", status)
    except DriverError as error:  # which pickle cannot rebuild
        raise SetupError(f"cannot compile a kernel as the program exits: {error}") from None
    return ctypes.string_at(int(address), size)
