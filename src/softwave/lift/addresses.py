"""Constant propagation of the addresses that code computes from its own position.

It finds where calls and long jumps go. Only the lower half of an address is followed, so the
translated code checks the whole before it jumps. An address may be spilled from an SGPR to one lane
of a VGPR, and that VGPR to the stack. Compilers add a literal to it, but assembly often sums the
distance in a register first, so such constants are followed too.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.isa.properties import Operation, Segment, Unit, Width
from softwave.isa.registers import Register

if TYPE_CHECKING:
    from softwave.codeobject.code_object import CodeObject

_WHOLE_DWORD = Width(4)
_LOWER_HALVES = ("s_add_u32", "s_sub_u32")  # of 64-bit arithmetic


class _StackSlot(NamedTuple):
    base: tuple[Register, ...]
    offset: int


_Home = Register | _StackSlot


class _Place(NamedTuple):
    home: _Home
    lane: int | None = None  # None in an SGPR


def _vector_home(operand: Operand | None) -> Register | None:
    return operand.register if operand and operand.kind is Kind.VECTOR else None


def _stack_home(inst: Instruction) -> _StackSlot | None:
    base = (register for each in (inst.base, inst.soffset) if each for register in each.registers)
    return None if inst.addr else _StackSlot(tuple(base), inst.fields.get("offset", 0))


def _vector_move(inst: Instruction) -> tuple[_Home | None, _Home | None]:
    """Returns where the instruction takes a whole vector register from, and where it puts it."""
    properties = inst.properties
    if inst.name == "v_mov_b32" and not inst.has_dpp:
        return _vector_home(inst.src[0]), _vector_home(inst.dst)
    may_spill = properties.unit is Unit.VMEM and not properties.through_lds
    may_spill &= properties.segment in (Segment.SCRATCH, Segment.BUFFER)
    if may_spill and properties.width == _WHOLE_DWORD:
        if properties.operation is Operation.STORE:
            return _vector_home(inst.src[0]), _stack_home(inst)
        if properties.operation is Operation.LOAD:
            return _stack_home(inst), _vector_home(inst.dst)
    return None, None


class KnownAddresses(dict[_Place, int]):
    """The offset in the image that each place is known to hold, at one point in the code."""

    def copy(self) -> KnownAddresses:
        return KnownAddresses(self)

    def meet(self, other: KnownAddresses) -> KnownAddresses:
        return KnownAddresses(self.items() & other.items())

    def address_in(self, operand: Operand | None) -> int | None:
        return self.get(_Place(operand.register)) if operand and operand.registers else None

    def _term(self, operand: Operand) -> int | None:
        is_constant = operand.kind in (Kind.LITERAL, Kind.INTEGER)
        return operand.value if is_constant else self.address_in(operand)

    def step(self, inst: Instruction, code_object: CodeObject) -> int | None:
        """Moves on to the point after the instruction. Returns the address that it computes."""
        if not self and inst.name != "s_getpc_b64":
            return None
        address, lane = self._result(inst, code_object), None
        if inst.name == "v_writelane_b32" and inst.dst:
            lane = inst.src[1].value
            self.pop(_Place(inst.dst.register, lane), None)
        else:
            self._overwrite(inst)
        if address is not None and inst.dst and inst.dst.registers:
            self[_Place(inst.dst.register, lane)] = address
        return address if inst.name in _LOWER_HALVES else None

    def _overwrite(self, inst: Instruction) -> None:
        source, target = _vector_move(inst)
        written = {target, *inst.defs()}
        moved = {}
        for place, address in list(self.items()):
            if target is not None and place.home == source:
                moved[_Place(target, place.lane)] = address
            if place.home in written:
                del self[place]
        self.update(moved)

    def _result(self, inst: Instruction, code_object: CodeObject) -> int | None:
        match inst.name:
            case "s_getpc_b64":
                return inst.next_address
            case "s_mov_b32" | "s_mov_b64" | "v_writelane_b32":
                return self.address_in(inst.src[0])
            case "v_readlane_b32" if inst.src[0].registers and inst.src[1].kind is Kind.INTEGER:
                return self.get(_Place(inst.src[0].register, inst.src[1].value))
            case "s_add_u32" | "s_add_i32" | "s_sub_u32":
                a, b = map(self._term, inst.src)
                if a is not None and b is not None:
                    return (a - b if inst.name == "s_sub_u32" else a + b) & 0xFFFF_FFFF
            case "s_abs_i32" if (distance := self.address_in(inst.src[0])) is not None:
                # A jump either way branches on the sign, and subtracts the size of a negative
                # distance. Negating gives the path that is never taken a valid target too.
                return -distance & 0xFFFF_FFFF
            case "s_load_b64" if (table := self.address_in(inst.base)) is not None:
                slot = table + inst.fields.get("offset", 0)
                return (
                    code_object.relocations.get(slot) if code_object.is_read_only(slot, 8) else None
                )
        return None
