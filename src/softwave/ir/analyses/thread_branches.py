"""Finds the votes that each lane may decide alone, which turns EXEC masking back into branches.

A wave follows `branch any(p)` to its first successor if `p` holds in any lane, and drags the other
lanes along. A thread would follow its own `p`. The two differ only for a lane in which `p` is
false: call its trip to the first successor surplus. That is a skipped `if`, or one more iteration
of a loop.

The vote's region is the blocks between it and its join, the immediate post-dominator. The vote is
independent if:

1. Nothing in the region involves other lanes: no cross-lane operation, barrier, fence, clock or
   trap, no vote that is not independent itself, and nothing that the caller objects to.
2. A lane without `p` that decides all later votes alone has no effect before the join, whichever
   successor it starts from (thread_walks.py).
3. It arrives with the same values both ways, as far as it still needs them (thread_demand.py).
   That covers uniform values too, such as a counter that is read after its loop.

Take the last surplus trip of a lane's real execution. By 2 and 3, leaving it out changes nothing
that the lane does afterwards, nor what it hands to other lanes. By induction all can be left out,
and any can be put back. So in a region, any subset of the lanes may vote among themselves, and all
lanes still meet each operation outside the regions, in the wave's order. No pattern of a compiler
is assumed. What is not covered is the order of different lanes' accesses within a region, and that
is for the caller to object to.

Only isolated votes are seen (passes/thread_votes.py).
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from softwave.ir.analyses.lane_sets import NONE, TooComplex
from softwave.ir.analyses.predicates import Predicates
from softwave.ir.analyses.slices import forward_slice
from softwave.ir.analyses.thread_demand import Demand, demanded_lanes, reads_other_lanes
from softwave.ir.analyses.thread_facts import lanes_reaching, vote_of
from softwave.ir.analyses.thread_walks import Terms, Values, Walk, walk_idle
from softwave.ir.flow import post_dominators
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import ACCESSES, EFFECTS, Op
from softwave.ir.types import INT1

PLAIN_EXITS = (Exit.JUMP, Exit.BRANCH, Exit.SWITCH, Exit.END)
_MOST_ROUNDS = 6


class Region(NamedTuple):
    blocks: set[Block]  # with the vote's own block only if a loop leads back to it
    join: Block | None  # None if the lanes only meet by ending


class ThreadBranches(NamedTuple):
    """The independent votes of a function."""

    regions: dict[Block, Region]  # by the block that ends in the vote
    inside: set[Block]  # of any region
    # The Booleans that a block uses, and that are constant there if each lane votes alone.
    constants: dict[Block, dict[Node, bool]]


def branch_votes(function: Function) -> set[Node]:
    """Returns the `any` nodes that only branches use. Each counts as computed at its branch."""
    votes = {block.condition for block in function.blocks if block.condition and vote_of(block)}
    return votes.difference(*(node.args for node in function.nodes()))


def _region(vote: Block, join: Block | None, shared: set[Block]) -> Region | None:
    """Returns None if the region would hold a block that needs the whole wave."""
    blocks, pending = set(), list(vote.successors)
    while pending:
        block = pending.pop()
        if block is not join and block not in blocks:
            if block in shared:
                return None
            blocks.add(block)
            pending += block.successors
    return Region(blocks, join)


def _homes(function: Function, placed: dict[Block, list[Node]]) -> dict[Node, Block]:
    """Returns each node's earliest block, but a cross-lane operation stays where it is placed."""
    home, entry = {}, function.blocks[0]
    for block in function.blocks:
        home.update(dict.fromkeys(block.phis, block))
        for node in placed[block]:
            if node.op in EFFECTS or reads_other_lanes(node):
                home[node] = block
            else:
                homes = (home[arg] for arg in node.args)
                home[node] = max(homes, key=lambda each: each.index, default=entry)
    return home


def _prune(regions: dict[Block, Region]) -> None:
    """Drops the regions that hold any other vote, or whose lanes cannot meet at their join."""
    while True:
        around: dict[Block, set[Block]] = {}
        for vote, region in regions.items():
            for block in region.blocks:
                around.setdefault(block, set()).add(vote)
        dropped = {
            vote
            for vote, (blocks, join) in regions.items()
            if any(vote_of(block) and block not in regions for block in blocks)
            or (join in around and not around[join] <= around.get(vote, set()))
        }
        if not dropped:
            return
        for vote in dropped:
            del regions[vote]


class _Prover:
    """Checks the second and third conditions."""

    def __init__(self, function: Function, placed: dict[Block, list[Node]]) -> None:
        self.predicates = predicates = Predicates(function)
        self.sets = predicates.sets
        self.home = _homes(function, placed)
        self.terms = Terms(predicates, self.home)
        self._walks: dict[Block, tuple[int, Walk, Walk]] = {}
        self._uniform_part = self.sets.rewriter(
            lambda each: None if predicates.order[each].varying else self.sets.where(each)
        )

    def is_idle(self, block: Block, join: Block | None) -> bool:
        vote = vote_of(block)
        assert vote
        voting = self.predicates.lanes[vote]
        dragged = self.sets.without(self._uniform_part(voting), voting)
        taken, skipped = block.successors
        surplus = walk_idle(self.terms, dragged, block, taken, join, is_surplus=True)
        own = surplus and walk_idle(self.terms, dragged, block, skipped, join, is_surplus=False)
        if surplus and own:
            self._walks[block] = dragged, surplus, own
        return block in self._walks

    def arrives_alike(self, block: Block, join: Block, demand: Demand) -> bool:
        dragged, *walks = self._walks[block]
        terms, order, dominates = (
            self.terms,
            self.predicates.order,
            self.predicates.dominators.dominates,
        )
        passed = walks[0].passed | walks[1].passed
        surplus, own = (Values(terms, dragged, walk.state, passed) for walk in walks)

        def meaning(condition: int) -> int | None:
            node = order[condition]
            home = self.home.get(node)
            is_settled = home and dominates(home, join) and (home is not join or node.op is Op.PHI)
            return terms.lanes(own(node)) if is_settled else None

        on_own_way = self.sets.rewriter(meaning)
        for node, lanes in demand.items():
            if self.home[node] is join or self.home[node] in passed:
                needing = self.sets.both(on_own_way(lanes), dragged)
                if needing != NONE and not terms.agree(surplus(node), own(node), needing):
                    return False
        return True

    def keep_independent(self, regions: dict[Block, Region]) -> None:
        """Drops votes until the rest are proven. Each loss widens the demand on the others."""
        for vote in [vote for vote, each in regions.items() if not self.is_idle(vote, each.join)]:
            del regions[vote]
        for _ in range(_MOST_ROUNDS):
            _prune(regions)
            changing = {block for each in regions.values() for block in (*each.blocks, each.join)}
            tracked = forward_slice((x for x in self.home if self.home[x] in changing), self.home)
            demands = demanded_lanes(self.predicates, self.home, regions, tracked)
            failed = [
                vote
                for vote, (_, join) in regions.items()
                if join and not self.arrives_alike(vote, join, demands[join])
            ]
            if not failed:
                return
            for vote in failed:
                del regions[vote]
        regions.clear()


def _with_constants(
    predicates: Predicates, placed: dict[Block, list[Node]], regions: dict[Block, Region]
) -> ThreadBranches:
    inside = {block for region in regions.values() for block in region.blocks}
    found: dict[Block, dict[Node, bool]] = {}
    for block, reaching in lanes_reaching(predicates, regions, inside).items():
        used = [arg for node in placed[block] for arg in node.args]
        used += (each.incoming(phi, block) for each in block.successors for phi in each.phis)
        used += filter(None, [vote_of(block)])
        found[block] = {
            node: holding != NONE
            for node in used
            if node.type is INT1
            and (holding := predicates.sets.both(predicates.lanes[node], reaching))
            in (NONE, reaching)
        }
    return ThreadBranches(regions, inside, found)


def _needs_whole_wave(node: Node) -> bool:
    return reads_other_lanes(node) or (node.op in EFFECTS and node.op not in ACCESSES)


def _candidates(
    function: Function, placed: dict[Block, list[Node]], is_allowed: Callable[[set[Block]], bool]
) -> dict[Block, Region]:
    """Returns the votes that meet the first condition."""
    joins = post_dominators(function.blocks)
    shared = {
        block
        for block, nodes in placed.items()
        if block not in joins or block.exit not in PLAIN_EXITS or any(map(_needs_whole_wave, nodes))
    }
    candidates = {vote: _region(vote, joins[vote], shared) for vote in joins if vote_of(vote)}
    regions = {vote: each for vote, each in candidates.items() if each and is_allowed(each.blocks)}
    _prune(regions)
    return regions


def find_thread_branches(
    function: Function, placed: dict[Block, list[Node]], is_allowed: Callable[[set[Block]], bool]
) -> ThreadBranches:
    """Returns the independent votes, given the block that computes each node.

    `placed` must not have the `branch_votes`. `is_allowed` judges the blocks of each region.
    """
    with suppress(TooComplex):
        if regions := _candidates(function, placed, is_allowed):
            prover = _Prover(function, placed)
            prover.keep_independent(regions)
            return _with_constants(prover.predicates, placed, regions)
    return ThreadBranches({}, set(), {})


def with_early_exits(
    function: Function, placed: dict[Block, list[Node]], branches: ThreadBranches
) -> ThreadBranches:
    """Adds the votes at which an idle lane may end, although the order of accesses matters there.

    They are independent but for that order, and their second successor only ends the wave. So the
    lanes that stay are a subset that votes among itself, and they can keep the order by meeting.
    """

    def only_ends(block: Block) -> bool:
        return block.exit is Exit.END and not placed[block]

    regions = _candidates(function, placed, lambda _: True)
    exits = {x for x in regions if x not in branches.regions and only_ends(x.successors[1])}
    with suppress(TooComplex):
        if exits:
            prover = _Prover(function, placed)
            prover.keep_independent(regions)
            if regions.keys() >= branches.regions.keys():
                own = branches.regions | {x: regions[x] for x in regions if x in exits}
                return _with_constants(prover.predicates, placed, own)
    return branches
