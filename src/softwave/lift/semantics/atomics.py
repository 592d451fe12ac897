"""Atomic updates of global memory, buffers and LDS.

Floats are always rounded to nearest. What becomes of denormals is from LLVM's
`shouldExpandAtomicRMWInIR` and, for comparisons, from rocjitsu's captures on cards:

    Update                   In LDS        In global memory
    add of f32               as MODE says  kept, but flushed without the LLVM feature
    minimum and maximum      as MODE says  kept
    compare and swap         as MODE says  as MODE says
    add of f64, f16 or bf16  kept          kept
"""

from __future__ import annotations

import operator
from functools import cache
from itertools import product
from typing import NamedTuple

from softwave.ir.attributes import Rmw, Space
from softwave.ir.graph import Atomic
from softwave.ir.launch import SHARED_BASE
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
    BOOL,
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
    types: tuple[Number, ...]
    operation: Formula  # of the old value and the operands
    native: Rmw | None = None
    operands: int = 1
    lds_stem: str = ""


@cache
def atomic_of(
    update: Update, number: Number, flushes_inputs: bool = False, flushes_result: bool = False
) -> Atomic:
    def body(*raws: Value) -> Value:
        values = [raw.view(number) for raw in raws]
        inputs = list(map(floats.flush, values)) if flushes_inputs else values
        if update.operation is _compare_and_swap:  # only its comparison sees flushed values
            return select(inputs[0] == inputs[2], values[1], values[0]).raw
        result = update.operation(*inputs)
        return (floats.flush(result) if flushes_result else result).raw

    flags = "_daz" * flushes_inputs + "_ftz" * flushes_result
    raw = UNSIGNED[number.bits]
    name, parameters = f"atomic_{update.stem}_{number.name}{flags}", [raw] * (1 + update.operands)
    return Atomic(Outlined(name, parameters, [raw], body).routine, update.native)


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
    Update("csub", (U32,), lambda old, amount: maximum(old, amount) - amount),
    Update("cond_sub", (U32,), lambda old, amount: select(old >= amount, old - amount, old)),
    Update("pk_add", (Number("f16", INT32),), _add_halves),
    Update("pk_add", (Number("bf16", INT32),), _add_bfloats),
)
_ONLY_IN_LDS = (
    Update("sub_clamp", (U32,), lambda old, amount: maximum(old, amount) - amount),
    Update("rsub", _UNSIGNED, lambda old, value: value - old),
    Update("mskor", _BITS, lambda old, mask, value: old & ~mask | value, operands=2),
    Update("wrap", (B32,), lambda old, a, b: select(old >= a, old - a, old + b), operands=2),
    Update("condxchg32", (B64,), _exchange_marked),
)


def operands_of_atomic(wave: Wave, inst: Instruction, number: Number) -> list[Value]:
    dwords = [dword for operand in inst.src for dword in wave.dwords(operand)]
    return dwords if number.bits == 32 else list(map(join, dwords[::2], dwords[1::2]))


def _flushing(wave: Wave, update: Update, number: Number, in_lds: Value) -> list[Value]:
    """Returns whether an update flushes the denormals among its inputs, and its result's."""
    never, is_sum = wave.const(BOOL, 0), update.native is Rmw.FADD
    if not number.is_float or (is_sum and number is F64):
        return [never, never]
    inputs, result = (~wave.mode.keeps_denormals(number, side) for side in (False, True))
    if not is_sum:
        return [inputs if update.operation is _compare_and_swap else inputs & in_lds, never]
    in_memory = ~in_lds & (not wave.gpu.features.memory_atomic_fadd_f32_denormal_support)
    return [inputs & in_lds | in_memory, result & in_lds | in_memory]


def _is_in_lds(wave: Wave, space: Space, address: Value) -> Value:
    if space is Space.FLAT:
        return address.piece(U32, 1) == SHARED_BASE >> 32
    return wave.const(BOOL, space is Space.LDS)


def _define_atomic(update: Update, number: Number, in_memory: bool) -> None:
    size = number.bits // 8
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
        data, old = operands_of_atomic(wave, inst, number), None
        inputs, result = _flushing(wave, update, number, _is_in_lds(wave, space, address))
        # Only one is left, unless MODE or a flat address decides at run time.
        for daz, ftz in product((False, True), repeat=2):
            chosen = (inputs if daz else ~inputs) & (result if ftz else ~result)
            if chosen.known != 0:
                access = wave.access(inst, space, size, atomic=atomic_of(update, number, daz, ftz))
                found = wave.atomic(access, address, lanes & chosen, data)
                old = found if old is None else select(chosen, found, old)
        assert old is not None
        if inst.dst:
            wave.write(inst.dst, select(lanes, old, 0) if buffer else old)


for _update in UPDATES + _ONLY_IN_LDS:
    for _number in _update.types:
        _define_atomic(_update, _number, in_memory=_update in UPDATES)

_SWAPS = {number.bits // 32: atomic_of(_SWAP, number) for number in _BITS}
_COUNTS = {"ds_append": atomic_of(_ADD, U32), "ds_consume": atomic_of(_SUBTRACT, U32)}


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
