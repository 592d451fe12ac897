"""Runs a short loop as scalar code where each lane loads and stores along a row of its own.

In lockstep, `out[i * n + k] = in[i * n + k]` is a gather and a scatter in every iteration. The
order of the lanes cannot show, though, if no byte that one lane stores is touched by another. A
test before the loop finds that out, and the vector code serves wherever it fails.

The loop is one block that all lanes repeat equally often, with a bound that is known beforehand
(counted_loops.py). Its only effects are plain global accesses whose addresses advance by constants.
The test is that all lanes are active; that each access's rows are evenly spaced; and that against
each store, an access lies either wholly apart, or in the same rows with both fitting in the pitch.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import NamedTuple

from softwave.backends.cpu.counted_loops import CountedLoop, Induction, as_counted, is_simple
from softwave.backends.cpu.region_copies import RegionCopy
from softwave.backends.cpu.regions import FREE, Outline, Votes, dependent_on, lane_indices, work_in
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import EFFECTS, Op
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.types import INT1, INT32, INT64, Type

_MOST_LOOPS = 8  # in one function
_MOST_ACCESSES = 8  # in one loop, as they are tested in pairs
_MOST_NODES_PER_ROW = 7
_LONGEST_STRIDE = 16
_FEWEST_BACK_EDGES = 3
_LIMIT = 1 << 32  # on counts and pitches, so that no product of the test overflows
_SLOW = frozenset({Op.FDIV, Op.SQRT, Op.CALL})


class _Rows(NamedTuple):
    """Lane i touches at most `length` bytes, from `start + i * pitch`."""

    start: Node
    pitch: Node
    length: Node
    span: Node  # of all lanes


class _Test:
    """Adds the test's nodes to a block. It passes if all `conditions` hold."""

    def __init__(self, function: Function, block: Block, loop: CountedLoop) -> None:
        self._function, self._block = function, block
        self.conditions: list[Node] = []
        self._back_edges = self._count_back_edges(loop)

    def make(self, op: Op, type: Type, *args: Node, attr: int | None = None) -> Node:
        self._block.nodes.append(self._function.draft(op, type, *args, attr=attr))
        return self._block.nodes[-1]

    def binary(self, op: Op, a: Node, b: Node | int) -> Node:
        other = self.make(Op.CONST, a.type, attr=b) if isinstance(b, int) else b
        return self.make(op, INT1 if op in (Op.EQ, Op.ULT, Op.SLT) else a.type, a, other)

    def _at_most(self, less: Op, a: Node, b: Node) -> Node:
        return self.binary(Op.XOR, self.binary(less, b, a), 1)

    def _sum(self, terms: list[Node]) -> Node:
        return reduce(partial(self.binary, Op.ADD), terms)

    def require_of_all_lanes(self, predicate: Node) -> None:
        fails = self.make(Op.ANY, INT1, self.binary(Op.XOR, predicate, 1))
        self.conditions.append(self.binary(Op.XOR, fails, 1))

    def _count_back_edges(self, loop: CountedLoop) -> Node:
        """A counter that meets its bound exactly fails any of the tests there, if not before."""
        first, stride = self._sum([*loop.counter.terms]), abs(loop.counter.stride)
        ends = (loop.bound, first) if loop.counter.stride > 0 else (first, loop.bound)
        gap = self.binary(Op.SUB, *ends)
        count = self.binary(Op.UDIV, gap, stride)
        self.conditions.append(self.binary(Op.EQ, self.binary(Op.MUL, count, stride), gap))
        count = count if count.type is INT64 else self.make(Op.ZEXT, INT64, count)
        surplus = self.binary(Op.SUB, count, _FEWEST_BACK_EDGES)
        self.conditions.append(self.binary(Op.ULT, surplus, _LIMIT))
        return count

    def rows(self, address: Induction, size: int) -> _Rows:
        start, pitch = self._sum([*address.terms]), self.make(Op.CONST, INT64, attr=0)
        if varying := [term for term in address.terms if term.varying]:
            offsets = self._sum(varying)
            lanes = (self.make(Op.CONST, INT32, attr=lane) for lane in (0, 1))
            first, second = [self.make(Op.READ_LANE, INT64, offsets, lane) for lane in lanes]
            pitch = self.binary(Op.SUB, second, first)
            lane = self.make(Op.ZEXT, INT64, self.make(Op.LANE, INT32))
            expected = self.binary(Op.ADD, self.binary(Op.MUL, lane, pitch), first)
            self.require_of_all_lanes(self.binary(Op.EQ, offsets, expected))
            self.conditions.append(self.binary(Op.ULT, pitch, _LIMIT))
            start = self._sum([first, *(term for term in address.terms if not term.varying)])
        length = self.binary(Op.ADD, self.binary(Op.MUL, self._back_edges, address.stride), size)
        last = self.binary(Op.MUL, pitch, self._function.wave_size - 1)
        return _Rows(start, pitch, length, self.binary(Op.ADD, last, length))

    def require_apart(self, a: _Rows, b: _Rows) -> None:
        """Requires that no lane's part of one meets another lane's part of the other."""
        apart, alongside = [], [self.binary(Op.EQ, a.pitch, b.pitch)]
        for one, other in ((a, b), (b, a)):
            distance = self.binary(Op.SUB, other.start, one.start)
            apart.append(self._at_most(Op.ULT, one.span, distance))
            end = self.binary(Op.ADD, distance, other.length)
            alongside.append(self._at_most(Op.SLT, end, one.pitch))
        self.conditions.append(self.binary(Op.OR, self.all_of(apart), self.all_of(alongside)))

    def all_of(self, conditions: list[Node]) -> Node:
        return reduce(partial(self.binary, Op.AND), conditions)


def _as_row_loop(region: Outline) -> CountedLoop | None:
    [block], inside = region.blocks, region.inside
    effects = [node for node in block.nodes if node.op in EFFECTS]
    if len(effects) > _MOST_ACCESSES or any(x.crosses_lanes or x.op in _SLOW for x in inside):
        return None
    loop = as_counted(block, {block}, inside)
    if not loop or any(node not in loop.strided or node.active in inside for node in effects):
        return None
    if any(node.varying for node in (*loop.counter.terms, loop.bound)):
        return None
    rows = [node for node in effects if node.address.varying]
    is_short = work_in(region) <= _MOST_NODES_PER_ROW * (len(rows) + 1)
    # Vectors hide the latency of a chain of floats that passes from one iteration to the next.
    carried = backward_slice((block.incoming(x, block) for x in block.phis), inside.__contains__)
    floats = sum(x.type.is_float and x.op not in (*FREE, Op.PHI) for x in inside & {*carried})
    walks = all(loop.strided[node].stride > 0 for node in rows)
    is_dense = all(0 <= each.stride <= _LONGEST_STRIDE for each in loop.strided.values())
    stores = any(node.op is Op.STORE for node in rows)
    return loop if is_short and floats <= len(rows) and walks and is_dense and stores else None


def _add_scalar_copy(function: Function, region: Outline, loop: CountedLoop) -> None:
    source, [block], join, inside = region
    choice, scalar = Block(block.pc), Block(block.pc)
    choice.nodes = [node for node in block.nodes if node not in inside]
    block.nodes = [node for node in block.nodes if node in inside]
    copy, test = RegionCopy(function, 1, lane_indices(function)), _Test(function, choice, loop)
    rows = {node: test.rows(address, node.access.size) for node, address in loop.strided.items()}
    for node, own in rows.items():
        copy.assume(node.active)
        test.require_of_all_lanes(node.active)
        for other in rows.values() if node.op is Op.STORE else ():
            test.require_apart(own, other)
    copy.copy(region, {})
    rebuild(copy.function)
    source.successors[source.successors.index(block)] = choice
    block.predecessors[block.predecessors.index(source)] = choice
    choice.predecessors, choice.successors = [source], [block]
    choice.link(scalar)
    choice.exit, choice.condition = (
        Exit.BRANCH,
        test.binary(Op.XOR, test.all_of(test.conditions), 1),
    )
    results = copy.run_in(scalar, test.make(Op.CONST, INT1, attr=1))
    for phi in join.phis:
        phi.args += (results.get(phi) or join.incoming(phi, block),)
    scalar.link(join)
    at = block.index
    function.set_blocks([*function.blocks[:at], choice, scalar, *function.blocks[at:]])


def add_row_copies(function: Function, votes: Votes, excluded: set[Block]) -> None:
    """The tests read across lanes, so no region may be outlined afterwards."""
    looping = (x for x in function.blocks if x in x.successors and x.condition)
    left = _MOST_LOOPS
    for block in [x for x in looping if x not in excluded and is_simple(x, {x})]:
        [source] = (each for each in block.predecessors if each is not block)
        [join] = (each for each in block.successors if each is not block)
        region = Outline(source, [block], join, dependent_on([block]))
        if left and (loop := _as_row_loop(region)):
            left -= 1
            region.close(function, votes)
            _add_scalar_copy(function, region, loop)
