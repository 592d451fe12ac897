"""Asks LLVM, through llvmlite, where the fields of a module's structures lie."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from softwave.errors import SetupError

Bounds = tuple[int, int]  # the first byte, and the one after the last

_DECLARATIONS = re.compile(r"^(?:target datalayout = |%\S.* = type ).*\n", re.MULTILINE)
_STATIC_LDS = re.compile(r"^@.* = (?!external ).*addrspace\(3\) global ", re.MULTILINE)


def _llvm() -> Any:
    import llvmlite.binding

    return llvmlite.binding


@contextmanager
def loading_llvm_for(module: str) -> Iterator[None]:
    """Imports llvmlite while the body waits for clang, if the module will need it."""
    with ThreadPoolExecutor(1) as pool:
        if _STATIC_LDS.search(module):
            pool.submit(_llvm)
        yield


def field_bounds(module: str, structures: list[str]) -> list[list[Bounds]]:
    """Returns the bounds of each field of each structure, named as the module spells it."""
    if not structures:
        return []
    llvm = _llvm()
    # The functions' bodies have no bearing on this, and would take far longer to parse.
    text = "".join(_DECLARATIONS.findall(module))
    text += "".join(
        f"@{number} = external global {name}\n" for number, name in enumerate(structures)
    )
    with llvm.create_context() as context:
        try:
            parsed = llvm.parse_assembly(text, context)
        except RuntimeError as error:
            raise SetupError(
                "llvmlite cannot read the types of the `__shared__` arrays, whose bounds "
                f"`softwave check` needs. Reinstall softwave.\n{error}"
            ) from error
        with parsed, llvm.create_target_data(parsed.data_layout) as layout:
            return [_fields(layout, each.global_value_type) for each in parsed.global_variables]


def _fields(layout: Any, structure: Any) -> list[Bounds]:
    sizes = [layout.get_abi_size(element) for element in structure.elements]
    starts = [layout.get_element_offset(structure, index) for index in range(len(sizes))]
    return [(start, start + size) for start, size in zip(starts, sizes, strict=True)]
