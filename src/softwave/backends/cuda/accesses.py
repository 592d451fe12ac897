"""Loads, stores and atomics: from the wave's address spaces to CUDA's."""

from __future__ import annotations

from copy import copy

from softwave.backends.cuda import atomics
from softwave.backends.cuda.parameters import CALLED_ACCESS, GUARD_BYTES
from softwave.backends.cuda.transfers import GENERIC, GLOBAL, LOCAL, SHARED, Transfer, Window
from softwave.backends.cuda.warps import CONTEXT, WarpEmitter
from softwave.backends.faults import FaultKind
from softwave.backends.llvm.emitter import parameters_for
from softwave.ir.access import Space
from softwave.ir.graph import INT64, Function, Node
from softwave.ir.known_bits import highest_where, low_zeros
from softwave.lift.apertures import PRIVATE_BASE, SHARED_BASE

_ALWAYS = "i1 true"
_MOST_INLINED_CHECKS = 100


def _stays_within(access: Node, limit: int) -> bool:
    end = highest_where(*access.args[:2]) + access.attr.size
    return bool(access.attr.space.is_local and end <= limit)


def accesses_to_call(out: WarpEmitter, function: Function) -> set[Node]:
    """A debug build's, as the branches that check them keep NVIDIA's driver busy for a minute."""

    def is_checked(node: Node) -> bool:
        if node.attr.space is not Space.SCRATCH:
            return node.attr.space is Space.FLAT
        return not node.args[0].varying and not _stays_within(node, out.scratch_bytes)

    checked = {x for x in function.nodes() if x.op in ("load", "store") and is_checked(x)}
    return checked if len(checked) > _MOST_INLINED_CHECKS else set()


class AccessWriter:
    def __init__(self, out: WarpEmitter, node: Node, volatile: bool, is_called: bool) -> None:
        self.out, self.node, self.volatile = out, node, volatile
        self.space, self.size = node.attr.space, node.attr.size
        self.pc = f"i32 {node.attr.pc}"
        self.alignment = min(1 << low_zeros(node.args[0].bits), 16)
        self.is_called = is_called

    def write(self) -> None:
        out, node = self.out, self.node
        per_lane = node.varying or node.op != "load"
        columns = [
            out.elements(out.wide(arg))
            if per_lane and arg.varying
            else [out.operand(arg)] * out.width
            for arg in node.args
        ]
        lanes = list(enumerate(zip(*columns, strict=True)))[: out.width if per_lane else 1]
        write_one = self._call_for_lane if self.is_called else self._for_lane
        results = [write_one(element, *operands) for element, operands in lanes]
        if node.op == "atomic":
            out.bind(node, out.from_elements([old for [old] in results]))
        for part in out.parts.get(node, ()):
            values = [self._part(part, dwords[part.attr // 4 :]) for dwords in results]
            out.bind(part, out.from_elements(values) if per_lane else values[0])

    def _part(self, part: Node, dwords: list[str]) -> str:
        if part.type is INT64:
            return self.out.pack(*dwords[:2])
        return self.out.cast("trunc", dwords[0], part.type.name)

    def _call_for_lane(self, element: int, *operands: str) -> list[str]:
        out, node = self.out, self.node
        volatile = int(self.volatile or node.attr.coherent)
        traits = node.op, self.space.name, self.size, self.alignment, volatile, element
        name = "_".join(map(str, (CALLED_ACCESS, *traits)))
        dwords = -(-self.size // 4) * (node.op == "load")
        if name not in out.module.definitions:
            body, (pc, *parameters) = copy(self), parameters_for([self.pc, *operands])
            inner = body.out = out.for_function()
            body.pc = pc
            result = inner.give_back(body._for_lane(element, *parameters))
            inner.write_fault_report()
            inner.start("end")
            inner.assembly("exit;")
            inner.do("unreachable")
            inner.define_local(name, result, [*CONTEXT, pc, *parameters])
        return out.call_local(name, ["i32"] * dwords, *CONTEXT, self.pc, *operands)

    def _for_lane(self, element: int, address: str, active: str, *data: str) -> list[str]:
        out, node = self.out, self.node
        window, address, active = self._place(element, address, active)
        if node.op == "atomic":
            return [atomics.update(out, node.attr.atomic, window, active, address, *data)]
        known, piece = self.alignment, min(self.size & -self.size, 16)
        # A 64-bit value moves whole if it can, as it may be a relaxed atomic.
        tested = known < (piece if self.size == 8 and not self.space.is_local else min(piece, 4))
        transfer = Transfer(
            *(node.op, window, self.size, piece if tested else min(piece, known), tested),
            volatile=window is not LOCAL and (self.volatile or node.attr.coherent),
            predicated=active != _ALWAYS,
            dword_aligned=tested and known >= 4,
        )
        return transfer.call(out, active, address, [out.cast("zext", each, "i32") for each in data])

    def _fits_lds(self, address: str) -> str:
        out = self.out
        room = out.binary("sub", out.trailer("lds_bytes"), self.size - 1)
        return out.test("ult", address, out.intrinsic("smax", room, "i32 0"))

    def _check_scratch(self, element: int, address: str, active: str) -> str:
        """Gives the lane's offset in the thread's local array."""
        out = self.out
        wide = out.cast("zext", address, "i64")
        if not _stays_within(self.node, out.scratch_bytes):
            beyond = out.test("uge", address, max(out.scratch_bytes - self.size + 1, 0))
            out.fault_if(out.binary("and", beyond, active), FaultKind.PAST_SCRATCH, self.pc, wide)
        return out.binary("add", wide, element * out.scratch_bytes)

    def _check_guards(self, address: str, active: str) -> None:
        out = self.out
        kind = FaultKind.BAD_READ if self.node.op == "load" else FaultKind.BAD_WRITE
        for index in range(out.guards):
            at = out.launch_bytes - GUARD_BYTES * (index + 1)
            start, size = out.launch_word("i64", at), out.launch_word("i64", at + 8)
            inside = out.test("ult", out.binary("sub", address, start), size)
            out.fault_if(out.binary("and", inside, active), kind, self.pc, address)

    def _place(self, element: int, address: str, active: str) -> tuple[Window, str, str]:
        out = self.out
        if not self.space.is_local:
            self._check_guards(address, active)
        if self.space is Space.GLOBAL:
            return GENERIC if out.exposes_launch else GLOBAL, address, active
        if self.space is Space.SCRATCH:
            offset = self._check_scratch(element, address, active)
            return LOCAL, out.binary("add", offset, "i64 %scratch_local"), active
        if self.space is Space.LDS:
            if not _stays_within(self.node, out.static_lds_bytes):
                active = out.binary("and", self._fits_lds(address), active)
            return SHARED, out.binary("add", address, "i32 %lds_shared"), active
        low, high = out.cast("trunc", address, "i32"), out.binary("lshr", address, 32)
        shared, private = (out.test("eq", high, base >> 32) for base in (SHARED_BASE, PRIVATE_BASE))
        offset = self._check_scratch(element, low, out.binary("and", private, active))
        in_lds = out.binary("add", out.cast("zext", low, "i64"), "i64 %lds_generic")
        address = out.select(private, out.binary("add", offset, "i64 %scratch_generic"), address)
        active = out.binary("and", out.select(shared, self._fits_lds(low), _ALWAYS), active)
        return GENERIC, out.select(shared, in_lds, address), active
