"""Finds the lanes that may use a load's value. In the others the load races with nothing.

Triton's spare waves repeat a load and never store the result, and compilers load before the test
that decides whether the value is wanted. A backward data-flow analysis gives each value a demand:
conditions that hold wherever it reaches a store, an address, a branch or a barrier. Those that can
be computed before the load are evaluated there, so the verdict is the same whichever side of a race
comes first.

A demand is a conjunction of literals. A value has one for each of its uses, up to a few, and then
the most alike are merged into what they share. A condition survives a phi or a load only if it was
born earlier. Both dominate the use, so the condition has the same value there as here.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import combinations
from typing import NamedTuple

from softwave.ir.analyses.slices import backward_slice
from softwave.ir.builder import Builder
from softwave.ir.flow import post_dominators
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import ACCESSES, PINNED, Op
from softwave.ir.types import INT1
from softwave.observers.check.probes.probing import list_operands_first
from softwave.observers.check.values.conditions import ALWAYS, MOST_LITERALS, Conditions, Literals

_MOST_DEMANDS = 4


class _Demand(NamedTuple):
    own: Literals  # hold in the lane that has the value
    user: Literals  # hold in the lane that uses it, which after a shuffle is another

    def meet(self, other: _Demand) -> _Demand:
        return _Demand(self.own & other.own, self.user & other.user)

    def covers(self, other: _Demand) -> bool:
        return self.own <= other.own and self.user <= other.user

    def across_lanes(self) -> _Demand:
        return _Demand(ALWAYS, self.own if self.own > self.user else self.user)

    def within(self, literals: Literals) -> _Demand:
        is_full = len(self.own) >= MOST_LITERALS
        return self if is_full else self._replace(own=self.own | literals)


_EVERYWHERE = _Demand(ALWAYS, ALWAYS)


def _added(demands: list[_Demand], new: _Demand, of_sinks: Literals) -> list[_Demand]:
    """Returns the same list if one of its demands covers the new one.

    A merge keeps the conditions of stores rather than those of the selects on the way to them.
    """
    if any(each.covers(new) for each in demands):
        return demands
    demands = [each for each in demands if not new.covers(each)] + [new]
    if len(demands) <= _MOST_DEMANDS:
        return demands
    merged = max(
        (a.meet(b) for a, b in combinations(demands, 2)),
        key=lambda each: (len(each.user & of_sinks), len(each.own) + len(each.user)),
    )
    return [each for each in demands if not merged.covers(each)] + [merged]


def load_conditions_first(function: Function, is_plain: Callable[[Node], bool]) -> None:
    """Reorders each run of plain loads, so that those which conditions depend on come first."""
    conditions = [node.condition for node in function.nodes() if node.op is Op.SELECT]
    conditions += [node.active for node in function.nodes() if node.op in ACCESSES]
    deciding = set(backward_slice(conditions, lambda node: node.op not in PINNED))
    for block in function.blocks:
        nodes, block.nodes, run = block.nodes, [], []
        for node in nodes:
            run.append(node)
            if node.op is Op.LOAD and is_plain(node):
                block.nodes += [node] if node in deciding else []
            elif node.op in PINNED:
                block.nodes += run
                run.clear()
        block.nodes += run
    list_operands_first(function)


def _control_dependences(blocks: list[Block]) -> dict[Block, list[Block]]:
    """Returns for each block those whose branch decides whether it runs."""
    joins = post_dominators(blocks)
    controllers: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        seen = {joins.get(block)}
        pending: list[Block | None] = [*block.successors] if len(block.successors) > 1 else []
        while pending:
            if (each := pending.pop()) and each not in seen:
                seen.add(each)
                controllers[each].append(block)
                pending += [joins[each]] if each in joins else each.successors
    return controllers


class UsedLanes:
    def __init__(
        self,
        function: Function,
        is_plain: Callable[[Node], bool],
        skips_idle_code: Callable[[Block], bool],
    ) -> None:
        """A load that is not plain always counts as used.

        A branch that only skips code in which no lane is active has no effect of its own.
        """
        self._function, self._is_plain = function, is_plain
        self._skips_idle_code = skips_idle_code
        self._known = Conditions(function)
        self._demands: dict[Node, list[_Demand]] = {}
        self._stale: set[Node] = set()
        self._of_sinks = ALWAYS
        self._controllers = _control_dependences(function.blocks)
        self._branches: dict[Block, list[_Demand]] = defaultdict(list)
        for block in function.blocks:
            for node in filter(self._is_sink, block.nodes):
                lanes = self._known.reached_if[block]
                if node.op is not Op.SET:
                    lanes |= self._known.implied(node.active, True)
                self._of_sinks |= lanes
                self._ask(node, _Demand(lanes, lanes))
                self._ask_branches(self._controllers[block], _Demand(lanes, lanes))
            if block.exit in (Exit.BARRIER, Exit.TRAP, Exit.BAD_JUMP):
                self._ask_branches([block], _EVERYWHERE)
        order = list(function.nodes())[::-1]
        while self._stale:
            for node in order:
                if node in self._stale:
                    self._stale.remove(node)
                    for demand in self._demands[node]:
                        self._propagate(node, demand)

    def of(self, b: Builder, load: Node) -> Node | None:
        """Returns the lanes in which a load's value may be used, or None if that is all its own."""
        if load.op is not Op.LOAD or not self._is_plain(load):
            return None
        reached = self._known.reached_if[self._known.homes[load]]
        given = reached | self._known.implied(load.active, True)
        demands: list[_Demand] = []
        for demand in self._demands.get(load, ()):
            own, user = self._before(demand, self._known.births[load])
            user = ALWAYS if user <= own | given else user - reached
            demands = _added(demands, _Demand(own - given, user), self._of_sinks)
        if demands == [_EVERYWHERE]:
            return None
        used = b.const(INT1, 0)
        for own, user in demands:
            lanes = b.binary(Op.AND, _all(b, own), b.make(Op.ANY, INT1, _all(b, user)))
            used = b.binary(Op.OR, used, lanes)
        return used

    def _is_sink(self, node: Node) -> bool:
        return node.op is Op.SET or (
            node.op in ACCESSES and not (node.op is Op.LOAD and self._is_plain(node))
        )

    def _ask_branches(self, blocks: Iterable[Block], demand: _Demand) -> None:
        """Demands these blocks' conditions, and those that they are control dependent on.

        Only what is born in the entry is sure to be the same there, as a branch may close a loop.
        """
        demand = self._before(demand.across_lanes(), len(self._function.blocks[0].nodes))
        pending = list(blocks)
        while pending:
            block = pending.pop()
            added = _added(self._branches[block], demand, self._of_sinks)
            if added is self._branches[block]:
                continue
            self._branches[block] = added
            traps = any(each.exit is Exit.TRAP for each in block.successors)
            if block.condition and (traps or not self._skips_idle_code(block)):
                self._ask(block.condition, demand)
            pending += self._controllers[block]

    def _before(self, demand: _Demand, position: int) -> _Demand:
        births = self._known.births
        return _Demand(*(frozenset(x for x in each if births[x[0]] < position) for each in demand))

    def _ask(self, node: Node, demand: _Demand) -> None:
        if not node.args:
            return
        if node.op not in ACCESSES and not node.varying:
            demand = demand.across_lanes()
        known = self._demands.get(node, [])
        if (added := _added(known, demand, self._of_sinks)) is not known:
            self._demands[node] = added
            self._stale.add(node)

    def _propagate(self, node: Node, demand: _Demand) -> None:
        op, args = node.op, node.args
        if op is Op.PHI:
            demand = self._before(demand, self._known.starts[self._known.homes[node]])
            self._ask_branches(self._known.homes[node].predecessors, demand)
        elif op is Op.PROBE:
            args = ()
        elif op is Op.SELECT:
            self._ask(node.if_true, demand.within(self._known.implied(node.condition, True)))
            self._ask(node.if_false, demand.within(self._known.implied(node.condition, False)))
            args = args[:1]
        elif op in (Op.AND, Op.OR) and node.type is INT1:
            for arg, other in (args, args[::-1]):
                self._ask(arg, demand.within(self._known.implied(other, op is Op.AND)))
            args = ()
        elif op in ACCESSES:
            if self._is_sink(node):  # its lanes matter also where they come out false
                reached = self._known.reached_if[self._known.homes[node]]
                self._ask(node.active, _Demand(reached, reached))
            else:
                self._ask(node.active, demand)
            demand = demand.within(self._known.implied(node.active, True))
            args = (node.address, *node.data)
        elif node.crosses_lanes and op is not Op.LANEBIT:
            demand = demand.across_lanes()
        for arg in args:
            self._ask(arg, demand)


def _all(b: Builder, literals: Iterable[tuple[Node, bool]]) -> Node:
    ordered = sorted(literals, key=lambda each: (each[0].serial, each[1]))
    terms = (node if holds else b.invert(node) for node, holds in ordered)
    return reduce(lambda x, y: b.binary(Op.AND, x, y), terms, b.const(INT1, 1))
