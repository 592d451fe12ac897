"""Keeps LLVM from narrowing an integer division, which versions 19 to 22 get wrong.

Where its back end can tell that both operands have at most 24 bits, it divides as floats. Then:

- the quotient can be one too large, from 23 bits up;
- an unsigned operand that was sign-extended passes for a small one;
- the result is cut to the operands' width, which the least value over -1 exceeds. So is that of a
  64-bit division of 32-bit operands.

No option turns all of this off. So, between the optimiser and the back end, each numerator at risk
has a zero added that LLVM cannot see through. It is uniform, and leaves the divisor alone, so
scalar code stays scalar and a reciprocal still leaves its loop.
"""

import itertools
import re

from softwave.toolchain.ir_text import OWN

_VALUE = r'<[^<>]*>|\w+ \(.*?\)|%"[^"]*"|[^\s,]+'
_DIVISION = re.compile(
    r'^  (?P<result>%(?:"[^"]*"|\S+)) = (?P<opcode>[su](?:div|rem))(?: exact)? '
    r"(?P<type>(?:<(?P<lanes>\d+) x )?i(?P<bits>\d+)>?) "
    rf"(?P<numerator>{_VALUE}), (?P<divisor>{_VALUE})(?P<metadata>, !.*)?$",
    re.MULTILINE,
)
_CONSTANT = re.compile(r"-?\d+$|<|splat ")
_MINIMAL_SIZE = re.compile(r"^attributes .* minsize ", re.MULTILINE)
_ZERO = 'i32 asm "s_mov_b32 $0, 0", "=s"() nounwind willreturn memory(none)'
_EXACT_AS_FLOAT = 1 << 22


def guard_divisions(module: str) -> str:
    """Returns the text of an optimised module with each division at risk rewritten."""
    multiplies_constants = not _MINIMAL_SIZE.search(module)
    numbers = itertools.count()

    def rewrite(division: re.Match[str]) -> str:
        if not _is_at_risk(division, multiplies_constants):
            return division[0]
        return _guarded(division, f"{OWN}guard.{next(numbers)}")

    return _DIVISION.sub(rewrite, module)


def _is_at_risk(division: re.Match[str], multiplies_constants: bool) -> bool:
    bits, numerator, divisor = int(division["bits"]), division["numerator"], division["divisor"]
    if bits > 64 or (bits <= 16 and division["opcode"] != "sdiv"):
        return False
    if numerator.isdecimal() and int(numerator) < _EXACT_AS_FLOAT:
        return False
    if multiplies_constants and _CONSTANT.match(divisor):
        return bits > 32 and not (divisor.isdecimal() and int(divisor).bit_count() == 1)
    return True


def _guarded(division: re.Match[str], prefix: str) -> str:
    """Rewrites a division at 16, 32 or 64 bits, with a numerator that seems to need them all."""
    opcode, given = division["opcode"], division["type"]
    bits = next(width for width in (16, 32, 64) if width >= int(division["bits"]))
    scalar, lanes = f"i{bits}", division["lanes"]
    kind = f"<{lanes} x {scalar}>" if lanes else scalar
    lines: list[str] = []

    def emit(instruction: str) -> str:
        lines.append(f"{prefix}.{len(lines)} = {instruction}")
        return f"{prefix}.{len(lines) - 1}"

    numerator, divisor = division["numerator"], division["divisor"]
    if kind != given:
        extend = "sext" if opcode.startswith("s") else "zext"
        numerator = emit(f"{extend} {given} {numerator} to {kind}")
        divisor = emit(f"{extend} {given} {divisor} to {kind}")
    # With a range and nsw, a numerator that is known not to be negative still is.
    zero = emit(f"call range(i32 0, {1 << 25}) {_ZERO}" if bits == 32 else f"call {_ZERO}")
    if bits != 32:
        zero = emit(f"{'zext' if bits > 32 else 'trunc'} i32 {zero} to {scalar}")
    if lanes:
        zero = emit(f"insertelement {kind} poison, {scalar} {zero}, i32 0")
        zero = emit(f"shufflevector {kind} {zero}, {kind} poison, <{lanes} x i32> zeroinitializer")
    # After an xor, LLVM would take the value for a hash, and omit its test for 32-bit operands.
    numerator = emit(f"add nsw {kind} {numerator}, {zero}")
    last = f"{opcode} {kind} {numerator}, {divisor}"
    if kind != given:
        last = f"trunc {kind} {emit(last)} to {given}"
    lines.append(f"{division['result']} = {last}")
    return "\n".join(f"  {line}{division['metadata'] or ''}" for line in lines)
