"""A wave64 as a pair of warps, which meet at a named barrier and exchange through shared memory.

Each wave has two buffers of a dword for each lane, and uses them in turn. So an exchange needs one
barrier: a buffer is written again only after the next exchange's, which follows every read of it.

A named barrier waits even for a warp whose threads have all ended on faults. So after a check the
warps take a *roll call* before they next meet. Each counts it in shared memory, and waits until the
other has too, or a thread has flagged a fault there. A warp that sees the flag ends. The other has
either seen it too, or will at the roll call that follows the failed check.
"""

from __future__ import annotations

from softwave.backends.cuda.lane_accesses import SHARED
from softwave.backends.cuda.lane_sources import stays_in_warp
from softwave.backends.cuda.parameters import WARP
from softwave.backends.cuda.warps import END, MemoryLayout, WarpEmitter
from softwave.backends.llvm.module import LlvmModule
from softwave.backends.llvm.values import I1, I32, PTR, LlvmValue
from softwave.ir.graph import Node

_LANES = 2 * WARP
_BUFFER_BYTES = 4 * _LANES
_EXCHANGE_BYTES = 2 * _BUFFER_BYTES
_ROLL_BYTES, _FAULTED = 16, 8
_NAP_NANOSECONDS = 200
SHARED_BYTES_PER_PAIR = _EXCHANGE_BYTES + _ROLL_BYTES
_NEXT_BUFFER = PTR.local("next_buffer")  # holds its offset
# A barrier that a register names makes the kernel reserve all sixteen, and a multiprocessor has
# only four times that. So small workgroups, of which it holds more, name each by a constant.
_MOST_CONSTANT_BARRIERS = 7


class PairEmitter(WarpEmitter):
    """Writes a kernel whose waves have these named barriers, one each."""

    def __init__(
        self, module: LlvmModule, layout: MemoryLayout, barriers: range, calls_roll: bool
    ) -> None:
        super().__init__(module, 1, _LANES, layout)
        self._barriers, self._calls_roll = barriers, calls_roll

    def _alike(self) -> PairEmitter:
        return PairEmitter(self.module, self.layout, self._barriers, self._calls_roll)

    def find_segments(self) -> None:
        super().find_segments()
        self.assign(_NEXT_BUFFER, "alloca i32, align 4")
        self.store(self.binary("mul", self.wave_number(), _EXCHANGE_BYTES), _NEXT_BUFFER, 4)

    def _at_barrier(self, instruction: str, register: str) -> str:
        """Returns PTX that applies an instruction, whose `{}` is a barrier, to the wave's own."""
        if len(self._barriers) == 1:
            return instruction.format(self._barriers[0])
        if len(self._barriers) > _MOST_CONSTANT_BARRIERS:
            return instruction.format(register)
        # A jump table, as a barrier instruction takes its time even where it is predicated off.
        labels = [f"barrier{number}" for number in self._barriers]
        cases = (
            f"{label}: {instruction.format(number)} bra.uni met;"
            for label, number in zip(labels, self._barriers, strict=True)
        )
        jump = f"table: .branchtargets {', '.join(labels)}; brx.idx.uni {register}, table;"
        return f"{{ {jump} {' '.join(cases)} met: }}"

    def _own_barrier(self) -> LlvmValue:
        """Returns its number, or its place in the jump table."""
        is_indexed = len(self._barriers) <= _MOST_CONSTANT_BARRIERS
        return self.binary("add", self.wave_number(), 0 if is_indexed else self._barriers[0])

    def meet(self) -> None:
        text = self._at_barrier(f"bar.sync {{}}, {_LANES};", "$0")
        self.do(
            f'call void asm sideeffect "{text}", "r,~{{memory}}"({self._own_barrier()}) convergent'
        )

    def any(self, predicate: LlvmValue) -> LlvmValue:
        text = self._at_barrier(f"bar.red.or.pred $0, {{}}, {_LANES}, $2;", "$1")
        operands = f"{self._own_barrier()}, {predicate}"
        return self.emit(
            I1, f'call i1 asm sideeffect "{text}", "=&b,r,b,~{{memory}}"({operands}) convergent'
        )

    def _roll(self, word: LlvmValue | int) -> LlvmValue:
        """Returns the address of a warp's count of roll calls, or of the wave's `_FAULTED`."""
        size = _ROLL_BYTES * len(self._barriers)
        definition = f"internal addrspace(3) global [{size} x i8] undef, align 16"
        rolls = self.module.variable("rolls", definition, SHARED.number)
        return self.offset(
            self.offset(rolls, self.binary("mul", self.wave_number(), _ROLL_BYTES)), word
        )

    def _own_count(self) -> LlvmValue:
        return self.binary("shl", self.binary("lshr", self.lane_numbers(), 5), 2)

    def open_roll(self) -> None:
        if self._calls_roll:
            for word in (self._own_count(), _FAULTED):
                self.store(I32.constant(0), self._roll(word), 4, volatile=True)
            self.meet()

    def call_roll(self) -> None:
        own = self._own_count()
        count = self.binary("add", self.load(I32, self._roll(own), 4, volatile=True), 1)
        super().meet()
        self.store(count, self._roll(own), 4, volatile=True)
        calling, waiting, answered = map(self.fresh, ("calling", "waiting", "answered"))
        self.jump(calling)
        self.start(calling)
        other = self.load(I32, self._roll(self.binary("xor", own, 4)), 4, volatile=True)
        has_faulted = self.test("ne", self.load(I32, self._roll(_FAULTED), 4, volatile=True), 0)
        is_there = self.test("sge", self.binary("sub", other, count), 0)
        self.branch(self.binary("or", is_there, has_faulted), answered, waiting)
        self.start(waiting)
        self.assembly(f"nanosleep.u32 {_NAP_NANOSECONDS};")
        self.jump(calling)
        self.start(answered)
        self.continue_if(self.binary("xor", super().any(has_faulted), 1), END)

    def announce_fault(self) -> None:
        if self._calls_roll:
            self.store(I32.constant(1), self._roll(_FAULTED), 4, volatile=True)
            self.assembly("fence.acq_rel.cta;")

    def _exchange(self, word: LlvmValue, lane: LlvmValue) -> LlvmValue:
        size = _EXCHANGE_BYTES * len(self._barriers)
        definition = f"internal addrspace(3) global [{size} x i8] undef, align 16"
        start = self.load(I32, _NEXT_BUFFER, 4)
        self.store(self.binary("xor", start, _BUFFER_BYTES), _NEXT_BUFFER, 4)
        buffer = self.offset(self.module.variable("exchange", definition, SHARED.number), start)
        self.store(word, self.offset(buffer, self.binary("shl", self.lane_numbers(), 2)), 4)
        self.meet()
        source = self.binary("shl", self.binary("and", lane, _LANES - 1), 2)
        return self.load(I32, self.offset(buffer, source), 4)

    def from_lane(self, value: LlvmValue, lane: LlvmValue, halves: set[int]) -> LlvmValue:
        return self.by_dwords(value, lambda word: self._exchange(word, lane))

    def from_first_thread(self, value: LlvmValue) -> LlvmValue:
        return self.from_lane(value, I32.constant(0), {0})

    def ballot(self, predicate: LlvmValue) -> LlvmValue:
        own, lane = super().ballot(predicate), self.lane_numbers()
        other = self._exchange(own, self.binary("xor", lane, WARP))
        is_lower = self.test("ult", lane, WARP)
        return self.pack(self.select(is_lower, own, other), self.select(is_lower, other, own))

    def permute(self, node: Node) -> LlvmValue:
        value, source = map(self.wide, node.args)
        if stays_in_warp(node):
            return self.from_thread(value, source)
        return self.from_lane(value, source, {0, 1})
