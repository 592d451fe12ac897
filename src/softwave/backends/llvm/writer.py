"""Writes the control flow of a scheduled function: its basic blocks, phis and branches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from softwave.backends.llvm.emitter import Emitter
from softwave.backends.llvm.module import LIKELY, Phi
from softwave.ir.attributes import Space
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.ops import ACCESSES, EFFECTS

_MANY_STACK_ACCESSES = 100
_NODES_PER_STACK_ACCESS = 24


def is_debug_build(nodes: Sequence[Node]) -> bool:
    """Whether the variables seem to live on the stack, so that optimising is slow and futile."""
    on_stack = sum(node.op in ACCESSES and node.access.space is Space.SCRATCH for node in nodes)
    return on_stack > max(_MANY_STACK_ACCESSES, len(nodes) // _NODES_PER_STACK_ACCESS)


class BlockWriter(ABC):
    """Walks the scheduled blocks. A back end supplies the effects, barriers, ends and traps.

    One block of the IR may become several of LLVM's, so a phi's incoming label is only known when
    its predecessor has been written.
    """

    def __init__(self, out: Emitter, function: Function, placed: dict[Block, list[Node]]) -> None:
        self.out, self.function, self.placed = out, function, placed
        self.nodes = [node for each in placed.values() for node in each]
        out.survey(self.nodes)
        self._phis: dict[Node, Phi] = {}

    @abstractmethod
    def effect(self, node: Node) -> None: ...

    @abstractmethod
    def leave(self, block: Block) -> None:
        """Writes an exit that is not a jump, a branch or a switch."""

    def label_of(self, block: Block) -> str:
        return f"b{block.index}"

    def target_of(self, block: Block) -> str:
        """Returns the label to which the block's predecessors branch."""
        return self.label_of(block)

    def write_blocks(self) -> None:
        for block in self.function.blocks:
            self.write_block(block)

    def write_block(self, block: Block) -> None:
        out = self.out
        out.available = {}
        out.start(self.label_of(block))
        for phi in block.phis:
            out.do(self._phi(phi))
        for phi in block.phis:  # binding may write instructions, which must follow all phis
            out.bind(phi, self._phi(phi).value)
        for node in self.placed[block]:
            self.write_node(node)
        self.write_exit(block)

    def write_node(self, node: Node) -> None:
        if node.op in EFFECTS:
            self.effect(node)
        else:
            self.out.compute(node)

    def _phi(self, node: Node) -> Phi:
        if node not in self._phis:
            self._phis[node] = Phi(self.out.type_of(node).local(self.out.fresh("t")))
        return self._phis[node]

    def feed_phis(self, block: Block) -> None:
        """Gives the successors' phis their values. The branch to them must come next."""
        out = self.out
        for successor in block.successors:
            for phi in successor.phis:
                self._phi(phi).add(out.operand_like(phi, successor.incoming(phi, block)), out.label)

    def write_exit(self, block: Block) -> None:
        if block.exit not in (Exit.JUMP, Exit.BRANCH, Exit.SWITCH):
            self.leave(block)
            return
        out, labels = self.out, [self.target_of(each) for each in block.successors]
        self.feed_phis(block)
        if not block.condition:
            out.jump(labels[0])
        elif block.exit is Exit.BRANCH:
            condition, (yes, no) = out.operand(block.condition), labels
            cold = [each.is_cold for each in block.successors]
            if cold == [True, False]:
                condition, yes, no = out.binary("xor", condition, 1), no, yes
            out.branch(condition, yes, no, LIKELY if sum(cold) == 1 else "")
        else:
            cases = dict(zip(block.cases, labels, strict=False))
            out.switch(out.operand(block.condition), labels[-1], cases)
