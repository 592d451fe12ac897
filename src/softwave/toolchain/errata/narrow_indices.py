"""Keeps LLVM from moving a constant out of an index that wraps, as in `p[(signed char)(i + 100)]`.

SeparateConstOffsetFromGEP turns constants in an index into the instruction's offset. It looks
through a truncation, and through a narrow sum that it takes not to overflow. A `freeze` stops it.
"""

import re

from softwave.toolchain.ir_text import NAME, OWN, rewrite_functions

_VALUE = f"%{NAME}"
_EXTENSION = re.compile(
    rf"^  ({_VALUE}) = ([sz]ext)((?: nneg)?) i(\d+) ({_VALUE}) to (.*)", re.MULTILINE
)
_TRACED = re.compile(
    rf"^  ({_VALUE}) = (add|sub|or|trunc|[sz]ext)((?: [a-z]+)*) i(\d+) ([^\s,]+)(?:, ([^\s,]+))?",
    re.MULTILINE,
)


def guard_narrow_indices(module: str) -> str:
    """Returns the text of an optimised module with each index at risk frozen."""
    return rewrite_functions(module, _guarded)


def _guarded(function: str) -> str:
    definitions = {name: rest for name, *rest in _TRACED.findall(function)}

    def is_at_risk(start: str, is_signed: bool) -> bool:
        """Whether a constant lies behind an operation that wraps."""
        pending, seen = [(start, False)], set()
        while pending:
            value, wraps = step = pending.pop()
            if wraps and value.lstrip("-").isdecimal():
                return True
            if value in definitions and step not in seen:
                seen.add(step)
                opcode, flags, bits, *operands = definitions[value]
                is_narrow_sum = opcode == "add" and int(bits) < 32 and " nsw" not in flags
                wraps |= opcode == "trunc" or (is_signed and is_narrow_sum)
                pending += [(operand, wraps) for operand in operands]
        return False

    def guard(extension: re.Match[str]) -> str:
        result, opcode, flags, bits, source, rest = extension.groups()
        if not is_at_risk(source, opcode == "sext"):
            return extension[0]
        frozen = f"{OWN}frozen.{extension.start()}"
        return (
            f"  {frozen} = freeze i{bits} {source}\n"
            f"  {result} = {opcode}{flags} i{bits} {frozen} to {rest}"
        )

    return _EXTENSION.sub(guard, function)
