"""The ALU instructions that RDNA 3 lacks."""

import math
import operator

from tests.instructions.reference import bits, transcendental, vector_float  # noqa: F401
from tests.instructions.reference.arithmetic import add, fma, inner_product, multiply, rounded
from tests.instructions.reference.formats import Mode, OneOf, format_named, is_negative
from tests.instructions.reference.fp8 import float8
from tests.instructions.reference.operations import OPERATIONS, define
from tests.instructions.reference.vector_integer import dot

HALVES = {"in_halves": True}


def _propagating(choose):
    """IEEE 754's minimum and maximum of 2019, in which a NaN wins."""

    def compute(a: float, b: float) -> float:
        return math.nan if a != a or b != b else choose(a, b, key=lambda x: (x, not is_negative(x)))

    return compute


def _unfused(t: str, product=multiply):
    """Rounds twice, and flushes denormals throughout."""
    format = format_named(f"{t}.ftz")

    def compute(a: float, b: float, c: float, mode: Mode):
        first = rounded(product(a, b), format, mode)
        if first and abs(first) == format.decode(format.normal):  # it may have been tiny
            return OneOf((add(first, c), add(math.copysign(0, first), c)))
        return add(first, c)

    return compute


define("s_ff0_i32_{t}", "i32 = i{n}", lambda x: bits.trailing_zeros(~x), "b32 b64")
define("s_add_nc_u64", "u64 = u64 u64", operator.add)
define("s_sub_nc_u64", "u64 = u64 u64", operator.sub)
define("s_mul_u64", "u64 = u64 u64", operator.mul)
define("v_mov_b64", "b64 = b64", lambda x: x)
define("v_lshl_add_u64", "u64 = u64 u32:segment u64", lambda x, by, c: (x << by) + c)

_EXTREMES = {"minimum": _propagating(min), "maximum": _propagating(max)}
for name, first in _EXTREMES.items():
    define(f"s_{name}_{{t}}", "{t} = {t} {t}", first, "f16 f32")
    define(f"v_{name}_{{t}}", "{t} = {t} {t}", first, "f16 f32 f64")
    define(f"v_pk_{name}_f16", "f16 = f16 f16", first, **HALVES)
    for other, second in _EXTREMES.items():
        define(
            f"v_{name}{'3' if other == name else other}_{{t}}",
            "{t} = {t} {t} {t}",
            lambda a, b, c, first=first, second=second: second(first(a, b), c),
            "f16 f32",
        )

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
    _unfused("f32", vector_float.zero_wins),
)
define("v_cvt_pkaccum_u8_f32", "4xu8 = f32 u32 + dst", OPERATIONS["v_cvt_pk_u8_f32"].compute)

for count, t in ((2, "i16"), (2, "u16"), (4, "i8"), (8, "i4")):
    total, factors = f"{t[0]}32", f"{count}x{t} {count}x{t}"
    define(f"v_dot{count}_{total}_{t}", f"{total} = {factors} {total}", dot)
    define(f"v_dot{count}c_{total}_{t}", f"{total} = {factors} + dst", dot)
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

for name in ("exp", "log"):
    legacy = f"v_{name}_legacy_f32"
    OPERATIONS[legacy] = OPERATIONS[f"v_{name}_f32"]._replace(name=legacy)
for name in ("exp", "log", "rcp", "rsq", "sqrt"):
    for t in ("f16", "f32"):
        OPERATIONS[f"v_s_{name}_{t}"] = OPERATIONS[f"v_{name}_{t}"]._replace(name=f"v_s_{name}_{t}")
