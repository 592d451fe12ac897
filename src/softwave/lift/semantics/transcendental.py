"""Reciprocals, roots, exponentials and sines.

The hardware's tables are not public. These keep within its documented error, and all but the
reciprocals, roots and logarithms give the same bits on every back end. In f32, denormals are
always flushed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import factorial, inf, log, tau

from softwave.ir.ops import Op
from softwave.isa.instruction import Instruction, Kind
from softwave.lift import floats
from softwave.lift.semantics.alu import Formula, float_alu
from softwave.lift.semantics.registry import handler_of, instruction
from softwave.lift.values import (
    BOOL,
    F16,
    F32,
    F64,
    I32,
    U32,
    U64,
    Outlined,
    Value,
    clamp,
    constant,
    first_of,
    fma,
    lookup,
    maximum,
    select,
)
from softwave.lift.wave import Wave

_ONE_ULP = "within 1 unit in the last place, as the card is; the last bit may differ"
_ROUNDED = "within 1 unit in the last place, as the card is; correctly rounded on the CPU"
_ROUNDED_F64 = "within 1 unit in the last place; the card is far coarser, so code must refine it"
_SINE = "within 2 units in the last place; the card's own error is not public"
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits
_SQRT_HALF_BITS = 0x3F35_04F3
_TABLE_WORDS = 19


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def _in_f32(function: Callable[[Value], Value], x: Value, flushes: bool) -> Value:
    if x.number is F16:
        return function(x.to(F32)).to(F16)
    return function(x if flushes else floats.flush(x))


def _exp2(x: Value) -> Value:
    limited = select(x > 128, 128, x)
    shifted = limited + _ROUNDER
    series = [log(2) ** n / factorial(n) for n in range(8)]
    mantissa = _polynomial(limited - (shifted - _ROUNDER), series)
    result = (mantissa.raw + (shifted.raw << 23)).view(F32)
    return first_of((x < -126, 0), (floats.is_nan(x), x + x), otherwise=result)


def _log2(x: Value, estimates: bool = False) -> Value:
    """Sums the series of the inverse hyperbolic tangent, keeping its first term in two parts.

    The second part makes up for the first's error, so the reciprocal in it may be an estimate.
    """
    exponent = (x.raw - _SQRT_HALF_BITS).view(I32) >> 23
    mantissa = (x.raw - (exponent << 23)).view(F32)
    above = mantissa - 1
    inverse = (mantissa + 1).apply(Op.APPROX_RCP) if estimates else 1 / (mantissa + 1)
    ratio = above * inverse
    ratio_low = fma(-ratio, above, fma(ratio, -2, above)) * inverse
    square = ratio * ratio
    factor = 2 / log(2)
    factor_high = round(factor * 2**22) / 2**22
    series = [factor - factor_high] + [factor / n for n in range(3, 12, 2)]
    tail = fma(ratio, _polynomial(square, series), ratio_low * factor)
    whole = exponent.to(F32)
    head = fma(ratio, factor_high, whole)
    result = head + (fma(ratio, factor_high, whole - head) + tail)
    return first_of(
        (x == 0, -inf), (x < 0, floats.not_a_number(x)), (x < inf, result), otherwise=x + x
    )


def _sine_of_revolutions(x: Value, quarters_ahead: int) -> Value:
    fraction = x - x.apply(Op.RINT)
    shifted = fma(fraction, 4, _ROUNDER)
    rest = fma(shifted - _ROUNDER, -0.25, fraction)
    quarter = shifted.raw + quarters_ahead
    series = [(-1) ** (n // 2) * tau**n / factorial(n) for n in range(11)]
    square = rest * rest
    tau_high = round(tau * 2**21) / 2**21
    sine = fma(rest, tau_high, rest * _polynomial(square, [tau - tau_high, *series[3::2]]))
    value = select(quarter.bit(0), _polynomial(square, series[::2]), sine)
    value = select(quarter.bit(1), 0 - value, value)
    return value if quarters_ahead else select(x == 0, x, value)


@cache
def _two_over_pi() -> list[int]:
    """Returns the bits of 2 / pi after the point, in words of 64, by Machin's formula."""
    one = 1 << 64 * (_TABLE_WORDS + 1)

    def arc_cotangent(x: int) -> int:
        return sum((-1) ** n * (one // x ** (2 * n + 1) // (2 * n + 1)) for n in range(300))

    fraction = 2 * one * one // (16 * arc_cotangent(5) - 4 * arc_cotangent(239))
    kept = fraction >> 64 + 15 << 15  # the hardware holds 1201 bits
    return [kept >> 64 * word & 2**64 - 1 for word in reversed(range(_TABLE_WORDS))] + [0]


def _segment_of_two_over_pi(x: Value, segment: Value) -> Value:
    exponent = floats.biased_exponent(x)
    shift = (segment & 31) * 53 + maximum(exponent - 1077, 0)
    table = [constant(x.builder, U64, word) for word in _two_over_pi()]
    first, second = (lookup((shift >> 6) + step, table) for step in (0, 1))
    digits = (first << shift | second >> 1 >> ~shift) >> 11
    scale = select(exponent >= 1968, 128 - 53, -53).view(I32) - shift
    return floats.ldexp(digits.to(F64), clamp(scale, -2000, 2000))


def _approximation(
    name: str, body: Callable[[Value], Value], bound: str, flushes: bool = False
) -> Outlined:
    """With `flushes`, the body itself gives a denormal the result of a zero."""
    routine = Outlined(name, [F32], [F32], body)
    float_alu(
        f"v_{name}_{{t}}", (F16, F32), lambda _, x: _in_f32(routine, x, flushes), approximate=bound
    )
    return routine


def _operation(op: Op) -> Formula:
    return lambda _, x: _in_f32(lambda x: x.apply(op), x, flushes=True)


_approximation("exp", _exp2, _ONE_ULP, flushes=True)
LOG2 = _approximation("log", _log2, _ONE_ULP)
# For a back end whose estimate is much quicker than its division.
LOG2_BY_ESTIMATE = Outlined("log_by_estimate", [F32], [F32], partial(_log2, estimates=True))
_approximation("sin", lambda x: _sine_of_revolutions(x, 0), _SINE)
_approximation("cos", lambda x: _sine_of_revolutions(x, 1), _SINE)
float_alu("v_rcp_{t}", (F16, F32), _operation(Op.APPROX_RCP), approximate=_ROUNDED)
float_alu("v_rcp_iflag_f32", [F32], _operation(Op.APPROX_RCP), approximate=_ROUNDED)
float_alu("v_sqrt_{t}", (F16, F32), _operation(Op.APPROX_SQRT), approximate=_ROUNDED)
float_alu("v_rsq_{t}", (F16, F32), _operation(Op.APPROX_RSQRT), approximate=_ONE_ULP)
float_alu("v_rcp_f64", [F64], _operation(Op.APPROX_RCP), approximate=_ROUNDED_F64)
float_alu("v_sqrt_f64", [F64], _operation(Op.APPROX_SQRT), approximate=_ROUNDED_F64)
float_alu("v_rsq_f64", [F64], _operation(Op.APPROX_RSQRT), approximate=_ROUNDED_F64)
_PREOP = Outlined("trig_preop", (F64, U32), [F64], _segment_of_two_over_pi)
float_alu("v_trig_preop_f64", [(F64, U32)], lambda _, x, segment: _PREOP(x, segment))


def _like(name: str, model: str, bound: str) -> None:
    """Defines `name` to compute what `model` does. It may keep the result in a scalar register."""

    @instruction(name, approximate=bound)
    def _(wave: Wave, inst: Instruction) -> None:
        if inst.dst and inst.dst.kind is Kind.VECTOR:
            handler_of(model)(wave, inst)
            return
        result = wave.temporary([wave.const(U32, 0)])
        wave.narrowed = wave.const(BOOL, 1)  # EXEC does not apply
        handler_of(model)(wave, inst._replace(dst=result))
        wave.narrowed = None
        wave.write(inst.dst, wave.read(result).apply(Op.READ_LANE, 0))


for _stem in ("exp", "log"):
    _like(f"v_{_stem}_legacy_f32", f"v_{_stem}_f32", _ONE_ULP)
for _stem in ("exp", "log", "rcp", "rsq", "sqrt"):
    for _type in ("f16", "f32"):
        _like(f"v_s_{_stem}_{_type}", f"v_{_stem}_{_type}", _ONE_ULP)
