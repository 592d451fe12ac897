"""Predicate analysis: the set of lanes in which each Boolean holds, above all the values of EXEC.

Compilers restore EXEC by arithmetic on masks. Seeing that the result is an earlier mask, or all
lanes, is what lets later passes drop masking.

Each Boolean node gets a BDD whose variables are the Booleans that logic cannot see through. A
loop's phi is solved optimistically: it starts with the strongest claim, and each round weakens the
claims that its inputs refute, until all hold. A bound only grows, so a loop starts afresh whenever
what comes before it has changed.
"""

from __future__ import annotations

from collections.abc import Callable

from softwave.ir.analyses.lane_sets import ALL, NONE, LaneSets, TooComplex
from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.flow import block_dominators
from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1

LOGIC = frozenset({Op.AND, Op.OR, Op.XOR, Op.SELECT})  # what the analysis sees through
_MOST_ROUNDS = 40
_DEEPEST_RESTART = 3  # loops nested deeper are settled together, or the time would be exponential


def _ends_of_loops(blocks: list[Block]) -> dict[int, int]:
    """Returns, by each header's index, the end of the blocks that lead back to it or past it."""
    ends: dict[int, int] = {}
    later: list[int] = []  # the headers of the outermost loops so far, the first last
    for block in reversed(blocks):
        end = max((source.index + 1 for source in block.predecessors), default=0)
        if end > block.index:
            while later and later[-1] < end:
                end = max(end, ends[later.pop()])
            ends[block.index] = end
            later.append(block.index)
    return ends


class Predicates:
    """The result is `lanes`. Raises `TooComplex` where the work outgrows its budget."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.sets = LaneSets()
        self.dominators = block_dominators(function.blocks)
        self.earliest = earliest_blocks(function)
        self.order = list(function.nodes())  # a condition's number is its node's position
        self.position = {node: index for index, node in enumerate(self.order)}
        self.lanes: dict[Node, int] = {}
        # Claims about a loop's phi, from strongest to weakest: it keeps its first value; it is that
        # value less the lanes that another phi collects; it lies within a bound.
        self._less: dict[Node, Node] = {}
        self._bound: dict[Node, int] = {}
        self._forgetters: dict[Block, Callable[[int], int]] = {}
        self._edges: dict[tuple[Block, int], Callable[[int], int]] = {}

        # Gives the superset of some lanes that only their uniform conditions decide.
        self.uniform_part = self.sets.rewriter(
            lambda each: None if self.order[each].varying else self.sets.where(each)
        )

        self._predicates = [
            [node for node in (*block.phis, *block.nodes) if node.type is INT1]
            for block in function.blocks
        ]
        self._ends = _ends_of_loops(function.blocks)
        self._solve(0, len(function.blocks), _DEEPEST_RESTART)

    def _solve(self, index: int, end: int, depth: int) -> None:
        """Settles each loop among these blocks before the next, and afresh in each outer round."""
        while index < end:
            if index not in self._ends or not depth:
                self._evaluate_block(index)
                index += 1
                continue
            stop = self._ends[index]
            settled = self._predicates[index : stop if depth == 1 else index + 1]
            phis = [node for nodes in settled for node in nodes if node.op is Op.PHI]
            for phi in phis:
                self._less.pop(phi, None)
                self._bound.pop(phi, None)
            for _ in range(_MOST_ROUNDS):
                self._evaluate_block(index)
                self._solve(index + 1, stop, depth - 1)
                held = [self._claim_holds(phi) for phi in phis]
                if all(held):
                    break
            else:
                raise TooComplex
            index = stop

    def _evaluate_block(self, index: int) -> None:
        for node in self._predicates[index]:
            self.lanes[node] = self._evaluate(node)

    def is_fixed_before(self, condition: int, block: Block) -> bool:
        home = self.earliest[self.order[condition]]
        return home is not block and self.dominators.dominates(home, block)

    def chosen_in(self, lanes: int, node: Node) -> Node:
        """Returns what the node is in these lanes, past the selects that they all decide alike."""
        while node.op is Op.SELECT and lanes != NONE:
            chosen = self.sets.both(lanes, self.lanes[node.condition])
            if chosen not in (lanes, NONE):
                break
            node = node.if_false if chosen == NONE else node.if_true
        return node

    def before_edge(self, block: Block, position: int) -> Callable[[int], int]:
        """Returns the phi translation of sets, from a block's start to one predecessor's end."""
        if (block, position) in self._edges:
            return self._edges[block, position]

        def meaning(condition: int) -> int | None:
            node = self.order[condition]
            if node.op is Op.PHI and self.earliest[node] is block:
                return self.lanes[node.args[position]]
            return self.sets.where(condition) if self.is_fixed_before(condition, block) else None

        rewrite, source = self.sets.rewriter(meaning), block.predecessors[position]
        elsewhere = (source.lanes_taking(each) for each in source.successors if each is not block)
        empty = next((self.lanes[lanes] for lanes in elsewhere if lanes), NONE)
        self._edges[block, position] = lambda lanes: self.sets.without(rewrite(lanes), empty)
        return self._edges[block, position]

    def _on_entry(self, lanes: int, block: Block) -> int:
        """Returns a superset in terms of the conditions that strictly dominate the block."""
        if block not in self._forgetters:
            self._forgetters[block] = self.sets.rewriter(
                lambda each: self.sets.where(each) if self.is_fixed_before(each, block) else None
            )
        return self._forgetters[block](lanes)

    def _first_value(self, phi: Node) -> int:
        block = self.earliest[phi]
        sources = zip(block.predecessors, phi.args, strict=True)
        return next(self.lanes[arg] for source, arg in sources if source.index < block.index)

    def _unknown(self, node: Node) -> int:
        return self.sets.where(self.position[node])

    def _limit(self, phi: Node) -> int:
        """Returns its bound with its first value, which an outer loop's claim may yet narrow."""
        first = self._on_entry(self._first_value(phi), self.earliest[phi])
        return self.sets.either(self._bound[phi], first)

    def _within_bound(self, phi: Node) -> int:
        return self.sets.both(self._limit(phi), self._unknown(phi))

    def _is_within_bound(self, phi: Node) -> bool:
        """Returns whether all its inputs are, and widens the bound if not."""
        inputs = self._union_of_inputs(phi)
        if self.sets.without(inputs, self._limit(phi)) == NONE:
            return True
        self._bound[phi] = self.sets.either(self._bound[phi], inputs)
        return False

    def _evaluate(self, node: Node) -> int:
        sets = self.sets
        if node.op is Op.PHI:
            block = self.earliest[node]
            if all(source.index < block.index for source in block.predecessors):
                incoming = {self.lanes[arg] for arg in node.args}
                self._bound[node] = self._union_of_inputs(node)
                if incoming == {self._bound[node]}:
                    return self._bound[node]
            if node in self._bound:
                return self._within_bound(node)
            if node in self._less:
                return sets.without(self._first_value(node), self._within_bound(self._less[node]))
            return self._first_value(node)
        if node.op is Op.CONST:
            return ALL if node.value else NONE
        if node.op not in LOGIC:
            return self._unknown(node)
        a, b, *rest = (self.lanes[arg] for arg in node.args)
        if node.op is Op.XOR:
            return sets.choose(a, sets.without(ALL, b), b)
        return sets.either(a, b) if node.op is Op.OR else sets.choose(a, b, *rest or [NONE])

    def _union_of_inputs(self, phi: Node) -> int:
        union = NONE
        for arg in phi.args:
            union = self.sets.either(union, self._on_entry(self.lanes[arg], self.earliest[phi]))
        return union

    def _claim_holds(self, phi: Node) -> bool:
        """Returns whether the claim about a phi agrees with its inputs, and weakens it if not."""
        block = self.earliest[phi]
        if all(source.index < block.index for source in block.predecessors):
            return True
        if phi in self._bound:
            return self._is_within_bound(phi)

        first = self._first_value(phi)
        fixed = self._on_entry(first, block) == first
        if phi not in self._less and fixed and all(self.lanes[arg] == first for arg in phi.args):
            return True
        if fixed and first != NONE:
            if phi in self._less and self._is_remainder(phi, self._less[phi]):
                return True
            collectors = [
                other
                for other in block.phis
                if phi not in self._less and other.type is INT1 and self._is_remainder(phi, other)
            ]
            if collectors:
                # A flag may agree so far, but only the collector is a union with its old value.
                chosen = max(collectors, key=lambda x: any(x in arg.args for arg in x.args))
                self._less[phi] = chosen
                self._bound.setdefault(chosen, self._union_of_inputs(chosen))
                return False
        self._bound[phi] = NONE
        self._is_within_bound(phi)
        return False

    def _is_remainder(self, phi: Node, collector: Node) -> bool:
        first = self._first_value(phi)
        return all(
            self.lanes[mine] == self.sets.without(first, self.lanes[theirs])
            for mine, theirs in zip(phi.args, collector.args, strict=True)
        )
