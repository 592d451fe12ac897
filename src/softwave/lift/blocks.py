"""A basic block of machine code."""

from __future__ import annotations

from typing import NamedTuple

from softwave.isa.instruction import Instruction
from softwave.isa.properties import Flow
from softwave.isa.registers import File, span

RETURN_ADDRESS = span(File.SGPR, 30, 2)  # by the calling convention
COMPUTED_JUMPS = (Flow.CALL, Flow.SET_PC)
_FALLS_THROUGH = (Flow.NEXT, Flow.BRANCH, Flow.BARRIER, Flow.CALL)


class BasicBlock(NamedTuple):
    instructions: list[Instruction]
    flow: Flow
    target: int | None  # of its last instruction, where that is known

    @property
    def next_address(self) -> int:
        return self.instructions[-1].next_address

    @property
    def may_return(self) -> bool:
        return self.flow is Flow.SET_PC and self.target is None

    @property
    def is_indirect(self) -> bool:
        """Whether it jumps through a pointer, and is not a return by the calling convention."""
        if self.flow not in COMPUTED_JUMPS or self.target is not None:
            return False
        return self.flow is Flow.CALL or self.instructions[-1].src[0].registers != RETURN_ADDRESS

    def successors(self) -> list[int]:
        """Returns the blocks that can follow within its own function, a jump's target first."""
        jumps = [] if self.target is None or self.flow is Flow.CALL else [self.target]
        return [*jumps, self.next_address] if self.flow in _FALLS_THROUGH else jumps
