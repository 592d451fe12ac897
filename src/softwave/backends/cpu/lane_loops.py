"""A divergent loop that mostly gathers runs as scalar code, one lane after another.

As vectors, every lane would pay for every turn of the longest, and a gather is no faster than its
loads. This is how rows of a sparse matrix, lists and trees are walked.
"""

from __future__ import annotations

from itertools import permutations
from typing import NamedTuple

from softwave.backends.cpu.lowering import Pattern
from softwave.ir.access import Space
from softwave.ir.folding import signed
from softwave.ir.graph import VOID, Exit, Function, Node
from softwave.ir.passes.divergence import DivergentLoop, divergent_loops
from softwave.ir.rules.registry import split_offset

_MOST_NODES_PER_LOAD = 14
_LONGEST_STEP = 16  # with longer ones, it is the lanes that share cache lines, and not the turns
_DEEPEST_SUM = 4
# By the comparison, the counter's side of it, and whether it is negated.
_UPPER_LIMITS = {
    ("slt", 0, False): "slt",
    ("ult", 0, False): "ult",
    ("slt", 1, True): "sle",
    ("ult", 1, True): "ule",
    ("eq", 0, True): "ne",
    ("eq", 1, True): "ne",
}


class Progression(NamedTuple):
    """A value that starts as the sum of `terms`, which are from outside, and steps evenly."""

    terms: tuple[Node, ...]
    step: int


class Limit(NamedTuple):
    """A lane goes round again while `counter` compares so with `bound`."""

    counter: Progression
    predicate: str  # LLVM's
    bound: Node

    @property
    def is_inclusive(self) -> bool:
        return self.predicate in ("sle", "ule")


class LaneLoop(NamedTuple):
    """The attribute of a `loop` node, whose arguments are what the loop takes from outside."""

    inputs: tuple[Node, ...]  # the arguments, as the nodes below know them
    firsts: dict[Node, Node]  # of each phi
    nexts: dict[Node, Node]
    active: Node
    nodes: list[Node]
    results: dict[Node, Node]

    def __repr__(self) -> str:
        return "; ".join(map(repr, self.nodes))

    def step(self, phi: Node) -> int:
        """Of one that is the same in all lanes."""
        return signed(split_offset(self.nexts[phi])[1], phi.type.bits)

    def progression(self, node: Node, depth: int = _DEEPEST_SUM) -> Progression | None:
        if node in self.inputs:
            return Progression((node,), 0)
        if node in self.firsts and not node.varying:
            return Progression((self.firsts[node],), self.step(node))
        if node.op != "add" or not depth:
            return None
        a, b = (self.progression(arg, depth - 1) for arg in node.args)
        return Progression(a.terms + b.terms, a.step + b.step) if a and b else None

    def limit(self) -> Limit | None:
        """If a lane's number of turns is known when it starts."""
        staying = self.nexts[self.active]
        if staying.op != "and" or staying.args[0] is not self.active:
            return None
        test = staying.args[1]
        negated = test.op == "xor" and test.args[1].op == "const"
        test = test.args[0] if negated else test
        for side, (counter, bound) in enumerate(permutations(test.args[:2], 2)):
            predicate = _UPPER_LIMITS.get((test.op, side, negated))
            found = self.progression(counter) if bound in self.inputs else None
            if predicate and found and (found.step > 0 or (found.step and predicate == "ne")):
                return Limit(found, predicate, bound)
        return None


def _mostly_gathers(loop: DivergentLoop, patterns: dict[Node, Pattern]) -> bool:
    loads = [node for node in loop.nodes if node.op == "load"]
    work = [node for node in loop.nodes if node.op not in ("part", "bitcast")]
    changing = {*loop.block.phis, *loop.nodes}
    steps = [(phi, *split_offset(loop.next(phi))) for phi in loop.block.phis if not phi.varying]
    return (
        len(work) <= _MOST_NODES_PER_LOAD * len(loads)
        and all(node.op != "call" for node in work)
        and all(load.attr.space is Space.GLOBAL and load.args[0] in changing for load in loads)
        and all(load.varying and load not in patterns for load in loads)
        and all(
            base is phi and abs(signed(step, phi.type.bits)) <= _LONGEST_STEP
            for phi, base, step in steps
        )
    )


def _extract(function: Function, loop: DivergentLoop) -> dict[Node, Node]:
    """Gives what is to stand for each result."""
    block = loop.block
    own = {*block.phis, *loop.nodes}
    nexts = {phi: loop.next(phi) for phi in block.phis}
    used = [*map(loop.first, block.phis), *nexts.values()]
    used += [arg for node in loop.nodes for arg in node.args]
    inputs = tuple(node for node in dict.fromkeys(used) if node not in own)
    firsts = {phi: loop.first(phi) for phi in block.phis}
    lane_loop = LaneLoop(inputs, firsts, nexts, loop.active, loop.nodes, loop.results)
    whole = function.new_node("loop", VOID, inputs, lane_loop, varying=True)
    parts = {
        node: function.new_node("part", node.type, (whole,), index, varying=True)
        for index, node in enumerate(loop.results)
    }
    block.phis, block.nodes = [], [*loop.invariants, whole, *parts.values(), *loop.afterwards]
    block.unlink(block)
    block.exit, block.condition = Exit.JUMP, None
    return parts


def extract_lane_loops(function: Function, patterns: dict[Node, Pattern]) -> None:
    loops = divergent_loops(function, lambda loop: _mostly_gathers(loop, patterns))
    parts = {old: new for loop in loops for old, new in _extract(function, loop).items()}
    for node in function.nodes() if parts else ():
        node.args = tuple(map(parts.get, node.args, node.args))
