"""The steps of a correctly rounded division.

Each is defined by itself. Where they form the sequence that compilers emit, the whole becomes one
IEEE division, which has the same result.
"""

from __future__ import annotations

from functools import cache
from math import inf

from softwave.ir.ops import Op
from softwave.isa.instruction import Instruction
from softwave.lift import floats
from softwave.lift.semantics.alu import float_alu, read_floats, write_float
from softwave.lift.semantics.registry import instruction
from softwave.lift.values import BOOL, F16, F32, F64, Number, Outlined, Value, first_of, fma, select
from softwave.lift.wave import Wave

# Operands are scaled by 2 to this power, where the quotient's exponent reaches the second number.
_SCALING = {F32: (64, 96), F64: (128, 768)}


def _scale(x: Value, divisor: Value, dividend: Value) -> tuple[Value, Value]:
    """Scales `x`, one of the other two, and says whether the quotient must be scaled back."""
    number = x.number
    power, steep = _SCALING[number]
    up, down = x * 2.0**power, x * 2.0**-power
    gap = floats.biased_exponent(dividend) - floats.biased_exponent(divisor)
    zero = (divisor == 0) | (dividend == 0)
    huge_quotient = gap >= steep
    tiny_divisor = floats.biased_exponent(divisor) == 0
    huge_divisor = abs(divisor) > 1 / floats.smallest_normal(number)
    tiny_quotient = abs(dividend) * 2.0**power < abs(divisor) * 2.0 ** (power + 1 - number.bias)
    tiny_quotient = select(huge_divisor, gap < 2 - number.bias, tiny_quotient & (gap < 0))
    scaled = first_of(
        (zero, floats.not_a_number(x)),
        (huge_quotient, select(x == divisor, up, x)),
        (tiny_divisor, up),
        (huge_divisor & tiny_quotient, select(x == divisor, down, x)),
        (huge_divisor, down),
        (tiny_quotient, select(x == dividend, up, x)),
        (floats.biased_exponent(dividend) <= number.fraction_bits + 1, up),
        otherwise=x,
    )
    return scaled, ~zero & (huge_quotient | ~tiny_divisor & tiny_quotient)


def _scale_back(a: Value, b: Value, c: Value, scaled: Value) -> Value:
    """A fused multiply-add that is rounded once, even where scaling makes it denormal."""
    number = a.number
    factor = 2.0 ** _SCALING[number][0]
    fused = fma(a, b, c)
    small = fused * (1 / factor)
    lost, error = fused - small * factor, fma(a, b, c - fused)
    half_step = factor * floats.smallest_normal(number) * 2.0 ** -(number.fraction_bits + 1)
    wrong_tie = (abs(lost) == half_step) & (error != 0) & ((error < 0) == (lost < 0))
    small = select(wrong_tie, (fused + lost) * (1 / factor), small)
    return first_of((~scaled, fused), (abs(c) >= 2, fused * factor), otherwise=small)


def _fix_up(quotient: Value, divisor: Value, dividend: Value) -> Value:
    number = quotient.number
    sign = floats.sign_bit(divisor) ^ floats.sign_bit(dividend)
    gap = floats.biased_exponent(dividend) - floats.biased_exponent(divisor)
    endless_divisor, endless_dividend = abs(divisor) == inf, abs(dividend) == inf
    magnitude = first_of(
        ((divisor == 0) | endless_dividend, inf),
        (endless_divisor | (dividend == 0) | (gap < -number.bias - number.fraction_bits), 0),
        (floats.is_nan(quotient), inf),
        otherwise=quotient,
    )
    undefined = (divisor == 0) & (dividend == 0) | endless_divisor & endless_dividend
    return first_of(
        (floats.is_nan(dividend), floats.quiet(dividend)),
        (floats.is_nan(divisor), floats.quiet(divisor)),
        (undefined, -floats.not_a_number(quotient)),
        otherwise=floats.with_sign(magnitude, sign),
    )


def _usual_sequence(divisor: Value, dividend: Value, flushes: bool) -> Value:
    """Compilers turn denormals on after the reciprocal. With `flushes`, they were off."""
    number = divisor.number
    below = _scaler(number)(divisor, divisor, dividend)
    above, flag = _scaler(number).all(dividend, divisor, dividend)
    if flushes:
        below, above = floats.flush(below), floats.flush(above)
    inverse = below.apply(Op.APPROX_RCP)
    for _ in range(1 if number is F32 else 2):
        inverse = fma(fma(-below, inverse, 1), inverse, inverse)
    quotient = above * inverse
    if number is F32:
        quotient = fma(fma(-below, quotient, above), inverse, quotient)
    return _unscaler(number)(fma(-below, quotient, above), inverse, quotient, flag)


def _whole_division(quotient: Value, divisor: Value, dividend: Value) -> Value | None:
    if quotient.number not in _SCALING:
        return None
    # Scaling makes no denormal out of other numbers, so then only the result's flush counts.
    flushes = all(floats.flush(x).node is x.node for x in (divisor, dividend))
    flushes &= quotient.node.op is Op.FLUSH
    finish = floats.flush if flushes else lambda x: x
    usual = finish(_usual_sequence(divisor, dividend, flushes))
    return finish(dividend / divisor) if usual.node is quotient.node else None


@cache
def _scaler(number: Number) -> Outlined:
    return Outlined(f"div_scale_{number.name}", [number] * 3, (number, BOOL), _scale)


@cache
def _unscaler(number: Number) -> Outlined:
    return Outlined(f"div_fmas_{number.name}", [number] * 3 + [BOOL], [number], _scale_back)


@cache
def _fixer(number: Number) -> Outlined:
    name = f"div_fixup_{number.name}"
    return Outlined(name, [number] * 3, [number], _fix_up, shortcut=_whole_division)


def _scaling_steps(number: Number) -> None:
    @instruction(f"v_div_scale_{number.name}")
    def _scale_operand(wave: Wave, inst: Instruction) -> None:
        scaled, flag = _scaler(number).all(*read_floats(wave, inst.src, [number] * 3))
        write_float(wave, inst, scaled)
        wave.write_flag(inst.sdst, flag)

    @instruction(f"v_div_fmas_{number.name}")
    def _last_step(wave: Wave, inst: Instruction) -> None:
        terms = [wave.read(operand, number) for operand in inst.src]  # denormals are never flushed
        write_float(wave, inst, _unscaler(number)(*terms, wave.read_flag(wave.vcc_operand)))


_scaling_steps(F32)
_scaling_steps(F64)
float_alu("v_div_fixup_{t}", (F16, F32, F64), lambda _, *values: _fixer(values[0].number)(*values))
