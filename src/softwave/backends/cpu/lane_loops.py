"""Finds the divergent loops that mostly gather, to run them as scalar code, one lane after another.

As vectors, every lane would pay for every iteration of the longest, and a gather is no faster than
its loads. This is how rows of a sparse matrix, lists and trees are walked. Such a loop becomes one
`loop` node, which lane_loop_code.py writes.
"""

from __future__ import annotations

from itertools import permutations
from typing import NamedTuple

from softwave.ir.analyses.divergent_loops import DivergentLoop, find_divergent_loops
from softwave.ir.attributes import Space
from softwave.ir.folding import signed
from softwave.ir.graph import Exit, Function, LaneLoop, Node
from softwave.ir.matching import split_offset, with_const
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import VOID

_MOST_NODES_PER_LOAD = 14
_LONGEST_STRIDE = 16  # with longer ones, it is lanes that share cache lines, and not iterations
_DEEPEST_SUM = 4
# LLVM's predicate for `counter ? bound`, by the comparison, the counter's side and its negation.
_UPPER_LIMITS = {
    (Op.SLT, 0, False): "slt",
    (Op.ULT, 0, False): "ult",
    (Op.SLT, 1, True): "sle",
    (Op.ULT, 1, True): "ule",
    (Op.EQ, 0, True): "ne",
    (Op.EQ, 1, True): "ne",
}


class Induction(NamedTuple):
    """A value that starts as the sum of `terms`, which are loop-invariant, and has a stride."""

    terms: tuple[Node, ...]
    stride: int


class ExitTest(NamedTuple):
    """A lane iterates again while `counter` compares so with `bound`."""

    counter: Induction
    predicate: str  # LLVM's
    bound: Node

    @property
    def is_inclusive(self) -> bool:
        return self.predicate in ("sle", "ule")


def stride_of(loop: LaneLoop, phi: Node) -> int:
    """Returns what each iteration adds to a uniform phi."""
    return signed(split_offset(loop.nexts[phi])[1], phi.type.bits)


def as_induction(loop: LaneLoop, node: Node, depth: int = _DEEPEST_SUM) -> Induction | None:
    if node in loop.inputs:
        return Induction((node,), 0)
    if node in loop.firsts and not node.varying:
        return Induction((loop.firsts[node],), stride_of(loop, node))
    if node.op is not Op.ADD or not depth:
        return None
    a, b = (as_induction(loop, arg, depth - 1) for arg in node.args)
    return Induction(a.terms + b.terms, a.stride + b.stride) if a and b else None


def find_exit_test(loop: LaneLoop) -> ExitTest | None:
    """Returns the loop's exit test, if it gives each lane's trip count before the lane starts."""
    staying = loop.nexts[loop.active]
    if staying.op is not Op.AND or staying.lhs is not loop.active:
        return None
    negated = with_const(staying.rhs, Op.XOR)
    test = staying.rhs.lhs if negated else staying.rhs
    if test.op not in (Op.SLT, Op.ULT, Op.EQ):
        return None
    for side, (counter, bound) in enumerate(permutations(test.args)):
        predicate = _UPPER_LIMITS.get((test.op, side, negated))
        found = as_induction(loop, counter) if bound in loop.inputs else None
        if predicate and found and (found.stride > 0 or (found.stride and predicate == "ne")):
            return ExitTest(found, predicate, bound)
    return None


def _mostly_gathers(loop: DivergentLoop) -> bool:
    loads = [node for node in loop.nodes if node.op is Op.LOAD]
    work = [node for node in loop.nodes if node.op not in (Op.PART, Op.BITCAST)]
    changing = {*loop.block.phis, *loop.nodes}
    counters = [(phi, *split_offset(loop.next(phi))) for phi in loop.block.phis if not phi.varying]
    return (
        len(work) <= _MOST_NODES_PER_LOAD * len(loads)
        and all(node.op is not Op.CALL for node in work)
        and all(load.access.space is Space.GLOBAL and load.address in changing for load in loads)
        and all(load.varying and not load.affine for load in loads)
        and all(
            base is phi and abs(signed(stride, phi.type.bits)) <= _LONGEST_STRIDE
            for phi, base, stride in counters
        )
    )


def _extract(function: Function, loop: DivergentLoop) -> dict[Node, Node]:
    """Replaces the loop by one node, and returns the part that stands for each of its results."""
    block = loop.block
    own = {*block.phis, *loop.nodes}
    firsts = {phi: loop.first(phi) for phi in block.phis}
    nexts = {phi: loop.next(phi) for phi in block.phis}
    used = [*firsts.values(), *nexts.values(), *(arg for node in loop.nodes for arg in node.args)]
    inputs = tuple(node for node in dict.fromkeys(used) if node not in own)
    lane_loop = LaneLoop(inputs, firsts, nexts, loop.active, loop.nodes, loop.results)
    whole = function.new_node(Op.LOOP, VOID, inputs, lane_loop, varying=True)
    parts = {
        node: function.new_node(Op.PART, node.type, (whole,), index, varying=True)
        for index, node in enumerate(loop.results)
    }
    block.phis, block.nodes = [], [*loop.invariants, whole, *parts.values(), *loop.afterwards]
    block.unlink(block)
    block.exit, block.condition = Exit.JUMP, None
    return parts


@ir_pass("extract-lane-loops")
def extract_lane_loops(function: Function) -> None:
    found = find_divergent_loops(function, _mostly_gathers)
    parts = {old: new for loop in found for old, new in _extract(function, loop).items()}
    for node in function.nodes() if parts else ():
        node.args = tuple(map(parts.get, node.args, node.args))
