"""Pure nodes as one CUDA thread sees them. It holds one lane, or that and the one 32 above."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from softwave.backends.cuda.lane_accesses import GLOBAL
from softwave.backends.cuda.lane_sources import source_halves
from softwave.backends.cuda.lowering import intrinsic_for, lower_operation
from softwave.backends.cuda.parameters import WARP
from softwave.backends.llvm.emitter import Emitter
from softwave.backends.llvm.values import (
    I1,
    I32,
    I64,
    LlvmType,
    LlvmValue,
    constant_array,
    constant_vector,
    integer,
    literal,
    scalar_type,
)
from softwave.ir.graph import Node, Routine
from softwave.ir.ops import Op
from softwave.lift.semantics.transcendental import LOG2, LOG2_BY_ESTIMATE
from softwave.lift.values import F32, F64

_WHOLE_WARP, _LAST_THREAD = I32.constant(-1), I32.constant(WARP - 1)
_QUIET_BITS = {16: 1 << 9, 32: 1 << 22, 64: 1 << 51}


class ThreadEmitter(Emitter):
    lowering = staticmethod(lower_operation)

    def sibling(self, width: int) -> ThreadEmitter:
        return ThreadEmitter(self.module, width, self.wave_size)

    @property
    def threads(self) -> int:
        """How many run a wave."""
        return self.wave_size // self.width

    def special(self, register: str, type: LlvmType = I32) -> LlvmValue:
        """Reads one of PTX's special registers."""
        return self.call(type, f"llvm.nvvm.read.ptx.sreg.{register}")

    def elements(self, value: LlvmValue) -> list[LlvmValue]:
        return [self.extract(value, index) for index in range(self.width)]

    def from_elements(self, elements: Sequence[LlvmValue]) -> LlvmValue:
        return self.assemble(elements) if self.width > 1 else elements[0]

    def operation(self, node: Node, values: list[LlvmValue], result: LlvmType) -> LlvmValue:
        if node.op is Op.QUIET:  # which the expansion of another operation has left
            [value], whole = values, integer(result.bits)
            bits = self.bitcast(value, value.type.with_element(whole))
            quiet = self.binary("or", bits, _QUIET_BITS[result.bits])
            is_nan = self.test("uno", value, value, "fcmp")
            return self.select(is_nan, self.bitcast(quiet, value.type), value)
        if node.op is Op.LDEXP:
            return self._scale(*values)
        if not (name := intrinsic_for(node)):
            return super().operation(node, values, result)
        addend = [I32.constant(0)] if len(values) > 1 else []  # of a dot product
        if not node.varying:
            return self.call(result, name, *values, *addend)
        lanes = zip(*map(self.elements, values), strict=True)
        return self.from_elements([self.call(result, name, *each, *addend) for each in lanes])

    def apply(self, routine: Routine, arguments: Sequence[LlvmValue]) -> list[LlvmValue]:
        if routine is LOG2.routine:
            self._calls[LOG2_BY_ESTIMATE.routine] = self._calls[routine]
            routine = LOG2_BY_ESTIMATE.routine
        return super().apply(routine, arguments)

    def _scale(self, x: LlvmValue, exponent: LlvmValue) -> LlvmValue:
        """Takes one product where the power of two is normal, and otherwise three."""
        number = F32 if x.type.bits == 32 else F64

        def times_power(value: LlvmValue, step: LlvmValue) -> LlvmValue:
            biased = self.cast("zext", self.binary("add", step, number.bias), integer(number.bits))
            power = self.bitcast(self.binary("shl", biased, number.fraction_bits), x.type)
            return self.binary("fmul", value, power)

        def clamped(value: LlvmValue, steps: int) -> LlvmValue:
            low, high = (
                value.type.constant(steps * each) for each in (1 - number.bias, number.bias)
            )
            return self.intrinsic("smin", self.intrinsic("smax", value, low), high)

        def in_steps() -> list[LlvmValue]:
            # As in `ldexp_by_products`, only the last step rounds.
            last = clamped(exponent, 1)
            rest = self.binary("sub", clamped(exponent, 3), last)
            first = self.binary("ashr", rest, 1)
            return [reduce(times_power, (first, self.binary("sub", rest, first), last), x)]

        above_least = self.binary("add", exponent, number.bias - 1)
        is_extreme = self.test("uge", above_least, 2 * number.bias)
        is_usual = self.binary("xor", self.any_own(is_extreme) if x.type.lanes else is_extreme, 1)
        return self.either(is_usual, lambda: [times_power(x, exponent)], in_steps)[0]

    def lane_numbers(self) -> LlvmValue:
        own = self.binary("and", self.special("tid.x"), self.threads - 1)
        if self.width == 1:
            return own
        return self.binary("or", self.splat(own), constant_vector(I32, (0, WARP)))

    def _own_bits(self, mask: LlvmValue) -> LlvmValue:
        lanes = self.cast("zext", self.lane_numbers(), mask.type)
        return self.cast("trunc", self.binary("lshr", self.splat(mask), lanes), I1)

    def _from_lane_numbers(self, values: tuple[int, ...]) -> LlvmValue | None:
        """Computes the usual constants for each lane, which spares a load from a table."""
        lanes, first = list(enumerate(values)), values[0]
        kept = sum(
            bit for bit in (1, 2, 4, 8, 16, 32) if bit < len(values) and values[bit] != first
        )
        if all(each == lane & kept ^ first for lane, each in lanes):
            return self.binary("xor", self.binary("and", self.lane_numbers(), kept), first)
        for shift in (0, WARP):
            if all(each == (1 << lane) - 1 >> shift & 0xFFFF_FFFF for lane, each in lanes):
                wide = self.cast("zext", self.lane_numbers(), I64)
                below = self.binary("sub", self.binary("shl", wide.type.constant(1), wide), 1)
                return self.cast("trunc", self.binary("lshr", below, shift), I32)
        return None

    def leaf(self, node: Node) -> LlvmValue:
        if node.op is Op.LANE:
            return self.lane_numbers()
        values, type = node.values[: self.wave_size], scalar_type(node.type)
        if type is I1:
            mask = sum(value << lane for lane, value in enumerate(values))
            return self._own_bits(integer(self.wave_size).constant(mask))
        if type is I32 and (computed := self._from_lane_numbers(values)):
            return computed
        contents = constant_array(type, (literal(type, each) for each in values))
        table, size = self.module.table(contents, GLOBAL.number), type.bits // 8
        offsets = self.elements(self.binary("mul", self.lane_numbers(), size))
        addresses = [self.offset(table, offset) for offset in offsets]
        return self.from_elements([self.load(type, each, size) for each in addresses])

    def by_dwords(self, value: LlvmValue, move: Callable[[LlvmValue], LlvmValue]) -> LlvmValue:
        """Moves a scalar of any type between threads, 32 bits at a time."""
        raw = self.bitcast(value, integer(value.type.bits))
        if raw.type.bits == 64:
            halves = [self.cast("trunc", x, I32) for x in (raw, self.binary("lshr", raw, 32))]
            moved = self.pack(*map(move, halves))
        else:
            moved = self.cast("trunc", move(self.cast("zext", raw, I32)), raw.type)
        return self.bitcast(moved, value.type)

    def from_thread(self, value: LlvmValue, thread: LlvmValue) -> LlvmValue:
        """Returns what another thread of the warp has for a scalar."""
        name = "llvm.nvvm.shfl.sync.idx.i32"
        return self.by_dwords(
            value, lambda word: self.call(I32, name, _WHOLE_WARP, word, thread, _LAST_THREAD)
        )

    def from_lane(self, value: LlvmValue, lane: LlvmValue, halves: set[int]) -> LlvmValue:
        """Returns a varying value as a lane has it, which lies in one of these runs of 32."""
        elements = self.elements(value)
        moved = [self.from_thread(elements[half], lane) for half in sorted(halves)]
        return self.select(self.test("ult", lane, WARP), *moved) if moved[1:] else moved[0]

    def any(self, predicate: LlvmValue) -> LlvmValue:
        return self.call(I1, "llvm.nvvm.vote.any.sync", _WHOLE_WARP, self.any_own(predicate))

    def any_own(self, predicate: LlvmValue) -> LlvmValue:
        """Returns whether a predicate holds in any of the thread's own lanes."""
        first, *others = self.elements(predicate)
        return self.binary("or", first, others[0]) if others else first

    def ballot(self, predicate: LlvmValue) -> LlvmValue:
        name = "llvm.nvvm.vote.ballot.sync"
        votes = [self.call(I32, name, _WHOLE_WARP, bit) for bit in self.elements(predicate)]
        return self.pack(*votes) if self.width > 1 else votes[0]

    def permute(self, node: Node) -> LlvmValue:
        value, sources = map(self.wide, node.args)
        pairs = zip(self.elements(sources), source_halves(node.rhs, self.wave_size), strict=True)
        return self.from_elements([self.from_lane(value, *pair) for pair in pairs])

    def across_lanes(self, node: Node) -> LlvmValue:
        match node.op:
            case Op.BALLOT:
                return self.ballot(self.wide(node.operand))
            case Op.ANY:
                return self.any(self.wide(node.operand))
            case Op.LANEBIT:
                return self._own_bits(self.operand(node.operand))
            case Op.READ_LANE:
                value, lane = node.args
                halves = source_halves(lane, self.wave_size)[0]
                return self.from_lane(self.wide(value), self.operand(lane), halves)
            case Op.WRITE_LANE:
                old, new, lane = node.args
                chosen = self.test("eq", self.lane_numbers(), self.wide(lane))
                return self.select(chosen, self.wide(new), self.wide(old))
        return self.permute(node)
