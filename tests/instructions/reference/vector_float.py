"""The vector ALU's floating-point operations and conversions."""

import math
from fractions import Fraction
from functools import cache

from tests.instructions.reference import arithmetic
from tests.instructions.reference.arithmetic import (
    FLOAT_COMPARES,
    TO_WHOLE,
    add,
    fma,
    inner_product,
    maximum,
    minimum,
    multiply,
    subtract,
    to_integer,
)
from tests.instructions.reference.formats import (
    F32,
    Float,
    Mode,
    OneOf,
    Signalling,
    format_named,
    is_negative,
    signed,
)
from tests.instructions.reference.fp8 import float8
from tests.instructions.reference.narrow_sums import narrow_sum
from tests.instructions.reference.operations import define, reversed_operands

FLOATS = "f16 f32 f64"
UNARY, BINARY, TERNARY = "{t} = {t}", "{t} = {t} {t}", "{t} = {t} {t} {t}"
NO_CLAMP, HALVES, APPROXIMATE = {"clamps": False}, {"in_halves": True}, {"approximate": True}


def _zero_wins(a: float, b: float):
    return multiply(a, b) if a and b else 0.0


def _fma_zero_wins(a: float, b: float, c: float):
    # LLVM folds this to 0 + c, and AMD describes it as c; they differ if c is -0.
    return fma(a, b, c) if a and b else OneOf((add(0.0, c), c))


def _unfused(t: str, product=multiply):
    """Rounds twice, and flushes denormals throughout."""
    format = format_named(f"{t}.ftz")

    def compute(a: float, b: float, c: float, mode: Mode):
        first = arithmetic.rounded(product(a, b), format, mode)
        if first and abs(first) == format.decode(format.normal):  # it may have been tiny
            return OneOf((add(first, c), add(math.copysign(0, first), c)))
        return add(first, c)

    return compute


def _lighting(a: float, b: float, c: float):
    lowest = -F32.decode(F32.infinity - 1)
    return _zero_wins(a, b) if b > lowest and c > 0 else lowest


def _cube(x: float, y: float, z: float) -> dict[str, float]:
    """OpenGL's choice of a cube map's face. Ties go to z, then y."""
    if abs(z) >= abs(x) and abs(z) >= abs(y):
        face, major, s, t = 4, z, -x if z < 0 else x, -y
    elif abs(y) >= abs(x):
        face, major, s, t = 2, y, x, -z if y < 0 else z
    else:
        face, major, s, t = 0, x, z if x < 0 else -z, -y
    return {"id": float(face + (major < 0)), "sc": s, "tc": t, "ma": 2 * major}


def _class_of(x: float, format: Float) -> int:
    """The bit of LLVM's `FPClassTest`."""
    if x != x:
        return 0 if isinstance(x, Signalling) else 1
    size = (x != 0) + (abs(x) >= format.decode(format.normal)) + math.isinf(x)
    return 5 - size if is_negative(x) else 6 + size


def _fraction(x: float, format: Float):
    if not math.isfinite(x):
        return math.nan
    return min(Fraction(x) - math.floor(x), format.decode(format.round(1) - 1))


def _normalised(x: float, name: str):
    largest = format_named(name).saturate(math.inf)
    exact = 0 if x != x else min(max(x, -(name[0] == "i")), 1) * largest
    return round(exact)


def _floor(x: float, offset: float) -> int:
    """A NaN saturates by its sign, as rocjitsu measured on gfx1100 and gfx1201."""
    exact = add(x, offset) if x == x else math.copysign(math.inf, x)
    return to_integer(exact, format_named("i32"), math.floor)


def _insert_byte(x: float, at: int, old: list[int], mode: Mode) -> list[int]:
    """It rounds as the mode says, as rocjitsu measured on gfx1201."""
    direction = (round, math.ceil, math.floor, math.trunc)[mode.float_round_mode_32]
    return [*old[: at % 4], to_integer(x, format_named("u8"), direction), *old[at % 4 + 1 :]]


def _fix_quotient(quotient: float, divisor: float, dividend: float):
    """IEEE 754's special cases of division, and the sign."""
    sign = math.copysign(1, divisor) * math.copysign(1, dividend)
    if divisor == dividend == 0 or math.isinf(divisor) == math.isinf(dividend) is True:
        return math.nan
    if divisor != divisor or dividend != dividend:
        return math.nan
    if divisor == 0 or math.isinf(dividend):
        return sign * math.inf
    return sign * (0.0 if dividend == 0 or math.isinf(divisor) else abs(quotient))


@cache
def _two_over_pi(bits: int) -> int:
    def inverse_tangent(n: int) -> int:
        terms = range(1, bits, 2)
        return sum((-1) ** (k // 2) * ((1 << bits + 64) // (k * n**k)) for k in terms)

    return (2 << 2 * bits + 64) // (16 * inverse_tangent(5) - 4 * inverse_tangent(239))  # Machin


def _segment_of_two_over_pi(x: float, segment: int) -> Fraction:
    """53 bits of 2/pi, from where they matter to x, as the device library's reduction needs."""
    exponent = math.frexp(x)[1] + 1022 if math.isfinite(x) else 2047
    end = 53 * (segment + 1) + max(exponent - 1077, 0)
    digits = _two_over_pi(1300) >> 1300 - end & (1 << 53) - 1
    return Fraction(digits << 128 * (exponent >= 1968), 1 << end)


for name, compute in (("add", add), ("mul", multiply)):
    define(f"v_{name}_{{t}}", BINARY, compute, FLOATS)
    define(f"v_pk_{name}_f16", "f16 = f16 f16", compute, **HALVES)
define("v_sub_{t}", BINARY, subtract, FLOATS)
define("v_subrev_{t}", BINARY, reversed_operands(subtract), FLOATS)
for name in ("fma", "fmaak", "fmamk"):
    define(f"v_{name}_{{t}}", TERNARY, fma, FLOATS)
define("v_fmac_{t}", "{t} = {t} {t} + dst", fma, FLOATS)
define("v_pk_fma_f16", "f16 = f16 f16 f16", fma, **HALVES)
define("v_pk_fmac_f16", "f16 = f16 f16 + dst", fma, **HALVES)
define("v_mul_dx9_zero_f32", "f32 = f32 f32", _zero_wins)
define("v_fma_dx9_zero_f32", "f32 = f32 f32 f32", _fma_zero_wins)
define("v_fmac_dx9_zero_f32", "f32 = f32 f32 + dst", _fma_zero_wins)
define("v_pk_add_f32", "f32 = f32 f32", add, **HALVES)
define("v_pk_mul_f32", "f32 = f32 f32", multiply, **HALVES)
define("v_pk_fma_f32", "f32 = f32 f32 f32", fma, **HALVES)
for t in ("f16", "f32"):
    for name in ("mad", "madak", "madmk"):
        define(f"v_{name}_{t}", "{t} = {t} {t} {t} + mode".format(t=f"{t}.ftz"), _unfused(t))
    define(f"v_mac_{t}", "{t} = {t} {t} + dst mode".format(t=f"{t}.ftz"), _unfused(t))
define(
    "v_mad_legacy_f32",
    "f32.ftz = f32.ftz f32.ftz f32.ftz + mode",
    _unfused("f32", _zero_wins),
)
define("v_mullit_f32", "f32 = f32 f32 f32", _lighting)
# op_sel_hi makes a source of these an f16.
define("v_fma_mix_f32", "f32 = f32:mixed f32:mixed f32:mixed", fma)
for name in ("lo", "hi"):
    define(
        f"v_fma_mix{name}_f16",
        "f16 = f32:mixed f32:mixed f32:mixed + mode",
        # LLVM selects these for an f32 FMA followed by a conversion, so either rounding serves.
        lambda a, b, c, mode: OneOf((fma(a, b, c), arithmetic.rounded(fma(a, b, c), F32, mode))),
    )

for name, choose, other, then in (
    ("min", minimum, "max", maximum),
    ("max", maximum, "min", minimum),
):
    define(f"v_{name}_{{t}}", BINARY + " + mode", choose, FLOATS)
    define(f"v_pk_{name}_f16", "f16 = f16 f16 + mode", choose, **HALVES)
    for suffix, second in (("3", choose), (other, then)):
        define(
            f"v_{name}{suffix}_{{t}}",
            TERNARY + " + mode",
            lambda a, b, c, mode, first=choose, second=second: second(first(a, b, mode), c, mode),
            FLOATS,
        )
for name, first in arithmetic.NAN_WINS.items():
    define(f"v_{name}_{{t}}", "{t} = {t} {t}", first, "f16 f32 f64")
    define(f"v_pk_{name}_f16", "f16 = f16 f16", first, **HALVES)
    for other, second in arithmetic.NAN_WINS.items():
        define(
            f"v_{name}{'3' if other == name else other}_{{t}}",
            "{t} = {t} {t} {t}",
            lambda a, b, c, first=first, second=second: second(first(a, b), c),
            "f16 f32",
        )
define("v_med3_{t}", TERNARY + " + mode", arithmetic.median, FLOATS)

for name, compute in TO_WHOLE.items():
    define(f"v_{name}_{{t}}", UNARY, compute, FLOATS)
define("v_frexp_mant_{t}", UNARY, lambda x: math.frexp(x)[0], FLOATS)
for t, integer in (("f16", "i16"), ("f32", "i32"), ("f64", "i32")):
    format = format_named(t)
    define(f"v_fract_{t}", f"{t} = {t}", lambda x, format=format: _fraction(x, format))
    define(f"v_ldexp_{t}", f"{t} = {t} {integer}:exponent", arithmetic.scale)
    define(f"v_frexp_exp_{integer}_{t}", f"{integer} = {t}", lambda x: math.frexp(x)[1])
    for prefix in ("v_cmp", "v_cmpx"):
        define(
            f"{prefix}_class_{t}",
            f"flag = {t}.keep u{integer[1:]}",
            lambda x, classes, format=format: classes >> _class_of(x, format) & 1,
        )
for name, compare in (FLOAT_COMPARES | {"f": lambda a, b: False, "t": lambda a, b: True}).items():
    for prefix in ("v_cmp", "v_cmpx"):
        define(f"{prefix}_{name}_{{t}}", "flag = {t} {t}", compare, FLOATS)

for name in ("id", "sc", "tc", "ma"):
    define(
        f"v_cube{name}_f32",
        "f32 = f32:number f32:number f32:number",
        lambda x, y, z, name=name: _cube(x, y, z)[name],
    )

# cases/division.py has the operands that need scaling.
define("v_div_fixup_{t}", "{t} = {t}:modest {t}:special {t}:special", _fix_quotient, FLOATS)
define("v_trig_preop_f64", "f64 = f64:number u32:segment", _segment_of_two_over_pi)

define("v_cvt_f32_{t}", "f32 = {t}", lambda x: x, "i32 u32 f16 f64")
define("v_cvt_f64_{t}", "f64 = {t}", lambda x: x, "i32 u32 f32")
define("v_cvt_f16_{t}", "f16 = {t}", lambda x: x, "i16 u16 f32")
define("v_cvt_off_f32_i4", "f32 = b32", lambda x: signed(x, 4) / 16)
define("v_cvt_pk_rtz_f16_f32", "2xf16.rtz = f32 f32", lambda a, b: [a, b], **NO_CLAMP)
define("v_pack_b32_f16", "2xf16 = f16:quiet f16:quiet", lambda a, b: [a, b], **NO_CLAMP)
for byte in range(4):
    define(f"v_cvt_f32_ubyte{byte}", "f32 = 4xu8", lambda x, byte=byte: x[byte])
for name, types in (("i32", "f32 f64"), ("u32", "f32 f64"), ("i16", "f16"), ("u16", "f16")):
    define(
        f"v_cvt_{name}_{{t}}",
        f"{name} = {{t}}",
        lambda x, name=name: to_integer(x, format_named(name)),
        types,
    )
for name, offset in (("floor", 0.0), ("nearest", 0.5)):
    define(f"v_cvt_{name}_i32_f32", "i32 = f32", lambda x, offset=offset: _floor(x, offset))
for name in ("i16", "u16"):
    define(f"v_cvt_norm_{name}_f16", f"{name} = f16", lambda x, name=name: _normalised(x, name))
    define(
        f"v_cvt_pk_norm_{name}_{{t}}",
        f"2x{name} = {{t}} {{t}}",
        lambda *pair, name=name: [_normalised(x, name) for x in pair],
        "f16 f32",
    )
    define(
        f"v_cvt_pk_{name}_f32",
        f"2x{name} = f32 f32",
        lambda *pair, name=name: [to_integer(x, format_named(name)) for x in pair],
    )
define("v_cvt_pk_u8_f32", "4xu8 = f32 u32 4xu8 + mode", _insert_byte)
define("v_cvt_pkaccum_u8_f32", "4xu8 = f32 u32 + dst mode", _insert_byte)

for name, signature in {
    "v_dot2_f32_{t}": "f32 = 2x{t}:modest 2x{t}:modest f32:modest",
    "v_dot2acc_f32_{t}": "f32 = 2x{t}:modest 2x{t}:modest + dst",
}.items():
    # `__ockl_fdot2` sets the clamp bit whatever its caller asks, and returns any value.
    define(name, signature, inner_product, "f16 bf16", ignores_clamp=True, **APPROXIMATE)
for t in ("f16", "bf16"):
    define(
        f"v_dot2_{t}_{t}",
        f"{t} = 2x{t}.keep 2x{t}.keep {t}.keep + rule mode",
        lambda a, b, c, rule, mode, t=t: narrow_sum(
            rule, format_named(t), a, b, c, mode.fp16_overflow
        ),
        ignores_clamp=True,
    )
for left in ("fp8", "bf8"):
    for right in ("fp8", "bf8"):
        define(
            f"v_dot4_f32_{left}_{right}",
            "f32 = 4xu8 4xu8 f32:modest + fp8",
            lambda a, b, c, family, left=left, right=right: inner_product(
                list(map(float8(left, family).decode, a)),
                list(map(float8(right, family).decode, b)),
                c,
            ),
            approximate=True,
        )
