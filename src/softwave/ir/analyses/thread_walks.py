"""Symbolic execution of one lane through a region, much like conditional constant propagation.

A term is a node that stands for its value when the walk began. Terms are hash-consed with the
function's own nodes, so a value that the walk leaves as it was is the very same node. A state maps
the phis and the results of effects that the walk has passed to terms, and all else follows from
those. What is unknown, such as a load's result or a phi whose inputs disagree, is a fresh term.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from softwave.ir.analyses.lane_sets import ALL, NONE
from softwave.ir.analyses.predicates import LOGIC, Predicates
from softwave.ir.analyses.thread_demand import reads_other_lanes
from softwave.ir.analyses.thread_facts import vote_of
from softwave.ir.graph import Block, Exit, Node
from softwave.ir.ops import ACCESSES, EFFECTS, PINNED, Op
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.ir.types import INT1

State = dict[Node, Node]
_DEEPEST_COMPARISON = 60


def _is_leaf(node: Node) -> bool:
    """Returns whether its value is not a function of its operands in the same lane."""
    if node.op is Op.PART:
        return node.whole.op in EFFECTS
    return node.op in PINNED or reads_other_lanes(node)


class Terms:
    """The terms of one function, whose nodes are computed in the blocks of `home`."""

    def __init__(self, predicates: Predicates, home: dict[Node, Block]) -> None:
        self.predicates, self.sets, self.home = predicates, predicates.sets, home
        self.builder = SimplifyingBuilder(predicates.function, Block(0))
        self.effects: dict[Block, list[Node]] = defaultdict(list)  # with their results
        for node, block in home.items():
            if not _is_leaf(node):
                self.builder.keep(node)
            elif node.op in EFFECTS or node.op is Op.PART:
                self.effects[block].append(node)
        self._lanes = dict(predicates.lanes)
        self._compared: dict[tuple[Node, Node, int], bool] = {}

    def unknown(self, like: Node) -> Node:
        return self.predicates.function.new_node(Op.PHI, like.type, (), varying=like.varying)

    def lanes(self, term: Node) -> int:
        """Returns the lanes in which a Boolean term holds."""
        if term not in self._lanes:
            sets = self.sets
            if term.op is Op.CONST:
                found = ALL if term.value else NONE
            elif term.op not in LOGIC:
                found = sets.where(len(self.predicates.order) + len(self._lanes))
            else:
                a, b, *rest = map(self.lanes, term.args)
                found = {
                    Op.AND: lambda: sets.both(a, b),
                    Op.OR: lambda: sets.either(a, b),
                    Op.XOR: lambda: sets.choose(a, sets.without(ALL, b), b),
                    Op.SELECT: lambda: sets.choose(a, b, *rest),
                }[term.op]()
            self._lanes[term] = found
        return self._lanes[term]

    def agree(self, a: Node, b: Node, lanes: int, depth: int = _DEEPEST_COMPARISON) -> bool:
        """Returns whether two terms are known to be equal in these lanes."""
        if a is b or lanes == NONE:
            return True
        if (a, b, lanes) not in self._compared:
            self._compared[a, b, lanes] = depth > 0 and self._agree(a, b, lanes, depth - 1)
        return self._compared[a, b, lanes]

    def _agree(self, a: Node, b: Node, lanes: int, depth: int) -> bool:
        sets = self.sets
        if a.type is INT1 and sets.both(self.lanes(a), lanes) == sets.both(self.lanes(b), lanes):
            return True
        for one, other in ((a, b), (b, a)):
            if choice := self._as_choice(one):
                condition, if_true, if_false = choice
                chosen = sets.both(lanes, self.lanes(condition))
                return self.agree(if_true, other, chosen, depth) and self.agree(
                    if_false, other, sets.without(lanes, chosen), depth
                )
        if _is_leaf(a) or (a.op, a.type, a.attr) != (b.op, b.type, b.attr):
            return False
        pairs = zip(a.args, b.args, strict=True)
        return all(x.type is y.type and self.agree(x, y, lanes, depth) for x, y in pairs)

    def _as_choice(self, term: Node) -> tuple[Node, ...] | None:
        """Returns the operands of a select, which may be of halves: machine code selects those."""
        if term.op not in (Op.TRUNC, Op.HIGH, Op.PACK):
            return term.args if term.op is Op.SELECT else None
        choice = next((arg for arg in term.args if arg.op is Op.SELECT), None)
        if choice is None:
            return None
        condition, *arms = choice.args
        rows = ([arm if arg is choice else arg for arg in term.args] for arm in arms)
        return condition, *(self.builder.make(term.op, term.type, *row) for row in rows)


class Values:
    """The terms of nodes in one state, for a lane among `lanes`."""

    def __init__(self, terms: Terms, lanes: int, state: State, passed: set[Block]) -> None:
        self.terms, self.lanes, self.state, self.passed = terms, lanes, state, passed
        self._known: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Node:
        known, pending = self._known, [root]
        while pending:
            node = pending[-1]
            if node in known:
                pending.pop()
            elif self.terms.home.get(node) not in self.passed or _is_leaf(node):
                known[node] = self._decided(self.state.get(node, node))
            elif node.op is Op.SELECT and node.condition not in known:
                pending.append(node.condition)
            else:
                args = node.args
                is_decided = node.op is Op.SELECT and known[node.condition].op is Op.CONST
                if is_decided:
                    args = (node.if_true if known[node.condition].value else node.if_false,)
                if missing := [arg for arg in args if arg not in known]:
                    pending += missing
                elif is_decided:
                    known[node] = known[args[0]]
                else:
                    operands = (known[arg] for arg in args)
                    made = self.terms.builder.make(node.op, node.type, *operands, attr=node.attr)
                    known[node] = self._decided(made)
        return known[root]

    def _decided(self, term: Node) -> Node:
        if term.type is not INT1:
            return term
        holding = self.terms.sets.both(self.terms.lanes(term), self.lanes)
        if holding not in (NONE, self.lanes):
            return term
        return self.terms.builder.const(INT1, holding != NONE)


class Walk(NamedTuple):
    state: State  # at the join, after its phis
    passed: set[Block]


def _is_idle(node: Node, value: Values, is_surplus: bool) -> bool:
    if node.op not in ACCESSES:
        return False
    if is_surplus and node.op is Op.LOAD and not node.varying and not node.access.coherent:
        return True  # the lanes that have work there load the same
    active = value(node.active)
    return active.op is Op.CONST and not active.value


def _next_blocks(block: Block, value: Values) -> list[Block]:
    if block.exit is Exit.BRANCH and block.condition:
        condition = value(vote_of(block) or block.condition)
        if condition.op is Op.CONST:
            return [block.successors[not condition.value]]
    return block.successors


def walk_idle(
    terms: Terms, lanes: int, source: Block, start: Block, join: Block | None, is_surplus: bool
) -> Walk | None:
    """Follows a lane from an edge to the join. Returns None unless it has no effect on the way.

    The lane decides each vote alone. On a surplus walk, which only the wave would make, it may pass
    uniform loads and loops. On any other it may not, as those might fault or never end.
    """
    dominates = terms.predicates.dominators.dominates
    states: dict[Block, State] = {}
    widened: set[tuple[Block, Node]] = set()
    passed: set[Block] = set()
    stale: set[Block] = set()

    def arrive(source: Block, block: Block, value: Values) -> None:
        position = block.predecessors.index(source)
        state = {
            key: term
            for key, term in value.state.items()
            if terms.home[key] is not block and dominates(terms.home[key], block)
        }
        state.update({phi: value(phi.args[position]) for phi in block.phis})
        if block not in states:
            states[block] = state
            stale.add(block)
            return
        before = states[block]
        for key in dict.fromkeys((*before, *state)):
            is_same = terms.agree(before.get(key, key), state.get(key, key), lanes)
            if not is_same and (block, key) not in widened:
                widened.add((block, key))
                before[key] = terms.unknown(key)
                stale.add(block)

    arrive(source, start, Values(terms, lanes, {}, passed))
    while pending := stale - {join}:
        block = min(pending, key=lambda each: each.index)
        stale.remove(block)
        passed.add(block)
        effects = terms.effects[block]
        results = {node: terms.unknown(node) for node in effects if node.type.bits}
        value = Values(terms, lanes, states[block] | results, passed)
        if not all(_is_idle(node, value, is_surplus) for node in effects if node.op in EFFECTS):
            return None
        for successor in _next_blocks(block, value):
            if successor.index <= block.index and successor is not join and not is_surplus:
                return None
            arrive(block, successor, value)
    if join is None:
        return Walk({}, passed)
    return Walk(states[join], passed) if join in states else None
