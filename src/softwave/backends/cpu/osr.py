"""On-stack replacement (OSR): a kernel whose waves start wherever the baseline tier has left them.

`add_osr_entries` transforms the function that the bytecode was assembled from. The result is an
ordinary kernel, which is optimised and compiled like any other, but apart from the code that
serves in the steady state. Each wave first reads, with `restore` nodes, the number of its point and
whether it was waiting at a barrier. A wave at `START_POINT` runs the kernel as it was.

Control   A jump into the middle of a loop would make it irreducible. So a wave is *rewound*: it
          enters each loop around its point through the header, where a switch on a new phi sends it
          on. That phi is 0 on every other edge. No effect lies on the way.
Values    Just before each header or point on the way, a *landing*, the wave restores the values
          that are live there and were not at the last header, and a new block merges them with
          those of the usual path. A value that was live at that header is defined before its loop,
          so it has not changed since. SSA form is then rebuilt in one forward sweep.

A restored value is opaque. So that addresses stay affine, a value that comes from lane numbers and
uniform values is not restored, but computed again from the uniform ones. That is sound as pure
nodes are functions of the latest values of their operands, which is what the frame holds.

Waves keep their order. Those before the running one have ended or wait at a barrier, and so do that
again at once; those after it have yet to run in this round, and so do not wait.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from softwave.backends.cpu.bytecode import (
    POINT_SLOT,
    START_POINT,
    WAITS_SLOT,
    Bytecode,
)
from softwave.ir.flow import block_dominators, loops
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import PINNED, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.phis import remove_trivial_phis
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.types import INT1, INT32, VOID, Type

_MOST_RECOMPUTED_NODES = 64  # for one value

Versions = dict[Node, Node]  # the node that holds each variable's value


class _Variables:
    """Sorts a scheduled function's values, and finds where those to be restored are live.

    A *fixed* value depends on no effect or phi, and needs nothing done. A *recomputed* one is a
    short varying expression over fixed and uniform ones. Any other is a *variable*.
    """

    def __init__(self, function: Function) -> None:
        self.home = {x: block for block in function.blocks for x in (*block.phis, *block.nodes)}
        self.fixed: set[Node] = set()
        self.recomputed: dict[Node, dict[Node, None]] = {}  # with the variables that each needs
        self._classify()
        self.live_in: dict[Block, dict[Node, None]] = {block: {} for block in function.blocks}
        for block in function.blocks:
            for node in block.nodes:
                self._use(node.args, block)
            self._use([block.condition] if block.condition else [], block)
            for position, source in enumerate(block.predecessors):
                self._use((phi.args[position] for phi in block.phis), source)

    def _classify(self) -> None:
        sizes: dict[Node, int] = {}
        for node in self.home:
            if node.op in PINNED:
                continue
            args = [arg for arg in node.args if arg not in self.fixed]
            if not args:
                self.fixed.add(node)
            elif node.varying and node.type is not VOID and node.op is not Op.PART:
                is_derived = all(arg in sizes or not arg.varying for arg in args)
                size = 1 + sum(sizes.get(arg, 0) for arg in args)
                if is_derived and size <= _MOST_RECOMPUTED_NODES:
                    sizes[node] = size
                    self.recomputed[node] = {
                        each: None for arg in args for each in self.recomputed.get(arg, [arg])
                    }

    def _use(self, nodes: Iterable[Node], user: Block) -> None:
        for node in nodes:
            if node in self.fixed or self.home[node] is user:
                continue
            for variable in self.recomputed.get(node, [node]):
                pending = [user]
                while pending:
                    block = pending.pop()
                    if block is not self.home[variable] and variable not in self.live_in[block]:
                        self.live_in[block][variable] = None
                        pending += block.predecessors


def _enclosing_headers(function: Function) -> dict[Block, Block]:
    """Returns the header of the innermost loop around each block, if that dominates it."""
    dominators = block_dominators(function.blocks)
    return {
        block: header
        for header, body in loops(function.blocks).items()  # the inner ones last
        for block in body
        if block is not header and dominators.dominates(header, block)
    }


def _replace(blocks: list[Block], old: Block, new: Block) -> None:
    blocks[blocks.index(old)] = new


class _Rewinder:
    """Adds the blocks through which waves reach their points, and then renames the variables."""

    def __init__(self, function: Function, code: Bytecode, depth: int) -> None:
        self.function, self.code = function, code
        self.variables = _Variables(function)
        self._operands = {node: node.args for node in self.variables.recomputed}  # as they were
        self._restores: dict[Block, Block] = {}  # the landing that each such block serves
        parents = _enclosing_headers(function)
        # The points that lie at or within each landing, by the header before it.
        routes: dict[Block | None, dict[Block, list[int]]] = defaultdict(lambda: defaultdict(list))
        for block, point in code.points.items():
            landing = block if point.depth <= depth else None
            while landing:
                routes[parents.get(landing)][landing].append(point.number)
                landing = parents.get(landing)

        originals, ways = function.blocks, dict[Block, list[Block]]()
        blocks = self._add_prologue(routes[None], ways)
        for block in originals:
            if block in ways:
                blocks += [*ways[block], self._add_merge(block, ways[block][-1])]
            blocks.append(block)
            if block in routes:
                blocks.append(self._add_dispatch(block, routes[block], ways))
        function.set_blocks(blocks)

    def _restore(self, block: Block, slot: int, type: Type, varying: bool = False) -> Node:
        block.nodes.append(self.function.new_node(Op.RESTORE, type, (), slot, varying))
        return block.nodes[-1]

    def _restore_value(self, block: Block, node: Node) -> Node:
        restored = self._restore(block, self.code.slots[node], node.type, node.varying)
        restored.bits = node.bits
        return restored

    def _add_phi(self, block: Block, like: Node, args: Iterable[Node]) -> Node:
        phi = self.function.new_node(Op.PHI, like.type, tuple(args), varying=like.varying)
        phi.bits = like.bits
        block.phis.append(phi)
        return phi

    def _add_cases(
        self, block: Block, landings: dict[Block, list[int]], ways: dict[Block, list[Block]]
    ) -> None:
        """Leads a switch to its landings. Each case has a block, as no edge may occur twice."""
        for landing, numbers in landings.items():
            cases, restoring = [Block(landing.pc) for _ in numbers], Block(landing.pc)
            block.cases += numbers
            for case in cases:
                block.link(case)
                case.link(restoring)
            ways[landing] = [*cases, restoring]
            self._restores[restoring] = landing

    def _add_prologue(
        self, landings: dict[Block, list[int]], ways: dict[Block, list[Block]]
    ) -> list[Block]:
        start = self.function.blocks[0]
        entry, resuming, waiting, dispatch, end = blocks = [Block(start.pc) for _ in range(5)]
        point = self._restore(entry, POINT_SLOT, INT32)
        entry.exit, entry.condition, entry.cases = Exit.SWITCH, point, [START_POINT]
        entry.link(start)
        entry.link(resuming)
        for register, (slot, like) in self.code.registers.items():
            value = self._restore(resuming, slot, like.type, like.varying)
            copy = self.function.new_node(Op.SET, like.type, (value,), register, like.varying)
            resuming.nodes.append(copy)
        if any(block.exit is Exit.BARRIER for block in self.function.blocks):
            resuming.exit, waiting.exit = Exit.BRANCH, Exit.BARRIER
            resuming.condition = self._restore(resuming, WAITS_SLOT, INT1)
            resuming.link(waiting)
            waiting.link(dispatch)
        else:
            blocks.remove(waiting)
        resuming.link(dispatch)
        dispatch.exit, dispatch.condition, end.exit = Exit.SWITCH, point, Exit.END
        self._add_cases(dispatch, landings, ways)
        dispatch.link(end)  # for END_POINT
        return blocks

    def _add_merge(self, landing: Block, restoring: Block) -> Block:
        """Returns a block before the landing, for its forward edges and the rewound waves."""
        merge, sources = Block(landing.pc), landing.predecessors
        is_back = [source.index >= landing.index for source in sources]
        merge.predecessors = [x for x, back in zip(sources, is_back, strict=True) if not back]
        landing.predecessors = [x for x, back in zip(sources, is_back, strict=True) if back]
        for source in merge.predecessors:
            _replace(source.successors, landing, merge)
        restoring.link(merge)
        merge.link(landing)
        for phi in landing.phis:
            first = [x for x, back in zip(phi.args, is_back, strict=True) if not back]
            later = [x for x, back in zip(phi.args, is_back, strict=True) if back]
            phi.args = (
                *later,
                self._add_phi(merge, phi, [*first, self._restore_value(restoring, phi)]),
            )
        self.variables.live_in[merge] = self.variables.live_in[landing]
        return merge

    def _add_dispatch(
        self, header: Block, landings: dict[Block, list[int]], ways: dict[Block, list[Block]]
    ) -> Block:
        """Leaves a header only its phis and a switch, and returns a block with the rest."""
        body, (*latches, merge) = Block(header.pc), header.predecessors
        *sources, restoring = merge.predecessors
        point = self._restore(restoring, POINT_SLOT, INT32)
        zero = self.function.draft(Op.CONST, INT32, attr=START_POINT)
        self.function.blocks[0].nodes.append(zero)
        first = self._add_phi(merge, point, [*[zero] * len(sources), point])
        flag = self._add_phi(header, point, [*[zero] * len(latches), first])
        body.index, body.nodes, body.successors = header.index, header.nodes, header.successors
        body.exit, body.condition, body.cases = header.exit, header.condition, header.cases
        for successor in body.successors:
            _replace(successor.predecessors, header, body)
        header.nodes, header.successors = [], []
        header.exit, header.condition, header.cases = Exit.SWITCH, flag, []
        self._add_cases(header, landings, ways)
        header.link(body)
        return body

    def rename(self) -> None:
        """Gives each use the version of its variable that reaches it."""
        exits: dict[Block, Versions] = {}
        own_phis = {block: block.phis[:] for block in self.function.blocks}
        merges: list[tuple[Block, Node, Node]] = []
        for block in self.function.blocks:
            sources = [exits[each] for each in block.predecessors if each in exits]
            versions = dict(sources[0]) if sources else {}
            if block in self.variables.live_in:
                versions = {each: versions[each] for each in self.variables.live_in[block]}
                is_header = len(sources) < len(block.predecessors)
                for variable, version in versions.items():
                    if is_header or any(each[variable] is not version for each in sources):
                        versions[variable] = self._add_phi(block, variable, ())
                        merges.append((block, variable, versions[variable]))
            if landing := self._restores.get(block):
                for variable in self.variables.live_in[landing]:
                    if variable not in versions:
                        versions[variable] = self._restore_value(block, variable)
            versions.update((phi, phi) for phi in own_phis[block])
            nodes, block.nodes = block.nodes, []
            for node in nodes:
                node.args = tuple(self._current(arg, block, versions) for arg in node.args)
                block.nodes.append(node)
                versions[node] = node
            if block.condition:
                block.condition = self._current(block.condition, block, versions)
            exits[block] = versions
        for block, phis in own_phis.items():
            for phi in phis:
                pairs = zip(phi.args, block.predecessors, strict=True)
                phi.args = tuple(self._current(arg, source, exits[source]) for arg, source in pairs)
        for block, variable, phi in merges:
            phi.args = tuple(exits[source][variable] for source in block.predecessors)

    def _current(self, node: Node, block: Block, versions: Versions) -> Node:
        if node not in versions and node in self.variables.recomputed:
            args = (self._current(arg, block, versions) for arg in self._operands[node])
            versions[node] = self.function.draft(node.op, node.type, *args, attr=node.attr)
            block.nodes.append(versions[node])
        return versions.get(node, node)


@ir_pass("osr-entries")
def add_osr_entries(function: Function, code: Bytecode, depth: int) -> None:
    """Lets waves start at the bytecode's points, but for headers that lie deeper than `depth`."""
    _Rewinder(function, code, depth).rename()
    rebuild(function)
    remove_trivial_phis(function)
