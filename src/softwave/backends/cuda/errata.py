"""Keeps PTX clear of what NVIDIA's assembler gets wrong."""

from __future__ import annotations

import re

# ptxas 12.9 and 13.0 take the upper half that `mov` unpacks for a truncation, and so turn
# high(a * b) * c into a * high(b * c). A remainder in a loop has that form. Shifts are safe.
_UNPACKING = re.compile(rb"mov\.b(32|64)\s+\{(_|%\w+), (_|%\w+)\}, (%\w+);")

# They also negate 16 bits without wrapping, so that -(-32768) compares as positive.
_NEGATION = re.compile(rb"(neg|abs|sub)\.s16\s+(%\w+), (?:0, )?(%\w+);")


def _in_32_bits(match: re.Match[bytes]) -> bytes:
    op, result, operand = (each.decode() for each in match.groups())
    steps = f"cvt.s32.s16 wide, {operand}; {op.replace('sub', 'neg')}.s32 wide, wide;"
    return f"{{ .reg .b32 wide; {steps} cvt.u16.u32 {result}, wide; }}".encode()


def _by_shifting(match: re.Match[bytes]) -> bytes:
    bits, low, high, whole = (each.decode() for each in match.groups())
    half = int(bits) // 2
    narrow = f"cvt.u{half}.u{bits}"
    steps = [f"{narrow} {low}, {whole};"] * (low != "_")
    if high != "_":
        steps.append(f".reg .b{bits} upper; shr.u{bits} upper, {whole}, {half};")
        steps.append(f"{narrow} {high}, upper;")
    return f"{{ {' '.join(steps)} }}".encode()


def avoid_errata(ptx: bytes) -> bytes:
    return _NEGATION.sub(_in_32_bits, _UNPACKING.sub(_by_shifting, ptx))
