"""Loads and stores of a single lane: one comparison, then plain moves."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce

from softwave.backends.cpu.accesses import WaveAccess
from softwave.backends.cpu.bounds import WIDEST_ACCESS
from softwave.backends.cpu.waves import WAVE_SCRATCH, WaveEmitter, load_bounds
from softwave.backends.llvm.instructions import Arm
from softwave.backends.llvm.values import I32, I64, NO_VALUE, PTR, LlvmValue
from softwave.ir.attributes import Space
from softwave.ir.graph import Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.types import INT64


def is_scalar_access(node: Node) -> bool:
    """Returns whether `ScalarAccess` can write an effect. The wave's own code serves the others."""
    is_move = node.op in (Op.LOAD, Op.STORE) and not node.access.in_frame
    return is_move and not node.access.coherent and node.access.size <= WIDEST_ACCESS


def is_hoistable(node: Node) -> bool:
    """Returns whether it is an access that may be tested against bounds from before its loop."""
    return is_scalar_access(node) and node.access.space is Space.GLOBAL


@dataclass
class Checks:
    """What a global or flat access is tested against, from the cheapest test to the dearest."""

    entry: int  # the number of its cached bounds
    is_safe: LlvmValue | None = None  # where this holds, it needs no test
    hoisted: tuple[LlvmValue, LlvmValue] | None = None  # the bounds, as they were before its loop


def sum_less(out: WaveEmitter, terms: Iterable[Node], less: LlvmValue | int = 0) -> LlvmValue:
    """Adds the uniform terms first, so that LLVM computes their share once for all lanes."""
    first, *others = map(out.operand, sorted(terms, key=lambda term: term.varying))
    return reduce(partial(out.binary, "add"), others, out.binary("sub", first, less))


class ScalarAccess(WaveAccess):
    """A load may be made for an inactive lane, if its address is within bounds. A store is not."""

    def __init__(self, out: WaveEmitter, node: Node, checks: Checks) -> None:
        super().__init__(out, node)
        self._checks, self._entry, self._address = checks, checks.entry, out.operand(node.address)
        is_wide = self.size % 8 == 0 and all(x.type is INT64 for x in (*self.parts, *node.data))
        if is_wide and self.space is not Space.SCRATCH:
            self.unit, self.element = 8, I64
            self.positions = sorted({part.position for part in self.parts})

    def move(self) -> list[LlvmValue]:
        out = self.out
        if not self.loads:
            return out.either(out.operand(self.node.active), self._store, list, hint="")
        if self.space is Space.LDS:
            return self._move_at(out.offset(out.field("lds"), self.clamped_to_lds(self._address)))
        if self.space is not Space.GLOBAL:
            return self._checked()
        return self._move_at(self._readable())

    def _store(self) -> list[LlvmValue]:
        out, is_safe, hoisted = self.out, self._checks.is_safe, self._checks.hoisted
        if not (is_safe and hoisted):
            return self._checked()
        own = out.offset(out.cast("inttoptr", hoisted[0], PTR), self._offset_from(hoisted[0]))
        return out.either(is_safe, lambda: self._move_at(own), self._checked)

    def _offset_from(self, start: LlvmValue) -> LlvmValue:
        """As an offset from a pointer, LLVM's strength reduction sees an address for one."""
        address = self.node.address
        return sum_less(self.out, address.args if address.op is Op.ADD else [address], start)

    def _readable(self) -> LlvmValue:
        """Returns where a global load may read: its address, unless that is an idle lane's."""
        out, entry = self.out, self._entry
        is_safe, hoisted = self._checks.is_safe, self._checks.hoisted
        own = out.cast("inttoptr", self._address, PTR)
        if hoisted:
            offset = self._offset_from(hoisted[0])
            own = out.offset(out.cast("inttoptr", hoisted[0], PTR), offset)
            is_safe = is_safe or out.test("ult", offset, hoisted[1])

        def past_bounds() -> list[LlvmValue]:
            more = self._address, I32.constant(self.size), I32.constant(entry)
            return [out.call_helper(PTR, "sw_reach_past_bounds", self.node, *more)]

        def tested() -> list[LlvmValue]:
            return out.either(self._is_within(*load_bounds(out, entry)), lambda: [own], past_bounds)

        [found] = out.either(is_safe, lambda: [own], tested) if is_safe else tested()
        return own if is_const(self.node.active, 1) else found

    def _is_within(self, start: LlvmValue, room: LlvmValue) -> LlvmValue:
        return self.out.test("ult", self.out.binary("sub", self._address, start), room)

    def _checked(self) -> list[LlvmValue]:
        out, address, spacing, slow = self.out, self._address, 1, self.lane_by_lane
        if not self.space.is_local:
            fits, slow = self._is_within(*load_bounds(out, self._entry)), self._after_refill
            pointer = out.cast("inttoptr", address, PTR)
        elif self.space is Space.LDS:
            fits = self.is_reachable(address, self.size)
            pointer = out.offset(out.field("lds"), out.cast("zext", address, I64))
        else:
            fits, spacing = self.is_reachable(address, self.size), out.wave_size
            if self.node.address.bits & self.unit - 1:
                is_aligned = out.test("eq", out.binary("and", address, self.unit - 1), 0)
                fits = out.binary("and", fits, is_aligned)
            pointer = self._in_scratch(out.cast("zext", address, I64))
        return out.either(
            fits, lambda: self._move_at(pointer, spacing), lambda: self._if_active(slow)
        )

    def _in_scratch(self, address: LlvmValue) -> LlvmValue:
        """Scratch is interleaved: a row is one dword of every lane."""
        out = self.out
        dword = address if self.unit == 4 else out.binary("and", address, -4)
        row = out.offset(WAVE_SCRATCH, out.binary("mul", dword, out.wave_size))
        return row if self.unit == 4 else out.offset(row, out.binary("and", address, 3))

    def _after_refill(self) -> list[LlvmValue]:
        self.out.pass_addresses(self._address)
        self.out.call_helper(NO_VALUE, "sw_refill_bounds", self.node, I32.constant(self._entry))
        return self.lane_by_lane()

    def _if_active(self, slow: Arm) -> list[LlvmValue]:
        zeros = [self.element.constant(0)] * len(self.positions)
        return self.out.either(self.out.operand(self.node.active), slow, lambda: zeros, hint="")

    def _move_at(self, pointer: LlvmValue, spacing: int = 1) -> list[LlvmValue]:
        """Moves the elements, which lie `spacing` times as far apart as they are long."""
        out = self.out
        if self.loads:
            places = (out.offset(pointer, at * spacing) for at in self.positions)
            return [out.load(self.element, place) for place in places]
        values = [out.cast("trunc", out.operand(each), self.element) for each in self.node.data]
        if len(values) == 2 and self.size == 8 and spacing == 1:  # it may be a relaxed atomic
            values = [out.pack(*values)]
        for index, value in enumerate(values):
            out.store(value, out.offset(pointer, index * self.unit * spacing))
        return []
