"""The types of functions' parameters, from the DWARF of a code object built with -g."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from softwave.codeobject.dwarf import read_dwarf

_SUFFIXES = {
    "DW_TAG_pointer_type": "*",
    "DW_TAG_reference_type": "&",
    "DW_TAG_rvalue_reference_type": "&&",
    "DW_TAG_const_type": " const",
    "DW_TAG_volatile_type": " volatile",
    "DW_TAG_restrict_type": "",
    "DW_TAG_atomic_type": "",
    "DW_TAG_typedef": "",
    "DW_TAG_template_alias": "",
}


def prototypes(code_object: bytes) -> dict[str, list[str]]:
    """Returns each function's parameter types by its symbol, or nothing if the DWARF is damaged.

    They are spelled as a demangler does, but an enumeration gives its underlying type.
    """
    try:
        dwarf = read_dwarf(code_object)
        return {
            _symbol(die): [_spelling(_type_of(each)) for each in _parameters(die)]
            for unit in filter(_describes_parameters, dwarf.iter_CUs())
            for die in unit.iter_DIEs()
            if die.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in die.attributes
        }
    except Exception:  # pyelftools raises whatever the bad bytes lead to
        return {}


def _describes_parameters(unit: Any) -> bool:
    """Asks the abbreviations, as a build with only line tables has thousands of entries to read."""
    table = unit.get_abbrev_table()
    with suppress(KeyError):  # clang numbers them from 1
        for code in count(1):
            if table.get_abbrev(code)["tag"] == "DW_TAG_formal_parameter":
                return True
    return False


def _parameters(function: Any) -> Iterator[Any]:
    return (each for each in function.iter_children() if each.tag == "DW_TAG_formal_parameter")


def _holder(die: Any, attribute: str) -> Any:
    """Returns the entry that has the attribute: this one, or the declaration that it completes."""
    if attribute in die.attributes:
        return die
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if link in die.attributes:
            return _holder(die.get_DIE_from_attribute(link), attribute)
    return None


def _text(die: Any, attribute: str) -> str:
    holder = _holder(die, attribute)
    return str(holder.attributes[attribute].value.decode(errors="replace")) if holder else ""


def _symbol(function: Any) -> str:
    return _text(function, "DW_AT_linkage_name") or _text(function, "DW_AT_name")


def _type_of(die: Any) -> Any:
    holder = _holder(die, "DW_AT_type")
    return holder and holder.get_DIE_from_attribute("DW_AT_type")


def _spelling(die: Any) -> str:
    if die is None:
        return "void"
    if die.tag in _SUFFIXES:
        return _spelling(_type_of(die)) + _SUFFIXES[die.tag]
    if die.tag == "DW_TAG_enumeration_type" and "DW_AT_type" in die.attributes:
        return _spelling(_type_of(die))
    if die.tag == "DW_TAG_array_type":
        counts = (each.attributes.get("DW_AT_count") for each in die.iter_children())
        form = " __vector({})" if "DW_AT_GNU_vector" in die.attributes else "[{}]"
        sizes = "".join(form.format(count.value if count else "") for count in counts)
        return _spelling(_type_of(die)) + sizes
    return re.sub(r"(?<=\d)U\b", "u", _qualified_name(die))


def _qualified_name(die: Any) -> str:
    name, scope = _text(die, "DW_AT_name") or "{unnamed}", die.get_parent()
    return name if scope.tag == "DW_TAG_compile_unit" else f"{_qualified_name(scope)}::{name}"
