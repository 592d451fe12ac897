"""Atomic updates of global memory, buffers and LDS."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

from softwave.ir.attributes import Rmw, Space
from softwave.ir.graph import Atomic
from softwave.ir.ops import Op
from softwave.ir.types import INT32
from softwave.isa.instruction import Instruction
from softwave.isa.properties import Segment
from softwave.lift import floats
from softwave.lift.semantics import bits
from softwave.lift.semantics.alu import Formula
from softwave.lift.semantics.buffers import BufferResource
from softwave.lift.semantics.flat import wide_address
from softwave.lift.semantics.lds import lds_address, pair_names, refuse_gds, two_addresses
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import (
    B32,
    B64,
    F16,
    F32,
    F64,
    I32,
    I64,
    U16,
    U32,
    U64,
    UNSIGNED,
    Number,
    Outlined,
    Value,
    join,
    maximum,
    minimum,
    select,
)
from softwave.lift.wave import Wave


class Update(NamedTuple):
    """One kind of read-modify-write, for the opcodes of every address space."""

    stem: str
    types: Sequence[Number]
    operation: Formula  # of the old value and the operands
    native: Rmw | None = None
    operands: int = 1
    lds_stem: str = ""

    def atomic(self, number: Number) -> Atomic:
        raw = UNSIGNED[number.bits]
        routine = Outlined(
            f"atomic_{self.stem}_{number.name}",
            [raw] * (1 + self.operands),
            [raw],
            lambda *values: self.operation(*(value.view(number) for value in values)).raw,
        )
        return Atomic(routine.routine, self.native)


def _compare_and_swap(old: Value, new: Value, expected: Value) -> Value:
    return select(old == expected, new, old)


def _exchange_marked(old: Value, new: Value) -> Value:
    pairs = zip(old.pieces(I32), new.pieces(I32), strict=True)
    return join(*(select(mine < 0, mine & 0x7FFF_FFFF, theirs) for theirs, mine in pairs))


def _add_halves(old: Value, new: Value) -> Value:
    return join(*(a + b for a, b in zip(old.pieces(F16), new.pieces(F16), strict=True)))


def _add_bfloats(old: Value, new: Value) -> Value:
    """An f32 has over twice the bits, so rounding twice does no harm."""
    pairs = zip(*(map(floats.from_bfloat16, each.pieces(U16)) for each in (old, new)), strict=True)
    return join(*(floats.to_bfloat16(a + b).to(U16) for a, b in pairs))


_BITS, _SIGNED, _UNSIGNED, _FLOATS = (B32, B64), (I32, I64), (U32, U64), (F32, F64)
_SWAP = Update("swap", _BITS, lambda old, new: new, Rmw.XCHG, lds_stem="storexchg")
_ADD = Update("add", _UNSIGNED, operator.add, Rmw.ADD)
_SUBTRACT = Update("sub", _UNSIGNED, operator.sub, Rmw.SUB)
UPDATES = (
    _SWAP,
    _ADD,
    _SUBTRACT,
    Update("cmpswap", _BITS, _compare_and_swap, Rmw.CMPXCHG, 2, "cmpstore"),
    Update("cmpswap", _FLOATS, _compare_and_swap, None, 2, "cmpstore"),
    Update("min", _SIGNED, minimum, Rmw.MIN),
    Update("max", _SIGNED, maximum, Rmw.MAX),
    Update("min", _UNSIGNED, minimum, Rmw.UMIN),
    Update("max", _UNSIGNED, maximum, Rmw.UMAX),
    Update("and", _BITS, operator.and_, Rmw.AND),
    Update("or", _BITS, operator.or_, Rmw.OR),
    Update("xor", _BITS, operator.xor, Rmw.XOR),
    Update("inc", _UNSIGNED, lambda old, top: select(old >= top, 0, old + 1), Rmw.UINC_WRAP),
    Update(
        "dec",
        _UNSIGNED,
        lambda old, top: select((old == 0) | (old > top), top, old - 1),
        Rmw.UDEC_WRAP,
    ),
    Update("add", _FLOATS, operator.add, Rmw.FADD),
    Update("min", _FLOATS, minimum),
    Update("max", _FLOATS, maximum),
    Update("csub", [U32], lambda old, amount: maximum(old, amount) - amount),
    Update("cond_sub", [U32], lambda old, amount: select(old >= amount, old - amount, old)),
    Update("pk_add", [Number("f16", INT32)], _add_halves),
    Update("pk_add", [Number("bf16", INT32)], _add_bfloats),
)
_ONLY_IN_LDS = (
    Update("sub_clamp", [U32], lambda old, amount: maximum(old, amount) - amount),
    Update("rsub", _UNSIGNED, lambda old, value: value - old),
    Update("mskor", _BITS, lambda old, mask, value: old & ~mask | value, operands=2),
    Update("wrap", [B32], lambda old, a, b: select(old >= a, old - a, old + b), operands=2),
    Update("condxchg32", [B64], _exchange_marked),
)


def operands_of_atomic(wave: Wave, inst: Instruction, number: Number) -> list[Value]:
    dwords = [dword for operand in inst.src for dword in wave.dwords(operand)]
    return dwords if number.bits == 32 else list(map(join, dwords[::2], dwords[1::2]))


def _define_atomic(update: Update, number: Number, in_memory: bool) -> None:
    atomic, size = update.atomic(number), number.bits // 8
    stem = update.lds_stem or update.stem
    spaces = {f"ds_{stem}{returns}_{number.name}": Space.LDS for returns in ("", "_rtn")}
    for prefix in ("global", "flat", "buffer") if in_memory else ():
        space = Space.FLAT if prefix == "flat" else Space.GLOBAL
        spaces[f"{prefix}_atomic_{update.stem}_{number.name}"] = space

    @instruction(*spaces)
    def _(wave: Wave, inst: Instruction) -> None:
        space, lanes = spaces[inst.name], wave.active
        buffer = BufferResource(wave, inst) if inst.properties.segment is Segment.BUFFER else None
        if buffer:
            address, lanes = buffer.address(), lanes & buffer.holds(size)
        else:
            address = (lds_address if space is Space.LDS else wide_address)(wave, inst)
        access = wave.access(inst, space, size, atomic=atomic)
        old = wave.atomic(access, address, lanes, operands_of_atomic(wave, inst, number))
        if inst.dst:
            wave.write(inst.dst, select(lanes, old, 0) if buffer else old)


for _update in UPDATES + _ONLY_IN_LDS:
    for _number in _update.types:
        _define_atomic(_update, _number, in_memory=_update in UPDATES)

_SWAPS = {number.bits // 32: _SWAP.atomic(number) for number in _BITS}
_COUNTS = {"ds_append": _ADD.atomic(U32), "ds_consume": _SUBTRACT.atomic(U32)}


@instruction(*pair_names("ds_storexchg_{}_rtn_b{}"))
def _swap_pair(wave: Wave, inst: Instruction) -> None:
    dwords = inst.src[0].dwords
    access = wave.access(inst, Space.LDS, 4 * dwords, atomic=_SWAPS[dwords])
    data = operands_of_atomic(wave, inst, _BITS[dwords - 1])
    pairs = zip(two_addresses(wave, inst, access.size), data, strict=True)
    olds = [wave.atomic(access, address, wave.active, [value]) for address, value in pairs]
    wave.write_dwords(inst.dst, olds[0].pieces(U32) + olds[1].pieces(U32))


@instruction(*_COUNTS)
def _count_active_lanes(wave: Wave, inst: Instruction) -> None:
    refuse_gds(inst)
    access = wave.access(inst, Space.LDS, 4, atomic=_COUNTS[inst.name])
    address = wave.lds_base + inst.fields["offset"]
    old = wave.atomic(access, address, wave.lane == 0, [bits.population(wave.exec)])
    wave.write(inst.dst, old.apply(Op.READ_LANE, 0))
