"""Software prefetching of affine addresses: for a loop's next iteration, or a later wave's.

A loop with a barrier walks tiles, or OpenMP's chunks. In any other loop a wave takes a few cache
lines and leaves the following ones to the next wave, and outside loops a workgroup does likewise.
That is too little, or too far apart, for the CPU's own prefetcher. Other waves run before the lines
are needed, which gives them time to arrive.

Both passes clone the uniform computation of a base, with the loop's phis, the wave's number or the
workgroup's advanced. A prefetch cannot fault, so a wrong guess does no harm.
"""

from __future__ import annotations

from softwave.backends.cpu.affine import runs_of
from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.attributes import Input, Space
from softwave.ir.flow import block_dominators, loops
from softwave.ir.graph import Attribute, Block, Exit, Function, Node
from softwave.ir.inputs import GROUP_ID, WAVE
from softwave.ir.ops import ACCESSES, PINNED, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import VOID

LINE_BYTES = 64
_MOST_LINES = 8  # of an access that asks an iteration, or more than one workgroup, ahead
_MOST_LINES_AHEAD = 128  # for a later workgroup: one with more is long enough to wait for its own
_MOST_OPERATIONS = 24  # to compute one address
_GROUPS_AHEAD = 2  # a thread runs consecutive workgroups, and one can be shorter than a miss

_Line = tuple[Node, int]  # a base, and how many cache lines from there


class _Unforeseeable(Exception):
    pass


def _is_opaque(node: Node) -> bool:
    return node.op in PINNED or node.op is Op.PART or node.varying


def _has_barrier(body: set[Block]) -> bool:
    return any(block.exit is Exit.BARRIER for block in body)


def _lines_of(node: Node, most: int) -> list[tuple[Node, range]]:
    """Returns each run's base and an offset in each line that it spans, unless those are many."""
    runs = [
        (run.base, range(min(run.offsets), max(run.offsets) + node.access.size, LINE_BYTES))
        for run in runs_of(node)
    ]
    return runs if sum(len(lines) for _, lines in runs) <= most else []


class _NextIteration:
    """Makes nodes for what an address will be in the next iteration of its loop."""

    def __init__(self, function: Function, bodies: dict[Block, set[Block]]) -> None:
        self.passed: set[Node] = set()  # a node must be listed before its users
        self._function, self._bodies = function, bodies
        self._earliest = earliest_blocks(function)
        self._dominators = block_dominators(function.blocks)

    def compute(self, address: Node, block: Block) -> list[Node]:
        """Returns the new nodes, the address last; or none if it stays, or cannot be known yet."""
        header = next(
            (each for each in reversed(self._bodies) if block in self._bodies[each]), None
        )
        if header is None:
            return []
        body, clones = self._bodies[header], list[Node]()
        latch = next(source for source in header.predecessors if source in body)

        def value(node: Node, ahead: bool) -> Node:
            home = self._earliest[node]
            if ahead and node.op is Op.PHI and home is header:
                return value(header.incoming(node, latch), ahead=False)
            is_available = node in self.passed and self._dominators.dominates(home, block)
            if is_available and (not ahead or home not in body or node.op is Op.PHI):
                return node
            if _is_opaque(node) or len(clones) > _MOST_OPERATIONS:
                raise _Unforeseeable
            args = tuple(value(arg, ahead) for arg in node.args)
            if is_available and args == node.args:
                return node
            clones.append(self._function.new_node(node.op, node.type, args, node.attr))
            return clones[-1]

        try:
            ahead = value(address, ahead=True)
        except (_Unforeseeable, RecursionError):
            return []
        return clones if clones and clones[-1] is ahead else []


@ir_pass("prefetch-for-next-iterations")
def prefetch_for_next_iterations(function: Function) -> None:
    """Precedes the global loads of loops that have a barrier by prefetches one iteration ahead."""
    bodies = {header: body for header, body in loops(function.blocks).items() if _has_barrier(body)}
    if not bodies:
        return
    ahead = _NextIteration(function, bodies)
    for block in function.blocks:
        ahead.passed.update(block.phis)
        nodes, block.nodes = block.nodes, []
        for node in nodes:
            if node.op is Op.LOAD and node.affine and not node.access.space.is_local:
                for base, lines in _lines_of(node, _MOST_LINES):
                    if clones := ahead.compute(base, block):
                        prefetch = function.new_node(Op.PREFETCH, VOID, (clones[-1],), lines)
                        block.nodes += [*clones, prefetch]
            block.nodes.append(node)
            ahead.passed.add(node)


class _Later:
    """Adds nodes to a block for what its addresses will be when an input has grown."""

    def __init__(self, function: Function, block: Block, number: Input, distance: int) -> None:
        self._function, self._block = function, block
        self._number, self._distance = number, distance
        self._values: dict[Node, Node] = {}

    def _add(self, like: Node, op: Op, args: tuple[Node, ...], attr: Attribute = None) -> Node:
        self._block.nodes.append(self._function.new_node(op, like.type, args, attr))
        return self._block.nodes[-1]

    def value(self, node: Node, depth: int = _MOST_OPERATIONS) -> Node:
        """Returns the node's later value, on the guess that what was loaded stays the same."""
        if node not in self._values:
            later = node
            if node.op is Op.INPUT and node.input is self._number:
                distance = self._add(node, Op.CONST, (), self._distance)
                later = self._add(node, Op.ADD, (node, distance))
            elif depth and not _is_opaque(node):
                args = tuple(self.value(arg, depth - 1) for arg in node.args)
                later = node if args == node.args else self._add(node, node.op, args, node.attr)
            self._values[node] = later
        return self._values[node]


def _prefetch_block(
    function: Function, block: Block, number: Input, asked: frozenset[_Line]
) -> frozenset[_Line]:
    """Returns the lines that have been asked for, on the way here or in the block."""
    near, far = (_Later(function, block, number, each) for each in (1, _GROUPS_AHEAD))
    nodes, block.nodes = block.nodes, []
    for node in nodes:
        is_global = node.op in ACCESSES and node.access.space is Space.GLOBAL
        is_wanted = is_global and node.affine and node.address.varying
        for base, lines in _lines_of(node, function.wave_size) if is_wanted else ():
            # A record's fields share their lines, and so do a stencil's neighbours.
            first = round(lines.start / LINE_BYTES)
            places = {(base, first + line) for line in range(len(lines))}
            if 2 * len(places - asked) >= len(places) and len(asked) < _MOST_LINES_AHEAD:
                asked |= places
                is_short = number is not WAVE and len(lines) < _MOST_LINES
                if (ahead := (far if is_short else near).value(base)) is not base:
                    block.nodes.append(function.new_node(Op.PREFETCH, VOID, (ahead,), lines))
        block.nodes.append(node)
    return asked


@ir_pass("prefetch-for-later-groups")
def prefetch_for_later_groups(function: Function) -> None:
    """Precedes global accesses by prefetches for a later workgroup, or in loops the next wave."""
    bodies = loops(function.blocks).values()
    in_loops = set[Block]().union(*bodies)
    in_step = set[Block]().union(*filter(_has_barrier, bodies))
    parents, asked = block_dominators(function.blocks).parent, dict[Block, frozenset[_Line]]()
    for block in function.blocks:
        asked[block] = asked.get(parents[block], frozenset())
        if block not in in_loops:
            asked[block] = _prefetch_block(function, block, GROUP_ID[0], asked[block])
        elif block not in in_step:
            _prefetch_block(function, block, WAVE, frozenset())
