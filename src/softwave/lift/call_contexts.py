"""Lays a kernel and its callees out as one control-flow graph.

A *context* has at most one instance of each basic block. An inlined call opens a new context for
its callee. Any other call stays in its own, so that its callers there share the callee, and a
return is a switch over the return addresses of its family's calls. No two of those are alike: the
call that opened a context is not recursive, so its block has no instance there. A callee that never
returns is shared by all contexts.

Nothing here trusts the calling convention. Every computed jump tests its address, and registers
flow along the edges whoever writes them.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from softwave.ir.flow import reverse_post_order
from softwave.ir.graph import Block
from softwave.isa.properties import Flow
from softwave.lift.blocks import COMPUTED_JUMPS
from softwave.lift.call_graph import Callee, CallGraph
from softwave.lift.control import Code

_KERNEL = 0  # its context


class Instance(NamedTuple):
    """A basic block of the machine code, in one context."""

    address: int
    context: int


class Start(NamedTuple):
    """The block that sets a wave's first registers."""

    address: int


@dataclass(eq=False)
class Dispatch:
    """The switch for computed jumps that have the same targets. It is a block if it is shared."""

    address: int
    entries: list[Instance]
    returns: list[Instance]  # may be another's too, and grows as calls are found
    jumps: list[Instance] = field(default_factory=list)

    @property
    def targets(self) -> list[Instance]:
        return list({each.address: each for each in (*self.entries, *self.returns)}.values())


@dataclass(eq=False)
class BadJump:
    """Where a computed jump goes if it has none of the addresses that were foreseen."""

    address: int


Vertex = Instance | Start | Dispatch | BadJump


class FlowGraph:
    """The vertices in reverse post-order. A computed jump's last edge is to a `BadJump`."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self._calls = CallGraph(code)
        self._inlines_all = [False]  # for each context
        self._returns: dict[tuple[object, int], list[Instance]] = defaultdict(list)  # by family
        self._returning = set[tuple[object, int]]()
        self._dispatches: dict[tuple[Callee, object, int], Dispatch] = {}
        self._dispatch_of: dict[Instance, Dispatch] = {}
        self._explore()
        self.edges: dict[Vertex, list[Vertex]] = {}
        self.order: list[Vertex] = reverse_post_order(Start(code.kernel.entry), self._visit)

    def _explore(self) -> None:
        pending, seen = [Instance(self.code.kernel.entry, _KERNEL)], set()
        while pending:
            instance = pending.pop()
            if instance not in seen:
                seen.add(instance)
                if self.code.blocks[instance.address].flow in COMPUTED_JUMPS:
                    pending += self._add_jump(instance)
                else:
                    pending += self._branch_targets(instance)

    def _branch_targets(self, instance: Instance) -> list[Instance]:
        addresses = dict.fromkeys(self.code.blocks[instance.address].successors())
        return [Instance(address, instance.context) for address in addresses]

    def _context_of_callee(self, call: Instance) -> int:
        calls, (start, context) = self._calls, call
        if start in calls.fatal:
            return _KERNEL
        if start in calls.inlined or (self._inlines_all[context] and start not in calls.recursive):
            self._inlines_all.append(True)
            return len(self._inlines_all) - 1
        return context

    def _add_jump(self, jump: Instance) -> list[Instance]:
        """Gives a computed jump its dispatch, and returns the instances that it makes reachable."""
        calls, (start, context) = self._calls, jump
        block, targets = self.code.blocks[start], calls.targets(start)
        reached = []
        group: tuple[object, int]
        if block.flow is Flow.CALL:
            context = self._context_of_callee(jump)
            if start not in calls.fatal:
                group = calls.family(targets), context
                self._returns[group].append(Instance(block.next_address, jump.context))
                reached += self._returns[group][-1:] if group in self._returning else []
        returns = block.may_return or (calls.is_irregular and block.target is None)
        group = calls.family(start) if returns else None, context
        key = targets, *group
        if key not in self._dispatches:
            entries = [Instance(address, context) for address in targets]
            self._dispatches[key] = Dispatch(start, entries, self._returns[group])
            self._returning.add(group)
            reached += self._dispatches[key].targets
        self._dispatch_of[jump] = self._dispatches[key]
        self._dispatches[key].jumps.append(jump)
        return reached

    def _visit(self, vertex: Vertex) -> list[Vertex]:
        self.edges[vertex] = self._successors(vertex)
        # Reverse post-order puts last what is visited first, so this keeps the code's own order.
        return sorted(self.edges[vertex], key=lambda each: -each.address)

    def _successors(self, vertex: Vertex) -> list[Vertex]:
        if isinstance(vertex, Start):
            return [Instance(vertex.address, _KERNEL)]
        if isinstance(vertex, Dispatch):
            return [*vertex.targets, BadJump(vertex.address)]
        if isinstance(vertex, BadJump):
            return []
        if not (dispatch := self._dispatch_of.get(vertex)):
            return list(self._branch_targets(vertex))
        if len(dispatch.jumps) > 1 and len(dispatch.entries) + len(dispatch.returns) > 1:
            return [dispatch, BadJump(vertex.address)]
        return [*dispatch.targets, BadJump(vertex.address)]

    def make_blocks(self) -> dict[Vertex, Block]:
        blocks = {vertex: Block(vertex.address) for vertex in self.order}
        for index, (vertex, block) in enumerate(blocks.items()):
            block.index = index
            for successor in self.edges[vertex]:
                block.link(blocks[successor])
        return blocks

    def shared(self) -> list[Vertex]:
        """Returns the vertices at which computed jumps from several places meet."""
        jumps: dict[Vertex, int] = defaultdict(int)
        for targets in self.edges.values():
            if targets and isinstance(targets[-1], BadJump):
                for target in targets:
                    jumps[target] += 1
        return [vertex for vertex, count in jumps.items() if count > 1]
