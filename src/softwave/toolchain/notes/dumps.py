"""Cuts the back end's output into its messages and the dumps that the notes are made from."""

import re
from functools import cache
from typing import NamedTuple

from softwave.codeobject.notes import family_of, is_memory_instruction

# The last pass over the whole module, which is then printed once and not for each function.
MODULE_DUMP = "-print-after=amdgpu-lower-buffer-fat-pointers"
MACHINE_DUMP = "-print-before=si-memory-legalizer"

_MODULE_BANNER = re.compile(r"\*\*\* IR Dump .*\(amdgpu-lower-buffer-fat-pointers\) \*\*\*\n?")
_MACHINE_BANNER = re.compile(r"# \*\*\* IR Dump .*\(si-memory-legalizer\) \*\*\*:\n")
_MACHINE_FUNCTION = re.compile(
    r"# Machine code for function (.*?): ((?s:.*?))^# End machine code for function .*\n+",
    re.MULTILINE,
)
# Nothing marks a module's end. These are the kinds of line that it can end with.
_LAST_LINE = re.compile(r"^(?:!\d+ = |attributes #|declare |}$).*\n", re.MULTILINE)
_BLOCK_OR_INSTRUCTION = re.compile(
    r"^bb\.\d+(?:\.([-\w$.]+))?|^ +(?:[^=\n;&]* = )?(?:[a-z-]+ )*([A-Z]\w+)(.*)", re.MULTILINE
)
_NOTED = re.compile(r"ATOMIC_FENCE|INLINEASM|(?:WAVE|SCHED)_BARRIER|S_WAIT(?:CNT|_)|SI_TCRETURN")
_NO_CODE = ("BUNDLE", "KILL", "IMPLICIT_DEF", "DBG_")
_INDEXED_BY_MODE = "V_MOV_B32_indirect"
_PLACE = re.compile(r"(.*?):(\d+)(?::(\d+))?(?: \])*")


class MachineInstruction(NamedTuple):
    opcode: str
    text: str  # all that follows
    block: str  # its name in the IR
    family: str | None
    may_lose_line: bool = False  # it may come to share a clause with an access from another line

    @property
    def memory_operands(self) -> str:
        operands = self.text.partition(" :: ")[2]
        return operands.rpartition("; ")[0] or operands

    def _places(self) -> list[tuple[str, str, str | None]]:
        _, has_location, comment = self.text.rpartition("; ")
        found = map(_PLACE.fullmatch, comment.split(" @[ ") if has_location else ())
        return [(each[1], each[2], each[3]) for each in found if each]

    @property
    def position(self) -> tuple[tuple[int, int], ...]:
        """Its line and column, and those of the calls that it is inlined in."""
        return tuple((int(line), int(column or 0)) for _, line, column in self._places())

    @property
    def lines(self) -> list[tuple[str, int]]:
        return [(file, int(line)) for file, line, _ in self._places()]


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


def instructions_in(function: str) -> list[MachineInstruction]:
    """Returns those of a dumped function's instructions that notes are made from."""
    found, block = [], ""
    clause, lines = "", set[tuple[tuple[str, int], ...]]()  # of the accesses just before
    for label, opcode, text in _BLOCK_OR_INSTRUCTION.findall(function):
        if not opcode:
            block = label
        elif not opcode.startswith(_NO_CODE):
            family, is_access = _kind_of(opcode)
            segment = opcode.partition("_")[0] if is_access and opcode[:3] != "DS_" else ""
            if segment != clause:
                clause, lines = segment, set()
            if family or is_access or _NOTED.match(opcode):
                each = MachineInstruction(opcode, text, block, family)
                lines.update([tuple(each.lines)] if clause else ())
                found.append(each._replace(may_lose_line=True) if len(lines) > 1 else each)
    return found


@cache
def _kind_of(opcode: str) -> tuple[str | None, bool]:
    """Returns an opcode's family, and whether it accesses memory."""
    family = "indexed_moves" if opcode.startswith(_INDEXED_BY_MODE) else family_of(opcode)
    return family, family == "scalar_loads" or is_memory_instruction(opcode)
