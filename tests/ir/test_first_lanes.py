"""What `v_readfirstlane_b32` needs of its operand, as in the loop around an indirect call."""

import pytest

from softwave.ir.analyses.schedule import schedule
from softwave.ir.graph import Exit
from softwave.ir.ops import Op
from softwave.ir.passes.demanded_lanes import simplify_demanded_lanes
from tests.ir.text import assert_becomes, assert_unchanged, parse

GUARDED = """
    branch({guard}, some, done)
    some:
      use(read_lane({value}, cttz(ballot(p)) & 31))
    done:
"""


@pytest.mark.parametrize("guard", ["any(p)", "any(p & q)"])
def test_the_first_of_some_lanes_is_one_of_them(guard):
    before, after = (GUARDED.format(guard=guard, value=each) for each in ("select(p, x, y)", "x"))
    assert_becomes(simplify_demanded_lanes, before, after)


@pytest.mark.parametrize("guard", ["c", "any(p | q)", "~any(p)"])
def test_the_first_of_no_lanes_is_lane_0(guard):
    assert_unchanged(simplify_demanded_lanes, GUARDED.format(guard=guard, value="select(p, x, y)"))


def test_a_waterfall_loop_stays_within_the_lanes_of_the_loop_around_it():
    text = """
        entry:
        outer:
          live = phi.i1.varying(entry=true, latch=still)
        inner:
          left = phi.i1.varying(outer=live, inner=left & ~eq(y, first))
          first = read_lane({}, cttz(ballot(left)) & 31)
          branch(any(left & ~eq(y, first)), inner, latch)
        latch:
          still = live & q
          branch(any(still), outer, done)
        done:
    """
    assert_becomes(simplify_demanded_lanes, text.format("select(live, y, z)"), text.format("y"))


@pytest.mark.parametrize("is_cold", [False, True])
def test_nothing_is_hoisted_out_of_a_case_or_of_cold_code(is_cold):
    function = parse("""
        entry:
        loop:
          branch(c, arm, latch)
        arm:
          use(x * y)
        latch:
          branch(eq(n, m), loop, done)
        done:
    """)
    _, loop, arm, *_ = function.blocks
    if is_cold:
        arm.is_cold = True
    else:
        loop.exit, loop.cases = Exit.SWITCH, [1]
    assert any(node.op is Op.MUL for node in schedule(function)[arm])


def test_a_condition_is_needed_only_where_its_select_is():
    text = "store(X, p, select(ult({}, n), z, 7))"
    assert_becomes(simplify_demanded_lanes, text.format("select(p, x, y)"), text.format("x"))


def test_a_loop_keeps_nothing_of_what_was_first_thought_of_the_loop_before_it():
    text = """
        entry:
        first:
          live = phi.i1.varying(entry=p, first=live & q)
          branch(any(live & q), first, second)
        second:
          found = phi.i1.varying(first=false, second=found | live & r)
          branch(c, second, done)
        done:
          store(X, found, {})
    """
    assert_becomes(simplify_demanded_lanes, text.format("select(live, x, y)"), text.format("x"))
