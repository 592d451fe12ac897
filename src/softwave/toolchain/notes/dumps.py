"""Cuts the back end's output into its messages and the dumps that the notes are made from."""

import re
from typing import NamedTuple

MODULE_DUMP = "-print-after=amdgpu-lower-module-lds"
MACHINE_DUMP = "-print-before=si-memory-legalizer"

_MODULE_BANNER = re.compile(r"\*\*\* IR Dump .*\(amdgpu-lower-module-lds\) \*\*\*\n?")
_MACHINE_BANNER = re.compile(r"# \*\*\* IR Dump .*\(si-memory-legalizer\) \*\*\*:\n")
_MACHINE_FUNCTION = re.compile(
    r"# Machine code for function (.*?): ((?s:.*?))^# End machine code for function .*\n+",
    re.MULTILINE,
)
# Nothing marks a module's end. These are the kinds of line that it can end with.
_LAST_LINE = re.compile(r"^(?:!\d+ = |attributes #|declare |}$).*\n", re.MULTILINE)


class Dumps(NamedTuple):
    messages: str
    module: str  # as textual IR
    functions: dict[str, str]  # each function's machine instructions, by its name


def split_dumps(output: str) -> Dumps:
    start, *pieces = _MACHINE_BANNER.split(output)
    messages, *rest = _MODULE_BANNER.split(start, 1)
    module = "".join(rest)
    end = max((line.end() for line in _LAST_LINE.finditer(module)), default=0)
    messages += module[end:]
    functions = {}
    for piece in pieces:
        if function := _MACHINE_FUNCTION.match(piece):
            functions[function[1]] = function[2]
            messages += piece[function.end() :]
    return Dumps(messages.lstrip("\n"), module[:end], functions)
