"""Finds spin loops: those that may be waiting for another wave, a clock or the host.

A loop waits if it sleeps, or if what decides its exit may change under it. So a counted loop does
not, even if it holds one that does, as that of a `printf` is. Observers are told of more: of every
loop that synchronises, and in which any branch may see such a change.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.attributes import Fence, Space
from softwave.ir.flow import block_dominators, loops
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import EFFECTS, Op


def polling_loops(function: Function) -> dict[Block, set[Block]]:
    """Returns the body of each such loop, by its header. One that only might poll is included."""
    bodies = loops(function.blocks)
    if not (bodies and function.may_poll):
        return {}
    analysis = _Analysis(function, bodies)
    return {header: body for header, body in bodies.items() if analysis.polls(header, body)}


def sources_within(
    body: set[Block], earliest: dict[Node, Block], nodes: Iterable[Node]
) -> set[Node]:
    """Returns the nodes of a loop on which these depend, themselves included."""
    pending, found = list(nodes), set()
    while pending:
        node = pending.pop()
        if node not in found and earliest[node] in body:
            found.add(node)
            pending += node.args
    return found


class _Analysis:
    def __init__(self, function: Function, bodies: dict[Block, set[Block]]) -> None:
        self._function = function
        self._earliest = earliest_blocks(function)
        self._dominates = block_dominators(function.blocks).dominates
        self._depth = Counter(block for body in bodies.values() for block in body)
        self._effects = {x: [node for node in x.nodes if node.op in EFFECTS] for x in self._depth}
        self._sleeping = {x for x in self._depth if any(y.op is Op.SLEEP for y in self._effects[x])}

    def polls(self, header: Block, body: set[Block]) -> bool:
        is_observed, sleeping = self._is_watched(body), self._sleeping & body
        if any(is_observed or self._depth[block] <= self._depth[header] for block in sleeping):
            return True
        deciding = self._deciding_the_exit(header, body)
        if not is_observed and not any(node.op in EFFECTS for node in deciding):
            return False
        if not is_observed and not sleeping and self._is_plain_and_counted(header, body, deciding):
            return False
        return (
            bool(sleeping)
            or self._reads_what_changes(body)
            or self._polls_with_plain_loads(header, body, deciding)
        )

    def _is_watched(self, body: set[Block]) -> bool:
        """Returns whether observers want to know of every branch in it that may see a change."""
        return self._function.is_observed and any(
            node.op in (Op.ATOMIC, Op.SLEEP, Op.CLOCK, Op.GET)
            or (node.op is Op.LOAD and self._function.may_synchronise(node.access.pc))
            or _is_synchronising(node)
            for block in body
            for node in self._effects[block]
        )

    def _is_plain_and_counted(self, header: Block, body: set[Block], deciding: set[Node]) -> bool:
        """Knows a loop like `for (i = a[row]; i < a[row + 1]; i++)`, which reloads its bound."""
        effects = (node for block in body for node in self._effects[block])
        if any(node.op is Op.FENCE or _is_synchronising(node) for node in effects):
            return False
        for node in (each for each in deciding if each.op in EFFECTS):
            is_global = node.op is Op.LOAD and node.access.space is Space.GLOBAL
            if not is_global or self._function.may_synchronise(node.access.pc):
                return False
        compared = (arg for node in deciding if node.op in (Op.SLT, Op.ULT) for arg in node.args)
        terms = backward_slice(compared, lambda node: node.op in (Op.ADD, Op.SEXT, Op.ZEXT))
        return any(_is_counter(phi) for phi in terms if phi in header.phis)

    def _tested(self, body: set[Block], blocks: Iterable[Block] = ()) -> set[Node]:
        """Returns what the branches of these blocks depend on, or else those of the whole loop."""
        conditions = (block.condition for block in blocks or body if block.condition)
        return sources_within(body, self._earliest, conditions)

    def _deciding_the_exit(self, header: Block, body: set[Block]) -> set[Node]:
        # Other branches count too where they choose a value, or decide whether an exit is reached.
        exiting = [block for block in body if not body.issuperset(block.successors)]
        exiting = [block for block in exiting if not _only_checks_a_jump(block, body)]
        [latch, *others] = (block for block in header.predecessors if block in body)
        if exiting and not others and all(self._dominates(block, latch) for block in exiting):
            deciding = self._tested(body, exiting)
            if all(self._earliest[node] is header for node in deciding if node.op is Op.PHI):
                return deciding
        return self._tested(body)

    def _reads_what_changes(self, body: set[Block]) -> bool:
        effects = [node for block in body for node in self._effects[block]]
        spills = [
            node
            for node in effects
            if node.op is Op.SET or (node.op is Op.STORE and node.access.space is not Space.GLOBAL)
        ]
        if spills and any(map(_is_synchronising, effects)):
            return True  # the exit may depend on it through a spill
        # LDS may only pass on what another wave, or an earlier instruction, has polled.
        is_doubtful = self._is_watched(body) or any(x.exit is Exit.BARRIER for x in body)
        tested = self._tested(body)
        if any(node.op is Op.LOAD and node.access.space is Space.SCRATCH for node in tested):
            tested, is_doubtful = tested | sources_within(body, self._earliest, spills), True
        for node in tested:
            if _is_synchronising(node) or node.op in (Op.ATOMIC, Op.GET):
                return True
            # Within a workgroup, an atomic load is a plain one.
            if node.op is Op.LOAD and (space := node.access.space) is not Space.SCRATCH:
                may_search = space is Space.GLOBAL or (space is Space.LDS and not is_doubtful)
                if not may_search or self._earliest[node.address] not in body:
                    return True
        return False

    def _polls_with_plain_loads(self, header: Block, body: set[Block], deciding: set[Node]) -> bool:
        """Tells a wait for several flags from a search. Both load from changing addresses."""
        loads = [x for x in deciding if x.op is Op.LOAD and x.access.space is not Space.SCRATCH]
        if not loads:
            return False
        fences = {x.fence for block in body for x in self._effects[block] if x.op is Op.FENCE}
        has_barrier = any(block.exit is Exit.BARRIER for block in body)
        if Fence.DEVICE_ACQUIRE in fences or (fences and not has_barrier):
            return True
        # Only a wait reads the same addresses in every iteration.
        advancing, may_synchronise = (
            _users_within(body, header.phis),
            self._function.may_synchronise,
        )
        return any(x.address not in advancing or may_synchronise(x.access.pc) for x in loads)


def _is_counter(phi: Node) -> bool:
    """Returns whether an iteration adds to the phi, at least in the lanes that run it."""
    values = (arg.if_true if arg.op is Op.SELECT else arg for arg in phi.args)
    return any(value.op is Op.ADD and phi in value.args for value in values)


def _only_checks_a_jump(block: Block, body: set[Block]) -> bool:
    return all(each in body or each.exit is Exit.BAD_JUMP for each in block.successors)


def _users_within(body: set[Block], sources: Iterable[Node]) -> set[Node]:
    """Returns the nodes that depend on the sources, apart from through an inner loop's latch."""
    users = set(sources)
    for block in sorted(body, key=lambda each: each.index):
        for node in (*block.phis, *block.nodes):
            if not users.isdisjoint(node.args):
                users.add(node)
    return users


def _is_synchronising(node: Node) -> bool:
    if node.op is Op.LOAD:
        return node.access.coherent and node.access.space is not Space.SCRATCH
    return node.op is Op.CLOCK or (node.op is Op.ATOMIC and node.access.space is not Space.LDS)
