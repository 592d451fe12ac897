"""What follows from a condition, or from reaching a block, as a conjunction of literals.

A literal is a Boolean node and its value in a lane. A node's birth is the position of the last phi
or effect that it depends on, from where on it can be computed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from softwave.ir.flow import block_dominators
from softwave.ir.folding import fold
from softwave.ir.graph import Block, Exit, Function, Node
from softwave.ir.matching import is_const
from softwave.ir.ops import PINNED, Op
from softwave.ir.types import INT1

Literals: TypeAlias = frozenset[tuple[Node, bool]]
ALWAYS: Literals = frozenset()
MOST_LITERALS = 16
_COMPARISONS = (Op.EQ, Op.ULT, Op.SLT)
_DEEPEST_LOGIC, _DEEPEST_CHOICE = 16, 4


def _shared(cases: list[Literals | None]) -> Literals | None:
    """Returns what holds in every case. None stands for one that cannot happen."""
    possible = [each for each in cases if each is not None]
    return frozenset.intersection(*possible) if possible else None


class Conditions:
    def __init__(self, function: Function) -> None:
        self.births: dict[Node, int] = {}
        self.starts: dict[Block, int] = {}  # the position at which each begins
        self.homes: dict[Node, Block] = {}  # of phis and effects
        self.reached_if: dict[Block, Literals] = {}
        self._wave_size, self._dominators = function.wave_size, block_dominators(function.blocks)
        self._blocks: list[Block] = []  # by position
        self._implied: dict[tuple[Node, bool], Literals] = {}
        for block in function.blocks:
            self.starts[block] = len(self._blocks)
            for node in (*block.phis, *block.nodes):
                if node.op in PINNED:
                    self.births[node], self.homes[node] = len(self._blocks), block
                else:
                    self.births[node] = max(map(self.births.__getitem__, node.args), default=-1)
                self._blocks.append(block)
        for block in function.blocks:
            literals = self.reached_if.get(self._dominators.parent[block], ALWAYS)
            if len(block.predecessors) == 1 and block.predecessors[0].exit is Exit.BRANCH:
                # A vote says little that the accesses' own lanes do not.
                edge = self.implied(*block.predecessors[0].test_for(block))
                literals |= {each for each in edge if each[0].op is not Op.ANY}
            recent = sorted(literals, key=lambda each: each[0].serial)[-MOST_LITERALS:]
            self.reached_if[block] = frozenset(recent)

    def implied(self, condition: Node, holds: bool, depth: int = _DEEPEST_LOGIC) -> Literals:
        """Returns literals that follow from a condition's having this value."""
        key = condition, holds
        if condition.op is Op.CONST or not depth:
            return ALWAYS if depth else frozenset({key})
        if key not in self._implied:
            self._implied[key] = frozenset({key})  # for a loop that leads back to it
            self._implied[key] = self._consequences(condition, holds, depth - 1)
        return self._implied[key]

    def _consequences(self, node: Node, holds: bool, depth: int) -> Literals:
        op, itself = node.op, frozenset({(node, holds)})
        if op is Op.XOR and is_const(node.rhs, 1):
            return self.implied(node.lhs, not holds, depth)
        if op is (Op.AND if holds else Op.OR):
            return self.implied(node.lhs, holds, depth) | self.implied(node.rhs, holds, depth)

        def of_boolean(arg: Node) -> Literals | None:
            if is_const(arg, not holds):
                return None
            # By induction, a loop's mask that only loses lanes implies what it did at first.
            literals = self.implied(arg, holds, depth)
            return None if op is Op.PHI and itself <= literals else literals

        def of_compared(arg: Node, left: int = _DEEPEST_CHOICE) -> Literals | None:
            """A buffer access is masked by giving its idle lanes an offset that is out of range."""
            if arg.op is Op.CONST:
                return ALWAYS if fold(op, INT1, (arg, node.rhs), self._wave_size) == holds else None
            return self._chosen(arg, lambda x: of_compared(x, left - 1), depth) if left else ALWAYS

        if op in _COMPARISONS and node.rhs.op is Op.CONST:
            return itself | (of_compared(node.lhs) or ALWAYS)
        return itself | (self._chosen(node, of_boolean, depth) or ALWAYS)

    def _chosen(
        self, node: Node, follows: Callable[[Node], Literals | None], depth: int
    ) -> Literals | None:
        """Returns what holds whichever operand a select or a phi takes."""
        if node.op is Op.SELECT:
            arms = (True, follows(node.if_true)), (False, follows(node.if_false))
            possible = [(taken, each) for taken, each in arms if each is not None]
            return _shared(
                [x | self.implied(node.condition, taken, depth) for taken, x in possible]
            )
        if node.op is not Op.PHI:
            return ALWAYS
        shared, block = _shared([follows(arg) for arg in node.args]), self.homes[node]
        return shared and frozenset(x for x in shared if self._is_fixed_before(x[0], block))

    def _is_fixed_before(self, node: Node, block: Block) -> bool:
        if self.births[node] < 0:
            return True
        home = self._blocks[self.births[node]]
        return home is not block and self._dominators.dominates(home, block)
