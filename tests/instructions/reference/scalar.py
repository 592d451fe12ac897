"""The scalar ALU."""

import operator

from tests.instructions.reference import arithmetic, bits
from tests.instructions.reference.arithmetic import FLOAT_COMPARES, ORDERINGS, TO_WHOLE, fma
from tests.instructions.reference.bits import LOGIC, ones, with_carry
from tests.instructions.reference.expected import join, split
from tests.instructions.reference.formats import format_named, signed
from tests.instructions.reference.operations import define

WORDS, FLOATS = "b32 b64", "f16 f32"
NONZERO, RETURNED = {"flag": "nonzero"}, {"flag": "returned"}


def _with_overflow(total: int) -> tuple[int, bool]:
    return total, total != signed(total, 32)


def _any_in_quads(x: int, filled: int, width: int) -> int:
    return join([filled * bool(quad) for quad in split(x, 4, 16)], width)


def _define_by_width(n: int) -> None:
    b, i, u = f"b{n}", f"i{n}", f"u{n}"
    leading_signs = "s_cls_i32_i64" if n == 64 else "s_cls_i32"
    define(f"s_brev_{b}", f"{b} = {b}", lambda x: bits.reverse(x, n))
    define(f"s_clz_i32_{u}", f"i32 = {u}", lambda x: bits.leading_zeros(x, n))
    define(leading_signs, f"i32 = {i}", lambda x: bits.leading_signs(x, n))
    define(f"s_bcnt0_i32_{b}", f"i32 = {b}", lambda x: n - x.bit_count(), **NONZERO)
    define(f"s_bitset0_{b}", f"{b} = u32 + dst", lambda at, x: x & ~(1 << at % n))
    define(f"s_bitset1_{b}", f"{b} = u32 + dst", lambda at, x: x | 1 << at % n)
    define(f"s_bitcmp0_{b}", f"flag = {b} u32", lambda x, at: not x >> at % n & 1)
    define(f"s_bitcmp1_{b}", f"flag = {b} u32", lambda x, at: x >> at % n & 1)
    define(f"s_lshl_{b}", f"{b} = {b} u32", lambda x, by: x << by % n, **NONZERO)
    define(f"s_lshr_{b}", f"{b} = {b} u32", lambda x, by: x >> by % n, **NONZERO)
    define(f"s_ashr_{i}", f"{i} = {i} u32", lambda x, by: x >> by % n, **NONZERO)
    define(f"s_bfm_{b}", f"{b} = u32 u32", lambda width, at: ones(width % n) << at % n)
    for t, field in ((u, bits.unsigned_field), (i, bits.signed_field)):
        define(
            f"s_bfe_{t}",
            f"{t} = {t} u32:field",
            lambda x, where, field=field: field(x, where % n, where >> 16 & 127),
            **NONZERO,
        )


_define_by_width(32)
_define_by_width(64)

define("s_mov_{t}", "{t} = {t}", lambda x: x, WORDS)
define("s_cmov_{t}", "{t} = {t} + dst scc", lambda x, old, scc: x if scc else old, WORDS)
define("s_cselect_{t}", "{t} = {t} {t} + scc", lambda a, b, scc: a if scc else b, WORDS)
define("s_ctz_i32_{t}", "i32 = {t}", bits.trailing_zeros, WORDS)
define("s_ff0_i32_{t}", "i32 = i{n}", lambda x: bits.trailing_zeros(~x), "b32 b64")
define("s_bcnt1_i32_{t}", "i32 = {t}", int.bit_count, WORDS, **NONZERO)
define("s_not_{t}", "{t} = {t}", operator.invert, WORDS, **NONZERO)
define("s_quadmask_{t}", "{t} = {t}", lambda x: _any_in_quads(x, 1, 1), WORDS, **NONZERO)
define("s_wqm_{t}", "{t} = {t}", lambda x: _any_in_quads(x, 15, 4), WORDS, **NONZERO)
define("s_sext_i32_i8", "i32 = b32", lambda x: signed(x, 8))
define("s_sext_i32_i16", "i32 = b32", lambda x: signed(x, 16))
define("s_bitreplicate_b64_b32", "b64 = b32", lambda x: 3 * join(split(x, 1, 32), 2))
for name, compute in LOGIC.items():
    define(f"s_{name}_{{t}}", "{t} = {t} {t}", compute, WORDS, **NONZERO)
for low in "lh":
    for high in "lh":
        define(
            f"s_pack_{low}{high}_b32_b16",
            "2xb16 = 2xb16 2xb16",
            lambda a, b, low=low, high=high: [a[low == "h"], b[high == "h"]],
        )

define("s_add_u32", "u32 = u32 u32", lambda a, b: with_carry(a + b), **RETURNED)
define("s_sub_u32", "u32 = u32 u32", lambda a, b: with_carry(a - b), **RETURNED)
define("s_addc_u32", "u32 = u32 u32 + scc", lambda a, b, c: with_carry(a + b + c), **RETURNED)
define("s_subb_u32", "u32 = u32 u32 + scc", lambda a, b, c: with_carry(a - b - c), **RETURNED)
define("s_add_i32", "i32 = i32 i32", lambda a, b: _with_overflow(a + b), **RETURNED)
define("s_sub_i32", "i32 = i32 i32", lambda a, b: _with_overflow(a - b), **RETURNED)
define("s_abs_i32", "i32 = i32", abs, **NONZERO)
define("s_absdiff_i32", "i32 = i32 i32", lambda a, b: abs(signed(a - b, 32)), **NONZERO)
define("s_mul_i32", "i32 = i32 i32", operator.mul)
define("s_add_nc_u64", "u64 = u64 u64", operator.add)
define("s_sub_nc_u64", "u64 = u64 u64", operator.sub)
define("s_mul_u64", "u64 = u64 u64", operator.mul)
define("s_mul_hi_{t}", "{t} = {t} {t}", lambda a, b: a * b >> 32, "i32 u32")
define("s_min_{t}", "{t} = {t} {t}", lambda a, b: (min(a, b), a < b), "i32 u32", **RETURNED)
# On a tie, SCC of a maximum differs between generations; no compiler reads it.
define(
    "s_max_{t}",
    "{t} = {t} {t}",
    lambda a, b: (max(a, b), None if a == b else a > b),
    "i32 u32",
    **RETURNED,
)
for shift in range(1, 5):
    define(
        f"s_lshl{shift}_add_u32",
        "u32 = u32 u32",
        lambda a, b, shift=shift: with_carry((a << shift) + b),
        **RETURNED,
    )

# The last source of each of these is the 16-bit immediate.
define("s_movk_i32", "i32 = i16", lambda k: k)
define("s_cmovk_i32", "i32 = i16 + dst scc", lambda k, old, scc: k if scc else old)
define("s_addk_i32", "i32 = i16 + dst", lambda k, x: _with_overflow(x + k), **RETURNED)
define("s_mulk_i32", "i32 = i16 + dst", operator.mul)
for name, compare in (ORDERINGS | {"lg": operator.ne}).items():
    define(f"s_cmp_{name}_{{t}}", "flag = {t} {t}", compare, "i32 u32 u64")
    define(f"s_cmpk_{name}_i32", "flag = i32 i16", compare)
    define(f"s_cmpk_{name}_u32", "flag = u32 u16", compare)

for name, compare in FLOAT_COMPARES.items():
    define(f"s_cmp_{name}_{{t}}", "flag = {t} {t}", compare, FLOATS)
for name, compute in TO_WHOLE.items():
    define(f"s_{name}_{{t}}", "{t} = {t}", compute, FLOATS)
define("s_add_{t}", "{t} = {t} {t}", arithmetic.add, FLOATS)
define("s_sub_{t}", "{t} = {t} {t}", arithmetic.subtract, FLOATS)
define("s_mul_{t}", "{t} = {t} {t}", arithmetic.multiply, FLOATS)
define("s_min_{t}", "{t} = {t} {t} + mode", arithmetic.minimum, FLOATS)
define("s_max_{t}", "{t} = {t} {t} + mode", arithmetic.maximum, FLOATS)
for name, compute in arithmetic.NAN_WINS.items():
    define(f"s_{name}_{{t}}", "{t} = {t} {t}", compute, FLOATS)
define("s_fmac_{t}", "{t} = {t} {t} + dst", fma, FLOATS)
define("s_fmaak_f32", "f32 = f32 f32 f32", fma)
define("s_fmamk_f32", "f32 = f32 f32 f32", fma)
define("s_cvt_f32_{t}", "f32 = {t}", lambda x: x, "i32 u32 f16")
define("s_cvt_f16_f32", "f16 = f32", lambda x: x)
define("s_cvt_hi_f32_f16", "f32 = 2xf16", lambda x: x[1])
define("s_cvt_pk_rtz_f16_f32", "2xf16.rtz = f32 f32", lambda a, b: [a, b])
for name in ("i32", "u32"):
    define(
        f"s_cvt_{name}_f32",
        f"{name} = f32",
        lambda x, name=name: arithmetic.to_integer(x, format_named(name)),
    )
