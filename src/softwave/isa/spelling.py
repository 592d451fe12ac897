"""How LLVM writes registers and constants."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from string import digits

from softwave.isa.instruction import Kind, Operand, Special
from softwave.isa.registers import File, Register

_REALS = (0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494309189532)


def _bit_patterns(layout: str, drop: int = 0) -> dict[int, float]:
    return {int.from_bytes(struct.pack(layout, real), "little") >> drop: real for real in _REALS}


_F16, _BF16, _F32, _F64 = (
    _bit_patterns("<e"),
    _bit_patterns("<f", 16),
    _bit_patterns("<f"),
    _bit_patterns("<d"),
)
_F16_BITS = {real: bits for bits, real in _F16.items()}
_INLINE_PATTERNS = {
    "b32": _F32,
    "i16": _F32,
    "pk_f16": _F16,
    "pk_bf16": _BF16,
    "splat_f16": {bits << 16 | bits: real for bits, real in _F16.items()},
}
_NARROW_FLOATS = {"f16": _F16, "bf16": _BF16}

CONSTANT_TYPES = (*_INLINE_PATTERNS, *_NARROW_FLOATS, "b64", "f64")


def operand_text(operand: Operand, type: str, register_names: Mapping[int, str]) -> str:
    """Writes an operand, unmodified. `type` is the slot's, `register_names` the dialect's."""
    kind, value = operand.kind, operand.value
    if kind is Kind.VECTOR:
        return _span_text(str(operand.register), operand.dwords)
    if kind is Kind.SCALAR:
        first = register_names.get(value) or str(Register(File.SGPR, value))
        return _span_text(first, operand.dwords)
    if kind is Kind.SPECIAL:
        return f"src_{Special(value).name.lower()}"
    if kind is Kind.INTEGER:
        return str(value)
    if kind is Kind.FLOAT:
        return hex(_F16_BITS[operand.real]) if type == "i16" else _real(operand.real, type)
    return _literal(value, type)


def implied_literal_text(value: int, type: str) -> str:
    """Writes a literal that the opcode always has, and that no inline constant could replace."""
    if type == "b32" and value in _F32:
        return _real(_F32[value], type)
    if type == "b32" and _is_small(value, 32):
        return str(value if value <= 64 else value - (1 << 32))
    return hex(value)


def _span_text(first: str, dwords: int) -> str:
    """Writes a range of registers, given the name of the first."""
    if dwords == 1:
        return first
    prefix = first.rstrip(digits)
    if prefix == first:
        return first.removesuffix("_lo")
    number = int(first.removeprefix(prefix))
    return f"{prefix}[{number}:{number + dwords - 1}]"


def _real(real: float, type: str) -> str:
    return str(real if type in ("b64", "f64", "f256") else round(real, 8))


def _literal(value: int, type: str) -> str:
    """`lit()` marks one that an assembler would otherwise turn into an inline constant."""
    if type == "f64":
        if not value:
            return "0"
        return _real(_F64[value << 32], type) if value << 32 in _F64 else hex(value)
    if type == "b64":
        inlinable = value <= 64
    elif type in _NARROW_FLOATS:
        inlinable = _is_small(value & 0xFFFF, 16) or value & 0xFFFF in _NARROW_FLOATS[type]
    else:
        inlinable = _is_small(value, 32) or value in _INLINE_PATTERNS[type]
    if inlinable:
        return f"lit({value:#x})"
    return hex(value & 0xFFFF if type in ("f16", "i16") else value)


def _is_small(value: int, bits: int) -> bool:
    return value <= 64 or value >= (1 << bits) - 16
