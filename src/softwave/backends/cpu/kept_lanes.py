"""Removes the selects that keep a value for idle lanes, where an inner loop has kept it already.

After a nested divergent loop, machine code copies its results under the outer loop's EXEC, which
for an array is a select for each element. `select(mask, new, old)` is just `new` if every way back
from there leads to `old`, through phis and through selects that change only lanes of the mask.
Those must come after the mask in every execution, so that they speak of this value of it.
"""

from __future__ import annotations

from contextlib import suppress

from softwave.ir.analyses.lane_sets import NONE, TooComplex
from softwave.ir.analyses.predicates import Predicates
from softwave.ir.graph import Function, Node
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT1

_MOST_STEPS = 32


def _steps_back(select: Node) -> list[Node] | None:
    """Returns the phis and selects between its two values, if there is nothing else."""
    steps = [select.if_true]
    for node in steps:
        if node.op not in (Op.PHI, Op.SELECT) or len(steps) > _MOST_STEPS:
            return None
        for arg in node.args if node.op is Op.PHI else [node.if_false]:
            if arg is not select.if_false and arg not in steps:
                steps.append(arg)
    return steps


def _stays_within(predicates: Predicates, step: Node, mask: Node) -> bool:
    home, origin = predicates.earliest[step], predicates.earliest[mask]
    if not predicates.dominators.dominates(origin, home):
        return False
    if step.op is Op.PHI:
        return home is not origin
    return predicates.sets.without(predicates.lanes[step.condition], predicates.lanes[mask]) == NONE


@ir_pass("kept-lanes")
def drop_needless_merges(function: Function) -> None:
    selects = (x for x in function.nodes() if x.op is Op.SELECT and x.type is not INT1)
    merges = {x: steps for x in selects if x.condition.varying and (steps := _steps_back(x))}
    if not merges:
        return
    with suppress(TooComplex):
        predicates = Predicates(function)
        needless = [
            select
            for select, steps in merges.items()
            if all(_stays_within(predicates, step, select.condition) for step in steps)
        ]
        for select in needless:
            function.edit(select, Op.COPY, select.if_true)
