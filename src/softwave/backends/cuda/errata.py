"""Peephole rewrites that keep PTX clear of what NVIDIA's assembler miscompiles.

LLVM's optimiser and instruction selector make these forms of their own accord, from many sources,
and no option turns them off. So unlike all else, they cannot be avoided as the module is written.
"""

from __future__ import annotations

import re

# ptxas 12.9 and 13.0 take the upper half that `mov` unpacks for a truncation, and so turn
# high(a * b) * c into a * high(b * c). A remainder in a loop has that form. Shifts are safe.
_UNPACKING = re.compile(rb"mov\.b(32|64)\s+\{(_|%\w+), (_|%\w+)\}, (%\w+);")

# The same versions negate 16 bits without wrapping, so that -(-32768) compares as positive.
_NEGATION = re.compile(rb"(neg|abs|sub)\.s16\s+(%\w+), (?:0, )?(%\w+);")

# A wider negation becomes an operand's modifier, which they drop from the bound of a loop that they
# unroll, as in `for (i = r; i >= -r; --i)`. A complement and an increment stay instructions.
_WIDE_NEGATION = re.compile(rb"(?:neg\.s(32|64)\s+(%\w+),|sub\.s(32|64)\s+(%\w+), 0,) (%\w+);")

# A store of part of a register that a float instruction wrote converts its value to an integer.
_STORE = re.compile(rb"(?:@%p\d+ )?\bst(?:\.\w+)*\.[bu](8|16|32)\s+\[[^\]]*\], ([^;]*);")
_REGISTER = re.compile(rb"%(rs|r|rd)\d+")
_REGISTER_BITS = {b"rs": 16, b"r": 32, b"rd": 64}


def _through_integers(match: re.Match[bytes]) -> bytes:
    stored_bits, conversions = int(match[1]), list[str]()

    def converted(register: re.Match[bytes]) -> bytes:
        if (bits := _REGISTER_BITS[register[1]]) <= stored_bits:
            return register[0]
        name, other = f"whole{len(conversions)}", 16 if bits == 32 else 32
        conversions.append(
            f".reg .b{other} {name}; cvt.u{other}.u{bits} {name}, {register[0].decode()};"
        )
        return name.encode()

    store = match[0][: match.start(2) - match.start()] + _REGISTER.sub(converted, match[2]) + b";"
    return b"{ %b %b }" % (" ".join(conversions).encode(), store) if conversions else store


def _by_complement(match: re.Match[bytes]) -> bytes:
    bits, result, operand = (each.decode() for each in match.groups() if each)
    code = f"not.b{bits} flipped, {operand}; add.s{bits} {result}, flipped, 1;"
    return f"{{ .reg .b{bits} flipped; {code} }}".encode()


def _in_32_bits(match: re.Match[bytes]) -> bytes:
    op, result, operand = (each.decode() for each in match.groups())
    code = f"cvt.s32.s16 wide, {operand}; {op.replace('sub', 'neg')}.s32 wide, wide;"
    return f"{{ .reg .b32 wide; {code} cvt.u16.u32 {result}, wide; }}".encode()


def _by_shifting(match: re.Match[bytes]) -> bytes:
    bits, low, high, whole = (each.decode() for each in match.groups())
    half = int(bits) // 2
    narrow = f"cvt.u{half}.u{bits}"
    code = [] if low == "_" else [f"{narrow} {low}, {whole};"]
    if high != "_":
        code.append(f".reg .b{bits} upper; shr.u{bits} upper, {whole}, {half};")
        code.append(f"{narrow} {high}, upper;")
    return f"{{ {' '.join(code)} }}".encode()


def avoid_errata(ptx: bytes) -> bytes:
    ptx = _WIDE_NEGATION.sub(_by_complement, _STORE.sub(_through_integers, ptx))
    return _NEGATION.sub(_in_32_bits, _UNPACKING.sub(_by_shifting, ptx))
