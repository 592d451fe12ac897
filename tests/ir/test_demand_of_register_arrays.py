"""Liveness by lanes stays within its budget where lanes index an array of registers."""

from softwave.ir.analyses.thread_branches import branch_votes, find_thread_branches
from tests.ir.text import parse


def test_a_vote_stays_independent_before_varying_register_indices():
    places = range(40)
    lines = [
        "entry:\nbranch(any(p), then, join)\nthen:\njoin:",
        "v = phi.i32.varying(entry=x, then=select(p, y, x)); got = x",
        *(f"use(zext.i32(eq(z, {at})))" for at in places),
        *(f"new{at} = select(eq(y, {at}), x, v + {at})" for at in places),
        *(f"got = select(eq(z, {at}), new{at}, got)" for at in places),
        "use(got)",
    ]
    function = parse("\n".join(lines))
    votes = branch_votes(function)
    placed = {block: [x for x in block.nodes if x not in votes] for block in function.blocks}
    assert find_thread_branches(function, placed, lambda blocks: True).regions
