"""The registers that the hardware sets before a wave's first instruction."""

from __future__ import annotations

from math import prod

from softwave.arithmetic import ceil_div
from softwave.ir.inputs import GROUP_ID, LAUNCH, WAVE
from softwave.ir.ops import Op
from softwave.ir.types import INT32
from softwave.isa.registers import EXEC_HI, M0, MODE, TTMPS, VCC_HI, File, Register
from softwave.lift.mode import initial_mode
from softwave.lift.values import BOOL, U32, Value, minimum, wrap
from softwave.lift.variant import BLOCK_OFFSET, GRID_OFFSET, PACKET, SCRATCH_OFFSET, Dim3
from softwave.lift.wave import Wave

# The buffer descriptor through which scratch is reached without architected flat scratch: swizzled,
# adding the lane's number, and with a base that no allocation has. Kernels add to its first dword.
SCRATCH_DESCRIPTOR = (0, 0x8000_FFFE, 0xFFFF_FFFF, 0x00E2_7FAC)


def launch_word(wave: Wave, offset: int) -> Value:
    return wrap(wave.builder, wave.builder.make(Op.LAUNCH_WORD, INT32, attr=offset))


def _fixed_workitems(wave: Wave, block: Dim3) -> tuple[list[Value], Value]:
    """Returns the work-item IDs and count, in a form whose uniform parts stay uniform nodes."""
    width, height, depth = block
    waves = ceil_div(prod(block), wave.size)
    first = (wave.input(WAVE) & (1 << (waves - 1).bit_length()) - 1) * wave.size
    flat = first | wave.lane
    zero = wave.const(U32, 0)
    if height == depth == 1:
        x, row = flat, zero
    elif width % wave.size == 0:
        x, row = first % width + wave.lane, first // width
    else:
        x, row = flat % width, flat // width
    ids = [x, row, zero] if depth == 1 else [x, row % height, row // height]
    return [each & 0x3FF for each in ids], wave.const(U32, prod(block))


def _divide(flat: Value, extent: Value) -> tuple[Value, Value]:
    """Returns quotient and remainder, exact up to 1024, by one division for the whole wave."""
    quotient = flat * ((extent + 0xFFFFF) // extent) >> 20 & 0x3FF
    return quotient, flat - quotient * extent & 0x3FF


def workitems_of(wave: Wave) -> tuple[list[Value], list[Value]]:
    """Returns the work-item IDs and the workgroup's extents, whatever the launch."""
    extents = []
    for axis, group in enumerate(GROUP_ID):
        full = launch_word(wave, BLOCK_OFFSET + axis // 2 * 4).field(axis % 2 * 16, 16)
        left = launch_word(wave, GRID_OFFSET + 4 * axis) - wave.input(group) * full
        extents.append(minimum(full, left))
    row, x = _divide(wave.input(WAVE) * wave.size | wave.lane, extents[0])
    z, y = _divide(row, extents[1])
    return [x, y, z], extents


def _any_workitems(wave: Wave) -> tuple[list[Value], Value]:
    ids, (width, height, depth) = workitems_of(wave)
    return ids, width * height * depth


def _scalar_registers(wave: Wave, workitems: Value) -> list[Value]:
    descriptor = wave.kernel.descriptor
    launch, zero = wave.input(LAUNCH), wave.const(U32, 0)
    given = {
        "private_segment_buffer": [wave.const(U32, word) for word in SCRATCH_DESCRIPTOR],
        "dispatch_ptr": launch.pieces(U32),
        "kernarg_segment_ptr": (launch + PACKET.size).pieces(U32),
        "private_segment_size": [launch_word(wave, SCRATCH_OFFSET)],
    }
    values = []
    for name, dwords in descriptor.user_sgprs:
        values += given.get(name, [zero] * dwords)
    values += [launch_word(wave, PACKET.size + 4 * n) for n in descriptor.preloaded_kernargs]
    values += [zero] * (descriptor.user_sgpr_count - len(values))
    enabled = zip(GROUP_ID, descriptor.workgroup_ids, strict=True)
    values += [wave.input(group) for group, wanted in enabled if wanted]
    if descriptor.workgroup_info:
        index = wave.input(WAVE)
        waves = (workitems + wave.size - 1) // wave.size
        values.append((index == 0).to(U32) << 31 | index << 20 | waves)
    if descriptor.private_segment and not wave.gpu.features.architected_flat_scratch:
        values.append(zero)  # the wave's offset in scratch: here each has a space of its own
    return values


def _set_trap_registers(wave: Wave) -> None:
    enabled = zip(GROUP_ID, wave.kernel.descriptor.workgroup_ids, strict=True)
    _, y, z = (wave.input(group) if wanted else wave.const(U32, 0) for group, wanted in enabled)
    wave.set(TTMPS[7], y & 0xFFFF | z << 16)
    wave.set(TTMPS[8], wave.input(WAVE) << 25)
    wave.set(TTMPS[9], wave.input(GROUP_ID[0]))


def start_wave(wave: Wave, block: Dim3 | None) -> None:
    descriptor = wave.kernel.descriptor
    ids, workitems = _fixed_workitems(wave, block) if block else _any_workitems(wave)
    zero = wave.const(U32, 0)
    ids[descriptor.workitem_dimensions :] = [zero] * (3 - descriptor.workitem_dimensions)
    if wave.gpu.features.packed_tid:
        ids = [ids[0] | (ids[1] | ids[2] << 10) << 10]
    for number, value in enumerate(ids):
        wave.set(Register(File.VGPR, number), value)
    for number, value in enumerate(_scalar_registers(wave, workitems)):
        wave.set(Register(File.SGPR, number), value)
    if wave.gpu.features.architected_sgprs:
        _set_trap_registers(wave)
    for register in (M0, EXEC_HI, VCC_HI):
        wave.set(register, zero)
    wave.set(MODE, wave.const(U32, initial_mode(descriptor)))
    wave.scc = wave.const(BOOL, 0)

    is_alone = block and prod(block) <= wave.size
    exists = wave.lane if is_alone else wave.input(WAVE) * wave.size | wave.lane
    whole_waves = block and prod(block) % wave.size == 0
    active = wave.const(BOOL, 1) if whole_waves else exists < workitems
    wave.write(wave.exec_operand, active.apply(Op.BALLOT, to=wave.mask_type))
