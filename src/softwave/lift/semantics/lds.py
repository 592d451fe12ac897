"""Loads and stores in the local data share (LDS), and loads from memory into it."""

from __future__ import annotations

from softwave.ir.attributes import Space
from softwave.isa.instruction import Instruction
from softwave.lift.semantics.flat import loads, stores
from softwave.lift.semantics.registry import Refused, handler_of, instruction
from softwave.lift.semantics.transfers import LOADS, NARROW, STORES, Transfer
from softwave.lift.values import U32, Value
from softwave.lift.wave import Wave


def refuse_gds(inst: Instruction) -> None:
    if inst.fields.get("gds"):
        raise Refused("the global data share is not modelled")


def _base(wave: Wave, inst: Instruction) -> Value:
    refuse_gds(inst)
    return wave.read(inst.addr) if inst.addr else wave.lane * 4 + wave.lds_base


def lds_address(wave: Wave, inst: Instruction) -> Value:
    return _base(wave, inst) + inst.fields["offset"]


def two_addresses(wave: Wave, inst: Instruction, size: int) -> list[Value]:
    step = size * (64 if "stride64" in inst.name else 1)
    return [_base(wave, inst) + inst.fields[field] * step for field in ("offset0", "offset1")]


def _lds_spelling(suffix: str) -> str:
    """DS opcodes put the type first: `d16_hi_u8` is `u8_d16_hi`."""
    *half, kind = suffix.split("_")
    return "_".join([kind, *half])


for _suffix, _transfer in LOADS.items():
    _name = f"ds_load_{_lds_spelling(_suffix)}".replace("b16_d16", "u16_d16")
    loads(_name, Space.LDS, lds_address, _transfer)
for _suffix, _transfer in STORES.items():
    stores(f"ds_store_{_lds_spelling(_suffix)}", Space.LDS, lds_address, _transfer)
loads("ds_load_addtid_b32", Space.LDS, lds_address, Transfer(4))
stores("ds_store_addtid_b32", Space.LDS, lds_address, Transfer(4))


def pair_names(pattern: str) -> list[str]:
    return [pattern.format(kind, bits) for kind in ("2addr", "2addr_stride64") for bits in (32, 64)]


@instruction(*pair_names("ds_load_{}_b{}"))
def _load_pair(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    access = wave.access(inst, Space.LDS, 2 * inst.dst.dwords)
    loaded = [
        wave.load(access._replace(second=bool(index)), each, wave.active)
        for index, each in enumerate(two_addresses(wave, inst, access.size))
    ]
    wave.write_dwords(inst.dst, loaded[0] + loaded[1])


@instruction(*pair_names("ds_store_{}_b{}"))
def _store_pair(wave: Wave, inst: Instruction) -> None:
    access = wave.access(inst, Space.LDS, 4 * inst.src[0].dwords)
    for address, data in zip(two_addresses(wave, inst, access.size), inst.src, strict=True):
        wave.store(access, address, wave.active, wave.dwords(data))
        access = access._replace(second=True)


@instruction(
    *(
        f"{kind}_load_lds_{size}"
        for kind in ("global", "scratch", "buffer")
        for size in (*NARROW, "b32")
    ),
    "buffer_load_lds_format_x",
)
def _load_into_lds(wave: Wave, inst: Instruction) -> None:
    """Each lane fills a dword of its own. The instruction's offset counts on both sides."""
    name, register = inst.name.replace("_lds", ""), wave.temporary([wave.const(U32, 0)])
    handler_of(name)(wave, inst._replace(name=name, dst=register))
    address = wave.lane * 4 + wave.lds_base + inst.fields["offset"]
    wave.store(wave.access(inst, Space.LDS, 4), address, wave.active, wave.dwords(register))
