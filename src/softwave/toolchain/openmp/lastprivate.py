"""Refuses the `lastprivate` clauses to which LLVM 19 gives a wrong value on a GPU."""

import itertools
import os
import re
from collections.abc import Callable

from softwave.errors import UnsupportedError
from softwave.toolchain.openmp.directives import Directive, directives, split

_COMBINED = re.compile(r"\bdistribute\s+parallel\s+for\b")
_SHARES_WORK = re.compile(r"\b(for|sections|distribute)\b")
_CLAUSE = re.compile(r"\blastprivate\s*\(([^()]*)\)")
_COLLAPSE = re.compile(r"\bcollapse\s*\(\W*(\d+)\W*\)")
_LOOP = re.compile(r"\bfor\s*\(\s*(?:(\w+)\s*=)?")
# The runtime's calls name their directive as ";file;function;line;column;;".
_LOCATION = re.compile(r'c";([^;"]*);[^"]*;(\d+);\d+;;\\00"')


def refuse_wrong_lastprivate(text: str, device_module: Callable[[], str]) -> None:
    """Checks preprocessed text. The module tells which directives are compiled for the GPU."""
    faults = [(each, why) for each in directives(text) if (why := _fault(each, text))]
    if not faults:
        return
    located = _LOCATION.findall(device_module())
    on_device = {(os.path.basename(_unescaped(file)), int(line)) for file, line in located}
    messages = [
        f"{os.fsdecode(each.file.encode('latin-1'))}:{each.line}: {why}. Store the value in the "
        "last iteration instead, or use a reduction."
        for each, why in faults
        if (os.path.basename(each.file), each.line) in on_device
    ]
    if messages:
        raise UnsupportedError("\n".join(dict.fromkeys(messages)))


def _fault(directive: Directive, text: str) -> str:
    for clause in _CLAUSE.finditer(directive.text):
        *modifiers, names = split(clause[1], ":")
        if modifiers and _SHARES_WORK.search(directive.text):
            return f"{clause[0]} is not supported on the GPU, as LLVM 19 gives it a wrong value"
        if _COMBINED.search(directive.text):
            depth = int(found[1]) if (found := _COLLAPSE.search(directive.text)) else 1
            loops = itertools.islice(_LOOP.finditer(text, directive.end), depth)
            # Each thread works out a loop variable's last value for itself.
            if set(split(names, ",")) - {loop[1] for loop in loops}:
                return (
                    f"{clause[0]} is not supported on `distribute parallel for`, as LLVM 19 gives "
                    "it a wrong value"
                )
    return ""


def _unescaped(text: str) -> str:
    return re.sub(r"\\([0-9A-F]{2})", lambda code: chr(int(code[1], 16)), text)
