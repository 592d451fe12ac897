"""The passes that reason about sets of lanes, each on IR written out before and after."""

import pytest

from softwave.ir.analyses import lane_sets
from softwave.ir.passes.demanded_lanes import simplify_demanded_lanes
from softwave.ir.passes.predicate_cse import merge_equal_predicates
from tests.ir.marks import fires, spares
from tests.ir.text import assert_becomes, assert_unchanged


@fires(merge_equal_predicates)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(p & q) | (p ^ (p & q))", "p"),  # EXEC after an if and its else
        ("(p & q) | ~p | ~q", "true"),
        ("(p & q) & (p & ~q)", "false"),
    ],
)
def test_equal_predicates_become_one(before, after):
    assert_becomes(merge_equal_predicates, f"use({before})", f"use({after})")


@fires(merge_equal_predicates)
def test_exec_after_a_divergent_loop_is_what_it_was_before():
    text = """
        entry:
        loop:
          active = phi.i1.varying(entry=p, loop=staying)
          left = phi.i1.varying(entry=false, loop=gone)
          gone = left | (active & eq(load.i32(X, active), 0))
          staying = active & ~gone
          branch(any(staying), loop, done)
        done:
          use({})
    """
    assert_becomes(merge_equal_predicates, text.format("staying | gone"), text.format("p"))


@spares(merge_equal_predicates)
def test_different_predicates_stay():
    assert_unchanged(merge_equal_predicates, "use(p & q); use(p | q); use(p ^ q)")


@spares(merge_equal_predicates)
def test_a_uniform_predicate_is_not_replaced_by_a_varying_one():
    assert_unchanged(merge_equal_predicates, "use((p & c & d) | (~p & c & d)); use(c & d)")


@fires(simplify_demanded_lanes)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("store(X, p, select(p, x, y))", "store(X, p, x)"),
        ("store(X, p & q, select(p, x, y) * z)", "store(X, p & q, x * z)"),
        ("store(X, ~p, select(p, x, y))", "store(X, ~p, y)"),
        (
            "use(select(q, select(q & p, x, y) ^ select(q, z, n), m))",
            "use(select(q, select(q & p, x, y) ^ z, m))",
        ),
        ("use(load.i32(select(p, X, Y), p))", "use(load.i32(X, p))"),
    ],
)
def test_a_select_that_the_needed_lanes_decide_alike_is_bypassed(before, after):
    assert_becomes(simplify_demanded_lanes, before, after)


@spares(simplify_demanded_lanes)
@pytest.mark.parametrize(
    "text",
    [
        "store(X, q, select(p, x, y))",
        "store(X, p, select(p & q, x, y))",
        "store(X, p, permute(select(p, x, y), z))",
        "store(X, p, read_lane(select(p, x, y), n))",
    ],
)
def test_a_select_whose_other_lanes_matter_stays(text):
    assert_unchanged(simplify_demanded_lanes, text)


@spares(simplify_demanded_lanes)
def test_a_lane_that_has_left_a_loop_keeps_its_value():
    text = """
        entry:
        loop:
          active = phi.i1.varying(entry=true, loop=staying)
          sum = phi.i32.varying(entry=x, loop=next)
          next = select(active, sum * y, sum)
          staying = active & ult(next, z)
          branch(any(staying), loop, done)
        done:
          use(next)
    """
    assert_unchanged(simplify_demanded_lanes, text)


@pytest.mark.parametrize("tested", [merge_equal_predicates, simplify_demanded_lanes])
def test_a_pass_that_runs_out_of_budget_changes_nothing(tested, monkeypatch):
    monkeypatch.setattr(lane_sets, "_MOST_OPERATIONS", 0)
    assert_unchanged(tested, "store(X, (p & q) | (p & ~q), select(p, x, y))")
