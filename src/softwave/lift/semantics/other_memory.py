"""Memory instructions that RDNA 3 lacks."""

from __future__ import annotations

from softwave.ir.attributes import Space
from softwave.ir.ops import Op
from softwave.ir.types import INT32
from softwave.isa.instruction import M0, Instruction
from softwave.lift import floats
from softwave.lift.semantics.atomics import UPDATES, Update, define_atomic, operands_of_atomic
from softwave.lift.semantics.buffers import Buffer
from softwave.lift.semantics.memory import scalar_address, scratch_address, wide_address
from softwave.lift.semantics.registry import handler_of, instruction, refuse
from softwave.lift.semantics.staging import RESULT, release, staged
from softwave.lift.semantics.transfers import LOADS
from softwave.lift.values import BOOL, F16, U16, U32, U64, Number, Value, join, maximum, select
from softwave.lift.wave import Wave

_NARROW = ("u8", "i8", "u16", "i16")
_BLOCK_DWORDS = 32


def _add_halves(old: Value, new: Value) -> Value:
    return join(*(a + b for a, b in zip(old.pieces(F16), new.pieces(F16), strict=True)))


def _add_bfloats(old: Value, new: Value) -> Value:
    """An f32 has over twice the bits, so rounding twice does no harm."""
    pairs = zip(*(map(floats.from_bfloat16, each.pieces(U16)) for each in (old, new)), strict=True)
    return join(*(floats.to_bfloat16(a + b).to(U16) for a, b in pairs))


for _name, _add in (("f16", _add_halves), ("bf16", _add_bfloats)):
    define_atomic(Update("pk_add", (), _add), Number(_name, INT32))
define_atomic(Update("cond_sub", (), lambda old, x: select(old >= x, old - x, old)), U32)
define_atomic(Update("sub_clamp", (), lambda old, x: maximum(old, x) - x), U32, in_memory=False)


def _scalar_atomic(update: Update, number: Number) -> None:
    atomic = update.atomic(number)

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
            _scalar_atomic(_update, _number)


@instruction("s_store_b32", "s_store_b64", "s_store_b128")
def _scalar_store(wave: Wave, inst: Instruction) -> None:
    data = wave.dwords(inst.src[0])
    access = wave.access(inst, Space.GLOBAL, 4 * len(data))
    wave.store(access, scalar_address(wave, inst) & -4, wave.lane == 0, data)


@instruction(*(f"s_{kind}load_{size}" for kind in ("", "buffer_") for size in _NARROW))
def _narrow_scalar_load(wave: Wave, inst: Instruction) -> None:
    transfer = LOADS[inst.name.rpartition("_")[2]]
    if "buffer" in inst.name:
        buffer = Buffer(wave, inst)
        offset = buffer.start.to(U64) + buffer.offset.to(U64) & -transfer.size
        address, inside = buffer.base + offset, offset + transfer.size <= buffer.scalar_bytes
    else:
        address, inside = scalar_address(wave, inst) & -transfer.size, wave.const(BOOL, 1)
    access = wave.access(inst, Space.GLOBAL, transfer.size)
    [value] = wave.load(access, address, inside, uniform=True)
    transfer.deliver(wave, inst.dst, [select(inside, value, 0)])


@instruction(
    *(
        f"{kind}_load_lds_{size}"
        for kind in ("global", "scratch", "buffer")
        for size in (*_NARROW, "b32")
    ),
    "buffer_load_lds_format_x",
)
def _load_into_lds(wave: Wave, inst: Instruction) -> None:
    """Each lane fills a dword of its own. The instruction's offset counts on both sides."""
    name, register = inst.name.replace("_lds", ""), staged(wave, RESULT, [wave.const(U32, 0)])
    handler_of(name)(wave, inst._replace(name=name, dst=register))
    address = wave.lane * 4 + (wave.get(M0) & 0xFFFF) + inst.fields["offset"]
    wave.store(wave.access(inst, Space.LDS, 4), address, wave.active, wave.dwords(register))
    release(wave, register)


@instruction(
    *(f"{kind}_{verb}_block" for kind in ("global", "scratch") for verb in ("load", "store"))
)
def _move_block(wave: Wave, inst: Instruction) -> None:
    """M0 has a bit for each register that takes part."""
    is_global = inst.name.startswith("global")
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


refuse(
    "no compiler emits it",
    *("s_scratch_*", "s_buffer_store_*", "s_buffer_atomic_*", "buffer_store_lds_b32"),
)
refuse("loads that transpose are not modelled", "global_load_tr_*")
