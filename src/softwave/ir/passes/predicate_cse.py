"""CSE of predicates that differ as expressions, but hold in the same lanes."""

from __future__ import annotations

from softwave.ir.analyses.lane_sets import ALL, NONE, TooComplex
from softwave.ir.analyses.predicates import Predicates
from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass


@ir_pass("predicate-cse")
def merge_equal_predicates(function: Function) -> None:
    """Replaces each predicate by a constant, or by a dominating one for the same lanes."""
    try:
        predicates = Predicates(function)
    except TooComplex:
        return
    earliest, dominators = predicates.earliest, predicates.dominators
    known: dict[int, list[Node]] = {}
    for node, lanes in predicates.lanes.items():
        if node.op is Op.CONST:
            continue
        if lanes in (NONE, ALL):
            node.attr = int(lanes == ALL)
            function.edit(node, Op.CONST)
            continue
        for earlier in known.setdefault(lanes, []):
            fits = node.varying or not earlier.varying
            if fits and dominators.dominates(earliest[earlier], earliest[node]):
                function.edit(node, Op.COPY, earlier)
                break
        else:
            known[lanes].append(node)
