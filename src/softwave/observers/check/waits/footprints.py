"""The registers that an instruction touches, as bit sets with a bit for each half of a register."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from softwave.isa.instruction import DWORD, WORD_0, WORD_1, Kind, Operand
from softwave.isa.properties import Operation
from softwave.isa.registers import File, Register

if TYPE_CHECKING:
    from softwave.isa.instruction import Instruction

_FIRST = {File.SGPR: 0, File.VGPR: 128, File.AGPR: 384, File.STATUS: 640}
WRITE_BACK_HALF = 2 * 642  # no register: what a write-back of the cache gives, and a flag needs
HALVES = WRITE_BACK_HALF + 2  # as in native/in_flight.c
SGPRS = (1 << 2 * _FIRST[File.VGPR]) - 1
VECTOR_REGISTERS = (1 << 2 * _FIRST[File.STATUS]) - 1 - SGPRS
_LOW, _HIGH, _BOTH = 1, 2, 3


@cache
def halves_of(registers: tuple[Register, ...], which: int = _BOTH) -> int:
    return sum(which << 2 * (_FIRST[each.file] + each.number) for each in set(registers))


def named_by(operands: Iterable[Operand | None]) -> int:
    halves = 0
    for operand in filter(None, operands):
        halves |= halves_of(operand.registers)
    return halves


def register_at(half: int) -> Register:
    file = max((file for file in _FIRST if _FIRST[file] <= half // 2), key=_FIRST.__getitem__)
    return Register(file, half // 2 - _FIRST[file])


def lowest(halves: int) -> int:
    return (halves & -halves).bit_length() - 1


def ranges_in(halves: int) -> Iterator[range]:
    while halves:
        start, rest = lowest(halves), halves + (halves & -halves)
        yield range(start, lowest(rest))
        halves &= rest


def _halves_read(inst: Instruction, position: int, operand: Operand) -> int:
    properties = inst.properties
    if (part := inst.fields.get(f"src{position}_sel", DWORD)) != DWORD:
        is_high = part == WORD_1 if part >= WORD_0 else part >= 2
        return _HIGH if is_high else _LOW
    if (width := properties.width) and properties.operation is Operation.STORE:
        return _HIGH if width.high else _LOW if width.d16 or (width.size or 4) < 4 else _BOTH
    if not properties.narrow:
        return _BOTH
    return (_HIGH if operand.high else _LOW) | (_HIGH if operand.high_for_high else 0)


def surely_read(inst: Instruction) -> int:
    """Returns what it reads, less the half of a register that a 16-bit operand may leave alone."""
    halves = halves_of(inst.uses())
    for part in inst.parts:
        sources = [each for each in enumerate(part.src) if each[1].kind is Kind.VECTOR]
        if part.dst and part.properties.narrow:  # which may be tied
            halves &= ~halves_of(part.dst.registers, _LOW if part.dst.high else _HIGH)
        if not inst.halves:
            halves &= ~named_by(operand for _, operand in sources) | named_by([part.addr])
        for position, operand in sources:
            halves |= halves_of(operand.registers, _halves_read(part, position, operand))
    return halves


def surely_written(inst: Instruction, has_sram_ecc: bool) -> int:
    """Returns what it writes, less the half of a register that a 16-bit result may leave alone."""
    properties, halves = inst.properties, halves_of(inst.defs())
    if not inst.dst or inst.dst.kind is not Kind.VECTOR or inst.dst.dwords > 1:
        return halves
    if properties.width and properties.width.d16 and not has_sram_ecc:
        is_high = properties.width.high
    elif properties.narrow or "dst_sel" in inst.fields:
        is_high = inst.dst.high or inst.fields.get("dst_sel") == WORD_1
    else:
        return halves
    return halves & ~halves_of(inst.dst.registers, _LOW if is_high else _HIGH)
