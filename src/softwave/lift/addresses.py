"""Follows the addresses that code computes from its own position, to find where calls go.

Only the lower half of each is followed. Translated code checks the result before it jumps.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.isa.instruction import Instruction, Kind, Operand
from softwave.lift.ir.folding import signed
from softwave.lift.registers import registers_of

if TYPE_CHECKING:
    from softwave.codeobject.elf import CodeObject


def branch_target(inst: Instruction) -> int:
    return inst.next_address + 4 * signed(inst.fields["simm16"], 16)


class KnownAddresses(dict[int | tuple[int, int], int]):
    """Offsets in the image, by scalar register, or by the VGPR and lane that one is spilled to."""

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
        for register in registers_of(inst.dst, inst.sdst):
            self.pop(register, None)
        if not inst.dst:
            return
        place: int | tuple[int, int] = inst.dst.value
        if inst.name == "v_writelane_b32":
            place = inst.dst.value, inst.src[1].value
            self.pop(place, None)
        if address is not None:
            self[place] = address

    def _result(self, inst: Instruction, code_object: CodeObject) -> int | None:
        match inst.name:
            case "s_getpc_b64":
                return inst.next_address
            case "s_mov_b32" | "s_mov_b64" | "v_writelane_b32":
                return self.address_in(inst.src[0])
            case "v_readlane_b32" if inst.src[1].kind is Kind.INTEGER:
                return self.get((inst.src[0].value, inst.src[1].value))
            case "s_add_u32" if inst.src[1].kind in (Kind.LITERAL, Kind.INTEGER):
                base = self.address_in(inst.src[0])
                return None if base is None else base + inst.src[1].value & 0xFFFF_FFFF
            case "s_load_b64" if (table := self.address_in(inst.base)) is not None:
                slot = table + inst.fields.get("offset", 0)
                return (
                    code_object.relocations.get(slot) if code_object.is_read_only(slot, 8) else None
                )
        return None
