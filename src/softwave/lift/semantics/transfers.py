"""The sizes in which memory instructions move data, and where in a register it goes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from softwave.isa.instruction import Instruction, Operand
from softwave.lift.values import I8, I16, U8, U16, U32, Value
from softwave.lift.wave import Wave


class Transfer(NamedTuple):
    """How many bytes an access moves for each lane, and how they lie in registers."""

    size: int
    signed: bool = False
    half: int | None = None  # the only half of the register that is involved

    def deliver(self, wave: Wave, operand: Operand | None, loaded: Sequence[Value]) -> None:
        if self.size >= 4:
            wave.write_dwords(operand, loaded)
            return
        value = loaded[0].view((I8, I16)[self.size - 1]) if self.signed else loaded[0]
        if self.half is None:
            wave.write_dwords(operand, [value.to(U32)])
        elif wave.gpu.has_sram_ecc:
            wave.write_dwords(operand, [value.to(U16).to(U32) << 16 * self.half])
        else:
            wave.write_half(operand, value.to(U16), high=bool(self.half))

    def collect(self, wave: Wave, operand: Operand) -> list[Value]:
        dwords = wave.dwords(operand)
        if self.size >= 4:
            return dwords
        return [(dwords[0] >> 16 * (self.half or 0)).to((U8, U16)[self.size - 1])]


_DWORDS = {f"b{8 * size}": Transfer(size) for size in (4, 8, 12, 16)}
NARROW = {"u8": Transfer(1), "i8": Transfer(1, True), "u16": Transfer(2), "i16": Transfer(2, True)}
_INTO_HALF = {"u8": Transfer(1), "i8": Transfer(1, True), "b16": Transfer(2)}
LOADS = {
    **_DWORDS,
    **NARROW,
    **{f"d16_{name}": each._replace(half=0) for name, each in _INTO_HALF.items()},
    **{f"d16_hi_{name}": each._replace(half=1) for name, each in _INTO_HALF.items()},
}
STORES = {
    **_DWORDS,
    **{f"b{8 * size}": Transfer(size) for size in (1, 2)},
    **{f"d16_hi_b{8 * size}": Transfer(size, half=1) for size in (1, 2)},
}


def scalar_offset(wave: Wave, inst: Instruction) -> Value:
    return wave.read(inst.soffset) if inst.soffset else wave.const(U32, 0)
