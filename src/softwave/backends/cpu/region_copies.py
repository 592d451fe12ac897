"""Copies a region (regions.py) into a function for fewer lanes, and makes the node that runs it.

Values pass through rows of memory, with an element for each lane. Index arithmetic does not. It is
repeated on the side that uses it, where the affine analysis and the gathers need to see it.
"""

from __future__ import annotations

from softwave.backends.cpu.regions import (
    DEEPEST_ADDRESSING,
    Outline,
    Votes,
    implied_by,
    is_addressing,
)
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.attributes import Input
from softwave.ir.graph import Block, Exit, Function, Node, RegionBody
from softwave.ir.inputs import GROUP_ID, IMAGE, LAUNCH, PACKED, WAVE
from softwave.ir.ops import EFFECTS, Op
from softwave.ir.simplifier import SimplifyingBuilder
from softwave.ir.types import INT1, INT32, INTEGER_OF_WIDTH, VOID

FIRST_LANE = "first_lane"  # the input that says where a sub-wave lies among its caller's lanes
_OF_THE_WAVE = frozenset({LAUNCH, IMAGE, WAVE, PACKED, *GROUP_ID})


class RegionCopy:
    """The narrower function of a closed region. It has an entry and an end of its own."""

    def __init__(
        self, outer: Function, width: int, indices: set[Node], is_compacted: bool = False
    ) -> None:
        self.function = Function(width, outer.facts, f"lanes{width}")
        self.function.scratch_bytes = outer.scratch_bytes
        self.function.may_synchronise = outer.may_synchronise
        self.votes: Votes = {}
        self._outer, self._indices, self._is_compacted = outer, indices, is_compacted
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
        if self._is_compacted:
            self._drafts.append(lane := self._outer.new_node(Op.LANE, INT32, (), varying=True))
            return self._passed(lane)
        b, first = self._builder, self._outer.wave_size - self.function.wave_size
        given = b.make(Op.INPUT, INT32, attr=Input(FIRST_LANE, INT32, first))
        return b.binary(Op.OR, b.make(Op.LANE, INT32), given)

    def _imported(self, node: Node, depth: int = DEEPEST_ADDRESSING) -> Node:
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
        elif depth and is_addressing(node):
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
            count = b.make(Op.ZEXT if mask.type.bits > 32 else Op.TRUNC, mask.type, lane)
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
                    while value.op is Op.SELECT and value.condition in known:
                        value = value.if_true if known[value.condition] else value.if_false
                    copy.args += (b.const(INT1, known[value]) if value in known else value,)
        b.block, end.exit = end, Exit.END
        self.function.results = tuple(
            b.make(Op.SEXT, INT32, phi) if phi.type is INT1 else phi for phi in end.phis
        )
        self.function.set_blocks([entry, *twins.values(), end])

    def run_in(self, block: Block, lanes: Node) -> dict[Node, Node]:
        """Appends the `region` node to a block. Returns the value of each of its `results`."""
        outer, operands = self._outer, (lanes, *self._inputs.values(), *self._parameters)
        body = RegionBody(self.function, tuple(self._inputs), self._is_compacted)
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
