"""Drops the stale bits that a compiler's lane masks start from.

A mask whose other lanes are undefined begins as whatever its registers last held. If that is half
of an older mask, it takes a ballot, for which the whole wave must stay together. Liveness by lanes
(ir/analyses/thread_demand.py) shows where no lane of such a phi can matter to any effect or branch,
and then any value will do.
"""

from __future__ import annotations

from contextlib import suppress

from softwave.ir.analyses.lane_sets import TooComplex
from softwave.ir.analyses.predicates import Predicates
from softwave.ir.analyses.slices import backward_slice, forward_slice
from softwave.ir.analyses.thread_demand import demanded_lanes
from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT1

_MOVES = frozenset({Op.LANEBIT, Op.PACK, Op.HIGH, Op.TRUNC, Op.PHI})


def _comes_from_ballot(node: Node) -> bool:
    sources = backward_slice([node], lambda each: each.op in _MOVES)
    return any(each.op is Op.BALLOT for each in sources)


@ir_pass("stale-masks")
def drop_stale_masks(function: Function) -> None:
    suspects = {
        phi: block
        for phi, block in function.phis().items()
        if any(arg.op is Op.LANEBIT and _comes_from_ballot(arg) for arg in phi.args)
    }
    if not suspects:
        return
    with suppress(TooComplex):
        predicates = Predicates(function)
        home = {node: predicates.earliest[node] for node in predicates.order}
        demands = demanded_lanes(predicates, home, (), forward_slice(suspects, home))
        for phi, block in suspects.items():
            if phi not in demands[block]:
                function.blocks[0].nodes.insert(0, false := function.draft(Op.CONST, INT1, attr=0))
                function.edit(phi, Op.COPY, false)
