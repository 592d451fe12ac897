"""Finds registers that are read before their value has arrived.

The hardware does not wait by itself for loads, nor for matrix instructions. Compilers add the
waits, except in inline assembly. Where the rules have exceptions, the mildest one is applied.

This is a forward dataflow analysis, like the scoreboard of LLVM's SIInsertWaitcnts. Its state maps
each register whose value is on its way to the result that it awaits. Where paths join, the result
that is furthest from arriving wins. Nothing is carried across a call.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from softwave.isa.properties import Element, Flow, Matrix, Operation, Unit
from softwave.isa.waits import VECTOR_NOP, nops_for

if TYPE_CHECKING:
    from softwave.isa.instruction import Instruction
    from softwave.isa.registers import Register
    from softwave.isa.waits import Counter
    from softwave.lift.control import Code
    from softwave.targets import Gpu


class Hazard(NamedTuple):
    kind: str
    source: int  # the instruction whose result is read
    advice: str


class _Pending(NamedTuple):
    """A result on its way. Of two, the lesser is the further from arriving."""

    # For a counted result, how many later operations are known to finish after it. For a matrix
    # product, minus the wait states that it still needs.
    distance: int
    source: int  # the instruction's address


_State = dict["Register", _Pending]


def find_hazards(code: Code, gpu: Gpu) -> dict[int, Hazard]:
    """Returns a hazard for the address of each instruction that reads too early, on some path."""
    analysis = _Analysis(gpu)
    states: dict[int, _State] = {start: {} for start in code.blocks}
    stale = set(states)
    while stale:
        stale.remove(start := min(stale))
        block, state = code.blocks[start], dict(states[start])
        for inst in block.instructions:
            analysis.step(state, inst)
        for successor in block.successors() if block.flow is not Flow.CALL else ():
            known = states[successor]
            for register, pending in state.items():
                if register not in known or pending < known[register]:
                    known[register] = pending
                    stale.add(successor)
    return analysis.hazards


class _Producer(NamedTuple):
    """What decides when an instruction's result arrives."""

    operation: Operation
    counter: Counter | None = None  # None for a matrix product
    in_order: bool = True
    capacity: int = 0  # of the counter: with that many behind it, it must have finished


class _Analysis:
    def __init__(self, gpu: Gpu) -> None:
        self.hazards: dict[int, Hazard] = {}
        self._producers: dict[int, _Producer] = {}  # by address
        self._mfma_rows_per_pass = gpu.features.mfma_rows_per_pass

    def step(self, state: _State, inst: Instruction) -> None:
        if state:
            self._check_uses(state, inst)
            self._advance(state, inst)
            for register in inst.defs():
                state.pop(register, None)
        if inst.dst and (pending := self._result_of(inst)):
            state.update(dict.fromkeys(inst.dst.registers, pending))

    def _result_of(self, inst: Instruction) -> _Pending | None:
        properties, counters = inst.properties, inst.counters
        if properties.width and properties.width.d16:  # the other half may be read meanwhile
            return None
        if properties.matrix:
            is_mfma = properties.operation is Operation.MFMA
            distance = -self._mfma_wait_states(properties.matrix) if is_mfma else -1
            self._producers[inst.address] = _Producer(properties.operation)
            return _Pending(distance, inst.address)
        if not counters:
            return None
        capacity = inst.subtarget.counters.capacity(counters[0])
        self._producers[inst.address] = _Producer(
            properties.operation, counters[0], properties.completes_in_order, capacity
        )
        return _Pending(0, inst.address)

    def _mfma_wait_states(self, matrix: Matrix) -> int:
        if matrix.result is Element.F64:
            return 6 if matrix.m == 4 else 11
        return max(matrix.m // self._mfma_rows_per_pass, 2) + 2

    def _check_uses(self, state: _State, inst: Instruction) -> None:
        for register in inst.uses():
            if not (pending := state.get(register)):
                continue
            producer = self._producers[pending.source]
            if producer.counter:
                kind, fix = "missing-wait", [inst.subtarget.counters.drain_text(producer.counter)]
            elif _is_interlocked(producer.operation, inst, register):
                continue
            else:
                is_mfma = producer.operation is Operation.MFMA
                kind, fix = (
                    "matrix-hazard",
                    nops_for(-pending.distance) if is_mfma else [VECTOR_NOP],
                )
            advice = f"put `{'` and `'.join(fix)}` before the instruction that reads {register}"
            self.hazards[inst.address] = Hazard(kind, pending.source, advice)

    def _advance(self, state: _State, inst: Instruction) -> None:
        properties, limits, wait_states = inst.properties, inst.waits(), inst.wait_states
        queued = inst.counters if properties.completes_in_order else ()
        for register, (distance, source) in list(state.items()):
            operation, counter, in_order, capacity = self._producers[source]
            if counter:
                done = distance >= limits.get(counter, capacity)
                distance += in_order and counter in queued
            elif operation is Operation.MFMA:
                distance += wait_states
                done = distance >= 0
            else:
                done = properties.unit in (Unit.VALU, Unit.MATRIX)
            if done:
                del state[register]
            else:
                state[register] = _Pending(distance, source)


def _is_interlocked(product: Operation, reader: Instruction, register: Register) -> bool:
    """A chain of accumulations needs no wait, and WMMA's result none unless it is a factor."""
    if not reader.properties.matrix:
        return product is Operation.WMMA
    return all(register not in factor.registers for factor in reader.src[:2])
