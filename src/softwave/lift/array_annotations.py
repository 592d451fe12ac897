"""Matches what the notes say of arrays with the instructions that they mean."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from softwave.codeobject.notes import ArrayNotes, FunctionNote, IndexNote, Origin, family_of
from softwave.ir.flow import strong_components
from softwave.isa.instruction import Instruction, Kind
from softwave.isa.properties import Flow
from softwave.isa.registers import M0, File, Register
from softwave.lift.values import I8, I16, I32, Value

if TYPE_CHECKING:
    from softwave.codeobject.notes import AccessNote
    from softwave.lift.annotations import Annotations
    from softwave.lift.control import Code
    from softwave.lift.wave import Wave

_STACK_POINTER = Register(File.SGPR, 32)


class Call(NamedTuple):
    caller: str
    callee: str
    arguments: Mapping[int, tuple[Origin, ...]]


class ArrayAnnotations:
    """By the address of an instruction: its note and function, its index, or its arguments."""

    def __init__(self, code: Code, annotations: Annotations) -> None:
        self.accesses: dict[int, tuple[str, AccessNote]] = {}  # those with origins or lines
        self.indices: dict[int, IndexNote] = {}
        self.calls: dict[int, Call] = {}
        self.arrays: dict[str, ArrayNotes] = {}  # by function
        self.frameless: set[int] = set()  # where the caller's frame pointer is back already
        for name, (body, note) in annotations.matched.items():
            for inst in body:
                access = annotations.access(inst.address)
                if access and (access.origins or access.lines):
                    self.accesses[inst.address] = name, access
            self._match(name, body, note)
        self.tracked = self._functions_with_known_callers(code)

    def _match(self, name: str, body: list[Instruction], note: FunctionNote) -> None:
        if (arrays := note.arrays) is None:
            return
        self.arrays[name] = arrays
        self.frameless.update(_after_epilogue(body, arrays.frame_register))
        families: dict[str | None, list[int]] = defaultdict(list)
        for family, address in _ranked(body):
            families[family].append(address)

        def ranks(family: str) -> dict[int, int]:
            """Is empty where inline assembly or a late pass has added to the family."""
            is_matched = len(families[family]) == arrays.counts.get(family)
            return dict(enumerate(families[family])) if is_matched else {}

        for rank, address in ranks("scalar_loads").items():
            if rank in arrays.scalar_loads:
                self.accesses[address] = name, arrays.scalar_loads[rank]
        for family, notes in (
            ("comparisons", arrays.comparisons),
            ("indexed_moves", arrays.indexed_moves),
        ):
            self.indices.update((at, notes[n]) for n, at in ranks(family).items() if n in notes)
        for (rank, address), callee in zip(ranks("calls").items(), arrays.callees, strict=False):
            self.calls[address] = Call(name, callee, arrays.arguments.get(rank, {}))

    def _functions_with_known_callers(self, code: Code) -> set[str]:
        """Returns those that only noted calls reach, and that never run twice at once."""
        callees: dict[str, list[str]] = defaultdict(list)
        for inst in code.instructions.values():
            if inst.flow is Flow.CALL:
                if not (call := self.calls.get(inst.address)):
                    return set()
                callees[call.caller].append(call.callee)
        called = {callee for each in callees.values() for callee in each}
        jumped_to = {callee for each in self.arrays.values() for callee in each.tail_callees}
        if "" in called | jumped_to:
            return set()
        for name, arrays in self.arrays.items():
            callees[name] += arrays.tail_callees
        components = strong_components([code.kernel.name], lambda name: callees[name])
        alone = {name for name, *others in components if not others and name not in callees[name]}
        return called & alone - jumped_to


def _after_epilogue(body: list[Instruction], number: int | None) -> Iterator[int]:
    """Yields what the scheduler has put between restoring the frame pointer and the return."""
    if number is None:
        return
    frame, is_restored = Register(File.SGPR, number), False
    for inst in body:
        if is_restored:
            yield inst.address
            is_restored = inst.flow is not Flow.SET_PC
        elif frame in inst.defs():  # the prologue makes it from the stack pointer
            is_restored = {frame, _STACK_POINTER}.isdisjoint(inst.uses())


def _ranked(body: list[Instruction]) -> Iterator[tuple[str | None, int]]:
    is_indexing = False
    for inst in body:
        if inst.name in ("s_set_gpr_idx_on", "s_set_gpr_idx_off"):
            is_indexing = inst.name == "s_set_gpr_idx_on"
        is_move = is_indexing and inst.name == "v_mov_b32"
        yield "indexed_moves" if is_move else family_of(inst.name), inst.address


def index_operand(wave: Wave, inst: Instruction) -> Value:
    """Returns the value that an instruction with an `IndexNote` takes for an index."""
    if wave.indexed_operands is not None:
        return wave.get(M0).to(I8).to(I32)
    if family_of(inst.name) == "indexed_moves":
        return wave.get(M0).view(I32)
    operand = next(each for each in inst.src if each.kind in (Kind.SCALAR, Kind.VECTOR))
    return wave.read(operand, I16 if inst.name.endswith("16") else I32).to(I32)
