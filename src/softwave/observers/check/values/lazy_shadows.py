"""Skips the propagation of shadows in a wave that has loaded nothing undefined, as most have not.

Every shadow of an unwritten value derives from the result of an access's probe, so all are 0 while
the union of those results is. After a long stretch of shadow arithmetic, the block is split by a
branch on that union, and the stretch's results become phis of themselves and 0. Global code motion
then sinks the arithmetic into the rare arm.
"""

from __future__ import annotations

from collections import defaultdict

from softwave.backends.cpu.regions import split_block
from softwave.ir.analyses.slices import backward_slice, forward_slice
from softwave.ir.builder import Builder
from softwave.ir.flow import Dominators, block_dominators
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import PINNED, Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT64

_FEWEST_SKIPPED = 24  # operations


def _is_source(node: Node) -> bool:
    if node.op is Op.GET:
        return node.register < 0  # the shadow of a register that is kept in memory
    is_probe = node.op is Op.PROBE and node.type is INT64
    return is_probe and node.probe.function.startswith(("check_read_", "check_write_"))


def _zero_by_default(function: Function, shadows: set[Node]) -> set[Node]:
    """Returns the shadows, and those steps towards one, that are 0 while all sources are."""
    found: set[Node] = set()
    for node in (each for each in function.nodes() if each in shadows and each.type is INT64):
        zeros = [arg in found or is_const(arg, 0) for arg in node.args]
        if (
            node.op is Op.PHI
            or _is_source(node)
            or (node.op is Op.AND and any(zeros))
            or (node.op in (Op.OR, Op.XOR) and all(zeros))
            or (node.op in (Op.SHL, Op.LSHR) and zeros[0])
            or (node.op is Op.SELECT and all(zeros[1:]))
        ):
            found.add(node)
    return found


class _Splitter:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._shadows = forward_slice(
            filter(_is_source, function.nodes()),
            (node for node in function.nodes() if node.op not in (Op.PROBE, Op.SET)),
        )
        self._zeros = _zero_by_default(function, self._shadows)
        self._users: dict[Node, list[Node]] = defaultdict(list)
        for node in function.nodes():
            for arg in node.args:
                self._users[arg].append(node)
        self._homes = function.phis()
        dominators = block_dominators(function.blocks)
        self._dominates = dominators.dominates
        # The block that dominates all uses of a step. Equal steps of several blocks are one node.
        self._latest: dict[Node, Block] = {}
        pinned = [
            (node, block) for block in function.blocks for node in block.nodes if node.op in PINNED
        ]
        self._latest.update(pinned)
        for phi, block in self._homes.items():
            for arg, source in zip(phi.args, block.predecessors, strict=True):
                self._use(arg, source, dominators)
        for node in reversed([node for block in function.blocks for node in block.nodes]):
            for arg in node.args if node in self._latest else ():
                self._use(arg, self._latest[node], dominators)

    def _use(self, node: Node, block: Block, dominators: Dominators[Block]) -> None:
        if node in self._shadows and node.op not in PINNED:
            self._latest[node] = dominators.common(self._latest.get(node, block), block)

    def cuts(self, block: Block) -> list[tuple[int, list[Node]]]:
        """Returns the long stretches: each ends at a guarded probe, or with the block."""
        found = []
        stretch: dict[Node, None] = {}
        for position, node in enumerate(block.nodes):
            if node in self._shadows and node.op not in PINNED and node.op is not Op.PART:
                if node in self._latest and self._dominates(block, self._latest[node]):
                    stretch[node] = None
            elif node.op in (Op.PROBE, Op.SET):
                needed = [
                    x for x in backward_slice(node.args, stretch.__contains__) if x in stretch
                ]
                is_guarded = node.op is Op.PROBE and node.probe.guarded
                if is_guarded and node.data[0] in stretch and len(needed) >= _FEWEST_SKIPPED:
                    found.append((position, list(stretch)))
                    needed = list(stretch)
                for each in needed:
                    del stretch[each]
        if len(stretch) >= _FEWEST_SKIPPED:
            found.append((len(block.nodes), list(stretch)))
        return found

    def _unchanged(self, block: Block, users: list[Node]) -> Node | None:
        """Returns a shadow to pass on in place of 0, which spares the phi that takes it a move."""
        phis = (each for user in users if user.op is Op.PHI for each in (user, *user.args))
        held = (each for each in phis if each in self._homes and each in self._shadows)
        return next((each for each in held if self._dominates(self._homes[each], block)), None)

    def split(
        self, block: Block, head: Block, position: int, stretch: list[Node], union: Node
    ) -> tuple[Block, Block]:
        """Splits what is left of a block. Returns the rare arm and the rest."""
        tail, arm, b = split_block(head, position), Block(head.pc), Builder(self._function, head)
        arm.is_cold, arm.nodes, tail.nodes = True, tail.nodes[:1], tail.nodes[1:]
        head.exit, head.condition = Exit.BRANCH, b.test(Op.EQ, union, 0)
        head.link(arm)
        arm.link(tail)
        inside = {*stretch, *arm.nodes}
        for node in filter(self._zeros.__contains__, stretch):
            if users := [each for each in self._users[node] if each not in inside]:
                zero = self._unchanged(block, users) or b.const(INT64, 0)
                tail.phis.append(phi := self._function.new_node(Op.PHI, INT64, (zero, node)))
                for user in users:
                    user.args = tuple(phi if arg is node else arg for arg in user.args)
        return arm, tail


@ir_pass("check-lazy-shadows")
def skip_idle_shadows(function: Function) -> None:
    splitter = _Splitter(function)
    cuts = {block: [] if block.is_cold else splitter.cuts(block) for block in function.blocks}
    if not any(cuts.values()):
        return
    blocks: list[Block] = []
    entering, leaving = {}, {}
    for block in function.blocks:
        if block.predecessors:
            block.phis.append(union := function.new_node(Op.PHI, INT64, ()))
            entering[block] = union
        else:
            block.nodes.insert(0, union := function.new_node(Op.CONST, INT64, (), 0))
            cuts[block] = [(position + 1, stretch) for position, stretch in cuts[block]]
        head, taken = block, 0
        for position, stretch in [*cuts[block], (len(block.nodes), [])]:
            seen, listed = head.nodes[: max(position - taken, 0)], len(head.nodes)
            unions = []
            for source in filter(_is_source, seen):
                unions.append(union := function.draft(Op.OR, INT64, union, source))
            head.nodes[len(seen) : len(seen)] = unions
            blocks.append(head)
            if stretch:
                taken += min(len(seen) + 1, listed)
                arm, head = splitter.split(block, head, len(seen) + len(unions), stretch, union)
                blocks.append(arm)
        leaving[head] = union
    for block, phi in entering.items():
        phi.args = tuple(leaving[each] for each in block.predecessors)
    function.set_blocks(blocks)
