"""SDWA: operands and results that are a byte or a word of a register.

The plain instruction runs on temporaries, and the parts are moved in and out around it.
"""

from __future__ import annotations

from softwave.isa.instruction import DWORD, UNUSED_PAD, UNUSED_SEXT, WORD_0, Instruction, Operand
from softwave.isa.properties import Destination
from softwave.lift.semantics.indexing import has_indexed_destination
from softwave.lift.semantics.registry import Handler, Refused
from softwave.lift.values import F16, F32, I32, U32, Value
from softwave.lift.wave import Wave


def _part(selector: int) -> tuple[int, int]:
    """Returns the lowest bit and the width of the part that a selector names."""
    return (8 * selector, 8) if selector < WORD_0 else (16 * (selector - WORD_0), 16)


def _selected_source(wave: Wave, inst: Instruction, position: int, operand: Operand) -> Operand:
    selector = inst.fields.get(f"src{position}_sel", DWORD)
    if selector == DWORD:
        return operand
    word = wave.word(operand, F16 if inst.name.endswith("f16") else F32)
    part = word.view(I32 if operand.signed else U32).field(*_part(selector))
    return wave.temporary([part], operand)


def _placed_result(wave: Wave, inst: Instruction, result: Value) -> Value:
    if inst.fields["dst_sel"] == DWORD:
        return result
    low, width = _part(inst.fields["dst_sel"])
    unused = inst.fields["dst_unused"]
    placed = result.view(I32 if unused == UNUSED_SEXT else U32).field(0, width).raw << low
    if unused in (UNUSED_PAD, UNUSED_SEXT):
        return placed
    return placed | wave.dwords(inst.dst)[0] & ~((1 << width) - 1 << low)


def run_on_parts(wave: Wave, inst: Instruction, run: Handler) -> None:
    sources = tuple(_selected_source(wave, inst, *each) for each in enumerate(inst.src))
    is_indexed = has_indexed_destination(inst)
    if is_indexed and inst.fields["dst_sel"] != DWORD:
        raise Refused("writing part of a register that M0 indexes is not modelled")
    if is_indexed or "dst_sel" not in inst.fields:
        run(wave, inst._replace(src=sources))
        return
    is_tied = inst.properties.destination is Destination.TIED
    result = wave.temporary(wave.dwords(inst.dst) if is_tied else [wave.const(U32, 0)])
    run(wave, inst._replace(src=sources, dst=result))
    wave.write(inst.dst, _placed_result(wave, inst, wave.read(result)))
