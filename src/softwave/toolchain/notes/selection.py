"""Spares a large module the dumps of functions whose notes are bound to be empty.

LLVM scans the whole module for each function that it prints, which takes many minutes where there
are thousands. Most of those are instances of templates that only load and store global memory.
"""

import re

from softwave.toolchain.ir_text import functions_in
from softwave.toolchain.notes.register_arrays import INDEXES_VECTOR

# Variables with bounds, what synchronises, and any call that may become one of these.
_NOTABLE = re.compile(r"addrspace\([35]\)|!mmra|atomic|cmpxchg|volatile|fence ")
_CALL = re.compile(r"^  (?:%\S+ = )?(?:\w+ )?call (.*)", re.MULTILINE)
_INTRINSIC = re.compile(r"[^@]*@llvm\.([\w.]+)\(")
_TOUCHES_MEMORY = re.compile(r"mem|buffer|ds|global|flat|load|store|trap|barrier|\.s\.")
_LISTABLE = re.compile(r"[\w$.]+")


def _is_plain(function: str) -> bool:
    body = function.partition("\n")[2]
    intrinsics = (_INTRINSIC.match(call) for call in _CALL.findall(body))
    if _NOTABLE.search(body) or INDEXES_VECTOR.search(body):
        return False
    return all(name and not _TOUCHES_MEMORY.search(name[1]) for name in intrinsics)


def plain_functions(module: str) -> set[str]:
    """Returns the functions that need no dump: none, if LLVM could not be told the others."""
    functions = functions_in(module)
    if not all(map(_LISTABLE.fullmatch, functions)):
        return set()
    return {name for name, text in functions.items() if _is_plain(text)}


def dump_filter(module: str, plain: set[str]) -> bytes:
    """Returns a response file that has clang print only the other functions."""
    names = ["-", *sorted(functions_in(module).keys() - plain)]  # with no name, it prints all
    return "".join(f"-mllvm=-filter-print-funcs={name}\n" for name in names).encode()
