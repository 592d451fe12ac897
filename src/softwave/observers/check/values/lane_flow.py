"""Which lanes of its arguments each lane of a routine's results depends on.

It is read off the routine's constant permutations, so it holds for any layout of a matrix product.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, reduce
from typing import NamedTuple, TypeAlias

from softwave.ir.builder import Builder
from softwave.ir.graph import Node, Routine
from softwave.ir.ops import ACROSS_LANES, Op
from softwave.ir.types import INT64

_Lanes: TypeAlias = tuple[int, ...]  # for each lane, the lane that it reads
_Reads: TypeAlias = frozenset[tuple[int, _Lanes]]  # with the index of the argument


class Gather(NamedTuple):
    """Each lane reads some arguments in the lane that `lanes` names, or at a distance above it."""

    lanes: _Lanes
    reads: tuple[tuple[int, int], ...]  # the index of an argument, and the distance


def _through(reads: _Reads, lanes: _Lanes) -> _Reads:
    return frozenset((arg, tuple(sources[lane] for lane in lanes)) for arg, sources in reads)


@cache
def _reads_of_results(routine: Routine, wave_size: int) -> list[_Reads]:
    """What moves by a pattern that is not constant is left out."""
    body, own = routine.build(wave_size), tuple(range(wave_size))
    reads: dict[Node, _Reads] = {}
    for node in body.nodes():
        parts: list[_Reads] = []
        if node.op is Op.PARAM:
            parts = [frozenset({(node.position, own)})]
        elif node.op is Op.PERMUTE and node.rhs.op is Op.LANES:
            parts = [_through(reads[node.lhs], node.rhs.values)]
        elif node.op is Op.PART and node.whole.crosses_lanes:
            inner = _reads_of_results(node.whole.routine, wave_size)[node.position]
            parts = [_through(reads[node.whole.args[arg]], lanes) for arg, lanes in inner]
        elif node.op not in ACROSS_LANES:
            parts = [reads[arg] for arg in node.args]
        reads[node] = frozenset().union(*parts)
    return [reads[result] for result in body.results]


def _gathers(reads: _Reads) -> list[Gather]:
    """Patterns that differ by a constant share a gather, as do the stretches of a matrix's row."""
    by_shape = defaultdict(list)
    for arg, lanes in sorted(reads):
        by_shape[tuple(lane - lanes[0] for lane in lanes)].append((arg, lanes[0]))
    gathers = []
    for shape, starts in by_shape.items():
        least = min(start for _, start in starts)
        distances = tuple((arg, start - least) for arg, start in starts)
        gathers.append(Gather(tuple(lane + least for lane in shape), distances))
    return gathers


@cache
def lane_sources(routine: Routine, wave_size: int) -> list[list[Gather]]:
    """Returns what each result of a routine depends on."""
    return [_gathers(reads) for reads in _reads_of_results(routine, wave_size)]


def moved_mask(b: Builder, mask: Node, sources: Sequence[int]) -> Node:
    """Returns the 64-bit mask in which each lane has the bit of its source, by scalar code."""
    by_source: dict[int, int] = defaultdict(int)
    by_distance: dict[int, int] = defaultdict(int)
    for lane, source in enumerate(sources):
        by_source[source] |= 1 << lane
        by_distance[source - lane] |= 1 << lane
    terms = []
    if len(by_source) < len(by_distance):
        for source, lanes in by_source.items():
            terms.append((b.binary(Op.ASHR, b.binary(Op.SHL, mask, 63 - source), 63), lanes))
    else:
        for distance, lanes in by_distance.items():
            terms.append(
                (b.binary(Op.SHL if distance < 0 else Op.LSHR, mask, abs(distance)), lanes)
            )
    masked = (b.binary(Op.AND, term, lanes) for term, lanes in terms)
    return reduce(lambda x, y: b.binary(Op.OR, x, y), masked, b.const(INT64, 0))
