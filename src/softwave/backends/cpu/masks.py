"""Lane masks on a host that has no mask registers.

LLVM has no good home there for a vector of i1 that outlives its basic block: it packs one into
bytes, and splits one of 64 lanes into 64 scalars. So masks are held in a form that the host has,
and become vectors of i1 only beside the instruction that uses them:

- A wide mask is an integer with a bit for each lane. Logic and votes are then one instruction.
- A narrow one is a vector of dwords, all ones or all zeros, as comparisons give and blends take.
  That has the shorter latency, which counts when there are few registers to overlap it with.
"""

from __future__ import annotations

from softwave.backends.cpu.waves import KernelTraits, WaveEmitter
from softwave.backends.llvm.module import LlvmModule
from softwave.backends.llvm.values import (
    I1,
    I32,
    I64,
    LlvmType,
    LlvmValue,
    constant_vector,
    integer,
)
from softwave.ir.graph import Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1

_MOST_REGISTERS_OF_DWORDS = 2
_LOGIC = frozenset({Op.AND, Op.OR, Op.XOR})
_WIDEST_TEST = 32  # in lanes


class MaskEmitter(WaveEmitter):
    """Binds varying Booleans in their held form. `operand` still gives a vector of i1."""

    def __init__(self, module: LlvmModule, traits: KernelTraits, width: int) -> None:
        super().__init__(module, traits, width)
        self._tests = self._held = self.per_lane(I1)
        if self.width > 1 and not self.host.has_predication:
            is_narrow = 32 * self.width <= _MOST_REGISTERS_OF_DWORDS * self.host.vector_bits
            self._held = self.per_lane(I32) if is_narrow else integer(self.width)
        self._fresh: dict[Node, tuple[str, LlvmValue]] = {}  # as i1, and in which basic block

    def _is_held(self, node: Node) -> bool:
        return node.type is INT1 and node.varying and self._held is not self._tests

    def _hold(self, value: LlvmValue) -> LlvmValue:
        if value.type is self._held:
            return value
        if self._held.lanes:
            return self.cast("sext", value, I32)
        if self.width <= _WIDEST_TEST:
            return self.bitcast(value, self._held)
        halves = (self.shuffle(value, range(at, at + _WIDEST_TEST)) for at in (0, _WIDEST_TEST))
        return self.pack(*(self.bitcast(half, I32) for half in halves))

    def _held_operand(self, node: Node) -> LlvmValue:
        value = super().operand(node)
        if node.varying:
            return self._hold(value)
        filled = self.cast("sext", value, self._held.element)
        return self.splat(filled) if self._held.lanes else filled

    def _as_tests(self, node: Node, element: LlvmType = I32) -> LlvmValue:
        """Returns a vector of i1, made so that it suits a blend of such elements."""
        label, value = self._fresh.get(node) or ("", super().operand(node))
        if label not in ("", self.label):
            value = super().operand(node)
        if value.type is self._tests:
            return value
        if not self._held.lanes:
            value = self._in_sign_bits(value, element)
        return self.test("slt", value, 0)

    def _in_sign_bits(self, bits: LlvmValue, element: LlvmType) -> LlvmValue:
        lanes = min(self.width, element.bits)
        counts = constant_vector(element, (element.bits - 1 - lane for lane in range(lanes)))
        pieces = []
        for first in range(0, self.width, lanes):
            piece = self.binary("lshr", bits, first)
            piece = self.cast("trunc" if self.width > element.bits else "zext", piece, element)
            pieces.append(
                self.binary("shl", self.shuffle(self.assemble([piece]), [0] * lanes), counts)
            )
        return self.concatenate(pieces)

    def type_of(self, node: Node) -> LlvmType:
        return self._held if self._is_held(node) else super().type_of(node)

    def bind(self, node: Node, value: LlvmValue) -> None:
        if self._is_held(node) and value.type is self._tests:
            self._fresh[node] = self.label, value
            value = self._hold(value)
        super().bind(node, value)

    def operand(self, node: Node) -> LlvmValue:
        return self._as_tests(node) if self._is_held(node) else super().operand(node)

    def operand_like(self, user: Node, node: Node) -> LlvmValue:
        return self._held_operand(node) if self._is_held(user) else super().operand_like(user, node)

    def bits_of(self, mask: Node) -> LlvmValue:
        if self._is_held(mask) and not self._held.lanes:
            return self._held_operand(mask)
        return super().bits_of(mask)

    def across_lanes(self, node: Node) -> LlvmValue:
        if node.op is Op.LANEBIT and self._is_held(node) and not self._held.lanes:
            return self.operand(node.operand)
        return super().across_lanes(node)

    def lanewise(self, node: Node) -> LlvmValue:
        if self._is_held(node) and node.op in _LOGIC:
            return self.binary(node.op.value, *map(self._held_operand, node.args))
        if node.op is not Op.SELECT:
            return super().lanewise(node)
        if self._is_held(node):
            chosen, yes, no = map(self._held_operand, node.args)
            others = self.binary("and", self.binary("xor", chosen, -1), no)
            return self.binary("or", self.binary("and", chosen, yes), others)
        if self._is_held(node.condition) and node.type.bits == 64:
            chosen = self._as_tests(node.condition, I64)
            return self.select(chosen, self.wide(node.if_true), self.wide(node.if_false))
        return super().lanewise(node)

    def stored_form(self, node: Node) -> LlvmValue:
        """Returns a value as frames keep it, which for a mask is a bit for each lane."""
        return self.bits_of(node) if self._is_held(node) else self.values[node]

    def restore(self, owner: Node | int, like: Node) -> LlvmValue:
        if not self._is_held(like):
            return super().restore(owner, like)
        bits = self.load(integer(self.width), self.slot(owner), 8)
        return self.binary("ashr", self._in_sign_bits(bits, I32), 31) if self._held.lanes else bits
