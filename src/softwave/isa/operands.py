"""Turns the bits of one slot into an `Operand`."""

from __future__ import annotations

from typing import Any

from softwave.isa.dialect import Dialect
from softwave.isa.encoding import FIRST_VGPR_CODE, LITERAL_CODE, Field
from softwave.isa.forms import NO_SIZE, SIZE_DIGITS, Slot
from softwave.isa.instruction import Kind, Operand, Special
from softwave.isa.registers import EXEC_LO, NULL, TTMPS, VCC_LO, File

_INLINE_FLOATS = dict(enumerate((0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0), 240))
_INLINE_FLOATS[248] = 0.15915494309189532  # 1 / 2 pi, as the hardware's f64 constant rounds it
_SPECIALS = {special.value: special for special in Special}
_INLINE_ZERO, _INLINE_64, _INLINE_MINUS_16 = 128, 192, 208
_VGPRS = 256
_HALF_BIT = 0x80


class InvalidOperand(Exception):
    """The bits name nothing that the instruction can take."""


def operand_mask(slot: Slot, field: Field) -> int:
    """Returns the bits of a word that `read_operand` looks at."""
    mask = field.mask if field.agpr_if is None else field.mask | 1 << field.agpr_if
    for trait in slot.traits:
        mask |= 1 << field.modifiers[trait] if trait in field.modifiers else 0
    for condition in field.sized_by if slot.sizes else ():
        mask |= condition.mask
    return mask


def read_operand(
    slot: Slot, field: Field, dialect: Dialect, wave_size: int, word: int
) -> Operand | None:
    """Decodes one operand, or returns None if it is absent. A literal lacks its value as yet."""
    if slot.sizes:
        digit = slot.sizes[field.size_index(word)]
        _require(digit != NO_SIZE)
        dwords = SIZE_DIGITS.index(digit)
        if not dwords:
            return None
    else:
        dwords = slot.dwords(wave_size)
    flags: dict[str, Any] = {
        trait: bool(word >> field.modifiers[trait] & 1)
        for trait in slot.traits
        if trait in field.modifiers
    }
    code = field.code(word)
    if code >= FIRST_VGPR_CODE:
        register = code - FIRST_VGPR_CODE
        if "half" in slot.traits and "high" not in field.modifiers:
            flags["high"] = register >= _HALF_BIT
            register &= ~_HALF_BIT
        _require(register + dwords <= _VGPRS)
        _require(dwords == 1 or not dialect.aligns_vgprs or register % 2 == 0)
        is_switched = field.agpr_if is not None and word >> field.agpr_if & 1
        is_agpr = "a" in slot.accepts and (is_switched or "v" not in slot.accepts)
        _require(bool(is_agpr) or "v" in slot.accepts)
        file = File.AGPR if is_agpr else File.VGPR
        return Operand(Kind.VECTOR, register, dwords=dwords, vector_file=file, **flags)
    if code < _INLINE_ZERO:
        _require(code not in dialect.reserved_codes)
        code = dialect.scalar_codes.get(code, code)
        is_tuple = "s" in slot.accepts and _is_scalar_tuple(code, dwords, dialect)
        _require(is_tuple or code == NULL.number)
        return Operand(Kind.SCALAR, code, dwords=dwords, **flags)
    if code in _SPECIALS:
        _require("s" in slot.accepts and dwords <= 2)
        return Operand(Kind.SPECIAL, _SPECIALS[code], dwords=dwords, **flags)
    if code == LITERAL_CODE:
        _require("l" in slot.accepts)
        return Operand(Kind.LITERAL, dwords=dwords, **flags)
    _require("c" in slot.accepts)
    if code <= _INLINE_MINUS_16:
        value = code - _INLINE_ZERO if code <= _INLINE_64 else _INLINE_64 - code
        return Operand(Kind.INTEGER, value, dwords=dwords, **flags)
    _require(code in _INLINE_FLOATS)
    return Operand(Kind.FLOAT, real=_INLINE_FLOATS[code], dwords=dwords, **flags)


def _is_scalar_tuple(first: int, dwords: int, dialect: Dialect) -> bool:
    if dwords == 1:
        return True
    if first in dialect.register_names or first in (VCC_LO.number, EXEC_LO.number):
        return dwords == 2 and first % 2 == 0
    end = first + dwords
    sgprs_end = min(dialect.register_names, default=VCC_LO.number)
    in_one_file = end <= sgprs_end or (first >= TTMPS[0].number and end <= NULL.number)
    return in_one_file and first % (2 if dwords == 2 else 4) == 0


def _require(condition: bool) -> None:
    if not condition:
        raise InvalidOperand
