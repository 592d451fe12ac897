"""Describes a kernel's instructions for the run record and the timing model, by their opcodes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from softwave.isa.disassembler import Disassembler
from softwave.isa.properties import Element, Flow, Operation, Segment, Unit
from softwave.isa.registers import File, Register
from softwave.isa.waits import Counter
from softwave.record.kernels import ListingRow
from softwave.record.probes import IssueTraits, RegisterSpan, WaitLimits

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.isa.instruction import Instruction, Operand
    from softwave.targets import Gpu

# Matrix factors of one width go at one rate, and so have one name.
_MATRIX_TYPES = {Element.BF16: "f16", Element.FP8: "f8", Element.BF8: "f8"}
_FIRST_IN_SCOREBOARD = {File.SGPR: 0, File.VGPR: 128, File.AGPR: 384}
_FLAT_ENCODED = frozenset({Segment.FLAT, Segment.GLOBAL, Segment.SCRATCH})


def listing_of(kernel: Kernel, gpu: Gpu, instructions: Iterable[Instruction]) -> list[ListingRow]:
    disassembler = Disassembler(gpu, kernel.descriptor.wave_size)
    rows, last_load = [], None
    for inst in instructions:
        row = ListingRow(
            inst.address - kernel.entry,
            disassembler.text(inst) if inst.raw else inst.name,
            inst.properties.unit.value,
            *_work_of(inst),
        )
        if inst.properties.unit is Unit.VMEM and inst.dst:
            last_load = row
        elif last_load and Counter.LOAD in inst.waits():
            last_load.awaited = True  # the loads before it overlap with it
        if place := kernel.code_object.source_line(inst.address):
            row.file, row.line = place
        rows.append(row)
    return rows


def _work_of(inst: Instruction) -> tuple[str, str, int]:
    """Returns a row's `operation`, `type` and `operations`, where they bear on its cost."""
    properties = inst.properties
    if inst.halves:
        halves = [half.properties for half in inst.halves]
        precision = next((half.precision for half in halves if half.flops), None)
        return "dual", str(precision or ""), sum(half.flops for half in halves)
    if matrix := properties.matrix:
        return "", _MATRIX_TYPES.get(matrix.a, matrix.a.value), properties.flops
    if inst.flow is Flow.END:
        return "end", "", 0
    operation = "" if properties.operation is Operation.PLAIN else properties.operation.value
    if properties.unit is Unit.VALU and properties.precision:
        return operation, properties.precision.value, properties.flops
    if properties.unit in (Unit.VMEM, Unit.LDS) or properties.operation is Operation.WIDE_MULTIPLY:
        return operation, "", 0
    return "", "", 0


def traits_of(inst: Instruction, gpu: Gpu) -> IssueTraits:
    """Describes an instruction for timing. Implicit reads count only for a branch's condition."""
    properties = inst.properties
    reads, writes = _spans(inst.sources()), _spans(inst.results())
    if properties.unit is Unit.BRANCH:
        reads += _implicit_spans(inst.uses(), inst.sources())
    writes += _implicit_spans(inst.defs(), inst.results())
    segment = properties.segment if properties.unit is Unit.VMEM else None
    return IssueTraits(
        reads=reads,
        writes=writes,
        waits=_wait_limits(inst),
        issue_slots=0 if _is_free(inst, gpu) else inst.wait_states,
        sleep_cycles=inst.sleep_cycles,
        is_flat_encoded=segment in _FLAT_ENCODED,
        has_generic_address=segment is Segment.FLAT,
        counts_lower_lanes=properties.operation is Operation.LANE_RANK,
        is_compare_and_swap=properties.operation is Operation.ATOMIC and properties.compares,
    )


def _is_free(inst: Instruction, gpu: Gpu) -> bool:
    """Whether it takes no issue slot in the model."""
    if inst.properties.operation is not Operation.HINT:
        return inst.flow in (Flow.END, Flow.NO_CODE)
    # A wait for the ALU is a hint too, but the older GPUs' parameters were fitted with its slot.
    return inst.properties.unit is not Unit.WAIT or gpu.features.extended_wait_counts


def _spans(operands: Iterable[Operand]) -> list[RegisterSpan]:
    named = filter(None, (operand.registers for operand in operands))
    return [(_FIRST_IN_SCOREBOARD[each[0].file] + each[0].number, len(each)) for each in named]


def _implicit_spans(touched: Iterable[Register], operands: list[Operand]) -> list[RegisterSpan]:
    """Returns the SGPRs that no operand names. The low half of a mask stands for both."""
    named = {register for operand in operands for register in operand.registers}
    implicit = [each for each in touched if each.file is File.SGPR and each not in named]
    return [(each.number, 1) for each in implicit[:1]]


def _wait_limits(inst: Instruction) -> WaitLimits | None:
    if not (limits := inst.waits()):
        return None
    return WaitLimits(*map(limits.get, (Counter.LOAD, Counter.STORE, Counter.DS, Counter.KM)))
