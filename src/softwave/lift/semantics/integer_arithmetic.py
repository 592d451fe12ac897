"""Vector integer arithmetic and logic."""

from __future__ import annotations

import operator
from collections.abc import Callable

from softwave.ir.ops import Op
from softwave.isa.instruction import Instruction
from softwave.lift.semantics import bits
from softwave.lift.semantics.alu import Formula, alu, read_all
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import (
    B16,
    B32,
    B64,
    BOOL,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Number,
    Value,
    first_of,
    join,
    maximum,
    minimum,
    saturate,
    select,
)
from softwave.lift.wave import Wave

_INTEGERS = (I16, U16, I32, U32)


def add_with_carry(a: Value, b: Value, carry: Value | None = None) -> tuple[Value, Value]:
    if carry is None:
        return a + b, a.apply(Op.CARRY, b, to=BOOL)
    return a.apply(Op.ADD_HIGH, b, carry), a.apply(Op.CARRY, b, to=BOOL) | (a + b == -1) & carry


def subtract_with_borrow(a: Value, b: Value, borrow: Value | None = None) -> tuple[Value, Value]:
    if borrow is None:
        return a - b, a.apply(Op.BORROW, b, to=BOOL)
    return a.apply(Op.SUB_HIGH, b, borrow), (a < b) | (a == b) & borrow


def _with_carry(stem: str, operation: Callable[..., tuple[Value, Value]], limit: int) -> None:
    @instruction(f"v_{stem}_co_u32", f"v_{stem}_co_ci_u32")
    def _(wave: Wave, inst: Instruction) -> None:
        values = read_all(wave, inst.src, (U32, U32)) + list(map(wave.read_flag, inst.src[2:]))
        result, flag = operation(*values)
        wave.write(inst.dst, select(flag, limit, result) if inst.fields.get("clamp") else result)
        wave.write_flag(inst.sdst, flag)


_with_carry("add", add_with_carry, -1)
_with_carry("sub", subtract_with_borrow, 0)
_with_carry("subrev", lambda a, b, *borrow: subtract_with_borrow(b, a, *borrow), 0)


def _wide_multiply_add(narrow: Number, wide: Number) -> None:
    @instruction(f"v_mad_{wide.name}_{narrow.name}")
    def _(wave: Wave, inst: Instruction) -> None:
        """The flag is bit 64 of the exact result."""
        a, b, addend = read_all(wave, inst.src, (narrow, narrow, wide))
        product = a.to(wide) * b.to(wide)
        total = product + addend
        overflowed = flag = total.raw < addend.raw
        if wide.signed:
            flag ^= product ^ addend < 0
            overflowed = flag ^ (total < 0)
        if inst.fields.get("clamp"):
            limit = select(flag, total.like(wide.lowest), wide.highest) if wide.signed else -1
            total = select(overflowed, limit, total)
        wave.write(inst.dst, total)
        wave.write_flag(inst.sdst, flag)


_wide_multiply_add(U32, U64)
_wide_multiply_add(I32, I64)


def _product_of_24(a: Value, b: Value, signed: bool) -> Value:
    number = a.number
    if number.bits == 64:
        a, b = (each.view(I64 if signed else U64) for each in (a, b))
    return (a.field(0, 24) * b.field(0, 24)).view(number)


def _multiplies_24(number: Number) -> None:
    kind, signed = number.name[0], number.signed
    suffix = f"{kind}32_{kind}24"
    alu(f"v_mul_{suffix}", [number], lambda a, b: _product_of_24(a, b, signed), saturates=True)
    alu(
        f"v_mad_{suffix}",
        [number],
        lambda a, b, c: _product_of_24(a, b, signed) + c,
        saturates=True,
    )
    alu(
        f"v_mul_hi_{suffix}",
        [number],
        lambda a, b: bits.multiply_high(a.field(0, 24), b.field(0, 24)),
    )


def median(a: Value, b: Value, c: Value) -> Value:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


def _permute_bytes(high: Value, low: Value, selectors: Value) -> Value:
    def byte(selector: Value) -> Value:
        chosen = select(selector.bit(2), high, low) >> selector * 8 & 0xFF
        sign = select(selector.bit(1), high, low) >> (selector & 1) * 16 + 15 & 1
        return first_of(
            (selector < 8, chosen),
            (selector < 12, sign * 0xFF),
            otherwise=select(selector == 12, 0, 0xFF),
        )

    return join(*(byte(selectors.field(8 * index, 8)).to(U8) for index in range(4)))


def _funnel(high: Value, low: Value, shift: Value) -> Value:
    return low >> shift | high << 1 << ~shift


def _average_bytes(a: Value, b: Value, rounding: Value) -> Value:
    lanes = zip(*(each.pieces(U8) for each in (a, b, rounding)), strict=True)
    return join(*((x.to(U32) + y.to(U32) + (up.to(U32) & 1) >> 1).to(U8) for x, y, up in lanes))


def _differences(a: Value, b: Value, width: int, skips_zeros: bool = False) -> Value:
    total = a.like(0)
    for low in range(0, 32, width):
        x, y = (each >> low & (1 << width) - 1 for each in (a, b))
        difference = maximum(x, y) - minimum(x, y)
        total += select(y == 0, 0, difference) if skips_zeros else difference
    return total


def _sliding_differences(name: str, number: Number, skips_zeros: bool) -> None:
    @instruction(name)
    def _(wave: Wave, inst: Instruction) -> None:
        window, reference = read_all(wave, inst.src, (U64, U32))
        sums = []
        starts = (
            wave.dwords(inst.src[2]) if number is U32 else wave.read(inst.src[2], U64).pieces(U16)
        )
        for index, start in enumerate(starts):
            part = _differences((window >> 8 * index).to(U32), reference, 8, skips_zeros)
            total = start.to(U64) + part.to(U64)
            sums.append(saturate(total, number) if inst.fields.get("clamp") else total.to(number))
        wave.write_dwords(inst.dst, sums if number is U32 else [join(*sums[:2]), join(*sums[2:])])


def _counts_lanes_below(name: str, first: int) -> None:
    @instruction(name)
    def _(wave: Wave, inst: Instruction) -> None:
        mask, addend = read_all(wave, inst.src, (U32, U32))
        if mask.known == 0xFFFF_FFFF and first == 0 and wave.size == 32:
            count = wave.lane
        else:
            below = [(1 << lane) - 1 >> first for lane in range(wave.size)]
            count = bits.population(mask & wave.per_lane(U32, below))
        wave.write(inst.dst, count + addend)


def _multiply_add(a: Value, b: Value, c: Value) -> Value:
    return a.to(c.number) * b.to(c.number) + c


def _reversed(operation: Formula) -> Formula:
    return lambda a, b: operation(b, a)


alu("v_add_nc_{t}", _INTEGERS, operator.add, saturates=True)
alu("v_sub_nc_{t}", _INTEGERS, operator.sub, saturates=True)
alu("v_subrev_nc_{t}", (U16, U32), _reversed(operator.sub), saturates=True)
alu("v_add3_u32", [U32], lambda a, b, c: a + b + c)
alu("v_xad_u32", [U32], lambda a, b, c: (a ^ b) + c)
alu("v_lshl_add_u32", [U32], lambda a, n, c: (a << n) + c)
alu("v_lshl_add_u64", [(U64, U32, U64)], lambda a, n, c: (a << (n & 7)) + c)
alu("v_add_lshl_u32", [U32], lambda a, b, n: a + b << n)
alu("v_mul_lo_{t}", (U16, U32), operator.mul)
alu("v_mul_hi_{t}", (U32, I32), bits.multiply_high)
alu("v_mad_{t}", (U16, I16), _multiply_add, saturates=True)
alu("v_mad_u32_u16", [(U16, U16, U32)], _multiply_add, saturates=True)
alu("v_mad_i32_i16", [(I16, I16, I32)], _multiply_add, saturates=True)
_multiplies_24(U32)
_multiplies_24(I32)

alu("v_min_{t}", _INTEGERS, minimum)
alu("v_max_{t}", _INTEGERS, maximum)
alu("v_min3_{t}", _INTEGERS, lambda a, b, c: minimum(minimum(a, b), c))
alu("v_max3_{t}", _INTEGERS, lambda a, b, c: maximum(maximum(a, b), c))
alu("v_med3_{t}", _INTEGERS, median)
alu("v_maxmin_{t}", (I32, U32), lambda a, b, c: minimum(maximum(a, b), c))
alu("v_minmax_{t}", (I32, U32), lambda a, b, c: maximum(minimum(a, b), c))

alu("v_and_{t}", (B16, B32), operator.and_)
alu("v_or_{t}", (B16, B32), operator.or_)
alu("v_xor_{t}", (B16, B32), operator.xor)
alu("v_not_{t}", (B16, B32), operator.invert)
alu("v_xnor_b32", [B32], lambda a, b: ~(a ^ b))
alu("v_or3_b32", [B32], lambda a, b, c: a | b | c)
alu("v_xor3_b32", [B32], lambda a, b, c: a ^ b ^ c)
alu("v_and_or_b32", [B32], lambda a, b, c: a & b | c)
alu("v_lshl_or_b32", [B32], lambda a, n, c: a << n | c)
for _count, _plain, _signed in ((U16, B16, I16), (U32, B32, I32), (U32, B64, I64)):
    alu(f"v_lshlrev_{_plain.name}", [(_count, _plain)], _reversed(operator.lshift))
    alu(f"v_lshrrev_{_plain.name}", [(_count, _plain)], _reversed(operator.rshift))
    alu(f"v_ashrrev_{_signed.name}", [(_count, _signed)], _reversed(operator.rshift))
alu("v_alignbit_b32", [(B32, B32, U16)], _funnel)
alu("v_alignbyte_b32", [(B32, B32, U16)], lambda high, low, n: _funnel(high, low, n * 8))
alu("v_bfe_{t}", (U32, I32), lambda x, offset, width: bits.extract(x, offset, width & 31))
alu("v_bfi_b32", [B32], lambda mask, a, b: mask & a | ~mask & b)
alu("v_bfm_b32", [B32], lambda width, offset: bits.low_ones(width, width) << offset)
alu("v_bfrev_b32", [B32], bits.reverse)
alu("v_bcnt_u32_b32", [B32], lambda x, addend: bits.population(x) + addend)
alu("v_clz_i32_u32", [U32], bits.leading_zeros)
alu("v_ctz_i32_b32", [B32], bits.trailing_zeros)
alu("v_cls_i32", [I32], bits.leading_sign_bits)
alu("v_perm_b32", [B32], _permute_bytes)
_counts_lanes_below("v_mbcnt_lo_u32_b32", 0)
_counts_lanes_below("v_mbcnt_hi_u32_b32", 32)

alu("v_lerp_u8", [U32], _average_bytes)
alu("v_sad_u8", [U32], lambda a, b, c: _differences(a, b, 8) + c, saturates=True)
alu("v_sad_hi_u8", [U32], lambda a, b, c: (_differences(a, b, 8) << 16) + c, saturates=True)
alu("v_sad_u16", [U32], lambda a, b, c: _differences(a, b, 16) + c, saturates=True)
alu("v_sad_u32", [U32], lambda a, b, c: _differences(a, b, 32) + c, saturates=True)
alu("v_msad_u8", [U32], lambda a, b, c: _differences(a, b, 8, True) + c, saturates=True)
_sliding_differences("v_qsad_pk_u16_u8", U16, skips_zeros=False)
_sliding_differences("v_mqsad_pk_u16_u8", U16, skips_zeros=True)
_sliding_differences("v_mqsad_u32_u8", U32, skips_zeros=True)
