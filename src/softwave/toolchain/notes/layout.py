"""Asks LLVM, through llvmlite, where the fields of a module's structures lie."""

import json
import re
from typing import Any

from softwave.cache import cached_bytes
from softwave.errors import SetupError
from softwave.toolchain.dependencies import compilation_key

Bounds = tuple[int, int]  # the first byte, and the one after the last

_DECLARATIONS = re.compile(r"^(?:target datalayout = |%\S.* = type ).*\n", re.MULTILINE)


def field_bounds(module: str, structures: list[str]) -> list[list[Bounds]]:
    """Returns the bounds of each field of each structure, named as the module spells it."""
    if not structures:
        return []
    variables = (f"@{number} = external global {name}\n" for number, name in enumerate(structures))
    types = "".join([*_DECLARATIONS.findall(module), *variables])
    # Importing llvmlite takes a tenth of a small compilation, and most edits leave the types alone.
    entry = cached_bytes("layouts", compilation_key(types), lambda: _lay_out(types))
    return [[(start, end) for start, end in fields] for fields in json.loads(entry)]


def _lay_out(module: str) -> bytes:
    """Returns the bounds of the fields of each of a module's variables, as JSON."""
    import llvmlite.binding as llvm

    with llvm.create_context() as context:
        try:
            parsed = llvm.parse_assembly(module, context)
        except RuntimeError as error:
            raise SetupError(
                "llvmlite cannot read the types of the `__shared__` arrays, whose bounds "
                f"`softwave check` needs. Reinstall softwave.\n{error}"
            ) from error
        with parsed, llvm.create_target_data(parsed.data_layout) as layout:
            fields = [_fields(layout, each.global_value_type) for each in parsed.global_variables]
    return json.dumps(fields).encode()


def _fields(layout: Any, structure: Any) -> list[Bounds]:
    sizes = [layout.get_abi_size(element) for element in structure.elements]
    starts = [layout.get_element_offset(structure, index) for index in range(len(sizes))]
    return [(start, start + size) for start, size in zip(starts, sizes, strict=True)]
