"""Notes for the sanitizer, read from what LLVM prints while it generates a device's code.

Printing changes nothing in the code. The machine instructions are printed just before fences and
orderings are turned into waits, when the memory instructions already have their final order.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle

from softwave.codeobject.notes import AccessNote, FunctionNote, Part, is_memory_instruction
from softwave.errors import SetupError
from softwave.toolchain.notes.dumped_ir import (
    NARROW_SCOPES,
    UNBOUNDED,
    Bounds,
    DumpedModule,
    LdsAccess,
    Position,
)

MODULE_DUMP = "-print-after=amdgpu-lower-module-lds"
MACHINE_DUMP = "-print-before=si-memory-legalizer"

_FUNCTION_START, _FUNCTION_END = "# *** IR Dump Before SI Memory", "# End machine code for function"
_MODULE_START = "*** IR Dump After Lower uses of LDS"
# The module ends with its metadata.
_MODULE_END = re.compile(r"^!\d+ = .*\n(?!!\d+ = )", re.MULTILINE)
_NAME = re.compile(r"# Machine code for function (.*?): ")
_INSTRUCTION = re.compile(
    r"^ +(?:[^=\n;&]* = )?(?:[a-z-]+ )*"
    r"((?:DS|GLOBAL|FLAT|SCRATCH|T?BUFFER)_\w+|ATOMIC_FENCE|INLINEASM)(.*)",
    re.MULTILINE,
)
_OPERAND = re.compile(
    r"\b(load|store) [^()]*(?:\([^()]*\) [^()]*)?\((?:s(\d+)|[^()]*)\) (?:from|into|on) (.)"
)
_SCOPE = re.compile(r"!alias\.scope (!\d+)")
_ATOMIC = re.compile(r"\b(monotonic|acquire|release|acq_rel|seq_cst) ")
_FRAME_OBJECT = re.compile(r"^  fi#-?\d+: (?!dead)(.*)", re.MULTILINE)
_FRAME_PLACE = re.compile(r"size=(\d+), align=\d+, at location \[SP(\+\d+)?\]")
_LOCAL_VARIABLE = re.compile(r" (from|into) %ir\.[^()]*addrspace 5\)")
_RELEASES = re.compile(r'store (?:syncscope\("([\w-]+)"\) )?(?:release|acq_rel|seq_cst) ')
_POSITION = re.compile(r":(\d+)(?::(\d+))?(?= @\[| \]|$)")
_ORDERINGS = {"5": "release", "6": "acq_rel", "7": "seq_cst"}
_ASSEMBLY_FENCE = re.compile(r"_wb|_inv|s_waitcnt_vscnt|s_wait_storecnt|vmcnt")
_WIDEST_ACCESS = 16


def split_dumps(output: str, expected: Sequence[str] = ()) -> tuple[str, dict[str, FunctionNote]]:
    """The tool's own messages, and the notes from the dumps among them."""
    for option, banner in ((MODULE_DUMP, _MODULE_START), (MACHINE_DUMP, _FUNCTION_START)):
        if option in expected and banner not in output:
            raise SetupError(
                f"clang printed nothing known for {option}, from which `softwave check` takes its "
                "notes. Remove any -mllvm flag that changes LLVM's passes, or reinstall softwave."
            )
    start, *functions = output.split(_FUNCTION_START)
    messages, _, head = start.partition(_MODULE_START)
    ends = [found.end() for found in _MODULE_END.finditer(head)]
    module = DumpedModule(head)
    messages += head[ends[-1] :] if ends else ""
    notes = {}
    for text in functions:
        body, _, after = text.partition(_FUNCTION_END)
        messages += after.partition("\n")[2].lstrip("\n")
        if name := _NAME.search(body):
            notes[name[1]] = _Function(module, name[1], body).note()
    return messages.lstrip("\n"), notes


def _position_of(text: str) -> Position:
    _, has_location, comment = text.rpartition("; ")
    found = _POSITION.findall(comment) if has_location else []
    return tuple((int(line), int(column or 0)) for line, column in found)


def _bounds_of_locals(body: str) -> Bounds | None:
    """A kernel's frame, less its padding and the dword that the compiler adds last, for itself."""
    places = [_FRAME_PLACE.fullmatch(text) for text in _FRAME_OBJECT.findall(body)]
    extents = [(int(place[2] or 0), int(place[1])) for place in places if place]
    if len(extents) != len(places) or len(extents) < 2 or extents.pop()[1] != 4:
        return None
    return min(start for start, _ in extents), max(start + size for start, size in extents)


class _Function:
    def __init__(self, module: DumpedModule, name: str, body: str) -> None:
        self._module = module
        self._instructions: list[tuple[str, str]] = _INSTRUCTION.findall(body)
        self._locals = _bounds_of_locals(body) if module.is_kernel(name) else None
        self._source = module.lds_accesses(name)
        self._at: dict[tuple[bool, Position], set[Bounds | None]] = defaultdict(set)
        for access in self._source:
            self._at[access.writes, access.position].add(access.bounds)
        # Each array has an alias scope, which outlasts the merging of two instructions.
        self._scopes: dict[str, set[Bounds | None]] = {}
        self._placed: set[tuple[bool, Position]] = set()
        for opcode, text in self._instructions if self._source else ():
            key = self._key(text)
            if opcode.startswith("DS_") and key in self._at:
                self._placed.add(key)
                scopes = _SCOPE.findall(text)
                if len(scopes) == 1 == len(_OPERAND.findall(text)):
                    self._scopes[scopes[0]] = (
                        self._scopes.get(scopes[0], self._at[key]) & self._at[key]
                    )
        self._unplaced: dict[tuple[bool, Bounds | None], cycle[LdsAccess]] = {}

    def _key(self, text: str) -> tuple[bool, Position]:
        return "store " in text.partition(" :: ")[2], _position_of(text)

    def note(self) -> FunctionNote:
        accesses: list[AccessNote] = []
        fences: dict[int, bool] = {}
        clobbers: set[int] = set()
        for opcode, text in self._instructions:
            rank = len(accesses)
            if opcode == "ATOMIC_FENCE" or (opcode == "INLINEASM" and "[maystore]" in text):
                clobbers.add(rank)
            if opcode == "ATOMIC_FENCE":
                if ordering := _ORDERINGS.get(text.split()[0].rstrip(",")):
                    known = self._module.fence_scopes
                    scopes = known.get((ordering, _position_of(text))) or known.get((ordering, ()))
                    fences[rank] = fences.get(rank, False) or scopes != {False}
            elif opcode == "INLINEASM":
                for statement in re.split(r"\\0A", text.partition('" [')[0].removeprefix(' &"')):
                    mnemonic = (
                        statement.replace("\\09", " ").rpartition(":")[2]
                        if re.match(r"\s*\w+:", statement)
                        else statement.replace("\\09", " ")
                    )
                    if is_memory_instruction(mnemonic.strip()):
                        accesses.append(AccessNote(is_assembly=True))
                    elif _ASSEMBLY_FENCE.search(statement):
                        fences[len(accesses)] = True
            elif is_memory_instruction(opcode):
                accesses.append(self._access(opcode, text))
        notable = {rank: access for rank, access in enumerate(accesses) if access != AccessNote()}
        return FunctionNote(len(accesses), notable, fences, tuple(sorted(clobbers)))

    def _access(self, opcode: str, text: str) -> AccessNote:
        operands = text.partition(" :: ")[2].rpartition("; ")[0] or text.partition(" :: ")[2]
        release = _RELEASES.search(operands)
        is_atomic, is_volatile = bool(_ATOMIC.search(operands)), "volatile " in operands
        parts: tuple[Part, ...] = ()
        if opcode.startswith(("DS_", "FLAT_")):
            parts = self._parts(opcode, text) if self._source else ()
        elif self._locals and _LOCAL_VARIABLE.search(operands):
            parts = ((*self._locals, None),)
        return AccessNote(
            is_atomic or is_volatile,
            not (release[1] or "").startswith(NARROW_SCOPES) if release else None,
            parts=parts,
            is_volatile=is_volatile and not is_atomic,
        )

    def _parts(self, opcode: str, text: str) -> tuple[Part, ...]:
        operands, scopes = _OPERAND.findall(text), _SCOPE.findall(text)
        writes, position = key = self._key(text)
        if len(operands) != (2 if re.match(r"DS_(READ|WRITE)2", opcode) else 1):
            return ()
        is_placed = key in self._at and position[0][1] > 0
        arrays = {access.bounds for access in self._source}
        if len(scopes) == len(operands) and all(
            len(self._scopes.get(each, ())) == 1 for each in scopes
        ):
            found = [next(iter(self._scopes[each])) for each in scopes]
        elif len(arrays) == 1 and opcode.startswith("DS_") and len(self._placed) > 0:
            found = [*arrays] * len(operands)
        elif is_placed and len(self._at[key]) == 1 == len(operands):
            found = [*self._at[key]]
        else:
            found = [None] * len(operands)
        if None in found:
            found = [None] * len(operands)
        parts = []
        for bounds, (_, bits, pointer) in sorted(
            zip(found, operands, strict=True), key=lambda each: each[0] or (0, 0)
        ):
            line = None if position and position[0][0] else self._lost_line(writes, bounds)
            # Neighbouring variables may have been merged into one wide access.
            may_span = int(bits or 0) not in (8, 16, 32) or (bounds and bounds[1] - bounds[0] < 4)
            if bounds and may_span and (pointer != "%" or bounds[1] - bounds[0] <= _WIDEST_ACCESS):
                bounds = None
            parts.append((*(bounds or (0, UNBOUNDED)), line))
        return tuple(parts) if any(part != (0, UNBOUNDED, None) for part in parts) else ()

    def _lost_line(self, writes: bool, bounds: Bounds | None) -> tuple[str, int] | None:
        """An instruction made of two from different lines has none. Those no other has are its."""
        if (writes, bounds) not in self._unplaced:
            lost = [
                access
                for access in self._source
                if access.writes == writes
                and bounds in (None, access.bounds)
                and not any(
                    place[0][0] == access.position[0][0]
                    for verb, place in self._placed
                    if verb == writes
                )
            ]
            self._unplaced[writes, bounds] = cycle(lost)
        access = next(self._unplaced[writes, bounds], None)
        return access.line if access else None
