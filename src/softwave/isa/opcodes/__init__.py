"""The properties of every opcode of every GPU, by its canonical name.

A name is a stem and some types: `v_cvt_pk_u8_f32` is `v_cvt_pk` on u8 and f32. Each unit's module
lists the stems that it knows, and derives widths and FLOPs from the types. There is no default.
"""

from __future__ import annotations

from functools import cache

from softwave.isa.opcodes import memory, scalar, vector
from softwave.isa.opcodes.names import split_name
from softwave.isa.properties import Properties


@cache
def properties_of(name: str) -> Properties:
    """Raises `LookupError` for an opcode that no module lists."""
    parts = split_name(name)
    found = vector.describe(parts) or scalar.describe(parts) or memory.describe(parts)
    if found is None:
        raise LookupError(f"the opcode {name} has no properties: add it to softwave.isa.opcodes")
    return found
