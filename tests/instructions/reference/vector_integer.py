"""The vector ALU's integer and bit operations."""

import operator

from tests.instructions.reference import bits
from tests.instructions.reference.arithmetic import ORDERINGS
from tests.instructions.reference.bits import LOGIC, ones, with_carry
from tests.instructions.reference.expected import split
from tests.instructions.reference.formats import format_named, signed
from tests.instructions.reference.operations import define, reversed_operands

INTEGERS = "i16 u16 i32 u32"
UNARY, BINARY, TERNARY = "{t} = {t}", "{t} = {t} {t}", "{t} = {t} {t} {t}"
WORDS = "u32 = u32 u32 u32"
NO_CLAMP, CARRY, HALVES = {"clamps": False}, {"flag": "returned"}, {"in_halves": True}


def _mad(a: int, b: int, c: int) -> int:
    return a * b + c


def _permute_bytes(high: int, low: int, selectors: list[int]) -> list[int]:
    data = split(high << 32 | low, 8, 8)
    choices = [*data, *(255 * (byte >> 7) for byte in data[1::2]), 0]
    return [choices[selector] if selector < len(choices) else 255 for selector in selectors]


def _distance(left: list[int], right: list[int]) -> int:
    return sum(abs(a - b) for a, b in zip(left, right, strict=True))


def _masked_distance(left: list[int], reference: list[int]) -> int:
    return sum(abs(a - b) for a, b in zip(left, reference, strict=True) if b)


def _sliding(distance):
    def compute(window: int, reference: list[int], totals: list[int]) -> list[int]:
        return [distance(split(window >> 8 * i, 8, 4), reference) + totals[i] for i in range(4)]

    return compute


def _dot(left: list[int], right: list[int], start: int) -> int:
    return sum(map(operator.mul, left, right), start)


define("v_mov_{t}", UNARY, lambda x: x, "b16 b32 b64")
define("v_not_{t}", UNARY, operator.invert, "b16 b32")
define("v_cndmask_{t}", "{t} = {t} {t} u1", lambda a, b, mask: b if mask else a, "b16 b32")
for name in ("and", "or", "xor", "xnor"):
    define(f"v_{name}_{{t}}", BINARY, LOGIC[name], "b16 b32")
define("v_or3_b32", WORDS, lambda a, b, c: a | b | c)
define("v_xor3_b32", WORDS, lambda a, b, c: a ^ b ^ c)
define("v_and_or_b32", WORDS, lambda a, b, c: a & b | c)
define("v_bfi_b32", WORDS, lambda mask, a, b: mask & a | ~mask & b)
define("v_bfrev_b32", "b32 = b32", lambda x: bits.reverse(x, 32))
define("v_clz_i32_u32", "i32 = u32", lambda x: bits.leading_zeros(x, 32))
define("v_ctz_i32_b32", "i32 = b32", bits.trailing_zeros)
define("v_cls_i32", "i32 = i32", lambda x: bits.leading_signs(x, 32))
define("v_bcnt_u32_b32", "u32 = b32 u32", lambda x, start: x.bit_count() + start)
define("v_bfm_b32", "b32 = u32 u32", lambda width, at: ones(width % 32) << at % 32)
define("v_bfe_u32", WORDS, lambda x, at, width: bits.unsigned_field(x, at % 32, width % 32))
define("v_bfe_i32", "i32 = i32 u32 u32", lambda x, at, n: bits.signed_field(x, at % 32, n % 32))
define("v_perm_b32", "4xu8 = b32 b32 4xu8:selectors", _permute_bytes)
define("v_alignbit_b32", "b32 = b32 b32 u16", lambda a, b, by: (a << 32 | b) >> by % 32, **NO_CLAMP)
define(
    "v_alignbyte_b32", "b32 = b32 b32 u16", lambda a, b, n: (a << 32 | b) >> n % 4 * 8, **NO_CLAMP
)
for name, first in (("lo", 0), ("hi", 32)):
    define(
        f"v_mbcnt_{name}_u32_b32",
        "u32 = b32 u32 + lane",
        lambda x, start, lane, first=first: (x << first & ones(lane)).bit_count() + start,
    )

for n in (16, 32, 64):
    count = "u16" if n == 16 else "u32"
    for name, t, shift in (
        ("lshl", f"b{n}", operator.lshift),
        ("lshr", f"b{n}", operator.rshift),
        ("ashr", f"i{n}", operator.rshift),
    ):

        def compute(by: int, x: int, shift=shift, n=n) -> int:
            return shift(x, by % n)

        define(f"v_{name}rev_{t}", f"{t} = {count} {t}", compute)
        if n == 16:
            define(f"v_pk_{name}rev_{t}", f"{t} = u16 {t}", compute, **HALVES, **NO_CLAMP)
define("v_lshl_add_u32", WORDS, lambda x, by, c: (x << by % 32) + c)
define("v_lshl_add_u64", "u64 = u64 u32:segment u64", lambda x, by, c: (x << by) + c)
define("v_lshl_or_b32", WORDS, lambda x, by, c: x << by % 32 | c)
define("v_add_lshl_u32", WORDS, lambda a, b, by: a + b << by % 32)

define("v_add3_u32", WORDS, lambda a, b, c: a + b + c)
define("v_xad_u32", WORDS, lambda a, b, c: (a ^ b) + c)
for name, compute in {
    "add": lambda a, b, carry=0: a + b + carry,
    "sub": lambda a, b, borrow=0: a - b - borrow,
    "subrev": reversed_operands(lambda a, b, borrow=0: a - b - borrow),
}.items():

    def carrying(*operands: int, compute=compute) -> tuple[int, bool]:
        return with_carry(compute(*operands))

    define(f"v_{name}_nc_{{t}}", BINARY, compute, INTEGERS)
    define(f"v_pk_{name}_{{t}}", BINARY, compute, "i16 u16", **HALVES)
    define(f"v_{name}_co_u32", "u32 = u32 u32", carrying, **CARRY)
    define(f"v_{name}_co_ci_u32", "u32 = u32 u32 u1", carrying, **CARRY)

define("v_mul_lo_{t}", BINARY, operator.mul, "u16 u32", **NO_CLAMP)
define("v_pk_mul_lo_u16", "u16 = u16 u16", operator.mul, **HALVES, **NO_CLAMP)
define("v_mul_hi_{t}", BINARY, lambda a, b: a * b >> 32, "i32 u32")
define("v_mad_{t}", TERNARY, _mad, "i16 u16")
define("v_pk_mad_{t}", TERNARY, _mad, "i16 u16", **HALVES)
for s in "iu":
    define(f"v_mul_{s}32_{s}24", f"{s}32 = {s}24 {s}24", operator.mul)
    define(f"v_mul_hi_{s}32_{s}24", f"{s}32 = {s}24 {s}24", lambda a, b: a * b >> 32)
    define(f"v_mad_{s}32_{{t}}", f"{s}32 = {{t}} {{t}} {s}32", _mad, f"{s}16 {s}24")
    # The flag is bit 64 of the sum.
    define(
        f"v_mad_{s}64_{s}32",
        f"{s}64 = {s}32 {s}32 {s}64",
        lambda a, b, c: (a * b + c, a * b + c >> 64 & 1),
        **CARRY,
    )
    define(f"v_cvt_{s}32_{s}16", f"{s}32 = {s}16", lambda x: x)
    define(
        f"v_cvt_pk_{s}16_{s}32",
        f"2x{s}16 = {s}32 {s}32",
        lambda a, b, s=s: list(map(format_named(f"{s}16").saturate, (a, b))),
    )
define(
    "v_sat_pk_u8_i16",
    "2xu8 = 2xi16",
    lambda pair: list(map(format_named("u8").saturate, pair)),
)

for name, choose, other in (("min", min, "max"), ("max", max, "min")):
    define(f"v_{name}_{{t}}", BINARY, choose, INTEGERS)
    define(f"v_pk_{name}_{{t}}", BINARY, choose, "i16 u16", **HALVES)
    define(f"v_{name}3_{{t}}", TERNARY, choose, INTEGERS)
    define(
        f"v_{name}{other}_{{t}}",
        TERNARY,
        lambda a, b, c, first=choose: (max if first is min else min)(first(a, b), c),
        "i32 u32",
    )
define("v_med3_{t}", TERNARY, lambda *three: sorted(three)[1], INTEGERS)

define(
    "v_lerp_u8",
    "4xu8 = 4xu8 4xu8 4xu8",
    lambda *words: [a + b + (c & 1) >> 1 for a, b, c in zip(*words, strict=True)],
)
define("v_sad_u8", "u32 = 4xu8 4xu8 u32", lambda a, b, c: _distance(a, b) + c)
define("v_sad_hi_u8", "u32 = 4xu8 4xu8 u32", lambda a, b, c: (_distance(a, b) << 16) + c)
define("v_sad_u16", "u32 = 2xu16 2xu16 u32", lambda a, b, c: _distance(a, b) + c)
define("v_sad_u32", WORDS, lambda a, b, c: abs(a - b) + c)
define("v_msad_u8", "u32 = 4xu8 4xu8 u32", lambda a, b, c: _masked_distance(a, b) + c)
define("v_qsad_pk_u16_u8", "4xu16 = b64 4xu8 4xu16", _sliding(_distance))
define("v_mqsad_pk_u16_u8", "4xu16 = b64 4xu8 4xu16", _sliding(_masked_distance))
define("v_mqsad_u32_u8", "4xu32 = b64 4xu8 4xu32", _sliding(_masked_distance))

for count, t in ((2, "i16"), (2, "u16"), (4, "i8"), (8, "i4")):
    total, factors = f"{t[0]}32", f"{count}x{t} {count}x{t}"
    define(f"v_dot{count}_{total}_{t}", f"{total} = {factors} {total}", _dot)
    define(f"v_dot{count}c_{total}_{t}", f"{total} = {factors} + dst", _dot)
define("v_dot4_u32_u8", "u32 = 4xu8 4xu8 u32", _dot)
define("v_dot8_u32_u4", "u32 = 8xu4 8xu4 u32", _dot)
for count, width in ((4, 8), (8, 4)):
    # `signs` is neg_lo, which says for each factor whether it is signed.
    define(
        f"v_dot{count}_i32_iu{width}",
        f"i32 = {count}xu{width} {count}xu{width} i32 + signs",
        lambda a, b, c, signs, width=width: _dot(
            [signed(x, width) for x in a] if signs[0] else a,
            [signed(x, width) for x in b] if signs[1] else b,
            c,
        ),
    )

_CONSTANT = {"f": lambda a, b: False, "t": lambda a, b: True}
for name, compare in (ORDERINGS | _CONSTANT | {"ne": operator.ne}).items():
    for prefix in ("v_cmp", "v_cmpx"):
        define(f"{prefix}_{name}_{{t}}", "flag = {t} {t}", compare, f"{INTEGERS} i64 u64")
