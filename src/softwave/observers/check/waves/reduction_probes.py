"""Follows at run time the reductions whose steps are not constants: in loops, and at -O0.

native/wave_size.c warns if steps of 1 to 16 across a wave64 are followed by a store of lane 0
alone. That lane must have been chosen by its number, as data may also leave one group's leader.
"""

from __future__ import annotations

from enum import IntEnum

from softwave.ir.analyses.slices import forward_slice
from softwave.ir.attributes import Space
from softwave.ir.builder import Builder
from softwave.ir.flow import reverse_post_order
from softwave.ir.graph import Exit, Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import Op
from softwave.ir.types import INT1, INT32
from softwave.observers.check.probes.probing import add_probe, add_site, dwords_of, lanes_where
from softwave.observers.check.sites import CheckSite
from softwave.observers.check.waves.lane_demand import KnownLanes


class _Store(IntEnum):
    UNRELATED = 0
    MAY_BE_BY_FIRST_LANE = 1
    BY_FIRST_LANE = 2


def _may_load_from_stack(node: Node) -> bool:
    return node.op is Op.LOAD and node.access.space in (Space.SCRATCH, Space.FLAT)


def _may_take_upper_half(node: Node) -> bool:
    """An atomic reads lanes too, but only its active ones, in a loop."""
    return node.op is Op.BALLOT or (node.op is Op.READ_LANE and node.rhs.op is Op.CONST)


def _tests_for_zero(node: Node) -> bool:
    return node.op is Op.EQ and node.varying and node.lhs.type is INT32 and is_const(node.rhs, 0)


def may_reduce(nodes: list[Node], results: list[Node], known: KnownLanes) -> bool:
    """Returns whether shuffles by unknown steps may pass on each other's results."""
    permutes = (each for each in results if each.op is Op.PERMUTE and each.rhs.varying)
    if not (unknown := [each for each in permutes if not known.values(each.rhs)]):
        return False
    passed_on = forward_slice([*unknown, *filter(_may_load_from_stack, nodes)], nodes)
    return any(each.lhs in passed_on for each in unknown)


class ReductionProbes:
    """Is shown each node of a function for wave64 in turn."""

    def __init__(
        self, function: Function, results: list[Node], known: KnownLanes, sites: list[CheckSite]
    ) -> None:
        """The `results` are those of the shuffles."""
        self._known, self._sites = known, sites
        nodes = list(function.nodes())
        shuffled = forward_slice(results, nodes)
        self._stacked = forward_slice(filter(_may_load_from_stack, nodes), nodes)
        # Other instructions may bring in the upper half, before or after.
        others = {node for node in nodes if node.op is Op.PERMUTE}.difference(results)
        others.update(filter(_may_take_upper_half, shuffled))
        self._results = (shuffled | self._stacked) - forward_slice(others, nodes)
        resumed = [
            each
            for block in function.blocks
            if block.exit is Exit.BARRIER
            for each in block.successors
        ]
        self._after_barrier = set(
            reverse_post_order(None, lambda block: block.successors if block else resumed)
        )

    def add_step(self, b: Builder, marker: Node) -> None:
        _, value, source, users_address = marker.data
        site = CheckSite(
            marker.probe.site, "short-reduction", size=int(b.block in self._after_barrier)
        )
        number = add_site(self._sites, site)
        add_probe(b, "check_reduction_step", number, marker.active, value, source, users_address)

    def follow(self, b: Builder, node: Node) -> None:
        if node.op in (Op.STORE, Op.ATOMIC) and node.access.space is not Space.SCRATCH:
            kind = _Store.UNRELATED
            if self._results.intersection(node.data):
                is_first = self._known.where(node.active) == 1
                kind = _Store.BY_FIRST_LANE if is_first else _Store.MAY_BE_BY_FIRST_LANE
            add_probe(
                b, "check_reduction_stored", kind, node.active, dwords_of(b, node.address)[-1]
            )
        elif _tests_for_zero(node) and node in self._stacked:
            alone = lanes_where(b, b.test(Op.EQ, lanes_where(b, node), 1))
            add_probe(b, "check_choice_of_lane", 0, b.const(INT1, 1), alone, node.lhs, guarded=True)
