"""Makes one function's note from its machine instructions, as LLVM prints them.

An instruction's memory operands say whether it is atomic or volatile, but not which `__shared__`
array it addresses. That is found by joining it with the accesses of the IR, by the first of these
that gives one answer:

1. its alias scope, of which each array has its own, and which outlasts the merging of instructions;
2. there being only one array;
3. its source position, with the calls that it is inlined in.

An access with no answer gets no bounds, which can hide an overrun but never invent one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle

from softwave.codeobject.notes import AccessNote, FunctionNote, Part, is_memory_instruction
from softwave.toolchain.notes.ir_module import (
    NARROW_SCOPES,
    UNBOUNDED,
    IrModule,
    LdsAccess,
    Position,
)
from softwave.toolchain.notes.layout import Bounds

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
_RELEASING_ORDERINGS = {"5": "release", "6": "acq_rel", "7": "seq_cst"}  # llvm::AtomicOrdering
_ASSEMBLY_FENCE = re.compile(r"_wb|_inv|s_waitcnt_vscnt|s_wait_storecnt|vmcnt")
_WIDEST_ACCESS = 16


def _position_of(text: str) -> Position:
    _, has_location, comment = text.rpartition("; ")
    found = _POSITION.findall(comment) if has_location else []
    return tuple((int(line), int(column or 0)) for line, column in found)


def _bounds_of_locals(body: str) -> Bounds | None:
    """Returns a kernel's frame, less its padding and the dword that LLVM adds last, for itself."""
    places = [_FRAME_PLACE.fullmatch(text) for text in _FRAME_OBJECT.findall(body)]
    extents = [(int(place[2] or 0), int(place[1])) for place in places if place]
    if len(extents) != len(places) or len(extents) < 2 or extents.pop()[1] != 4:
        return None
    return min(start for start, _ in extents), max(start + size for start, size in extents)


def _assembly_statements(operands: str) -> Iterator[str]:
    """Yields each line of an INLINEASM instruction, without its label."""
    for line in operands.partition('" [')[0].removeprefix(' &"').split("\\0A"):
        statement = line.replace("\\09", " ")
        yield (statement.rpartition(":")[2] if re.match(r"\s*\w+:", line) else statement).strip()


class MachineFunction:
    def __init__(self, module: IrModule, name: str, body: str) -> None:
        self._module = module
        self._instructions: list[tuple[str, str]] = _INSTRUCTION.findall(body)
        self._locals = _bounds_of_locals(body) if name in module.kernels else None
        self._ir_accesses = module.lds_accesses(name)
        self._bounds_at: dict[tuple[bool, Position], set[Bounds | None]] = defaultdict(set)
        for access in self._ir_accesses:
            self._bounds_at[access.writes, access.position].add(access.bounds)
        self._bounds_of_scope: dict[str, set[Bounds | None]] = {}
        self._matched: set[tuple[bool, Position]] = set()
        self._unmatched: dict[tuple[bool, Bounds | None], cycle[LdsAccess]] = {}
        if self._ir_accesses:
            self._match_positions()

    def _match_positions(self) -> None:
        """Finds the IR's accesses that kept their positions, and so the array of each scope."""
        for opcode, text in self._instructions:
            key = self._key(text)
            if opcode.startswith("DS_") and key in self._bounds_at:
                self._matched.add(key)
                scopes = _SCOPE.findall(text)
                if len(scopes) == 1 == len(_OPERAND.findall(text)):
                    arrays = self._bounds_at[key]
                    so_far = self._bounds_of_scope.get(scopes[0], arrays)
                    self._bounds_of_scope[scopes[0]] = so_far & arrays

    def _key(self, text: str) -> tuple[bool, Position]:
        """Returns what an instruction is joined by: whether it writes, and its source position."""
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
                if ordering := _RELEASING_ORDERINGS.get(text.split()[0].rstrip(",")):
                    known = self._module.fence_scopes
                    scopes = known.get((ordering, _position_of(text))) or known.get((ordering, ()))
                    fences[rank] = fences.get(rank, False) or scopes != {False}
            elif opcode == "INLINEASM":
                for statement in _assembly_statements(text):
                    if is_memory_instruction(statement):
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
            parts = self._parts(opcode, text) if self._ir_accesses else ()
        elif self._locals and _LOCAL_VARIABLE.search(operands):
            parts = ((*self._locals, None),)
        return AccessNote(
            is_atomic or is_volatile,
            not (release[1] or "").startswith(NARROW_SCOPES) if release else None,
            parts=parts,
            is_volatile=is_volatile and not is_atomic,
        )

    def _parts(self, opcode: str, text: str) -> tuple[Part, ...]:
        """Returns the bounds and any lost line for each LDS address of an instruction."""
        operands = _OPERAND.findall(text)
        writes, position = self._key(text)
        if len(operands) != (2 if re.match(r"DS_(READ|WRITE)2", opcode) else 1):
            return ()
        found = self._arrays_of(opcode, text, len(operands))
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

    def _arrays_of(self, opcode: str, text: str, count: int) -> list[Bounds | None]:
        """Returns the array of each of an instruction's addresses, if all of them are known."""
        _, position = key = self._key(text)
        by_scope = [self._bounds_of_scope.get(scope, set()) for scope in _SCOPE.findall(text)]
        every_array = {access.bounds for access in self._ir_accesses}
        found: list[Bounds | None] = [None]
        if len(by_scope) == count and all(len(arrays) == 1 for arrays in by_scope):
            found = [array for arrays in by_scope for array in arrays]
        elif len(every_array) == 1 and opcode.startswith("DS_") and self._matched:
            found = [*every_array] * count
        elif len(self._bounds_at.get(key, ())) == 1 == count and position[0][1] > 0:
            found = [*self._bounds_at[key]]
        return [None] * count if None in found else found

    def _lost_line(self, writes: bool, bounds: Bounds | None) -> tuple[str, int] | None:
        """Finds a line for an instruction that lost its own when LLVM merged two accesses.

        The lines of the IR's accesses that no instruction has kept are handed out in rotation.
        """
        if (writes, bounds) not in self._unmatched:
            lost = [
                access
                for access in self._ir_accesses
                if access.writes == writes
                and bounds in (None, access.bounds)
                and not any(
                    place[0][0] == access.position[0][0]
                    for verb, place in self._matched
                    if verb == writes
                )
            ]
            self._unmatched[writes, bounds] = cycle(lost)
        access = next(self._unmatched[writes, bounds], None)
        return access.line if access else None
