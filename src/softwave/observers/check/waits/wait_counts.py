"""Finds where a wave may go on before a memory operation has finished.

The hardware does not wait for loads by itself. Compilers add the waits, except in inline assembly.

This is a forward dataflow analysis, like the scoreboard of LLVM's SIInsertWaitcnts. Operations
that finish in order form a queue, one for each counter. The state holds each queue's entries,
the youngest first, as bit sets of what they will write; where paths join, entries of equal age
are united. Scalar memory finishes in any order, so its queue has a single entry.

Handwritten kernels count their waits for the paths that can be taken, which this does not know. So
its result is only a doubt, and native/in_flight.c settles it while the kernel runs.

LLVM 22 drops a fence's wait if only an earlier iteration of a loop leaves anything to wait for.
That is no fault of the program's, so such an access is doubted only at a barrier that the
compiler's notes show to have no fence.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import zip_longest
from operator import or_
from typing import TYPE_CHECKING, NamedTuple

from softwave.ir.flow import reverse_post_order
from softwave.isa.properties import Flow, Operation, Ordering, Segment, Unit
from softwave.isa.waits import Counter
from softwave.lift.annotations import Annotations
from softwave.observers.check.waits.footprints import (
    HALVES,
    WRITE_BACK_HALF,
    surely_read,
    surely_written,
)

if TYPE_CHECKING:
    from softwave.isa.instruction import Instruction
    from softwave.lift.control import Code
    from softwave.targets import Gpu

# Beside registers, a bit set has the kinds of access that another access may overtake.
LDS_READ, LDS_WRITE, LOAD_INTO_LDS, GLOBAL_STORE = (1 << HALVES + bit for bit in range(4))
ACCESS_KINDS = LDS_READ | LDS_WRITE | LOAD_INTO_LDS | GLOBAL_STORE
_WRITE_BACK = 1 << WRITE_BACK_HALF
_FENCED_KINDS = LDS_READ | LDS_WRITE | GLOBAL_STORE
_CARRIED = 4  # how far those are shifted once they have been carried round a loop
_RETURNS = -1  # stands between every return and the instruction after every call
_MOST_SWEEPS = 4  # which bounds the time, and loses only paths with more back edges

_State = dict[Counter, tuple[int, ...]]


class Effect(NamedTuple):
    """An instruction as the queues see it."""

    limits: dict[Counter, int]  # the most entries that it leaves in each queue
    reads: int
    writes: int
    queues: tuple[Counter, ...]  # that it joins; the first has its results
    kind: int  # of access, or 0

    @property
    def results(self) -> int:
        """What arrives later."""
        return self.writes | self.kind if self.queues else 0

    @property
    def follows(self) -> Counter | None:
        """The queue whose entries have written their results before this one does."""
        return self.queues[0] if self.queues and self.queues[0] is not Counter.KM else None


@dataclass
class Doubts:
    """What instructions may read, or write, before it has arrived. Both are by address."""

    reads: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    writes: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    by_queue: dict[Counter, int] = field(default_factory=lambda: defaultdict(int))


def _kind(inst: Instruction) -> int:
    properties = inst.properties
    is_load = properties.operation is Operation.LOAD
    if properties.through_lds:
        return LOAD_INTO_LDS if is_load else 0
    if properties.segment is Segment.LDS:
        return LDS_READ if is_load else LDS_WRITE
    is_global = properties.segment in (Segment.GLOBAL, Segment.BUFFER)
    return GLOBAL_STORE if is_global and properties.operation is Operation.STORE else 0


def _may_set_flag(inst: Instruction) -> bool:
    operation = inst.properties.operation
    is_coherent_store = operation is Operation.STORE and bool(inst.fields.get("glc"))
    return inst.properties.unit is Unit.VMEM and (
        operation is Operation.ATOMIC or is_coherent_store
    )


class Effects(dict[bytes, Effect]):
    """The effects of a kernel's instructions, by their bytes."""

    def __init__(self, code: Code, gpu: Gpu) -> None:
        self.gpu = gpu
        # The waves of a CU share a cache, which keeps their accesses in order. A WGP has two.
        spans_caches = gpu.features.supports_wgp and code.kernel.descriptor.wgp_mode
        kinds = ACCESS_KINDS if spans_caches else ACCESS_KINDS & ~GLOBAL_STORE
        self._at_barrier = kinds | (kinds & _FENCED_KINDS) << _CARRIED

    def of(self, inst: Instruction) -> Effect:
        if (effect := self.get(inst.raw)) is None:
            effect = self[inst.raw] = self._describe(inst)
        return effect

    def _describe(self, inst: Instruction) -> Effect:
        limits, kind, reads = inst.waits(), _kind(inst), surely_read(inst)
        if limits.get(inst.subtarget.counters.counting(Counter.KM)) == 0:
            limits[Counter.KM] = 0
        else:
            limits.pop(Counter.KM, None)
        if inst.flow is Flow.BARRIER:
            reads |= self._at_barrier
        elif kind & (LDS_READ | LDS_WRITE):
            reads |= LOAD_INTO_LDS
        elif _may_set_flag(inst):
            reads |= _WRITE_BACK
        writes = surely_written(inst, self.gpu.has_sram_ecc)
        if inst.properties.unit is Unit.VMEM and Ordering.RELEASE in inst.properties.ordering:
            writes = _WRITE_BACK
        queues = inst.counters if inst.properties.completes_in_order else (Counter.KM,)
        return Effect(limits, reads, writes, queues, kind)


def _united(a: _State, b: _State) -> _State:
    return {
        queue: tuple(x | y for x, y in zip_longest(a.get(queue, ()), b.get(queue, ()), fillvalue=0))
        for queue in a.keys() | b.keys()
    }


def _pending_in(state: _State) -> int:
    return reduce(or_, (entry for entries in state.values() for entry in entries), 0)


def _within(state: _State, kept: int) -> _State:
    return {
        queue: tuple(entry & kept for entry in entries)
        for queue, entries in state.items()
        if any(entry & kept for entry in entries)
    }


def _carried(state: _State) -> _State:
    return {
        queue: tuple(each & ~_FENCED_KINDS | (each & _FENCED_KINDS) << _CARRIED for each in entries)
        for queue, entries in state.items()
    }


class _Analysis:
    def __init__(self, code: Code, effects: Effects) -> None:
        self._code, self._effects = code, effects
        self.doubts = Doubts()
        self._order = reverse_post_order(code.kernel.entry, self._successors)
        blocks = (code.blocks[start] for start in self._order if start != _RETURNS)
        self._calls = [block for block in blocks if block.flow is Flow.CALL]
        self._loaded_by_callees = self._results_of_callees() if self._calls else 0

    def _results_of_callees(self) -> int:
        blocks = self._code.blocks
        own = reverse_post_order(self._code.kernel.entry, lambda start: blocks[start].successors())
        others = (inst for start in blocks.keys() - own for inst in blocks[start].instructions)
        return reduce(or_, (each.results for each in map(self._effects.of, others)), 0)

    @cached_property
    def _bare_barriers(self) -> set[int]:
        annotations, bare = Annotations(self._code, self._effects.gpu), set()
        for body, _ in annotations.matched.values():
            has_fence = False
            for inst in body:
                has_fence |= inst.address in annotations.fences
                if inst.flow is Flow.BARRIER and not has_fence:
                    bare.add(inst.address)
                has_fence &= not _kind(inst) & _FENCED_KINDS
        return bare

    def _doubt(self, state: _State, effect: Effect, address: int) -> None:
        """One doubt about a register is enough, so that leaves the state."""
        doubts = self.doubts
        for queue, entries in state.items():
            pending = reduce(or_, entries, 0)
            reads = pending & effect.reads
            if carried := reads >> _CARRIED & _FENCED_KINDS:
                reads ^= carried << _CARRIED
                reads |= carried if address in self._bare_barriers else 0
            writes = 0 if queue is effect.follows else pending & effect.writes & ~effect.reads
            if doubted := reads | writes:
                doubts.reads[address] |= reads
                doubts.writes[address] |= writes
                doubts.by_queue[queue] |= doubted
                state[queue] = tuple(entry & (~doubted | ACCESS_KINDS) for entry in entries)

    def _run(self, instructions: list[Instruction], state: _State) -> _State:
        state, pending = dict(state), _pending_in(state)  # or more
        for inst in instructions:
            effect = self._effects.of(inst)
            if pending & (effect.reads | effect.writes):
                self._doubt(state, effect, inst.address)
                pending = _pending_in(state)
            for queue, limit in effect.limits.items():
                if queue in state:
                    state[queue] = state[queue][:limit]
            results = effect.results
            if results == _WRITE_BACK and not _pending_in(state) & GLOBAL_STORE:
                results = 0  # LLVM may drop the wait for it then
            for queue in effect.queues:
                pending |= results
                entries = state.get(queue, ())
                if queue is Counter.KM:
                    state[queue] = (reduce(or_, entries, results),)
                elif entries or results:
                    state[queue] = (results, *entries)[: inst.subtarget.counters.capacity(queue)]
                results = 0
        return _within(state, -1)

    def _past(self, callee: int, state: _State) -> _State:
        """Returns what is left after the waits with which a function begins."""
        instructions = self._code.blocks[callee].instructions
        return self._run([each for each in instructions if self._effects.of(each).limits], state)

    def _edges(self, start: int, state: _State) -> Iterator[tuple[int, _State]]:
        if start == _RETURNS:
            yield from ((call.next_address, state) for call in self._calls)
            return
        block = self._code.blocks[start]
        state = self._run(block.instructions, state)
        targets = self._code.indirect_targets.get(start, ())
        if block.flow is Flow.CALL:
            for callee in targets if block.target is None else [block.target]:
                yield callee, state
                yield block.next_address, state and self._past(callee, state)
        else:
            yield from ((each, state) for each in (*targets, *block.successors()))
            if block.may_return:
                yield _RETURNS, _within(state, self._loaded_by_callees)

    def _successors(self, start: int) -> list[int]:
        if start == _RETURNS:
            return []
        block = self._code.blocks[start]
        jumps = [] if block.target is None else [block.target]
        returns = [_RETURNS] if block.may_return else []
        return [*block.successors(), *jumps, *self._code.indirect_targets.get(start, ()), *returns]

    def solve(self) -> None:
        """Each sweep goes in reverse post-order, and leaves the back edges to the next."""
        order = self._order
        rank = {start: index for index, start in enumerate(order)}
        states: dict[int, _State] = {start: {} for start in order}
        stale = set(order)
        for _ in range(_MOST_SWEEPS):
            for start in filter(stale.__contains__, order):
                stale.remove(start)
                for successor, state in self._edges(start, states[start]):
                    arriving = state if rank[successor] > rank[start] else _carried(state)
                    if (united := _united(states[successor], arriving)) != states[successor]:
                        states[successor] = united
                        stale.add(successor)


def find_doubts(code: Code, effects: Effects) -> Doubts:
    """Returns what may be used too early, on some path."""
    analysis = _Analysis(code, effects)
    analysis.solve()
    return analysis.doubts
