"""Reshapes the control-flow graph so that more branches have a region of their own.

analyses/thread_branches.py says what a region is. These passes expect isolated votes, and keep them
so. Each keeps the wave's meaning exactly.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from softwave.ir.analyses.predicates import LOGIC
from softwave.ir.analyses.schedule import schedule
from softwave.ir.analyses.slices import backward_slice
from softwave.ir.analyses.thread_facts import nonempty_predicates, vote_of
from softwave.ir.flow import loops
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import ACCESSES, EFFECTS, Op
from softwave.ir.passes.dead_code import eliminate_dead_code
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT1


def _merged(function: Function, block: Block, values: Sequence[Node]) -> Node:
    """Returns a value that is each of these when the block is entered from that predecessor."""
    if len(set(values)) == 1:
        return values[0]
    varying, first = any(value.varying for value in values), values[0]
    if twin := next((phi for phi in block.phis if phi.args == tuple(values)), None):
        return twin
    if first.type is INT1 and first.op in LOGIC and all(x.op is first.op for x in values):
        # What they share stays in sight, so that a mask is still known to lie within EXEC.
        columns = list(zip(*(value.args for value in values), strict=True))
        if sum(len(set(column)) > 1 for column in columns) == 1:
            args = tuple(_merged(function, block, column) for column in columns)
            block.nodes.append(function.new_node(first.op, INT1, args, varying=varying))
            return block.nodes[-1]
    phi = function.new_node(Op.PHI, values[0].type, tuple(values), varying=varying)
    phi.bits = 0
    for value in values:
        phi.bits |= value.bits
    block.phis.append(phi)
    return phi


def _funnel(function: Function, sources: Sequence[Block], targets: Sequence[Block]) -> Block:
    """Routes the edges from each source to each target through one new block, and returns it."""
    funnel = Block(sources[-1].pc)
    funnel.is_cold = all(each.is_cold for each in sources) or all(each.is_cold for each in targets)
    for target in targets:
        rows = [[target.incoming(phi, source) for source in sources] for phi in target.phis]
        for source in sources:
            position = source.successors.index(target)
            source.unlink(target)
            if funnel not in source.successors:
                source.successors.insert(position, funnel)
        funnel.link(target)
        for phi, values in zip(target.phis, rows, strict=True):
            phi.args = (*phi.args, _merged(function, funnel, values))
    funnel.predecessors = list(sources)
    return funnel


def _insert(function: Function, after: Iterable[tuple[Block, Block]]) -> None:
    """Puts each new block into the order, after the block that it is paired with."""
    added = defaultdict(list)
    for place, block in after:
        added[place].append(block)
    function.set_blocks([each for block in function.blocks for each in (block, *added[block])])


def _bypass_empty_blocks(function: Function) -> None:
    kept: list[Block] = []
    for block in function.blocks:
        is_empty = not block.phis and all(node.op not in EFFECTS for node in block.nodes)
        if is_empty and block.exit is Exit.JUMP and len(block.predecessors) == 1:
            [source], [target] = block.predecessors, block.successors
            if (
                source.exit is Exit.BRANCH
                and target not in source.successors
                and target.predecessors[1:]
            ):
                source.successors[source.successors.index(block)] = target
                target.predecessors[target.predecessors.index(block)] = source
                kept[-1].nodes += block.nodes
                continue
        kept.append(block)
    function.set_blocks(kept)


@ir_pass("merge-tails")
def merge_tails(function: Function) -> None:
    """Lets blocks that end in a branch to the same two targets share one branch.

    That undoes tail duplication, which hides where the two sides of an `if` meet.
    """
    _bypass_empty_blocks(function)
    alike = defaultdict(list)
    for block in function.blocks:
        if block.exit is Exit.BRANCH:
            backward = frozenset(each for each in block.successors if each.index <= block.index)
            targets = tuple(block.successors) if vote_of(block) else frozenset(block.successors)
            alike[targets, backward].append(block)
    added = []
    for sources in (each for each in alike.values() if len(each) > 1):
        targets, votes, tests = tuple(sources[0].successors), bool(vote_of(sources[0])), []
        for source in sources:
            test = vote_of(source) or source.condition
            assert test
            if source.successors[0] is not targets[0]:
                true = function.new_node(Op.CONST, INT1, (), 1)
                test = function.new_node(Op.XOR, INT1, (test, true))
                source.nodes += true, test
            tests.append(test)
            source.exit, source.condition = Exit.JUMP, None
        tail = _funnel(function, sources, targets)
        tail.exit, tail.condition = Exit.BRANCH, _merged(function, tail, tests)
        if votes:
            tail.condition = function.new_node(Op.ANY, INT1, (tail.condition,))
            tail.nodes.append(tail.condition)
        added.append((sources[-1], tail))
    _insert(function, added)
    eliminate_dead_code(function)


@ir_pass("preheaders")
def add_preheaders(function: Function) -> None:
    """Gives each loop a block that only enters it, where all lanes can meet beforehand."""
    added = []
    for header in loops(function.blocks):
        sources = [each for each in header.predecessors if each.index < header.index]
        if len(sources) > 1 or sources[0].exit is not Exit.JUMP:
            place = function.blocks[header.index - 1]
            added.append((place, _funnel(function, sources, [header])))
    _insert(function, added)


class _Guard:
    """A branch around a loop, on the lanes that enter it."""

    def __init__(self, function: Function, header: Block, body: set[Block], lanes: Node) -> None:
        self.function, self.body = function, body
        [self.preheader] = set(header.predecessors) - body
        [(self.leaving, target)] = _exits(body)
        self.after = _funnel(function, [self.leaving], [target])
        self.preheader.link(self.after)
        self.preheader.exit = Exit.BRANCH
        self.preheader.condition = function.new_node(Op.ANY, INT1, (lanes,))
        self.preheader.nodes.append(self.preheader.condition)
        # What a lane that never iterates would find in each loop-carried value.
        self.firsts = {
            value: header.incoming(phi, self.preheader)
            for phi in header.phis
            for value in (*phi.args, phi)
        }
        self._results: dict[Node, Node] = {}

    def result(self, node: Node, first: Node | None) -> Node:
        """Returns the phi by which a value leaves the loop."""
        if node not in self._results:
            if first is None:
                first = self.function.new_node(Op.UNDEF, node.type, ())
                first.bits = node.bits
                self.preheader.nodes.append(first)
            self._results[node] = _merged(self.function, self.after, (node, first))
        return self._results[node]


def _exits(body: set[Block]) -> list[tuple[Block, Block]]:
    return [(block, each) for block in body for each in block.successors if each not in body]


def _entering_lanes(
    header: Block, body: set[Block], nonempty: dict[Block, set[Node]]
) -> Node | None:
    """Returns the mask under which a loop starts its work, if that is known to have a lane."""
    [preheader] = set(header.predecessors) - body
    for block in sorted(body, key=lambda each: each.index):
        for node in block.nodes:
            if node.op in ACCESSES or node.op is Op.SELECT:
                mask = node.condition if node.op is Op.SELECT else node.active
                for term in backward_slice([mask], lambda each: each.op in LOGIC):
                    first = header.incoming(term, preheader) if term in header.phis else term
                    if first.varying and first in nonempty[preheader]:
                        return first
    return None


def _has_one_way_through(header: Block, body: set[Block]) -> bool:
    entries = [(each, block) for block in body for each in block.predecessors if each not in body]
    if len(entries) != 1 or len(_exits(body)) != 1:
        return False
    [(source, target)] = entries
    return target is header and source.exit is Exit.JUMP


@ir_pass("guard-loops")
def guard_loops(function: Function, among: set[Block], guarded: set[Block]) -> bool:
    """Puts a branch around the outermost loops that lie among these blocks. Says if it did.

    The wave never takes it, as it is on a mask that has a lane. But a thread that is idle may,
    and then the loop is left to threads that need no mask. Those in `guarded` need none already.
    """
    nonempty, chosen, covered = nonempty_predicates(function), [], set(guarded)
    for header, body in loops(function.blocks).items():
        is_candidate = (
            header not in covered and body <= among and _has_one_way_through(header, body)
        )
        if is_candidate and (lanes := _entering_lanes(header, body, nonempty)):
            chosen.append((header, body, lanes))
            covered |= body
    if not chosen:
        return False

    # Each node is listed where it is computed, and a call's results with the call.
    placed = schedule(function)
    home = {node: block for block, nodes in placed.items() for node in nodes}
    for block in function.blocks:
        block.nodes = []
    for node in (node for nodes in placed.values() for node in nodes):
        home[node.whole if node.op is Op.PART else node].nodes.append(node)
    guards = [_Guard(function, *each) for each in chosen]
    guard_of = {
        node: guard
        for guard in guards
        for block in guard.body
        for node in (*block.phis, *block.nodes)
    }

    def seen_from(block: Block, node: Node) -> Node:
        guard = guard_of.get(node)
        if guard is None or block in guard.body:
            return node
        first = guard.firsts.get(node)
        return guard.result(node, first and seen_from(guard.preheader, first))

    for block in function.blocks:
        for node in (*block.phis, *block.nodes):
            node.args = tuple(seen_from(block, arg) for arg in node.args)
        block.condition = block.condition and seen_from(block, block.condition)
    _insert(function, [(guard.leaving, guard.after) for guard in guards])
    return True
