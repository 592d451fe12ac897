"""Says which registers meet at a join, where the lifter cannot see that by comparing their values.

At a loop's header they become phis. A shared callee's entry and return are such joins too, with a
phi for each register that any path to them writes. Where that would make too many, those registers
pass through memory instead: each predecessor stores the ones that it has changed, and a later block
loads the ones that it reads. A join of paths that have passed different such blocks does the same,
so a loop that calls no shared function keeps its registers in SSA form.
"""

from __future__ import annotations

from functools import cache

from softwave.ir.flow import block_dominators, merged_variables
from softwave.ir.graph import Block
from softwave.isa.registers import Register
from softwave.lift.blocks import COMPUTED_JUMPS
from softwave.lift.call_contexts import FlowGraph, Instance, Vertex
from softwave.lift.registers import JUMP_TARGET

_MOST_SHARED_PHI_OPERANDS = 12_000
_MEMORY = 1  # the bit of a variable that each join in memory writes


class Merges:
    """`written` has the registers that blocks write, by address. Those that it lacks are added."""

    def __init__(
        self, graph: FlowGraph, blocks: dict[Vertex, Block], written: dict[int, set[Register]]
    ) -> None:
        self._graph, self._written = graph, written
        self._bits: dict[Register, int] = {}
        self._mask_at = cache(self._mask_at_address)
        self._sets: dict[int, frozenset[Register]] = {}
        order = list(blocks.values())
        headers = {x for x in order if any(each.index >= x.index for each in x.predecessors)}
        shared = {blocks[vertex] for vertex in graph.shared()}
        self._merged: dict[Block, int] = {}
        if not headers and not shared:
            return
        dominators = block_dominators(order)
        merged = merged_variables(headers | shared, dominators, self._mask)
        operands = sum(len(x.predecessors) * merged[x].bit_count() for x in shared)
        if operands > _MOST_SHARED_PHI_OPERANDS:
            joins = [block for block in order if len(block.predecessors) > 1]
            merged = merged_variables(joins, dominators, lambda x: self._mask(x) | (x in shared))
            merged.update({block: merged[block] | _MEMORY for block in shared})
        self._merged = {x: mask for x, mask in merged.items() if x in headers or mask & _MEMORY}

    def _mask(self, block: Block) -> int:
        vertex = self._graph.order[block.index]
        return self._mask_at(vertex.address) if isinstance(vertex, Instance) else 0

    def _mask_at_address(self, address: int) -> int:
        if address not in self._written:
            source = self._graph.code.blocks[address]
            registers = {register for inst in source.instructions for register in inst.defs()}
            jumps = source.flow in COMPUTED_JUMPS
            self._written[address] = registers.union(JUMP_TARGET) if jumps else registers
        bits = self._bits
        return sum(bits.setdefault(each, 2 << len(bits)) for each in self._written[address])

    def at(self, block: Block) -> frozenset[Register]:
        """Returns the registers that meet at a loop's header, or at a join in memory."""
        mask = self._merged.get(block, 0)
        if mask not in self._sets:
            self._sets[mask] = frozenset(each for each, bit in self._bits.items() if mask & bit)
        return self._sets[mask]

    def is_in_memory(self, block: Block) -> bool:
        return bool(self._merged.get(block, 0) & _MEMORY)
