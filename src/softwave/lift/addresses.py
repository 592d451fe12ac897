"""Follows the addresses that code computes from its own position, to find where calls go.

Only the lower half of each is followed. Translated code checks the result before it jumps.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from softwave.ir.folding import signed
from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.lift.registers import first_register, registers_of

if TYPE_CHECKING:
    from softwave.codeobject.elf import CodeObject


def branch_target(inst: Instruction) -> int:
    return inst.next_address + 4 * signed(inst.fields["simm16"], 16)


def _vector_home(operand: Operand | None) -> Hashable:
    return first_register(operand) if operand and operand.kind is Kind.VECTOR else None


def _stack_home(inst: Instruction) -> Hashable:
    registers = tuple(registers_of(inst.base, inst.soffset))
    return None if inst.addr else (registers, inst.fields.get("offset", 0))


def _vector_move(inst: Instruction) -> tuple[Hashable, Hashable]:
    """Where the instruction takes a whole vector register from, and where it puts it."""
    match inst.name:
        case "v_mov_b32" if not inst.fields.keys() & {"dpp_ctrl", "dpp8"}:
            return _vector_home(inst.src[0]), _vector_home(inst.dst)
        case "scratch_store_b32" | "buffer_store_b32":
            return _vector_home(inst.src[0]), _stack_home(inst)
        case "scratch_load_b32" | "buffer_load_b32":
            return _stack_home(inst), _vector_home(inst.dst)
    return None, None


class KnownAddresses(dict[int | tuple[Hashable, int], int]):
    """Offsets in the image, by scalar register, or by the home and lane that one is spilled to.

    A home is a vector register, or the place on the stack to which that is spilled in turn.
    """

    def copy(self) -> KnownAddresses:
        return KnownAddresses(self)

    def meet(self, other: KnownAddresses) -> KnownAddresses:
        return KnownAddresses(self.items() & other.items())

    def address_in(self, operand: Operand | None) -> int | None:
        return self.get(operand.value) if operand and operand.kind is Kind.SCALAR else None

    def step(self, inst: Instruction, code_object: CodeObject) -> None:
        if not self and inst.name != "s_getpc_b64":
            return
        address = self._result(inst, code_object)
        if inst.name == "v_writelane_b32":
            place: int | tuple[Hashable, int] = _vector_home(inst.dst), inst.src[1].value
            self.pop(place, None)
        else:
            self._overwrite(inst)
            place = inst.dst.value if inst.dst else 0
        if address is not None:
            self[place] = address

    def _overwrite(self, inst: Instruction) -> None:
        source, target = _vector_move(inst)
        parts = inst.halves or (inst,)
        written = {target, *(each for part in parts for each in registers_of(part.dst, part.sdst))}
        moved = {}
        for place, address in list(self.items()):
            if isinstance(place, tuple) and target is not None and place[0] == source:
                moved[target, place[1]] = address
            if (place[0] if isinstance(place, tuple) else place) in written:
                del self[place]
        self.update(moved.items())

    def _result(self, inst: Instruction, code_object: CodeObject) -> int | None:
        match inst.name:
            case "s_getpc_b64":
                return inst.next_address
            case "s_mov_b32" | "s_mov_b64" | "v_writelane_b32":
                return self.address_in(inst.src[0])
            case "v_readlane_b32" if inst.src[1].kind is Kind.INTEGER:
                return self.get((_vector_home(inst.src[0]), inst.src[1].value))
            case "s_add_u32" if inst.src[1].kind in (Kind.LITERAL, Kind.INTEGER):
                base = self.address_in(inst.src[0])
                return None if base is None else base + inst.src[1].value & 0xFFFF_FFFF
            case "s_load_b64" if (table := self.address_in(inst.base)) is not None:
                slot = table + inst.fields.get("offset", 0)
                return (
                    code_object.relocations.get(slot) if code_object.is_read_only(slot, 8) else None
                )
        return None
