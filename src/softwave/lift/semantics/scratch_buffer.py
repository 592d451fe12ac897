"""Scratch on RDNA 2 and CDNA 2, where it is reached through a buffer descriptor.

The descriptor's base and the scalar offset count bytes for the whole wave; the rest, for one lane.
"""

from __future__ import annotations

from softwave.isa.instruction import Instruction
from softwave.isa.registers import File, span
from softwave.lift.semantics.transfers import scalar_offset
from softwave.lift.startup import SCRATCH_DESCRIPTOR
from softwave.lift.values import BOOL, Value
from softwave.lift.wave import Wave

_CALLERS_DESCRIPTOR = span(File.SGPR, 0, 4)  # the calling convention keeps it in s[0:3]


def is_scratch(wave: Wave, inst: Instruction) -> Value:
    """Returns whether the descriptor is that of scratch, which is nearly always a constant."""
    assert inst.base
    kernel = wave.kernel
    descriptor = kernel.descriptor
    if not descriptor.private_segment or "private_segment_buffer" not in dict(
        descriptor.user_sgprs
    ):
        return wave.const(BOOL, 0)
    _, high, _, control = wave.dwords(inst.base)
    matches = (high == SCRATCH_DESCRIPTOR[1]) & (control == SCRATCH_DESCRIPTOR[3])
    if matches.known is None and inst.base.registers == _CALLERS_DESCRIPTOR:
        own = kernel.code_object.symbols.get(kernel.name)
        if own and own.size and not 0 <= inst.address - own.address < own.size:
            return wave.const(BOOL, 1)
    return matches


def private_address(wave: Wave, inst: Instruction) -> Value:
    of_wave = wave.dwords(inst.base)[0] + scalar_offset(wave, inst)
    address = (of_wave >> wave.size.bit_length() - 1) + inst.fields["offset"]
    return wave.dwords(inst.addr)[-1] + address if inst.fields["offen"] else address
