"""Names a kernel's `__shared__` and local variables, and their elements, from the notes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from softwave.codeobject.notes import Variable, read_notes
from softwave.ir.attributes import Space

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel

_TEMPORARIES = ("ref.tmp", "agg.tmp", "retval", "coerce", "tmp.", "indirect-arg", "byval-temp")


def source_name(origin: str) -> str:
    """Returns a variable's name as the source has it, or "" if the compiler has not kept that."""
    name, *suffixes = origin[1:].removeprefix("__const.").split(".")
    if origin.startswith("@__const."):  # its function comes first
        return suffixes[0] if suffixes else ""
    if origin[1:].startswith(_TEMPORARIES) or "sroa" in suffixes:
        return ""
    from softwave.codeobject.demangle import demangle

    return demangle(name).rpartition("::")[2] if name.startswith("_Z") else name


def space_of(origin: str, variable: Variable) -> Space:
    return Space.SCRATCH if origin[0] == "%" and not variable.is_per_thread else Space.LDS


def variables_in(kernel: Kernel, space: Space) -> list[tuple[str, Variable]]:
    """Returns the names and places of the kernel's own variables in LDS or in scratch."""
    note = read_notes(kernel.code_object).get(kernel.name)
    return [
        (source_name(origin), variable)
        for origin, variable in (note.arrays.variables if note and note.arrays else {}).items()
        if space_of(origin, variable) is space and not variable.is_per_thread
    ]


def variable_at(kernel: Kernel, space: Space, address: int) -> tuple[str, Variable] | None:
    """Returns the one that holds an offset, unless several share the place or it has no name."""
    found = [
        (name, each)
        for name, each in variables_in(kernel, space)
        if each.start <= address and (each.size is None or address < each.start + each.size)
    ]
    if len(found) > 1 and found[0][1].size is None:  # all of a module's dynamic arrays are one
        return "the dynamic shared memory", found[0][1]
    return found[0] if len(found) == 1 and found[0][0] else None


def element_name(name: str, size: int | None, shape: Sequence[int], offset: int) -> str:
    """Returns, say, "tile[3][17]" or "byte 8 of items[2]". The first index may be out of range."""
    if size is None:
        return f"byte {offset:,} of {name}"
    for length in shape:
        size = max(size // max(length, 1), 1)
        index, offset = divmod(offset, size)
        name += f"[{index}]"
    return f"byte {offset:,} of {name}" if offset else name


def element_at(kernel: Kernel, space: Space, address: int) -> str | None:
    """Returns the element at an offset in LDS or scratch, if the notes name it."""
    if not (found := variable_at(kernel, space, address)):
        return None
    name, variable = found
    return element_name(name, variable.size, variable.shape, address - variable.start)
