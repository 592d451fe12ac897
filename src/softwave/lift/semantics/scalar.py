"""Scalar integer arithmetic, logic and EXEC manipulation."""

from __future__ import annotations

import operator
from collections.abc import Callable

from softwave.ir.folding import signed
from softwave.isa.instruction import Instruction
from softwave.lift.semantics import bits
from softwave.lift.semantics.alu import Formula, alu, each_form, read_all
from softwave.lift.semantics.integer_arithmetic import add_with_carry, subtract_with_borrow
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import (
    B32,
    B64,
    I8,
    I16,
    I32,
    I64,
    U16,
    U32,
    U64,
    Number,
    Value,
    join,
    select,
)
from softwave.lift.wave import Wave

_BITS = (B32, B64)
_LOGIC: dict[str, Formula] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "and_not1": lambda a, b: a & ~b,
    "or_not1": lambda a, b: a | ~b,
    "and_not0": lambda a, b: ~a & b,
    "or_not0": lambda a, b: ~a | b,
}


def _changes_exec(names: str, operation: Formula, saves_old: bool) -> None:
    for name, types in each_form(names, _BITS):

        @instruction(name)
        def _(wave: Wave, inst: Instruction, number: Number = types[0]) -> None:
            mask = wave.exec_operand._replace(dwords=number.bits // 32)  # whatever the wave's size
            old = wave.read(mask, number)
            new = operation(wave.read(inst.src[0], number), old)
            wave.write(inst.dst, old if saves_old else new)
            wave.write(mask, new)
            wave.scc = new != 0


for _name, _operation in _LOGIC.items():
    _changes_exec(f"s_{_name}_saveexec_{{t}}", _operation, saves_old=True)
    if "not0" not in _name:
        alu(f"s_{_name}_{{t}}", _BITS, _operation, sets_scc=True)
    if _name.startswith("and_not"):
        _changes_exec(f"s_{_name}_wrexec_{{t}}", _operation, saves_old=False)


def _any_of_quads(x: Value) -> Value:
    pairs = x | x >> 1
    return (pairs | pairs >> 2) & 0x1111_1111_1111_1111


def _quad_mask(x: Value) -> Value:
    quads = _any_of_quads(x)
    return sum((quads >> 3 * quad & 1 << quad for quad in range(x.number.bits // 4)), x.like(0))


def _replicate_bits(x: Value) -> Value:
    x = x.to(U64)
    for shift in (16, 8, 4, 2, 1):
        x = (x | x << shift) & (2**64 - 1) // ((1 << shift) + 1)
    return x * 3


alu("s_not_{t}", _BITS, operator.invert, sets_scc=True)
alu("s_lshl_{t}", ((B32, U32), (B64, U32)), operator.lshift, sets_scc=True)
alu("s_lshr_{t}", ((B32, U32), (B64, U32)), operator.rshift, sets_scc=True)
alu("s_ashr_{t}", ((I32, U32), (I64, U32)), operator.rshift, sets_scc=True)
alu(
    "s_bfe_{t}",
    [(number, U32) for number in (U32, I32, U64, I64)],
    lambda x, control: bits.extract(x, control, control.field(16, 7)),
    sets_scc=True,
)
alu("s_bfm_b32", [U32], lambda width, offset: bits.low_ones(width, width) << offset)
alu("s_bfm_b64", [U32], lambda width, offset: bits.low_ones(width.to(U64), width) << offset)
alu("s_brev_{t}", _BITS, bits.reverse)
alu("s_ctz_i32_{t}", _BITS, bits.trailing_zeros)
alu("s_ff0_i32_{t}", _BITS, lambda x: bits.trailing_zeros(~x))
alu("s_clz_i32_{t}", (U32, U64), bits.leading_zeros)
alu("s_cls_i32", [I32], bits.leading_sign_bits)
alu("s_cls_i32_i64", [I64], bits.leading_sign_bits)
alu("s_bcnt1_i32_{t}", _BITS, bits.population, sets_scc=True)
alu("s_bcnt0_i32_{t}", _BITS, lambda x: bits.population(~x), sets_scc=True)
for _number in _BITS:
    _types = [(U32, _number)]
    alu(f"s_bitset0_{_number.name}", _types, lambda n, x: x & ~(x.like(1) << n))
    alu(f"s_bitset1_{_number.name}", _types, lambda n, x: x | x.like(1) << n)
alu("s_bitreplicate_b64_b32", [B32], _replicate_bits)
alu("s_quadmask_{t}", _BITS, _quad_mask, sets_scc=True)
alu("s_wqm_{t}", _BITS, lambda x: _any_of_quads(x) * 15, sets_scc=True)
alu("s_sext_i32_i8", [U32], lambda x: x.to(I8).to(I32))
alu("s_sext_i32_i16", [U32], lambda x: x.to(I16).to(I32))
alu("s_abs_i32", [I32], abs, sets_scc=True)
alu("s_absdiff_i32", [I32], lambda a, b: abs(a - b), sets_scc=True)
alu("s_add_nc_u64", [U64], operator.add)
alu("s_sub_nc_u64", [U64], operator.sub)
alu("s_mul_{t}", (I32, U64), operator.mul)
alu("s_mul_hi_{t}", (U32, I32), bits.multiply_high)
for _halves in ("ll", "lh", "hl", "hh"):
    alu(
        f"s_pack_{_halves}_b32_b16",
        [U32],
        lambda *words, halves=_halves: join(
            *(word.piece(U16, half == "h") for word, half in zip(words, halves, strict=True))
        ),
    )

WithFlag = Callable[..., tuple[Value, Value]]


def _with_scc(names: str, types: list[Number], operation: WithFlag, reads: bool = False) -> None:
    """Defines instructions whose operation returns the result and SCC."""
    for name, its_types in each_form(names, types):

        @instruction(name)
        def _(wave: Wave, inst: Instruction, types: list[Number] = its_types) -> None:
            values = read_all(wave, inst.src, types) + ([wave.scc] if reads else [])
            result, wave.scc = operation(*values)
            wave.write(inst.dst, result)


def _signed_sum(a: Value, b: Value) -> tuple[Value, Value]:
    return a + b, (a + b ^ a) & (a + b ^ b) < 0


def _shifted_sum(shift: int) -> WithFlag:
    return lambda a, b: ((a << shift) + b, (a.to(U64) << shift) + b.to(U64) > 0xFFFF_FFFF)


_with_scc("s_add_u32", [U32], add_with_carry)
_with_scc("s_addc_u32", [U32], add_with_carry, reads=True)
_with_scc("s_sub_u32", [U32], subtract_with_borrow)
_with_scc("s_subb_u32", [U32], subtract_with_borrow, reads=True)
_with_scc("s_add_i32", [I32], _signed_sum)
_with_scc("s_sub_i32", [I32], lambda a, b: (a - b, (a ^ b) & (a - b ^ a) < 0))
_with_scc("s_min_{t}", [I32, U32], lambda a, b: (select(a < b, a, b), a < b))
_with_scc("s_max_{t}", [I32, U32], lambda a, b: (select(a > b, a, b), a >= b))
for _shift in (1, 2, 3, 4):
    _with_scc(f"s_lshl{_shift}_add_u32", [U32], _shifted_sum(_shift))


def immediate(wave: Wave, inst: Instruction, number: Number = I32) -> Value:
    raw = inst.fields["simm16"]
    return wave.const(number, signed(raw, 16) if number.signed else raw)


@instruction("s_movk_i32")
def _move_immediate(wave: Wave, inst: Instruction) -> None:
    wave.write(inst.dst, immediate(wave, inst))


@instruction("s_cmovk_i32")
def _move_immediate_if_scc(wave: Wave, inst: Instruction) -> None:
    wave.write(inst.dst, select(wave.scc, immediate(wave, inst), wave.read(inst.dst)))


@instruction("s_addk_i32")
def _add_immediate(wave: Wave, inst: Instruction) -> None:
    total, wave.scc = _signed_sum(wave.read(inst.dst, I32), immediate(wave, inst))
    wave.write(inst.dst, total)


@instruction("s_mulk_i32")
def _multiply_by_immediate(wave: Wave, inst: Instruction) -> None:
    wave.write(inst.dst, wave.read(inst.dst, I32) * immediate(wave, inst))


@instruction("s_cselect_b32", "s_cselect_b64", "s_cmov_b32", "s_cmov_b64")
def _select(wave: Wave, inst: Instruction) -> None:
    assert inst.dst
    number = _BITS[inst.dst.dwords - 1]
    wave.write(inst.dst, select(wave.scc, *read_all(wave, (*inst.src, inst.dst), [number] * 2)))
