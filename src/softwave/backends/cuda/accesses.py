"""Loads, stores and atomics: from the wave's address spaces to CUDA's, with the checks between."""

from __future__ import annotations

from collections.abc import Sequence

from softwave.arithmetic import ceil_div
from softwave.backends.cuda.atomics import write_atomic
from softwave.backends.cuda.lane_accesses import (
    GENERIC,
    GLOBAL,
    LOCAL,
    SHARED,
    LaneAccess,
    StateSpace,
    Strength,
)
from softwave.backends.cuda.parameters import CALLED_ACCESS, GUARD_BYTES
from softwave.backends.cuda.warps import (
    CONTEXT,
    LDS_GENERIC,
    LDS_SHARED,
    SCRATCH_GENERIC,
    SCRATCH_LOCAL,
    WarpEmitter,
)
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.values import I32, I64, TRUE, LlvmValue, parameters_for, scalar_type
from softwave.backends.llvm.writer import is_debug_build
from softwave.ir.attributes import Space
from softwave.ir.graph import Node
from softwave.ir.known_bits import highest_where
from softwave.ir.launch import PRIVATE_BASE, SHARED_BASE
from softwave.ir.ops import Op
from softwave.ir.types import INT64

_MOST_INLINED_CHECKS = 100
_WIDEST_PIECE = 16


def _stays_within(node: Node, limit: int) -> bool:
    end = highest_where(node.address, node.active) + node.access.size
    return node.access.space.is_local and end <= limit


def may_fault(node: Node, scratch_bytes: int, guards: int) -> bool:
    """Returns whether an access has a check that ends the thread if it fails."""
    space = node.access.space
    if space is Space.SCRATCH:
        return not _stays_within(node, scratch_bytes)
    return space is Space.FLAT or (space is Space.GLOBAL and guards > 0)


def suits_shared_rows(alignments: dict[Node, int]) -> bool:
    """Returns whether scratch can be rows of dwords, and gains by it as lanes index it apart."""
    private = [node for node in alignments if node.access.space in (Space.SCRATCH, Space.FLAT)]
    return any(node.address.varying for node in private) and all(
        node.access.space is Space.SCRATCH
        and node.op is not Op.ATOMIC
        and alignments[node] >= min(node.access.size, 4)
        for node in private
    )


def accesses_to_outline(nodes: Sequence[Node], scratch_bytes: int) -> set[Node]:
    """Returns the checked accesses that are best calls: cold ones, and a debug build's many.

    Inlined, their branches keep NVIDIA's driver busy for up to a minute.
    """

    def is_checked(node: Node) -> bool:
        if node.access.space is not Space.SCRATCH:
            return node.access.space is Space.FLAT or node.access.rare
        return not node.address.varying and not _stays_within(node, scratch_bytes)

    checked = {x for x in nodes if x.op in (Op.LOAD, Op.STORE) and is_checked(x)}
    if is_debug_build(nodes) and len(checked) > _MOST_INLINED_CHECKS:
        return checked
    rare = {node for node in checked if node.access.rare}
    return rare if len(rare) > _MOST_INLINED_CHECKS else set()


class ThreadAccess:
    """Writes one access, for each of the thread's lanes in turn. `element` numbers those."""

    def __init__(
        self,
        out: WarpEmitter,
        node: Node,
        strength: Strength,
        alignment: int,
        pc: LlvmValue | None = None,
    ):
        self.out, self.node = out, node
        self.space, self.size = node.access.space, node.access.size
        self.loads = node.op is Op.LOAD
        self.strength = Strength.SYSTEM if node.access.coherent else strength
        self.pc = pc or I32.constant(node.access.pc)
        self.alignment = alignment

    def write(self, outlined: bool) -> None:
        out, node = self.out, self.node
        per_lane = node.varying or not self.loads
        columns = [
            out.elements(out.wide(arg))
            if per_lane and arg.varying
            else [out.operand(arg)] * out.width
            for arg in (node.address, node.active, *node.data)
        ]
        lanes = list(enumerate(zip(*columns, strict=True)))[: out.width if per_lane else 1]
        write_one = self._call_for_lane if outlined else self._for_lane
        results = [write_one(element, *operands) for element, operands in lanes]
        if node.op is Op.ATOMIC:
            out.bind(node, out.from_elements([old for [old] in results]))
        for part in out.parts.get(node, ()):
            values = [self._part(part, dwords[part.position // 4 :]) for dwords in results]
            out.bind(part, out.from_elements(values) if per_lane else values[0])

    def _part(self, part: Node, dwords: list[LlvmValue]) -> LlvmValue:
        if part.type is INT64:
            return self.out.pack(*dwords[:2])
        return self.out.cast("trunc", dwords[0], scalar_type(part.type))

    def _call_for_lane(self, element: int, *operands: LlvmValue) -> list[LlvmValue]:
        out, node = self.out, self.node
        traits = self.space.name, self.size, self.alignment, self.strength.name, element
        name = "_".join(map(str, (CALLED_ACCESS, node.op.value, *traits)))
        if name not in out.module:
            inner, (pc, *parameters) = out.for_function(), parameters_for([self.pc, *operands])
            access = ThreadAccess(inner, node, self.strength, self.alignment, pc)
            result = inner.return_all(access._for_lane(element, *parameters))
            inner.define_local(name, result, [*CONTEXT, pc, *parameters])
        dwords = ceil_div(self.size, 4) if self.loads else 0
        return out.call_local(name, [I32] * dwords, *CONTEXT, self.pc, *operands)

    def _for_lane(
        self, element: int, address: LlvmValue, active: LlvmValue, *data: LlvmValue
    ) -> list[LlvmValue]:
        out, node = self.out, self.node
        space, address, active = self._translate(element, address, active)
        if node.op is Op.ATOMIC:
            return [write_atomic(out, node.atomic, space, active, address, *data)]
        known, piece = self.alignment, min(self.size & -self.size, _WIDEST_PIECE)
        spread = out.layout.scratch_rows if self.space is Space.SCRATCH else 0
        piece = min(piece, 4) if spread else piece
        # A 64-bit value moves whole if it can, as it may be a relaxed atomic.
        tested = known < (piece if self.size == 8 and not self.space.is_local else min(piece, 4))
        access = LaneAccess(
            *(self.loads, space, self.size, piece if tested else min(piece, known), tested),
            strength=Strength.WEAK if self.space is Space.SCRATCH else self.strength,
            predicated=active != TRUE,
            dword_aligned=tested and known >= 4,
            spread=spread or 1,
        )
        return access.call(out, active, address, [out.cast("zext", each, I32) for each in data])

    def _fits_lds(self, address: LlvmValue) -> LlvmValue:
        out = self.out
        room = out.binary("sub", out.trailer("lds_bytes"), self.size - 1)
        return out.test("ult", address, out.intrinsic("smax", room, I32.constant(0)))

    def _check_scratch(self, element: int, address: LlvmValue, active: LlvmValue) -> LlvmValue:
        """Returns the lane's offset in the thread's local array."""
        out, scratch_bytes = self.out, self.out.layout.scratch_bytes
        wide = out.cast("zext", address, I64)
        if not _stays_within(self.node, scratch_bytes):
            beyond = out.test("uge", address, max(scratch_bytes - self.size + 1, 0))
            out.fault_if(out.binary("and", beyond, active), FaultKind.PAST_SCRATCH, self.pc, wide)
        return out.binary("add", wide, element * scratch_bytes)

    def _check_guards(self, address: LlvmValue, active: LlvmValue) -> None:
        out = self.out
        kind = FaultKind.BAD_READ if self.loads else FaultKind.BAD_WRITE
        for index in range(out.layout.guards):
            at = out.layout.launch_bytes - GUARD_BYTES * (index + 1)
            start, size = out.launch_word(I64, at), out.launch_word(I64, at + 8)
            inside = out.test("ult", out.binary("sub", address, start), size)
            out.fault_if(out.binary("and", inside, active), kind, self.pc, address)

    def _translate(
        self, element: int, address: LlvmValue, active: LlvmValue
    ) -> tuple[StateSpace, LlvmValue, LlvmValue]:
        """Returns where the address lies in CUDA's terms, and whether to go there."""
        out = self.out
        if not self.space.is_local:
            self._check_guards(address, active)
        if self.space is Space.GLOBAL:
            return GENERIC if out.layout.exposes_launch else GLOBAL, address, active
        if self.space is Space.SCRATCH:
            offset = self._check_scratch(element, address, active)
            if out.layout.scratch_rows:
                return SHARED, out.shared_scratch(address), active
            return LOCAL, out.binary("add", offset, SCRATCH_LOCAL), active
        if self.space is Space.LDS:
            if not _stays_within(self.node, out.layout.static_lds_bytes):
                active = out.binary("and", self._fits_lds(address), active)
            return SHARED, out.binary("add", address, LDS_SHARED), active
        low, high = out.cast("trunc", address, I32), out.binary("lshr", address, 32)
        shared, private = (out.test("eq", high, base >> 32) for base in (SHARED_BASE, PRIVATE_BASE))
        offset = self._check_scratch(element, low, out.binary("and", private, active))
        in_lds = out.binary("add", out.cast("zext", low, I64), LDS_GENERIC)
        address = out.select(private, out.binary("add", offset, SCRATCH_GENERIC), address)
        active = out.binary("and", out.select(shared, self._fits_lds(low), TRUE), active)
        return GENERIC, out.select(shared, in_lds, address), active
