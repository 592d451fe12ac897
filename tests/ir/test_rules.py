"""Peephole rules and constant folding: expressions, and what the builder makes of them.

In each table, a line `before -> after` must be rewritten, and a line without an arrow must not.
"""

from unittest import mock

import pytest

from softwave.ir.launch import LaunchFacts
from softwave.ir.ops import Op
from softwave.ir.routine import define_routine
from softwave.ir.rules import RULES
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.ir.types import INT32
from tests.ir.text import canonical, parse

ARITHMETIC = """
    x + 0                                   -> x
    (x + 3) + 4                             -> x + 7
    (x + 3) + y                             -> (x + y) + 3
    (x + n) + m                             -> x + (n + m)
    (x + n) + y
    x - x                                   -> i32(0)
    x - 3                                   -> x + -3
    x - n                                   -> x + (0 - n)
    (x + 3) - x                             -> i32(3)
    x - y
    x * 8                                   -> x << 3
    x * 6
    x // 16                                 -> x >> 4
    x // 3
    x & x                                   -> x
    (x >> 24) & 0xFF                        -> x >> 24
    (x & 0xFF0) & 0xFF                      -> x & 0xF0
    ((x << 8) | (y >> 24)) & 0xF            -> (y >> 24) & 0xF
    (x >> 23) & 0xFF
    x | 0                                   -> x
    (x & 3) | 7                             -> i32(7)
    (x & 9) | 7
    x ^ x                                   -> i32(0)
    (x ^ 5) ^ 5                             -> x
    (x ^ y) ^ 5
    x << 0                                  -> x
    x >> 0                                  -> x
    ((x << 8) | (y >> 24)) >> 9             -> (x << 8) >> 9
    ((x >> 16) << 8) >> 3                   -> (x >> 16) << 5
    (x >> 3) >> 4                           -> x >> 7
    (x << 8) >> 3
    ashr(x & 0xFFF, y)                      -> (x & 0xFFF) >> y
    ashr(pack(0, x), 30)                    -> sext.i64(x) << 2
    ashr(x, 1)
    eq(x, x)                                -> true
    eq(x << 1, 3)                           -> false
    eq(p, false)                            -> ~p
    eq(zext.i64(x), 3)                      -> eq(x, 3)
    eq(ballot(p), 0)                        -> ~any(p)
    eq(select(p, 1, 2), 1)                  -> p
    eq(ballot(p), 1)
    ult(x & 7, 8)                           -> true
    ult(x, 0)                               -> false
    ult(7, x & 7)                           -> false
    ult(select(p, x, -1), n)                -> p & ult(x, n)
    ult(zext.i64(x), sext.i64(n))           -> ult(umin(x, 0x7FFF_FFFF), n)
    ult(x & 7, 7)
    slt(x >> 1, y >> 1)                     -> ult(x >> 1, y >> 1)
    slt(x, y >> 1)
    select(true, x, y)                      -> x
    select(p, x, x)                         -> x
    select(p, undef.i32(), y)               -> y
    select(p, select(p, x, y), z)           -> select(p, x, z)
    select(p, x, select(p, y, z))           -> select(p, x, z)
    select(p, false, true)                  -> ~p
    select(p, select(q, x, y), z)
    bitcast.i32(bitcast.f32(x))             -> x
    bitcast.f32(undef.i32())                -> undef.f32()
    bitcast.i32(fneg(f))                    -> bitcast.i32(f) ^ 0x8000_0000
    bitcast.i32(fabs(f))                    -> bitcast.i32(f) & 0x7FFF_FFFF
    zext.i64(zext.i32(p))                   -> zext.i64(p)
    zext.i32(trunc.i8(x))                   -> x & 0xFF
    sext.i64(sext.i32(p))                   -> sext.i64(p)
    sext.i64(x >> 1)                        -> zext.i64(x >> 1)
    sext.i64(x)
    trunc.i32(zext.i64(x))                  -> x
    trunc.i32(undef.i64())                  -> undef.i32()
    trunc.i32(sext.i64(p))                  -> sext.i32(p)
    trunc.i8((x << 8) | y)                  -> trunc.i8(y)
    trunc.i8(x & 0xFFF)                     -> trunc.i8(x)
    trunc.i32(X * Y)                        -> trunc.i32(X) * trunc.i32(Y)
    trunc.i32(launch_word.i64(attr=8))      -> launch_word.i32(attr=8)
    trunc.i32(X >> 1)
    copy(x)                                 -> x
"""

FLOATS = """
    quiet(fmul(f, g))                       -> fmul(f, g)
    quiet(select(p, fneg(sqrt(f)), 1.0))    -> select(p, fneg(sqrt(f)), 1.0)
    quiet(fneg(f))
    quiet(f32(0x7F80_0001))
    signalling(fadd(f, g))                  -> false
    signalling(f)
    fadd(f, -0.0)                           -> quiet(f)
    fadd(f, 0.0)
    fsub(f, 0.0)                            -> quiet(f)
    fsub(-0.0, f)                           -> quiet(fneg(f))
    fsub(0.0, f)
    fmul(f, 1.0)                            -> quiet(f)
    fmul(f, -1.0)                           -> quiet(fneg(f))
    fmul(f, 2.0)
    fma(f, g, -0.0)                         -> fmul(f, g)
    fma(bitcast.f32(x ^ 0x8000_0000), g, h) -> fma(fneg(bitcast.f32(x)), g, h)
    fma(f, g, 0.0)
    fneg(fneg(f))                           -> f
    fneg(f32(2.0))                          -> f32(-2.0)
    fabs(fneg(f))                           -> fabs(f)
    fabs(f32(-2.0))                         -> f32(2.0)
    fneg(fabs(f))
    flush(fneg(flush(f)))                   -> fneg(flush(f))
    flush(select(p, approx_rcp(f), 1.0))    -> select(p, approx_rcp(f), 1.0)
    flush(select(p, flush(f), f32(1)))
    flush(approx_rcp(fpext.f64(f)))
    fcmp(f, g, attr=FloatTest.UGE)          -> fcmp(g, f, attr=FloatTest.ULE)
    fcmp(f, g, attr=FloatTest.OLT)
"""

HALVES = """
    pack(trunc.i32(X), high(X))                                 -> X
    pack(undef.i32(), undef.i32())                              -> undef.i64()
    pack(x, 0)                                                  -> zext.i64(x)
    pack(x, ashr(x, 31))                                        -> sext.i64(x)
    pack(launch_word.i32(attr=8), launch_word.i32(attr=12))     -> launch_word.i64(attr=8)
    pack(select(p, x, y), select(p, z, 0))                    -> select(p, pack(x, z), zext.i64(y))
    pack(trunc.i32(X), high(X) + y)                             -> X + pack(0, y)
    pack(trunc.i32(X), high(X) & 1)                             -> X & 0x1_FFFF_FFFF
    pack(trunc.i32(X) ^ x, high(X) ^ ashr(x, 31))               -> X ^ sext.i64(x)
    pack(trunc.i32(X) ^ x, high(X) ^ y)
    high(X * zext.i64(x)) + trunc.i32(X) * y                    -> high(X * pack(x, y))
    high(X * zext.i64(x) + Y) + trunc.i32(X) * y                -> high(X * pack(x, y) + Y)
    high(X * Y) + trunc.i32(X) * y
    pack(trunc.i32(X), high(Y))
    pack(launch_word.i32(attr=12), launch_word.i32(attr=16))
    high(pack(x, y))                                            -> y
    high(undef.i64())                                           -> undef.i32()
    high(launch_word.i64(attr=8))                               -> launch_word.i32(attr=12)
    high(sext.i64(x))                                           -> ashr(x, 31)
    add_high(high(X), high(Y), carry(trunc.i32(X), trunc.i32(Y)))   -> high(X + Y)
    add_high(high(Y), high(X), carry(trunc.i32(X), trunc.i32(Y)))   -> high(X + Y)
    add_high(x, y, true)                                        -> (x + y) + 1
    add_high(x, y, p)
    sub_high(high(X), high(Y), borrow(trunc.i32(X), trunc.i32(Y)))  -> high(X - Y)
    sub_high(x, y, false)                                       -> x - y
    sub_high(x, y, carry(x, y))
"""

LANES = """
    ballot(p) & ballot(q)                       -> ballot(p & q)
    ballot(p) | n                               -> ballot(p | lanebit(n))
    ballot(p) & x
    lanebit(ballot(p))                          -> p
    lanebit(-1)                                 -> true
    lanebit(n ^ m)                              -> lanebit(n) ^ lanebit(m)
    lanebit(select(c, n, 0))                    -> select(c, lanebit(n), false)
    lanebit(n + m)
    ballot(true)                                -> i32(-1)
    ballot(lanes.i1(attr=[0, 1] * 16))          -> i32(0xAAAA_AAAA)
    ballot(lanebit(n))                          -> n
    any(c)                                      -> c
    any(lanes.i1(attr=[0, 1] * 16))             -> true
    any(lanebit(n))                             -> ~eq(n, 0)
    any(p & c)                                  -> any(p) & c
    any(select(p, c, false))                    -> any(p) & c
    any(p & q)
    permute(n, x)                               -> n
    permute(x, lane())                          -> x
    permute(x, n)                               -> read_lane(x, n)
    permute(lanes(attr=range(0, 64, 2)), lanes(attr=[3, 5] * 16))   -> lanes(attr=[6, 10] * 16)
    permute(x, y)
    read_lane(n, m)                             -> n
    read_lane(write_lane(write_lane(x, n, 3), m, 4), 3)             -> n
    read_lane(write_lane(x, n, 3), 4)           -> read_lane(x, 4)
    read_lane(lanes(attr=range(0, 64, 2)), 3)   -> i32(6)
    read_lane(write_lane(x, n, m), 4)
"""

# The launch block has 16 bytes, and its dword at 4 is known to be 64.
RESULTS = """
    launch_word.i32(attr=4)                         -> i32(64)
    launch_word.i32(attr=8)
    load.i32(input.i64(attr=LAUNCH) + 8, true)      -> launch_word.i32(attr=8)
    load.i64(input.i64(attr=LAUNCH) + 8, true)      -> launch_word.i64(attr=8)
    load.i8(input.i64(attr=LAUNCH) + 9, true)       -> trunc.i8(launch_word.i32(attr=8) >> 8)
    load.i32(input.i64(attr=LAUNCH) + 16, true)
    load.i32(N + 8, true)
    part.i32(call(x, x, attr=MAXIMUM), attr=0)      -> x
    part.i32(call(x, y, attr=MAXIMUM), attr=0)
"""

FOLDING = """
    i32(0xFFFF_FFFF) + 2                        -> i32(1)
    smin(i32(-2), 1)                            -> i32(-2)
    umin(i32(-2), 1)                            -> i32(1)
    ashr(i8(0x80), 3)                           -> i8(0xF0)
    sext.i32(i8(0x80))                          -> i32(-128)
    bitreverse(i32(6))                          -> i32(0x6000_0000)
    carry(0xFFFF_FFFF, 1)                       -> true
    lanes(attr=range(32)) * 3                   -> lanes(attr=range(0, 96, 3))
    lanes(attr=range(32)) >> 5                  -> i32(0)
    (x << 4) & (y >> 28)                        -> i32(0)
    fadd(f32(1.0), 2.0)
"""

TABLES = (ARITHMETIC, FLOATS, HALVES, LANES, RESULTS, FOLDING)
LINES = [" ".join(line.split()) for table in TABLES for line in table.strip().splitlines()]
REWRITES = [tuple(line.split(" -> ")) for line in LINES if "->" in line]
MAXIMUM = define_routine(
    "maximum",
    (INT32, INT32),
    lambda b, args: [b.binary(Op.UMAX, *args)],
    shortcut=lambda b, first, second: first if first is second else None,
)


def value_of(expression: str, **options) -> str:
    facts = LaunchFacts(16, ((4, 64),))
    function = parse(f"use({expression})", facts=facts, MAXIMUM=MAXIMUM, **options)
    return canonical(function)[-2].partition(" = ")[2]


def simplified(expression: str) -> str:
    return value_of(expression, builder=SimplifyingBuilder)


@pytest.mark.parametrize(("before", "after"), REWRITES)
def test_rewritten(before, after):
    assert simplified(before) == value_of(after)


@pytest.mark.parametrize("expression", [line for line in LINES if "->" not in line])
def test_left_alone(expression):
    assert simplified(expression) == value_of(expression)


@pytest.mark.parametrize("op", [op for op in RULES if op is not Op.COPY], ids=lambda op: op.value)
def test_some_rewrite_depends_on_each_rule(op):
    with mock.patch.dict(RULES):
        del RULES[op]
        assert any(simplified(before) != value_of(after) for before, after in REWRITES)
