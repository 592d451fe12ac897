"""Asks early for memory that a loop with a barrier, or a later workgroup, will use.

Such a loop walks tiles, or OpenMP's chunks, and a workgroup has a few lines of each array. That is
too little, or too far apart, for the CPU's own prefetcher. Every wave has a turn before the lines
are needed, which gives them time to arrive.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from softwave.ir.access import Space
from softwave.ir.flow import block_dominators, loops
from softwave.ir.graph import PINNED, VOID, Block, Exit, Function, Node
from softwave.ir.inputs import GROUP_ID
from softwave.ir.passes.schedule import earliest_blocks

if TYPE_CHECKING:
    from softwave.backends.cpu.lowering import Pattern

_LINE_BYTES, _MOST_LINES = 64, 8
_MOST_STEPS = 24  # to compute one address
_GROUPS_AHEAD = 2  # a thread runs consecutive workgroups, and one can be shorter than a miss
_MOST_RUNS_AHEAD = 32  # in one block: a workgroup with more is long enough to wait for its own


class _Unforeseeable(Exception):
    pass


class _Forecaster:
    """Makes nodes for what an address will be once its loop has gone round again."""

    def __init__(self, function: Function, bodies: dict[Block, set[Block]]) -> None:
        self.passed: set[Node] = set()  # a node must be listed before its users
        self._function, self._bodies = function, bodies
        self._earliest = earliest_blocks(function)
        self._dominators = block_dominators(function.blocks)

    def steps_to(self, address: Node, block: Block) -> list[Node]:
        """In order, ending with the address. Empty if it stays, or cannot be known yet."""
        header = next(
            (each for each in reversed(self._bodies) if block in self._bodies[each]), None
        )
        if header is None:
            return []
        body, steps = self._bodies[header], list[Node]()
        latch = next(n for n, source in enumerate(header.predecessors) if source in body)

        def value(node: Node, ahead: bool) -> Node:
            home = self._earliest[node]
            if ahead and node.op == "phi" and home is header:
                return value(node.args[latch], ahead=False)
            is_at_hand = node in self.passed and self._dominators.dominates(home, block)
            if is_at_hand and (not ahead or home not in body or node.op == "phi"):
                return node
            if _is_opaque(node) or len(steps) > _MOST_STEPS:
                raise _Unforeseeable
            args = tuple(value(arg, ahead) for arg in node.args)
            if is_at_hand and args == node.args:
                return node
            steps.append(self._function.new_node(node.op, node.type, args, node.attr))
            return steps[-1]

        try:
            ahead = value(address, ahead=True)
        except (_Unforeseeable, RecursionError):
            return []
        return steps if steps and steps[-1] is ahead else []


class _LaterGroup:
    """Adds nodes to a block for what its addresses will be in a later workgroup."""

    def __init__(self, function: Function, block: Block) -> None:
        self._function, self._block = function, block
        self._values: dict[Node, Node] = {}

    def _add(self, like: Node, op: str, args: tuple[Node, ...], attr: object = None) -> Node:
        self._block.nodes.append(self._function.new_node(op, like.type, args, attr))
        return self._block.nodes[-1]

    def value(self, node: Node, depth: int = _MOST_STEPS) -> Node:
        """What was loaded is taken to stay, as a wrong guess does no harm."""
        if node not in self._values:
            later = node
            if node.op == "input" and node.attr is GROUP_ID[0]:
                later = self._add(node, "add", (node, self._add(node, "const", (), _GROUPS_AHEAD)))
            elif depth and not _is_opaque(node):
                args = tuple(self.value(arg, depth - 1) for arg in node.args)
                later = node if args == node.args else self._add(node, node.op, args, node.attr)
            self._values[node] = later
        return self._values[node]


def _is_opaque(node: Node) -> bool:
    return node.op in PINNED or node.op == "part" or node.varying


def insert_prefetches(function: Function, patterns: dict[Node, Pattern]) -> None:
    bodies = loops(function.blocks)
    _for_next_rounds(function, bodies, patterns)
    repeated = {block for body in bodies.values() for block in body}
    for block in function.blocks:
        if block not in repeated:
            _for_later_group(function, block, patterns)


def _for_later_group(function: Function, block: Block, patterns: dict[Node, Pattern]) -> None:
    later, asked = _LaterGroup(function, block), set[tuple[Node, int]]()
    nodes, block.nodes = block.nodes, []
    for node in nodes:
        is_global = node.op != "probe" and node in patterns and node.attr.space is Space.GLOBAL
        for base, lines in _lines_of(node, patterns[node]) if is_global else ():
            place = base, round(lines.start / _LINE_BYTES)  # a stencil's neighbours share one
            if node.args[0].varying and place not in asked and len(asked) < _MOST_RUNS_AHEAD:
                asked.add(place)
                if (ahead := later.value(base)) is not base:
                    block.nodes.append(function.new_node("prefetch", VOID, (ahead,), lines))
        block.nodes.append(node)


def _for_next_rounds(
    function: Function, every_loop: dict[Block, set[Block]], patterns: dict[Node, Pattern]
) -> None:
    bodies = {
        header: body
        for header, body in every_loop.items()
        if any(block.exit is Exit.BARRIER for block in body)
    }
    if not bodies:
        return
    forecaster = _Forecaster(function, bodies)
    for block in function.blocks:
        forecaster.passed.update(block.phis)
        nodes, block.nodes = block.nodes, []
        for node in nodes:
            if node.op == "load" and node in patterns and not node.attr.space.is_local:
                for base, lines in _lines_of(node, patterns[node]):
                    if steps := forecaster.steps_to(base, block):
                        prefetch = function.new_node("prefetch", VOID, (steps[-1],), lines)
                        block.nodes += [*steps, prefetch]
            block.nodes.append(node)
            forecaster.passed.add(node)


def _lines_of(access: Node, pattern: Pattern) -> list[tuple[Node, range]]:
    """For each run of lanes: its base, and an offset in each line that it touches."""
    length = len(pattern.offsets) // pattern.runs
    runs = []
    for run, base in enumerate(access.args[-pattern.runs :]):
        offsets = pattern.offsets[run * length :][:length]
        runs.append((base, range(min(offsets), max(offsets) + access.attr.size, _LINE_BYTES)))
    return runs if sum(len(lines) for _, lines in runs) <= _MOST_LINES else []
