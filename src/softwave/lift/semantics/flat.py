"""The loads and stores of the flat family: flat, global and scratch."""

from __future__ import annotations

from collections.abc import Callable

from softwave.ir.attributes import Space
from softwave.isa.instruction import Instruction
from softwave.isa.properties import Segment
from softwave.isa.registers import M0
from softwave.lift.semantics.registry import instruction
from softwave.lift.semantics.transfers import LOADS, STORES, Transfer
from softwave.lift.values import U32, U64, Value, select
from softwave.lift.wave import Wave

Addressing = Callable[[Wave, Instruction], Value]
_BLOCK_DWORDS = 32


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


@instruction(
    *(f"{kind}_{verb}_block" for kind in ("global", "scratch") for verb in ("load", "store"))
)
def _move_block(wave: Wave, inst: Instruction) -> None:
    """M0 has a bit for each register that takes part."""
    is_global = inst.properties.segment is Segment.GLOBAL
    address = (wide_address if is_global else scratch_address)(wave, inst)
    access = wave.access(inst, Space.GLOBAL if is_global else Space.SCRATCH, 4)
    words = wave.dwords(inst.dst or inst.src[0])
    for index in range(_BLOCK_DWORDS):
        if (chosen := wave.get(M0).bit(index)).known == 0:
            continue
        place, lanes = address + 4 * index, wave.active & chosen
        if inst.dst:
            words[index] = select(chosen, wave.load(access, place, lanes)[0], words[index])
        else:
            wave.store(access, place, lanes, [words[index]])
    if inst.dst:
        wave.write_dwords(inst.dst, words)
