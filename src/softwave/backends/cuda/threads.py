"""Pure nodes as one CUDA thread sees them. In wave64 it holds its own lane and the one 32 above."""

from __future__ import annotations

from collections.abc import Sequence

from softwave.backends.cuda.lane_accesses import GLOBAL
from softwave.backends.cuda.lowering import intrinsic_for, lower_operation
from softwave.backends.cuda.parameters import WARP
from softwave.backends.llvm.emitter import Emitter
from softwave.backends.llvm.values import (
    I1,
    I32,
    LlvmType,
    LlvmValue,
    constant_array,
    constant_vector,
    integer,
    literal,
    scalar_type,
)
from softwave.ir.graph import Node
from softwave.ir.ops import Op

_WHOLE_WARP, _LAST_THREAD = I32.constant(-1), I32.constant(WARP - 1)


class ThreadEmitter(Emitter):
    lowering = staticmethod(lower_operation)

    def sibling(self, width: int) -> ThreadEmitter:
        return ThreadEmitter(self.module, width, self.wave_size)

    def special(self, register: str, type: LlvmType = I32) -> LlvmValue:
        """Reads one of PTX's special registers."""
        return self.call(type, f"llvm.nvvm.read.ptx.sreg.{register}")

    def elements(self, value: LlvmValue) -> list[LlvmValue]:
        return [self.extract(value, index) for index in range(self.width)]

    def from_elements(self, elements: Sequence[LlvmValue]) -> LlvmValue:
        return self.assemble(elements) if self.width > 1 else elements[0]

    def operation(self, node: Node, values: list[LlvmValue], result: LlvmType) -> LlvmValue:
        if not (name := intrinsic_for(node)):
            return super().operation(node, values, result)
        if not node.varying:
            return self.call(result, name, *values)
        return self.from_elements([self.call(result, name, x) for x in self.elements(values[0])])

    def _lane_numbers(self) -> LlvmValue:
        own = self.binary("and", self.special("tid.x"), WARP - 1)
        if self.width == 1:
            return own
        return self.binary("or", self.splat(own), constant_vector(I32, (0, WARP)))

    def _own_bits(self, mask: LlvmValue) -> LlvmValue:
        lanes = self.cast("zext", self._lane_numbers(), mask.type)
        return self.cast("trunc", self.binary("lshr", self.splat(mask), lanes), I1)

    def leaf(self, node: Node) -> LlvmValue:
        if node.op is Op.LANE:
            return self._lane_numbers()
        values, type = node.values, scalar_type(node.type)
        if type is I1:
            mask = sum(value << lane for lane, value in enumerate(values))
            return self._own_bits(integer(self.wave_size).constant(mask))
        if type is I32 and all(each == values[0] ^ lane for lane, each in enumerate(values)):
            return self.binary("xor", self._lane_numbers(), values[0])
        contents = constant_array(type, (literal(type, each) for each in values))
        table, size = self.module.table(contents, GLOBAL.number), type.bits // 8
        offsets = self.elements(self.binary("mul", self._lane_numbers(), size))
        addresses = [self.offset(table, offset) for offset in offsets]
        return self.from_elements([self.load(type, each, size) for each in addresses])

    def from_thread(self, value: LlvmValue, thread: LlvmValue) -> LlvmValue:
        """Returns what another thread of the warp has for a scalar, by shuffles of 32 bits."""
        raw = self.bitcast(value, integer(value.type.bits))
        if raw.type.bits == 64:
            halves = [self.cast("trunc", x, I32) for x in (raw, self.binary("lshr", raw, 32))]
            moved = self.pack(*(self.from_thread(half, thread) for half in halves))
        else:
            arguments = _WHOLE_WARP, self.cast("zext", raw, I32), thread, _LAST_THREAD
            word = self.call(I32, "llvm.nvvm.shfl.sync.idx.i32", *arguments)
            moved = self.cast("trunc", word, raw.type)
        return self.bitcast(moved, value.type)

    def _from_lane(self, value: LlvmValue, lane: LlvmValue) -> LlvmValue:
        moved = [self.from_thread(each, lane) for each in self.elements(value)]
        return self.select(self.test("ult", lane, WARP), *moved) if self.width > 1 else moved[0]

    def across_lanes(self, node: Node) -> LlvmValue:
        match node.op:
            case Op.BALLOT:
                name = "llvm.nvvm.vote.ballot.sync"
                bits = self.elements(self.wide(node.operand))
                votes = [self.call(I32, name, _WHOLE_WARP, bit) for bit in bits]
                return self.pack(*votes) if self.width > 1 else votes[0]
            case Op.ANY:
                first, *others = self.elements(self.wide(node.operand))
                either = self.binary("or", first, others[0]) if others else first
                return self.call(I1, "llvm.nvvm.vote.any.sync", _WHOLE_WARP, either)
            case Op.LANEBIT:
                return self._own_bits(self.operand(node.operand))
            case Op.READ_LANE:
                value, lane = node.args
                return self._from_lane(self.wide(value), self.operand(lane))
            case Op.WRITE_LANE:
                old, new, lane = node.args
                chosen = self.test("eq", self._lane_numbers(), self.wide(lane))
                return self.select(chosen, self.wide(new), self.wide(old))
        value, sources = node.args
        lanes = self.elements(self.wide(sources))
        return self.from_elements([self._from_lane(self.wide(value), each) for each in lanes])
