"""Scalar loads, and the flat, global and scratch loads and stores."""

from __future__ import annotations

from collections.abc import Callable

from softwave.ir.attributes import Space
from softwave.isa.instruction import Instruction
from softwave.lift.semantics.registry import instruction
from softwave.lift.semantics.transfers import LOADS, STORES, Transfer
from softwave.lift.values import BOOL, U32, U64, Value
from softwave.lift.wave import Wave

Addressing = Callable[[Wave, Instruction], Value]
SCALAR_WIDTHS = (32, 64, 96, 128, 256, 512)


def wide_address(wave: Wave, inst: Instruction) -> Value:
    if inst.base:
        offset = wave.read(inst.addr) if inst.addr else wave.lane * 4
        address = offset.to(U64) + wave.read(inst.base, U64)
    else:
        address = wave.read(inst.addr, U64) if inst.addr else wave.lane.to(U64) * 4
    return address + inst.fields.get("offset", 0)


def scratch_address(wave: Wave, inst: Instruction) -> Value:
    terms = [wave.read(operand) for operand in (inst.addr, inst.base) if operand]
    return sum(terms, wave.const(U32, inst.fields["offset"]))


def loads(name: str, space: Space, addressing: Addressing, transfer: Transfer) -> None:
    @instruction(name)
    def _(wave: Wave, inst: Instruction) -> None:
        access = wave.access(inst, space, transfer.size)
        transfer.deliver(wave, inst.dst, wave.load(access, addressing(wave, inst), wave.active))


def stores(name: str, space: Space, addressing: Addressing, transfer: Transfer) -> None:
    @instruction(name)
    def _(wave: Wave, inst: Instruction) -> None:
        access = wave.access(inst, space, transfer.size)
        wave.store(access, addressing(wave, inst), wave.active, transfer.collect(wave, inst.src[0]))


for _space in (Space.GLOBAL, Space.FLAT, Space.SCRATCH):
    _addressing = scratch_address if _space is Space.SCRATCH else wide_address
    for _suffix, _transfer in LOADS.items():
        loads(f"{_space.name.lower()}_load_{_suffix}", _space, _addressing, _transfer)
    for _suffix, _transfer in STORES.items():
        stores(f"{_space.name.lower()}_store_{_suffix}", _space, _addressing, _transfer)
loads("global_load_addtid_b32", Space.GLOBAL, wide_address, Transfer(4))
stores("global_store_addtid_b32", Space.GLOBAL, wide_address, Transfer(4))


def scalar_offset(wave: Wave, inst: Instruction) -> Value:
    return wave.read(inst.soffset) if inst.soffset else wave.const(U32, 0)


def scalar_address(wave: Wave, inst: Instruction) -> Value:
    address = wave.read(inst.base, U64) + scalar_offset(wave, inst).to(U64)
    return address + inst.fields.get("offset", 0)


@instruction(*(f"s_load_b{bits}" for bits in SCALAR_WIDTHS))
def _scalar_load(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    access = wave.access(inst, Space.GLOBAL, 4 * inst.dst.dwords)
    address = scalar_address(wave, inst) & -4
    wave.write_dwords(inst.dst, wave.load(access, address, wave.const(BOOL, 1), uniform=True))
