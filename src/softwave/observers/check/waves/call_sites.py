"""Remembers the program's last call. At -O0, only that gives a shuffle a line of the user's."""

from __future__ import annotations

import re
from bisect import bisect_right
from typing import TYPE_CHECKING

from softwave.isa.properties import Flow
from softwave.isa.registers import File, Register
from softwave.lift.values import U32

if TYPE_CHECKING:
    from softwave.ir.graph import Node
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave

_LAST_CALL = Register(File.SCALAR_TEMPORARY, 3)
_WARP_FUNCTION = re.compile(r"_ZL?\d+__(shfl|syncwarp|\w+_sync)")


def is_in_warp_function(wave: Wave, inst: Instruction) -> bool:
    """Returns whether this is one of HIP's shuffles or `_sync` functions that was not inlined."""
    functions = wave.kernel.code_object.functions
    index = bisect_right(functions, inst.address, key=lambda each: each[0])
    return bool(index and _WARP_FUNCTION.match(functions[index - 1][2]))


def note_call(wave: Wave, inst: Instruction) -> None:
    if inst.flow is Flow.CALL and not is_in_warp_function(wave, inst):
        wave.set(_LAST_CALL, wave.const(U32, inst.address))


def users_address(wave: Wave, inst: Instruction) -> Node:
    """Returns the address of an instruction, or of the call that leads to it in a warp function."""
    is_called = is_in_warp_function(wave, inst)
    return (wave.get(_LAST_CALL) if is_called else wave.const(U32, inst.address)).node
