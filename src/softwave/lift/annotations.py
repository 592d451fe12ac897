"""Matches the compiler driver's notes on a code object with the instructions that they mean."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from softwave.codeobject.notes import AccessNote, FunctionNote, Scope, read_notes
from softwave.isa.decoder import Decoder, UnknownInstruction
from softwave.isa.properties import Flow, Segment, Unit
from softwave.isa.waits import Counter
from softwave.lift.control import AWAIT_GRID

if TYPE_CHECKING:
    from softwave.isa.instruction import Instruction
    from softwave.lift.control import Code
    from softwave.targets import Gpu


def _is_ranked(inst: Instruction) -> bool:
    """Notes name an instruction by its rank among the function's LDS and vector memory accesses."""
    properties = inst.properties
    is_access = properties.unit is Unit.VMEM and properties.width is not None
    if properties.unit is Unit.LDS:
        return Counter.DS in properties.counters  # which leaves out graphics' parameter loads
    return is_access and properties.segment is not Segment.IMAGE


def _widest(of_device: bool) -> Scope:
    """Returns the scope of a release of which only this is known."""
    return Scope.SYSTEM if of_device else Scope.GROUP


class Annotations:
    """What the source says of each access and fence, by the address of its instruction."""

    def __init__(self, code: Code, gpu: Gpu) -> None:
        self._accesses: dict[int, AccessNote] = {}
        self.fences: dict[int, Scope] = {}  # the releases before these instructions
        # Likewise whatever the compiler moves no access across. None unless all are known.
        self.wave_barriers: set[int] | None = set()
        self.beside_wait: set[int] = set()  # instructions around a wait that the source asks for
        self.beside_fence: set[int] = set()  # instructions around a fence that has no barrier
        self.without_barrier: set[int] = set()  # instructions between accesses with none between
        self.orders = False  # whether the source does, by more than barriers and relaxed atomics
        self.matched: dict[str, tuple[list[Instruction], FunctionNote]] = {}  # by function
        code_object = code.kernel.code_object
        notes = read_notes(code_object)
        starts = sorted(code.blocks)
        for address, size, name in code_object.functions:
            inside = starts[
                bisect_right(starts, address - 1) : bisect_right(starts, address + size - 1)
            ]
            if not inside:
                continue
            note = notes.get(name)
            body = _decode(code, gpu, address, size) if note else []
            # With assembly macros, say, the count differs: it is checked as if built elsewhere.
            if note and note.count in (None, sum(map(_is_ranked, body))):
                self.matched[name] = body, note
                self._match(body, set(inside), note)
        if not self._accesses.keys() >= code.blocks.keys():
            self.wave_barriers = None

    def _match(self, body: list[Instruction], starts: set[int], note: FunctionNote) -> None:
        self._find_lone_fences(body, note)
        if note.wave_barriers is None:
            self.wave_barriers = None
        fences = {rank: _widest(of_device) for rank, of_device in note.fences.items()}
        fences.update(note.fence_scopes or {})
        barriers, waits = set(note.wave_barriers or ()), set(note.waits)
        index, follows_access = 0, True
        for inst in body:
            # Only the gap between two accesses is known, so every way through it has the fence.
            if follows_access or inst.address in starts:
                if index in fences:
                    self.fences[inst.address] = fences[index]
                if index in barriers and self.wave_barriers is not None:
                    self.wave_barriers.add(inst.address)
            if index in waits:
                self.beside_wait.add(inst.address)
            access = note.accesses.get(index, AccessNote())
            if follows_access := _is_ranked(inst):
                index += 1
                if access.releases is not None:
                    scope = Scope(access.scope or _widest(access.releases))
                    self.fences[inst.address] = max(scope, self.fences.get(inst.address, scope))
            if not (follows_access and access.is_assembly) and inst.name != AWAIT_GRID:
                self._accesses[inst.address] = access if follows_access else AccessNote()

    def _find_lone_fences(self, body: list[Instruction], note: FunctionNote) -> None:
        """Takes all of a fence's gap, since a scalar load in it has no rank of its own."""
        gaps: list[list[Instruction]] = [[]]
        for inst in body:
            gaps[-1].append(inst)
            if _is_ranked(inst):
                gaps.append([inst])
        fenced = {*note.fences, *note.clobbers}
        for index, gap in enumerate(gaps):
            if all(inst.flow is not Flow.BARRIER for inst in gap):
                self.without_barrier.update(inst.address for inst in gap)
                if index in fenced:
                    self.beside_fence.update(inst.address for inst in gap)
        self.orders |= bool(self.beside_fence) or any(note.fences.values())
        self.orders |= any(
            each.is_volatile or each.is_assembly or each.releases is not None
            for each in note.accesses.values()
        )

    def access(self, pc: int) -> AccessNote | None:
        """Returns None where the source's meaning is unknown."""
        return self._accesses.get(pc)


def release_waits(code: Code, gpu: Gpu) -> set[int]:
    """Returns the waits that may be release fences, less those that the notes show to be none.

    The compiler drops a fence's wait if an earlier one serves, so any fence keeps them all.
    """
    if not code.releases or (annotations := Annotations(code, gpu)).orders:
        return code.releases
    return code.releases - annotations.without_barrier


def synchronising_loads(code: Code, gpu: Gpu) -> Callable[[int], bool]:
    """Returns a test for `Function.may_synchronise`, which reads the notes only when asked."""
    annotations = cache(partial(Annotations, code, gpu))

    def may_synchronise(pc: int) -> bool:
        segment = code.instructions[pc].properties.segment
        if segment is Segment.FLAT and annotations().beside_fence:
            return True  # it may be a callee's, and the fence its caller's
        if (note := annotations().access(pc)) is None:
            # A workgroup that spans two CUs must bypass their caches, and that shows in the load.
            return not code.kernel.descriptor.wgp_mode or segment in (Segment.LDS, Segment.FLAT)
        return note.synchronises or pc in annotations().beside_fence  # which may leave no trace

    return may_synchronise


def _decode(code: Code, gpu: Gpu, address: int, size: int) -> list[Instruction]:
    decoder = Decoder(gpu, code.kernel.descriptor.wave_size)
    data, offset, body = code.kernel.code_object.read(address, size), 0, []
    while offset < size:
        try:
            inst = code.instructions.get(address + offset) or decoder.decode(
                data[offset : offset + 32], 0, address + offset
            )
        except UnknownInstruction:
            return []
        body.append(inst)
        offset += len(inst.raw)
    return body
