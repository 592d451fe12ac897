"""Handles and matrix descriptors. hipSPARSE's are rocSPARSE's, under other names."""

from dataclasses import dataclass
from operator import attrgetter

from softwave.abi.parameters import Out
from softwave.api.maths.arguments import Failure, Handle
from softwave.api.maths.common import declare_lifetime, declare_stream, declare_version_code
from softwave.api.maths.library import MathLibrary

hipsparse = MathLibrary(
    "hipsparse",
    "hipsparseStatus_t",
    "HIPSPARSE_STATUS_",
    """SUCCESS NOT_INITIALIZED ALLOC_FAILED INVALID_VALUE ARCH_MISMATCH MAPPING_ERROR
    EXECUTION_FAILED INTERNAL_ERROR MATRIX_TYPE_NOT_SUPPORTED ZERO_PIVOT NOT_SUPPORTED
    INSUFFICIENT_RESOURCES""",
    {
        Failure.VALUE: "INVALID_VALUE",
        Failure.UNSUPPORTED: "NOT_SUPPORTED",
        Failure.MEMORY: "ALLOC_FAILED",
        Failure.EXECUTION: "EXECUTION_FAILED",
    },
)
rocsparse = MathLibrary(
    "rocsparse",
    "rocsparse_status",
    "rocsparse_status_",
    """success invalid_handle not_implemented invalid_pointer invalid_size memory_error
    internal_error invalid_value arch_mismatch zero_pivot not_initialized type_mismatch
    requires_sorted_storage thrown_exception continue""",
    {
        Failure.HANDLE: "invalid_handle",
        Failure.POINTER: "invalid_pointer",
        Failure.VALUE: "invalid_value",
        Failure.EXECUTION: "internal_error",
    },
)
# Each setting's type and members.
_SETTINGS = {
    "pointer_mode": ("pointer_mode", "host device"),
    "mat_type": ("matrix_type", "general symmetric hermitian triangular"),
    "mat_index_base": ("index_base", "zero one"),
    "mat_fill_mode": ("fill_mode", "lower upper"),
    "mat_diag_type": ("diag_type", "non_unit unit"),
}


@dataclass(eq=False)
class Traits:
    """What the older calls know of a matrix."""

    type: int = 0
    index_base: int = 0
    fill_mode: int = 0
    diag_type: int = 0
    storage_mode: int = 0


_handles = hipsparse.handles("hipsparseHandle_t")
_traits = hipsparse.handles("hipsparseMatDescr_t", failure=Failure.POINTER)


def _spelt(library: MathLibrary, words: str) -> str:
    if library is rocsparse:
        return f"rocsparse_{words}"
    return "hipsparse" + "".join(map(str.capitalize, words.split("_")))


def _c_type(library: MathLibrary, words: str) -> str:
    return _spelt(library, words) + ("" if library is rocsparse else "_t")


def _declare_setting(library: MathLibrary, name: str, kind: str, members: str) -> None:
    c_type, field = _c_type(library, kind), name.removeprefix("mat_")
    cased = str.lower if library is rocsparse else str.upper
    library.enumeration(c_type, cased(f"{library.name}_{kind}_"), cased(members))
    owner = _c_type(library, "handle" if field == name else "mat_descr")
    setter, getter = (_spelt(library, f"{verb}_{name}") for verb in ("set", "get"))

    @library.function(f"{setter}({owner} object, {c_type} value)")
    def set_value(holder: Handle | Traits, value: int) -> None:
        setattr(holder, field, value)

    if field == name:

        @library.function(f"{getter}({owner} object, out {c_type}* value)")
        def get_value(handle: Handle, out: Out) -> None:
            out.set(getattr(handle, field))
    else:
        library.function(f"{getter}({owner} object)", c_type)(attrgetter(field))


def _declare(library: MathLibrary, handle_noun: str, revision: str) -> None:
    handle, traits = _c_type(library, "handle"), _c_type(library, "mat_descr")
    declare_lifetime(library, _spelt(library, "{}" + handle_noun), handle, _handles, Handle)
    declare_lifetime(library, _spelt(library, "{}_mat_descr"), traits, _traits, Traits)
    declare_stream(library, _spelt(library, "{}_stream"), handle)
    declare_version_code(library, _spelt(library, "get_version"), _spelt(library, revision), handle)
    for name, (kind, members) in _SETTINGS.items():
        _declare_setting(library, name, kind, members)

    @library.function(f"{_spelt(library, 'copy_mat_descr')}({traits} to, {traits} source)")
    def copy(to: Traits, source: Traits) -> None:
        vars(to).update(vars(source))


_declare(hipsparse, "", "get_git_revision")
_declare(rocsparse, "_handle", "get_git_rev")
_declare_setting(rocsparse, "mat_storage_mode", "storage_mode", "sorted unsorted")
# What an analysis of a matrix would go in. Programs make one along with each descriptor.
_analyses = rocsparse.handles("rocsparse_mat_info", failure=Failure.POINTER)
declare_lifetime(rocsparse, "rocsparse_{}_mat_info", "rocsparse_mat_info", _analyses, object)


@hipsparse.function("hipsparseGetErrorName(hipsparseStatus_t status)", "const char*")
@hipsparse.function("hipsparseGetErrorString(hipsparseStatus_t status)", "const char*")
def _hipsparse_status(status: int) -> int:
    return hipsparse.status_text(status)


@rocsparse.function("rocsparse_get_status_name(rocsparse_status status)", "const char*")
@rocsparse.function("rocsparse_get_status_description(rocsparse_status status)", "const char*")
def _rocsparse_status(status: int) -> int:
    return rocsparse.status_text(status)
