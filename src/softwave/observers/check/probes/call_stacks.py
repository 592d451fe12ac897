"""Gives sites the calls that lead to them, where the compiler has not inlined but the lifter has.

Without optimisation even `atomicAdd` is a call, and its instruction has only a header's line.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.ops import ACCESSES, Op
from softwave.isa.properties import Flow

if TYPE_CHECKING:
    from softwave.ir.graph import Block, Function, Node
    from softwave.isa.instruction import Instruction
    from softwave.lift.control import Code
    from softwave.lift.wave import Wave
    from softwave.observers.check.sites import CheckSite

_Stack = tuple[int, ...]  # the addresses of calls, innermost first
_ACCESS_PROBES = ("check_read_", "check_write_")


class CallStacks:
    """Follows the blocks as they are lifted. A callee that several calls share has no stack."""

    def __init__(self, code: Code, sites: list[CheckSite]) -> None:
        self._sites = sites
        self._returns = {
            block.instructions[-1].address for block in code.blocks.values() if block.may_return
        }
        self._leaving: dict[Block, _Stack] = {}
        self._of_access: dict[Node, _Stack] = {}
        self._stack: _Stack = ()
        self._first_node = self._first_site = 0  # of the instruction that is being lifted

    def before(self, wave: Wave) -> None:
        block = wave.builder.block
        if block not in self._leaving:
            stacks = {self._leaving[each] for each in block.predecessors if each in self._leaving}
            self._stack = stacks.pop() if len(stacks) == 1 else ()
        self._first_node, self._first_site = len(block.nodes), len(self._sites)

    def after(self, wave: Wave, inst: Instruction) -> None:
        block, stack = wave.builder.block, self._stack
        if stack:
            for number in range(self._first_site, len(self._sites)):
                self._give(number, stack)
            added = block.nodes[self._first_node :]
            self._of_access.update((node, stack) for node in added if node.op in ACCESSES)
        if inst.flow is Flow.CALL:
            stack = inst.address, *stack
        self._leaving[block] = stack[1:] if inst.address in self._returns else stack

    def finish(self, function: Function) -> None:
        """Gives each access's calls to the site of the probe that precedes it."""
        number = None
        for node in function.nodes() if self._of_access else ():
            if node.op is Op.PROBE and node.probe.function.startswith(_ACCESS_PROBES):
                number = node.probe.site
            stack = self._of_access.get(node)
            if stack and number is not None and self._sites[number].pc == node.access.pc:
                self._give(number, stack)

    def _give(self, number: int, stack: _Stack) -> None:
        self._sites[number] = self._sites[number]._replace(calls=stack)
