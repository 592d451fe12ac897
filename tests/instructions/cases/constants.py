"""Constant operands.

A constant is written as the bits that the instruction must see, and LLVM's assembler chooses the
inline code that gives them. So LLVM, not this file, says what each code means for each type.
"""

import math
from random import Random
from typing import NamedTuple

from softwave.isa.forms import Slot
from tests.instructions.harness import sources
from tests.instructions.reference.formats import BF16, F16, F32, F64, Float, Format, element_of

_INTEGERS = (0, 1, 7, 33, 64, -1, -16)
_REALS = (0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 1 / math.tau)
# By the type of a slot. Inline floats are left out for 16-bit integers: LLVM never selects them.
_REAL_FORMATS = {"b32": F32, "k32": F32, "b64": F64, "f64": F64, "f16": F16, "pk_f16": F16}
_REAL_FORMATS |= {"splat_f16": F16, "pk_b64": F32, "bf16": BF16, "pk_bf16": BF16}


class Constant(NamedTuple):
    text: str
    bits: int


def _real_format(slot: Slot, format: Format) -> Float | None:
    if slot.type != "b32" or element_of(format).bits != 16:
        return _REAL_FORMATS.get(slot.type)
    # The table tells types apart by their literals, which CDNA's long forms lack. Where there is
    # a literal, LLVM really gives a scalar f16 operand the constants of an f32.
    return format if isinstance(format, Float) and "l" not in slot.accepts else None


def inline_constants(slot: Slot, format: Format, kind: str | None) -> list[Constant]:
    """Those that suit the kind of input that the operation is defined for."""
    width = 64 if slot.type in ("b64", "f64") else 32
    constants = [Constant(str(n), n & (1 << width) - 1) for n in _INTEGERS]
    if slot.type == "splat_f16" or (kind and isinstance(element_of(format), Float)):
        constants = []
    elif kind == "segment":
        return constants[:2]
    if real := _real_format(slot, format):
        for value in _REALS[: -1 if real in (F64, BF16) else None]:  # these two round 1/2pi down
            bits = real.round(value) * (0x10001 if slot.type == "splat_f16" else 1)
            # The cards repeat a bf16 constant in both halves, which LLVM does not know.
            seen = bits * 0x10001 if slot.type == "pk_bf16" else bits
            constants.append(Constant(f"{bits:#x}", seen))
        if real is F64:
            constants.append(Constant("0.15915494309189532", 0x3FC45F306DC9C882))
    return constants


def literal(rng: Random, slot: Slot, format: Format, kind: str | None) -> Constant:
    (bits,) = sources.operand(format, kind).draw(rng, sources.CROSSED, 1)
    if slot.type == "f64":
        return Constant(f"lit({bits >> 32:#x})", bits >> 32 << 32)
    if slot.type == "b64":  # extended as the instruction's type is
        low = rng.getrandbits(32)
        extends = getattr(format, "is_signed", False) and low >> 31
        return Constant(f"lit({low:#x})", low | (0xFFFFFFFF << 32 if extends else 0))
    if slot.type in ("f16", "i16", "bf16") or (slot.type == "k32" and format.bits == 16):
        bits &= 0xFFFF
    return Constant(f"{bits:#x}", bits)
