"""If-converts the branches by which a loop skips code that no lane needs, where they save nothing.

In `while (a && b)`, or after a `break` or an `assert`, the rest of the body lies behind a vote that
fails only once, as the loop then ends. But the join after it takes the old value of each counter,
which hides the induction variables, and with them every regular address. A few operations behind a
vote also cost less than the branch's mispredictions.

Such a vote is made to succeed always. That is a surplus trip for all lanes, which changes nothing
if the vote is independent (ir/analyses/thread_branches.py). That proof counts on one lane having
voted, in three ways, and so the vote must have no uniform factor, and its region neither a loop
nor a uniform load outside the voters.
"""

from __future__ import annotations

from contextlib import suppress

from softwave.backends.cpu.regions import FREE, placed_without_votes
from softwave.ir.analyses.lane_sets import ALL, NONE, TooComplex
from softwave.ir.analyses.polling import polling_loops
from softwave.ir.analyses.predicates import Predicates
from softwave.ir.analyses.thread_branches import find_thread_branches
from softwave.ir.analyses.thread_facts import vote_of
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import EFFECTS, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT1

_MOST_SPECULATED_NODES = 4


def _is_cheap(vote: Block, placed: dict[Block, list[Node]]) -> bool:
    body, join = vote.successors
    work = sum(x.varying and x.type is not INT1 and x.op not in FREE for x in placed[body])
    is_pure = all(node.op not in EFFECTS for node in placed[body])
    return body.successors == [join] and is_pure and work <= _MOST_SPECULATED_NODES


def _ends_its_loop(predicates: Predicates, vote: Block) -> bool:
    """Returns whether no lane starts another iteration after the skip."""
    path = [vote, vote.successors[1]]
    while path[-1].exit is Exit.JUMP and path[-1].successors[0].index > path[-1].index:
        path.append(path[-1].successors[0])
    staying = vote_of(latch := path[-1])
    if not staying or latch.successors[0].index > vote.index:
        return False
    lanes = predicates.lanes[staying]
    for source, target in zip(path[-2::-1], path[::-1], strict=False):
        lanes = predicates.before_edge(target, target.predecessors.index(source))(lanes)
    return lanes == NONE


def _needs_no_voter(predicates: Predicates, vote: Block, region: set[Block]) -> bool:
    sets, lanes = predicates.sets, vote_of(vote)
    assert lanes
    voting = predicates.lanes[lanes]
    loads = (x for block in region for x in block.nodes if x.op is Op.LOAD and not x.varying)
    return (
        predicates.uniform_part(voting) == ALL
        and all(each.index > block.index for block in region for each in block.successors)
        and all(sets.without(predicates.lanes[x.active], voting) == NONE for x in loads)
    )


@ir_pass("if-convert-skips")
def if_convert_skips(function: Function) -> bool:
    """Votes must be isolated. Returns whether it has changed any, after which they are not."""
    looping = set().union(*loops(function.blocks).values())
    votes = [
        block
        for block in function.blocks
        if vote_of(block)
        and not block.is_cold
        and all(x in looping and x.index > block.index for x in block.successors)
    ]
    if not votes:
        return False
    polling = set().union(*polling_loops(function).values())  # their branches are how one knows
    placed = placed_without_votes(function)
    with suppress(TooComplex):
        predicates = Predicates(function)
        votes = [x for x in votes if _is_cheap(x, placed) or _ends_its_loop(predicates, x)]
        regions = (
            find_thread_branches(function, placed, polling.isdisjoint).regions if votes else {}
        )
        votes = [
            vote
            for vote in votes
            if vote in regions
            and regions[vote].join is vote.successors[1]
            and _needs_no_voter(predicates, vote, regions[vote].blocks)
        ]
        for vote in votes:
            vote.condition = function.draft(Op.CONST, INT1, attr=1)
            vote.nodes.append(vote.condition)
        return bool(votes)
    return False
