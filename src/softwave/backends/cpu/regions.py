"""Outlines a region into a narrower function, which a `region` node runs for each sub-wave in turn.

A region is a set of blocks with one entry, whose exits all lead to one join. A sub-wave, which may
be a single lane, takes its own branches there. Each lane ends as it does in the whole wave if:

- every vote in the region is independent, as ir/analyses/thread_branches.py proves;
- no lane reads another's values;
- no lane can meet another in memory: either all its effects are `is_private`, or only one lane runs
  it. So lanes that exchange data without a barrier still do so in lockstep;
- it is not part of a loop that may poll, which must stay in sight of the scheduler.

Values pass through rows of memory, with an element for each lane. Index arithmetic does not. It is
repeated on the side that uses it, where the affine analysis and the gathers need to see it.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from softwave.ir.analyses.schedule import schedule
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.analyses.thread_branches import branch_votes, find_thread_branches
from softwave.ir.analyses.thread_facts import vote_of
from softwave.ir.attributes import Input, Space
from softwave.ir.graph import Block, Exit, Function, Node, RegionBody
from softwave.ir.inputs import GROUP_ID, IMAGE, LAUNCH, PACKED, WAVE
from softwave.ir.matching import is_const
from softwave.ir.ops import EFFECTS, PINNED, Op
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.ir.types import INT1, INT32, INTEGER_OF_WIDTH, VOID

# For each block that ends in an independent vote, the lanes that vote for its first successor.
# While regions are outlined, such a block has no condition of its own.
Votes = dict[Block, Node]

FIRST_LANE = "first_lane"  # the input that says where a sub-wave lies among its caller's lanes
_OF_THE_WAVE = frozenset({LAUNCH, IMAGE, WAVE, PACKED, *GROUP_ID})
_INDEXING = frozenset(
    {Op.ADD, Op.SUB, Op.MUL, Op.SHL, Op.LSHR, Op.ASHR, Op.AND, Op.OR, Op.XOR, Op.UDIV}
    | {Op.ZEXT, Op.SEXT, Op.TRUNC, Op.PACK, Op.HIGH, Op.EQ, Op.ULT, Op.SLT}
)
_ADDRESSING = frozenset({Op.ADD, Op.SHL, Op.ZEXT, Op.SEXT, Op.PACK})
_MOST_INDEXING = 24  # operations for one value
_DEEPEST_ADDRESSING = 6


def is_private(effect: Node) -> bool:
    """Returns whether lanes cannot tell in which order they perform effects like this one."""
    if effect.op not in (Op.LOAD, Op.STORE) or effect.access.rare:
        return False
    is_plain_load = effect.op is Op.LOAD and not effect.access.coherent
    return is_plain_load or effect.access.space is Space.SCRATCH


def lane_indices(function: Function) -> set[Node]:
    """Returns the varying integers that a few operations compute from the lane's number."""
    cost: dict[Node, int] = {}
    for node in function.nodes():
        if node.op is Op.LANE:
            cost[node] = 0
        elif node.varying and node.op in _INDEXING:
            total = 1 + sum(cost.get(arg, _MOST_INDEXING) for arg in node.args if arg.varying)
            if total < _MOST_INDEXING:
                cost[node] = total
    return set(cost)


def _is_addressing(node: Node) -> bool:
    return node.op in _ADDRESSING and sum(arg.varying for arg in node.args) <= 1


def dependent_on(blocks: Sequence[Block], work: Container[Node] = ()) -> set[Node]:
    """Returns the blocks' phis, effects and nodes of `work`, and those that depend on them."""
    found: set[Node] = set()
    for block in blocks:
        found.update(block.phis)
        for node in block.nodes:
            if node.op in PINNED or node in work or not found.isdisjoint(node.args):
                found.add(node)
    return found


def implied_by(condition: Node, holds: bool) -> dict[Node, bool]:
    """Returns the values of other Booleans in a lane in which the condition has this one."""
    known, pending = {}, [(condition, holds)]
    while pending:
        node, value = pending.pop()
        if node not in known:
            known[node] = value
            if node.op is Op.XOR and is_const(node.rhs, 1):
                pending.append((node.lhs, not value))
            elif node.op is (Op.AND if value else Op.OR):
                pending += ((arg, value) for arg in node.args)
    return known


def split_block(block: Block, position: int) -> Block:
    """Moves the nodes from this position on, and the exit, to a new block, which it returns."""
    tail = Block(block.pc)
    tail.is_cold = block.is_cold
    block.nodes, tail.nodes = block.nodes[:position], block.nodes[position:]
    tail.exit, tail.condition, tail.cases = block.exit, block.condition, block.cases
    block.exit, block.condition, block.cases = Exit.JUMP, None, []
    tail.successors, block.successors = block.successors, []
    for successor in tail.successors:
        successor.predecessors[successor.predecessors.index(block)] = tail
    block.link(tail)
    return tail


class Outline(NamedTuple):
    """A region that is to be outlined."""

    source: Block  # from which it is entered
    blocks: list[Block]  # in order
    join: Block
    inside: set[Node]  # what the narrower function computes for itself

    def _users(self, function: Function) -> list[Node]:
        own, phis = set(self.blocks), set(self.join.phis)
        others = (block for block in function.blocks if block not in own)
        return [node for each in others for node in (*each.phis, *each.nodes) if node not in phis]

    def used_after(self, function: Function, votes: Votes) -> list[Node]:
        """Returns its values that are used past the join's phis."""
        own = set(self.blocks)
        used = [arg for node in self._users(function) for arg in node.args]
        used += filter(None, (votes.get(x, x.condition) for x in function.blocks if x not in own))
        return [node for node in dict.fromkeys(used) if node in self.inside]

    def arriving(self, phi: Node) -> list[Node]:
        """Returns the values that one of the join's phis takes from the region."""
        pairs = zip(self.join.predecessors, phi.args, strict=True)
        return list(dict.fromkeys(arg for source, arg in pairs if source in self.blocks))

    def results(self) -> list[Node]:
        """Returns those of the join's phis whose value the region computes or chooses."""
        arriving = {phi: self.arriving(phi) for phi in self.join.phis}
        return [phi for phi, values in arriving.items() if values[1:] or values[0] in self.inside]

    def close(self, function: Function, votes: Votes) -> None:
        """Lets its values leave only through the join's phis, as in loop-closed SSA."""
        join, own, users = self.join, set(self.blocks), self._users(function)
        outside: dict[Node, Node] = {}
        repeated: list[Node] = []

        def closed(node: Node, depth: int = _DEEPEST_ADDRESSING) -> Node:
            if node in self.inside and node not in outside:
                if depth and node.varying and _is_addressing(node):
                    args = tuple(closed(arg, depth - 1) for arg in node.args)
                    repeated.append(made := function.new_node(node.op, node.type, args))
                else:
                    args = (node,) * len(join.predecessors)
                    join.phis.append(made := function.new_node(Op.PHI, node.type, args))
                made.varying, made.bits = node.varying, node.bits
                outside[node] = made
            return outside.get(node, node)

        for node in users:
            if not self.inside.isdisjoint(node.args):
                node.args = tuple(map(closed, node.args))
        for block in (each for each in function.blocks if each not in own):
            block.condition = block.condition and closed(block.condition)
            if block in votes:
                votes[block] = closed(votes[block])
        join.nodes[:0] = repeated


def take_votes(function: Function, excluded: set[Block]) -> tuple[Votes, set[Block]]:
    """Takes the independent votes off their blocks. Returns them, and the blocks of their regions.

    Votes must be isolated. Afterwards each node is listed in the block that computes it.
    """
    isolated = branch_votes(function)
    for block, nodes in schedule(function, barriers_spill=True).items():
        block.nodes = [node for node in nodes if node not in isolated]
    placed = {block: block.nodes for block in function.blocks}
    independent = find_thread_branches(function, placed, excluded.isdisjoint)
    votes: Votes = {}
    for block in function.blocks:
        if block in independent.regions and (lanes := vote_of(block)):
            votes[block], block.condition = lanes, None
        elif block.condition in isolated:
            block.nodes.append(block.condition)
    return votes, independent.inside


def restore_votes(function: Function, votes: Votes) -> None:
    """Gives the blocks their conditions, and carries out all edits."""
    for block, lanes in votes.items():
        block.condition = function.draft(Op.ANY, INT1, lanes)
        block.nodes.append(block.condition)
    rebuild(function)


class RegionCopy:
    """The narrower function of a closed region. It has an entry and an end of its own."""

    def __init__(self, outer: Function, width: int, indices: set[Node]) -> None:
        name = f"lanes{width}"
        self.function = Function(width, outer.facts, name)
        self.function.scratch_bytes = outer.scratch_bytes
        self.function.may_synchronise = outer.may_synchronise
        self.votes: Votes = {}
        self._outer, self._indices = outer, indices
        self._builder = SimplifyingBuilder(self.function, Block(0))
        self._copies: dict[Node, Node] = {}
        self._imports: dict[Node, Node] = {}
        self._inputs: dict[Input, Node] = {}
        self._parameters: list[Node] = []
        self._drafts: list[Node] = []  # for the caller to compute beforehand
        self._results: list[Node] = []  # the join's phis

    def assume(self, predicate: Node) -> None:
        """Notes that a predicate holds on entry, in every lane that runs the region."""
        for node, holds in implied_by(predicate, True).items():
            self._imports[node] = self._builder.const(INT1, holds)

    def _passed(self, node: Node) -> Node:
        """Makes an operand of a value. Inputs are integers, and rows hold no Booleans."""
        b, outer, passed = self._builder, self._outer, node
        if node.varying:
            if node.type is INT1:
                self._drafts.append(passed := outer.draft(Op.SEXT, INT32, node))
            parameter = b.make(Op.PARAM, passed.type, attr=len(self._parameters))
            parameter.bits = passed.bits
            self._parameters.append(passed)
            return b.test(Op.SLT, parameter, 0) if node.type is INT1 else parameter
        if node.type.is_float:
            self._drafts.append(
                passed := outer.draft(Op.BITCAST, INTEGER_OF_WIDTH[node.type.bits], node)
            )
        given = Input(f"operand_{len(self._inputs)}", passed.type, passed.bits)
        self._inputs[given] = passed
        return b.make(Op.BITCAST, node.type, b.make(Op.INPUT, passed.type, attr=given))

    def _callers_lane(self) -> Node:
        b, first = self._builder, self._outer.wave_size - self.function.wave_size
        given = b.make(Op.INPUT, INT32, attr=Input(FIRST_LANE, INT32, first))
        return b.binary(Op.OR, b.make(Op.LANE, INT32), given)

    def _imported(self, node: Node, depth: int = _DEEPEST_ADDRESSING) -> Node:
        """Returns the value that a node has when the region is entered."""
        if node in self._imports:
            return self._imports[node]
        b = self._builder
        is_constant = node.op in (Op.CONST, Op.UNDEF)
        if node.op is Op.LANE:
            made = self._callers_lane()
        elif is_constant or (node.op is Op.INPUT and node.input in _OF_THE_WAVE):
            made = b.make(node.op, node.type, attr=node.attr)
        elif node in self._indices:
            made = b.make(node.op, node.type, *map(self._imported, node.args))
        elif depth and _is_addressing(node):
            made = b.make(node.op, node.type, *(self._imported(x, depth - 1) for x in node.args))
        else:
            made = self._passed(node)
        self._imports[node] = made
        return made

    def _value(self, node: Node) -> Node:
        return self._copies.get(node) or self._imported(node)

    def _copy_node(self, node: Node) -> Node:
        b, args = self._builder, map(self._value, node.args)
        if node.op in EFFECTS:
            return b.effect(node.op, node.type, *args, attr=node.attr, varying=node.varying)
        if node.op is Op.LANEBIT:
            [mask], lane = args, self._callers_lane()
            count = (
                lane
                if mask.type is INT32
                else b.make(Op.ZEXT if mask.type.bits > 32 else Op.TRUNC, mask.type, lane)
            )
            return b.make(Op.TRUNC, INT1, b.binary(Op.LSHR, mask, count))
        if node.op is Op.WRITE_LANE:
            old, new, lane = args
            return b.select(b.test(Op.EQ, self._callers_lane(), lane), new, old)
        return b.make(node.op, node.type, *args, attr=node.attr)

    def _add_phis(self, twin: Block, phis: list[Node]) -> dict[Node, Node]:
        made = {
            phi: self.function.new_node(Op.PHI, phi.type, (), None, phi.varying) for phi in phis
        }
        for phi, copy in made.items():
            copy.bits = phi.bits
            twin.phis.append(copy)
        return made

    def _known_on_edge(self, source: Block, is_first: bool) -> dict[Node, bool]:
        """Returns what a lone lane knows from how it has voted."""
        is_alone = self.function.wave_size == 1 and source in self.votes
        return implied_by(self.votes[source], is_first) if is_alone else {}

    def copy(self, region: Outline, votes: Votes) -> None:
        source, blocks, join, inside = region
        b, entry, end = self._builder, self._builder.block, Block(source.pc)
        twins = {block: Block(block.pc) for block in blocks}
        self._results = region.results()
        roots = [node for block in blocks for node in block.nodes if node.op in EFFECTS]
        roots += filter(None, (votes.get(block, block.condition) for block in blocks))
        roots += (arg for phi in self._results for arg in region.arriving(phi))
        needed = inside.intersection(backward_slice(roots, inside.__contains__))
        phis = {x: self._add_phis(twins[x], [p for p in x.phis if p in needed]) for x in blocks}
        self._copies = {phi: copy for made in phis.values() for phi, copy in made.items()}
        entry.link(twins[blocks[0]])
        for phi, copy in phis[blocks[0]].items():
            copy.args = (self._imported(blocks[0].incoming(phi, source)),)
        phis[join] = self._add_phis(end, self._results)
        for block, twin in twins.items():
            b.block = twin
            for node in (each for each in block.nodes if each in needed):
                self._copies[node] = self._copy_node(node)
            twin.exit, twin.cases, twin.is_cold = block.exit, block.cases, block.is_cold
            if block in votes:
                self.votes[twin] = self._value(votes[block])
            elif block.condition:
                twin.condition = self._value(block.condition)
            for successor in block.successors:
                known = self._known_on_edge(twin, successor is block.successors[0])
                twin.link(twins.get(successor, end))
                for phi, copy in phis[successor].items():
                    value = self._value(successor.incoming(phi, block))
                    copy.args += (b.const(INT1, known[value]) if value in known else value,)
        b.block, end.exit = end, Exit.END
        self.function.results = tuple(
            b.make(Op.SEXT, INT32, phi) if phi.type is INT1 else phi for phi in end.phis
        )
        self.function.set_blocks([entry, *twins.values(), end])

    def run_in(self, block: Block, lanes: Node) -> dict[Node, Node]:
        """Appends the `region` node to a block. Returns the value of each of its `results`."""
        outer, operands = self._outer, (lanes, *self._inputs.values(), *self._parameters)
        body = RegionBody(self.function, tuple(self._inputs))
        whole = outer.new_node(Op.REGION, VOID, operands, body, varying=True)
        zero = outer.draft(Op.CONST, INT32, attr=0)
        block.nodes += [*self._drafts, zero, whole]
        values = {}
        for position, phi in enumerate(self._results):
            type = self.function.results[position].type
            block.nodes.append(outer.new_node(Op.PART, type, (whole,), position, varying=True))
            if type is phi.type:
                block.nodes[-1].bits = phi.bits
            if not phi.varying:
                block.nodes.append(outer.draft(Op.READ_LANE, type, block.nodes[-1], zero))
            if phi.type is INT1:
                block.nodes.append(outer.draft(Op.SLT, INT1, block.nodes[-1], zero))
            values[phi] = block.nodes[-1]
        return values
