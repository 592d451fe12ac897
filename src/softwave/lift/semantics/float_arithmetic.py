"""Float arithmetic with exactly defined results, scalar and vector."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from softwave.ir.attributes import FloatTest
from softwave.ir.ops import Op
from softwave.lift import floats
from softwave.lift.mode import Mode
from softwave.lift.semantics.alu import Formula, float_alu
from softwave.lift.values import (
    F16,
    F32,
    F64,
    I16,
    I32,
    Number,
    Value,
    clamp,
    first_of,
    maximum,
    minimum,
    select,
)

_ALL = (F16, F32, F64)
_NARROW = (F16, F32)
_ROUNDINGS = {"floor": Op.FLOOR, "ceil": Op.CEIL, "trunc": Op.FTRUNC, "rndne": Op.RINT}
_LARGEST_FLOAT = (2 - 2**-23) * 2**127


def _dx9_product(mode: Mode, a: Value, b: Value) -> Value:
    """Zero times anything is zero."""
    return select((a == 0) | (b == 0), 0, mode.multiply(a, b))


def _dx9_fma(mode: Mode, a: Value, b: Value, c: Value) -> Value:
    zero = (a == 0) | (b == 0)
    return mode.fma(select(zero, 0, a), select(zero, 0, b), c)


def _unfused(multiply: Formula) -> Formula:
    """Returns a multiply-add that rounds the product, and flushes denormals in any mode."""

    def multiply_add(mode: Mode, *values: Value) -> Value:
        a, b, c = map(floats.flush, values)
        return floats.flush(mode.add(floats.flush(multiply(mode, a, b)), c))

    return multiply_add


def nan_wins(*choices: Callable[[Value, Value], Value]) -> Formula:
    """Returns an operation that applies IEEE 754-2019's minimum or maximum in turn."""

    def step(a: Value, pair: tuple[Callable[[Value, Value], Value], Value]) -> Value:
        choose, b = pair
        return select(a.compare(FloatTest.UNO, b), a + b, choose(a, b))

    return lambda _, first, *rest: reduce(step, zip(choices, rest, strict=True), first)


def _median(mode: Mode, a: Value, b: Value, c: Value) -> Value:
    unordered = a.compare(FloatTest.UNO, b) | floats.is_nan(c)
    middle = maximum(minimum(a, b), minimum(maximum(a, b), c))
    return select(unordered, mode.minimum(mode.minimum(a, b), c), middle)


def _fraction(mode: Mode, x: Value) -> Value:
    below_one = (x.like(1).raw - 1).view(x.number)
    fraction = mode.subtract(x, x.apply(Op.FLOOR))
    return select(fraction >= 1, below_one, abs(fraction))


def _scale(mode: Mode, x: Value, exponent: Value) -> Value:
    exponent = exponent.to(I32)

    def exact() -> tuple[Value, Value, Value]:
        mantissa, power = floats.frexp(x.to(F64))
        power = clamp(power + clamp(exponent, -4000, 4000), -2000, 2000)
        a = mantissa * floats.power_of_two(power >> 1, F64)
        return a, floats.power_of_two(power - (power >> 1), F64), floats.sign_bit(a).view(F64)

    return mode.rounded(floats.ldexp(x, exponent), exact)


def _lit(mode: Mode, a: Value, b: Value, c: Value) -> Value:
    unlit = b.compare(FloatTest.ULE, -_LARGEST_FLOAT) | c.compare(FloatTest.ULE, 0)
    return select(unlit, -_LARGEST_FLOAT, _dx9_product(mode, a, b))


def _by_cube_face(x: Value, y: Value, z: Value, faces: tuple[Value | float, ...]) -> Value:
    """Chooses by the major axis. `faces` has its positive and its negative side for each."""
    sides = [
        select(axis < 0, x.like(faces[2 * index + 1]), faces[2 * index])
        for index, axis in enumerate((x, y, z))
    ]
    z_is_major = (abs(z) >= abs(x)) & (abs(z) >= abs(y))
    return first_of((z_is_major, sides[2]), (abs(y) >= abs(x), sides[1]), otherwise=sides[0])


def _twice_major_axis(mode: Mode, x: Value, y: Value, z: Value) -> Value:
    major = _by_cube_face(x, y, z, (x, x, y, y, z, z))
    return mode.add(major, major)


def _exponent_of(number: Number) -> None:
    result = I16 if number is F16 else I32
    name = f"v_frexp_exp_{result.name}_{{t}}"
    float_alu(name, [number], lambda _, x: floats.frexp(x)[1].to(result))


float_alu("v_add_{t}", _ALL, Mode.add)
float_alu("v_mul_{t}", _ALL, Mode.multiply)
float_alu("v_fma_{t} v_fmac_{t}", _ALL, Mode.fma)
float_alu("v_min_{t}", _ALL, Mode.minimum)
float_alu("v_max_{t}", _ALL, Mode.maximum)
float_alu("s_add_{t}", _NARROW, Mode.add)
float_alu("s_mul_{t}", _NARROW, Mode.multiply)
float_alu("s_min_{t}", _NARROW, Mode.minimum)
float_alu("s_max_{t}", _NARROW, Mode.maximum)
float_alu("v_sub_{t} s_sub_{t}", _NARROW, Mode.subtract)
float_alu("v_subrev_{t}", _NARROW, lambda mode, a, b: mode.subtract(b, a))
float_alu("s_fmac_{t}", _NARROW, Mode.fma)
float_alu("v_fmaak_{t} v_fmamk_{t}", _NARROW, Mode.fma)
float_alu("s_fmaak_f32 s_fmamk_f32", [F32], Mode.fma)
float_alu("v_mul_dx9_zero_f32", [F32], _dx9_product)
float_alu("v_fma_dx9_zero_f32 v_fmac_dx9_zero_f32", [F32], _dx9_fma)
float_alu("v_mad_{t} v_mac_{t} v_madak_{t} v_madmk_{t}", _NARROW, _unfused(Mode.multiply))
float_alu("v_mad_legacy_f32", [F32], _unfused(_dx9_product))
float_alu("v_min3_{t}", _NARROW, lambda mode, a, b, c: mode.minimum(mode.minimum(a, b), c))
float_alu("v_max3_{t}", _NARROW, lambda mode, a, b, c: mode.maximum(mode.maximum(a, b), c))
float_alu("v_maxmin_{t}", _NARROW, lambda mode, a, b, c: mode.minimum(mode.maximum(a, b), c))
float_alu("v_minmax_{t}", _NARROW, lambda mode, a, b, c: mode.maximum(mode.minimum(a, b), c))
float_alu("v_med3_{t}", _NARROW, _median)
for _stem, _choose, _other in (("minimum", minimum, maximum), ("maximum", maximum, minimum)):
    float_alu(f"v_{_stem}_{{t}}", _ALL, nan_wins(_choose))
    float_alu(f"s_{_stem}_{{t}}", _NARROW, nan_wins(_choose))
    float_alu(f"v_{_stem}3_{{t}}", _NARROW, nan_wins(_choose, _choose))
    float_alu(f"v_{_stem}{_other.__name__}_{{t}}", _NARROW, nan_wins(_choose, _other))
for _stem, _op in _ROUNDINGS.items():
    float_alu(f"v_{_stem}_{{t}}", _ALL, lambda _, x, op=_op: x.apply(op))
    float_alu(f"s_{_stem}_{{t}}", _NARROW, lambda _, x, op=_op: x.apply(op))
float_alu("v_fract_{t}", _ALL, _fraction)
float_alu("v_ldexp_{t}", ((F16, I16), (F32, I32), (F64, I32)), _scale)
float_alu("v_frexp_mant_{t}", _ALL, lambda _, x: floats.frexp(x)[0].apply(Op.QUIET))
for _number in _ALL:
    _exponent_of(_number)
float_alu("v_mullit_f32", [F32], _lit)
float_alu("v_cubeid_f32", [F32], lambda _, x, y, z: _by_cube_face(x, y, z, (0, 1, 2, 3, 4, 5)))
float_alu("v_cubesc_f32", [F32], lambda _, x, y, z: _by_cube_face(x, y, z, (-z, z, x, x, x, -x)))
float_alu("v_cubetc_f32", [F32], lambda _, x, y, z: _by_cube_face(x, y, z, (-y, -y, z, -z, -y, -y)))
float_alu("v_cubema_f32", [F32], _twice_major_axis)
