"""Splits the values of a loop that are only two others side by side.

Two registers become one 64-bit value if any code uses them so, be it the cold code of an `assert`.
And since RDNA 3, compilers keep two 16-bit variables in one register. A loop that computes such
halves apart joins and parts them in each iteration, and each looks live and changing if the other
is. So each half of such a phi or select gets a node of its own, in a dword.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

from softwave.ir.analyses.register_arrays import case_of
from softwave.ir.analyses.schedule import earliest_blocks
from softwave.ir.analyses.slices import backward_slice, forward_slice
from softwave.ir.flow import loops
from softwave.ir.graph import Function, Node
from softwave.ir.matching import with_const
from softwave.ir.ops import Op
from softwave.ir.passes.manager import ir_pass
from softwave.ir.passes.rebuild import rebuild
from softwave.ir.types import INT32, INT64, Type


class _Splitter(ABC):
    """Splits values of one type. Its methods append their drafts to `listed`."""

    type: Type

    def __init__(self, function: Function) -> None:
        self.function = function
        self._halves: dict[Node, list[Node]] = {}

    @abstractmethod
    def joins(self, node: Node) -> bool: ...

    @abstractmethod
    def takes_a_half(self, node: Node) -> bool: ...

    @abstractmethod
    def parted(self, node: Node, listed: list[Node]) -> list[Node]: ...

    @abstractmethod
    def rejoin(self, node: Node, halves: list[Node], listed: list[Node]) -> None:
        """Edits a node, which is to be listed next. It is split, or takes a half of one that is."""

    def _is_choice(self, node: Node) -> bool:
        return node.op in (Op.PHI, Op.SELECT) and node.type is self.type and node.varying

    def _find(self) -> set[Node]:
        """Returns the phis and selects that a needless join leads to."""
        function = self.function
        looping = {x for body in loops(function.blocks).values() for x in body if not x.is_cold}
        hot = [node for node, home in earliest_blocks(function).items() if home in looping]
        users = (node for node in hot if not (self.takes_a_half(node) or self._is_choice(node)))
        whole = set(backward_slice((arg for node in users for arg in node.args), self._is_choice))
        joins = {
            node
            for node in filter(self.joins, hot)
            # An index into registers reaches each half by itself.
            if node not in whole or any(case_of(half, lambda _: True) for half in node.args)
        }
        return forward_slice(joins, filter(self._is_choice, function.nodes())) - joins

    def _halves_of(self, node: Node, listed: list[Node]) -> list[Node]:
        return self._halves.get(node) or self.parted(node, listed)

    def split(self) -> bool:
        function, pairs, halves = self.function, self._find(), self._halves
        home = {phi: block for phi, block in function.phis().items() if phi in pairs}
        if not home:
            return False
        for phi in home:
            halves[phi] = [function.new_node(Op.PHI, INT32, (), varying=True) for _ in range(2)]
        for block in function.blocks:
            nodes, block.nodes = block.nodes, []
            for node in nodes:
                if node in pairs:
                    arms = [self._halves_of(arm, block.nodes) for arm in node.args[1:]]
                    choices = ((node.condition, *each) for each in zip(*arms, strict=True))
                    halves[node] = [function.draft(Op.SELECT, INT32, *each) for each in choices]
                    block.nodes += halves[node]
                elif self.takes_a_half(node) and node.lhs in pairs:
                    self.rejoin(node, halves[node.lhs], block.nodes)
                block.nodes.append(node)
        for phi, block in home.items():
            sources = zip(phi.args, block.predecessors, strict=True)
            incoming = [self._halves_of(arg, source.nodes) for arg, source in sources]
            for half, args in zip(halves[phi], zip(*incoming, strict=True), strict=True):
                half.args, half.bits = args, (1 << self.type.bits // 2) - 1
            block.phis.remove(phi)
            block.phis += halves[phi]
            self.rejoin(phi, halves[phi], block.phis)
            block.phis.append(phi)
        rebuild(function)
        return True


class _Dwords(_Splitter):
    type = INT64

    def joins(self, node: Node) -> bool:
        return node.op is Op.PACK

    def takes_a_half(self, node: Node) -> bool:
        return node.op in (Op.TRUNC, Op.HIGH)

    def parted(self, node: Node, listed: list[Node]) -> list[Node]:
        listed += (self.function.draft(op, INT32, node) for op in (Op.TRUNC, Op.HIGH))
        return listed[-2:]

    def rejoin(self, node: Node, halves: list[Node], listed: list[Node]) -> None:
        if node.op is Op.PHI:
            self.function.edit(node, Op.PACK, *halves)
        else:  # a `pack` of two selects would become one select again
            self.function.edit(node, Op.TRUNC, halves[node.op is Op.HIGH])


class _Shorts(_Splitter):
    type = INT32

    def _with(self, op: Op, node: Node, constant: int, listed: list[Node]) -> Node:
        listed.append(operand := self.function.draft(Op.CONST, INT32, attr=constant))
        listed.append(self.function.draft(op, INT32, node, operand))
        return listed[-1]

    def joins(self, node: Node) -> bool:
        if node.op is not Op.OR or node.type is not INT32:
            return False
        low, high = sorted(arg.bits for arg in node.args)
        return not (low >> 16 or high & 0xFFFF)

    def takes_a_half(self, node: Node) -> bool:
        if with_const(node, Op.AND):
            return not (node.rhs.value >> 16 and node.rhs.value & 0xFFFF)
        is_shift = any(with_const(node, op) for op in (Op.SHL, Op.LSHR, Op.ASHR))
        return node.rhs.value >= 16 if is_shift else node.op is Op.TRUNC

    def parted(self, node: Node, listed: list[Node]) -> list[Node]:
        return [self._with(Op.AND, node, 0xFFFF, listed), self._with(Op.LSHR, node, 16, listed)]

    def rejoin(self, node: Node, halves: list[Node], listed: list[Node]) -> None:
        joined = halves[0], self._with(Op.SHL, halves[1], 16, listed)
        if node.op is Op.PHI:
            self.function.edit(node, Op.OR, *joined)
        else:
            listed.append(self.function.draft(Op.OR, INT32, *joined))
            self.function.edit(node, node.op, listed[-1], *node.args[1:])


@ir_pass("split-pairs")
def split_register_pairs(function: Function) -> bool:
    """Returns whether it has split any."""
    return _Dwords(function).split() | _Shorts(function).split()
