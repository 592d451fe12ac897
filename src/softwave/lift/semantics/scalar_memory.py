"""Scalar loads, stores and atomics, which access memory once for the whole wave."""

from __future__ import annotations

from softwave.ir.attributes import Space
from softwave.ir.ops import Op
from softwave.isa.instruction import Instruction
from softwave.isa.properties import Segment
from softwave.lift.semantics.atomics import UPDATES, Update, atomic_of, operands_of_atomic
from softwave.lift.semantics.buffers import BufferResource
from softwave.lift.semantics.registry import instruction
from softwave.lift.semantics.transfers import LOADS, NARROW, scalar_offset
from softwave.lift.values import BOOL, U32, U64, Number, Value, select
from softwave.lift.wave import Wave

_WIDTHS = (32, 64, 96, 128, 256, 512)


def scalar_address(wave: Wave, inst: Instruction) -> Value:
    address = wave.read(inst.base, U64) + scalar_offset(wave, inst).to(U64)
    return address + inst.fields.get("offset", 0)


@instruction(*(f"s_load_b{bits}" for bits in _WIDTHS))
def _load(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    access = wave.access(inst, Space.GLOBAL, 4 * inst.dst.dwords)
    address = scalar_address(wave, inst) & -4
    wave.write_dwords(inst.dst, wave.load(access, address, wave.const(BOOL, 1), uniform=True))


@instruction(*(f"s_buffer_load_b{bits}" for bits in _WIDTHS))
def _load_from_buffer(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    buffer = BufferResource(wave, inst)
    first = buffer.start.to(U64) + buffer.offset.to(U64) & -4
    access = wave.access(inst, Space.GLOBAL, 4)
    values = []
    for offset in (first + 4 * dword for dword in range(inst.dst.dwords)):
        inside = offset < buffer.scalar_bytes
        [value] = wave.load(access, (buffer.base & -4) + offset, inside, uniform=True)
        values.append(select(inside, value, 0))
    wave.write_dwords(inst.dst, values)


@instruction(*(f"s_{kind}load_{size}" for kind in ("", "buffer_") for size in NARROW))
def _load_narrow(wave: Wave, inst: Instruction) -> None:
    transfer = LOADS[inst.name.rpartition("_")[2]]
    if inst.properties.segment is Segment.BUFFER:
        buffer = BufferResource(wave, inst)
        offset = buffer.start.to(U64) + buffer.offset.to(U64) & -transfer.size
        address, inside = buffer.base + offset, offset + transfer.size <= buffer.scalar_bytes
    else:
        address, inside = scalar_address(wave, inst) & -transfer.size, wave.const(BOOL, 1)
    access = wave.access(inst, Space.GLOBAL, transfer.size)
    [value] = wave.load(access, address, inside, uniform=True)
    transfer.deliver(wave, inst.dst, [select(inside, value, 0)])


@instruction("s_store_b32", "s_store_b64", "s_store_b128")
def _store(wave: Wave, inst: Instruction) -> None:
    data = wave.dwords(inst.src[0])
    access = wave.access(inst, Space.GLOBAL, 4 * len(data))
    wave.store(access, scalar_address(wave, inst) & -4, wave.lane == 0, data)


def _atomic(update: Update, number: Number) -> None:
    atomic = atomic_of(update, number)

    @instruction(f"s_atomic_{update.stem}_{number.name}")
    def _(wave: Wave, inst: Instruction) -> None:
        access = wave.access(inst, Space.GLOBAL, number.bits // 8, atomic=atomic)
        data = operands_of_atomic(wave, inst, number)
        old = wave.atomic(access, scalar_address(wave, inst) & -4, wave.lane == 0, data)
        if inst.dst:
            wave.write_dwords(inst.dst, [half.apply(Op.READ_LANE, 0) for half in old.pieces(U32)])


for _update in UPDATES:
    for _number in _update.types:
        if not _number.is_float:
            _atomic(_update, _number)
