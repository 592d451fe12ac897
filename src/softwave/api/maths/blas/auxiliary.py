"""Handles, their settings, and copies between the host and the device."""

import os

from softwave.abi.parameters import Out
from softwave.api.hip.handles import find_stream
from softwave.api.hip.transfers import Directed, submit
from softwave.api.maths.arguments import (
    Failure,
    current_thread,
    require,
    require_as_amd,
    require_pointers,
    write_host,
)
from softwave.api.maths.blas.flavours import BOTH, BlasHandle, Flavour, hipblas, rocblas
from softwave.api.maths.common import declare_stream, declare_version_size, declare_version_string
from softwave.runtime.commands import Box, Copy
from softwave.runtime.stream import null_stream

_XF32_MATH = 1


def _declare_handles(flavour: Flavour, suffix: str) -> None:
    function, spell, handle = flavour.library.function, flavour.spell, flavour.types["handle"]

    @function(f"{spell('create' + suffix)}({handle}* handle)")
    def create(address: int) -> None:
        require(address, "the place for the handle is null", Failure.HANDLE)
        null_stream(current_thread().device)  # fails here if there is no device
        allows_atomics = flavour.library.release < 7
        write_host(address, "Q", flavour.handles.of(BlasHandle(atomics_mode=allows_atomics)))

    @function(f"{spell('destroy' + suffix)}({handle} handle)")
    def destroy(handle: BlasHandle) -> None:
        flavour.handles.discard(handle)
        handle.workspaces.free()

    declare_stream(flavour.library, "rocblas_{}_stream" if suffix else "hipblas{}Stream", handle)

    @function(f"{spell('set_workspace')}({handle} handle, void* workspace, size_t size)")
    def set_workspace(handle: BlasHandle, workspace: int, size: int) -> None:
        """Ignores the memory, as the handle has a workspace of its own."""


def _has_math_mode(mode: int) -> bool:
    """Returns whether a mode has any effect. Asking for xf32 succeeds on GPUs without it too."""
    reason = "the maths modes are HIPBLAS_DEFAULT_MATH and HIPBLAS_XF32_XDL_MATH"
    require_as_amd(mode <= _XF32_MATH, "NOT_SUPPORTED", reason)
    return mode != _XF32_MATH or current_thread().device.gpu.features.xf32_insts


def _declare_setting(flavour: Flavour, name: str) -> None:
    function, spell, handle = flavour.library.function, flavour.spell, flavour.types["handle"]

    @function(f"{spell('set_' + name)}({handle} handle, {flavour.types[name]} mode)")
    def set_mode(handle: BlasHandle, mode: int) -> None:
        if name != "math_mode" or _has_math_mode(mode):
            setattr(handle, name, mode)

    @function(f"{spell('get_' + name)}({handle} handle, out {flavour.types[name]}* mode)")
    def get_mode(handle: BlasHandle, mode: Out) -> None:
        mode.set(getattr(handle, name))


def _copy_matrix(
    rows: int,
    columns: int,
    size: int,
    source: int,
    source_step: int,
    to: int,
    to_step: int,
    stream: int | None = None,
) -> None:
    if not (rows and columns):
        return
    fits = min(rows, columns, size) > 0 and min(source_step, to_step) >= rows
    require(fits, "a size or step is too small", Failure.SIZE)
    require_pointers(source, to)
    copy = Copy(Box(to, to_step * size), Box(source, source_step * size), (rows * size, columns, 1))
    if source_step == to_step == rows:
        copy = Copy.linear(to, source, rows * columns * size)
    thread = current_thread()
    submit(thread, Directed(copy), None if stream is None else find_stream(thread, stream))


def _copy_vector(count: int, *rest: int) -> None:
    _copy_matrix(1, count, *rest)


def _declare_copies(flavour: Flavour) -> None:
    vector = "int n, int size, const void* x, int incx, void* y, int incy"
    matrix = "int rows, int columns, int size, const void* a, int lda, void* b, int ldb"
    for verb in ("set", "get"):
        for suffix, last in (("", ""), ("_async", ", hipStream_t stream")):
            names = [flavour.spell(f"{verb}_{noun}{suffix}") for noun in ("vector", "matrix")]
            flavour.library.function(f"{names[0]}({vector}{last})")(_copy_vector)
            flavour.library.function(f"{names[1]}({matrix}{last})")(_copy_matrix)


_declare_handles(rocblas, "_handle")
_declare_handles(hipblas, "")
for _flavour in BOTH:
    _declare_copies(_flavour)
    for _name in ("pointer_mode", "atomics_mode", "math_mode"):
        _declare_setting(_flavour, _name)


@rocblas.library.function("rocblas_status_to_string(rocblas_status status)", "const char*")
def _rocblas_status(status: int) -> int:
    return rocblas.library.status_text(status)


@hipblas.library.function("hipblasStatusToString(hipblasStatus_t status)", "const char*")
def _hipblas_status(status: int) -> int:
    return hipblas.library.status_text(status)


@rocblas.library.function("rocblas_initialize()", "void")
def _initialize() -> None:
    """Does nothing, as kernels are compiled for the calls that are made."""


@rocblas.library.function("rocblas_abort()", "void")
def _abort() -> None:
    os.abort()


@rocblas.library.function("rocblas_is_device_memory_size_query(rocblas_handle handle)", "bool")
def _is_querying_size(handle: BlasHandle) -> bool:
    """Returns false, as no query can be started. Code that shares the workspace asks first."""
    return False


declare_version_size(rocblas.library)
declare_version_string(rocblas.library)
