"""Finds instructions that follow another too closely, where the hardware has no interlock.

Compilers pad such pairs, except in inline assembly. Under each rule of hazard_rules.py, a first
instruction opens a window on some registers, which lasts for a few wait states. The scan carries
the open windows forward, into every successor, and so takes linear time.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from softwave.isa.properties import Flow
from softwave.observers.check.waits.footprints import halves_of, lowest
from softwave.observers.check.waits.hazard_rules import rules_for

if TYPE_CHECKING:
    from softwave.isa.instruction import Instruction
    from softwave.lift.control import Code
    from softwave.targets import Gpu


class Hazard(NamedTuple):
    rule: int  # its index in `rules_for`
    half: int  # of the register in question
    missing: int  # wait states
    first: int  # the earlier instruction's address


class _Window(NamedTuple):
    rule: int
    first: int
    halves: int
    length: int
    issued: int = 0  # wait states since it opened, as a compiler counts them
    passed: int = 0  # and with the stalls that are certain


class _Facts(NamedTuple):
    """What the rules say of one instruction."""

    opens: list[tuple[int, int, int]]  # rule, halves, length
    touches: dict[int, tuple[int, int]]  # by rule, once asked: halves, and wait states
    writes: int


class _Scan:
    def __init__(self, code: Code, gpu: Gpu) -> None:
        self.rules, self._instructions = rules_for(gpu.generation), code.instructions
        self._facts: dict[bytes, _Facts] = {}
        self.hazards: dict[int, Hazard] = {}

    def _facts_of(self, inst: Instruction) -> _Facts:
        if (facts := self._facts.get(inst.raw)) is None:
            opens = [
                (index, halves, rule.length(inst))
                for index, rule in enumerate(self.rules)
                if (halves := rule.first(inst))
            ]
            facts = self._facts[inst.raw] = _Facts(opens, {}, halves_of(inst.defs()))
        return facts

    def _judge(self, window: _Window, inst: Instruction, halves: int) -> None:
        rule, needed = self.rules[window.rule], window.length
        if rule.exactly:
            needed = rule.exactly(self._instructions[window.first], inst)
        known, missing = self.hazards.get(inst.address), needed - window.issued
        if window.passed < needed and not (known and known.missing >= missing):
            self.hazards[inst.address] = Hazard(window.rule, lowest(halves), missing, window.first)

    def _advance(self, windows: list[_Window], inst: Instruction, facts: _Facts) -> list[_Window]:
        """A window closes on a register with its first hazard, or when something else writes it."""
        kept = []
        for window in windows:
            index, first, halves, length, issued, passed = window
            if index not in facts.touches:
                rule = self.rules[index]
                facts.touches[index] = rule.second(inst), rule.counts(inst)
            touched, counts = facts.touches[index]
            if halves & touched:
                self._judge(window, inst, halves & touched)
                if (hazard := self.hazards.get(inst.address)) and hazard.first == first:
                    continue
            halves, passed = halves & ~facts.writes, passed + counts
            if halves and passed < length:
                issued += min(counts, inst.wait_states)
                kept.append(_Window(index, first, halves, length, issued, passed))
        return kept

    def through(self, instructions: list[Instruction]) -> list[_Window]:
        """Returns the windows that these instructions open and leave open."""
        windows: list[_Window] = []
        for inst in instructions:
            facts = self._facts_of(inst)
            windows = self._advance(windows, inst, facts)
            windows += [_Window(rule, inst.address, *rest) for rule, *rest in facts.opens]
        return windows

    def carry(self, windows: list[_Window], instructions: Iterable[Instruction]) -> list[_Window]:
        for inst in instructions:
            if not (windows := self._advance(windows, inst, self._facts_of(inst))):
                break
        return windows


def find_hazards(code: Code, gpu: Gpu) -> dict[int, Hazard]:
    """Returns the worst hazard of each instruction that comes too soon, by its address."""
    scan, seen = _Scan(code, gpu), set[tuple[int, _Window]]()
    if not scan.rules:
        return {}
    pending = [(block, scan.through(block.instructions)) for block in code.blocks.values()]
    while pending:
        block, windows = pending.pop()
        for start in block.successors() if block.flow is not Flow.CALL else ():
            if new := [window for window in windows if (start, window) not in seen]:
                seen.update((start, window) for window in new)
                successor = code.blocks[start]
                pending.append((successor, scan.carry(new, successor.instructions)))
    return scan.hazards
