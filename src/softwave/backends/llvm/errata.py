"""Works around a wrong instruction from LLVM 22's x86 back end.

When instruction selection folds both a select and a load into `vpternlog`, and must rotate the
operands to do so, it rotates the truth table the wrong way. A conditional `copysign` or bit-field
insert is enough, as the constant is a load. The bitwise operation may be formed late, so it cannot
be found in the IR. Instead the rare object that has such an instruction is compiled again, with the
selects kept apart from their operands.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import count


def _byte(test: Callable[[int], object]) -> bytes:
    return b"[%b]" % re.escape(bytes(x for x in range(256) if test(x)))


_MASKED_TERNARY_LOGIC_FROM_MEMORY = re.compile(
    b"\x62"  # EVEX
    + _byte(lambda x: x & 7 == 3)  # the map 0F3A
    + _byte(lambda x: x & 3 == 1)  # the prefix 66
    + _byte(lambda x: x & 7 and x < 0x80)  # a mask that merges
    + b"\x25"
    + _byte(lambda x: x < 0xC0)  # ModRM names memory
)
_SELECT = re.compile(r"(?m)^(.* = select [a-z ]*<\d+ x i1> [^,]*)(,.*)$")
_ARM = re.compile(r"(<(\d+) x (i32|i64|float|double)>) (%[\w.]+)")


def may_be_miscompiled(code: bytes) -> bool:
    """Searches a whole x86 object file, so data may match too, which only costs time."""
    return _MASKED_TERNARY_LOGIC_FROM_MEMORY.search(code) is not None


def with_fenced_selects(module: str) -> str:
    """Puts each operand of a vector select behind an arithmetic fence, which emits no code."""
    numbers = count()

    def fence_select(select: re.Match[str]) -> str:
        lines = []

        def fence_arm(arm: re.Match[str]) -> str:
            type, lanes, element, value = arm.groups()
            real, bits = ("float", 32) if element in ("i32", "float") else ("double", 64)
            reals, name = f"<{lanes} x {real}>", f"%fenced.{next(numbers)}"
            lines.append(
                f"{name}.in = bitcast {type} {value} to {reals}\n"
                f"{name}.out = call {reals} @llvm.arithmetic.fence.v{lanes}f{bits}"
                f"({reals} {name}.in)\n"
                f"{name} = bitcast {reals} {name}.out to {type}\n"
            )
            return f"{type} {name}"

        arms = _ARM.sub(fence_arm, select[2])
        return "".join(lines) + select[1] + arms

    return _SELECT.sub(fence_select, module)
