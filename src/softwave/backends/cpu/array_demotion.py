"""Demotes arrays of registers that a loop writes to rows of the wave's frame.

Machine code indexes such an array by a select for each element. In memory that is one access.
Given the row of each version of an element, and which value each row holds (array_versions.py):

- a write becomes one store. Before it, and on the edges into a version's phi, the rows are stored
  that do not hold what they must;
- a read becomes one load, with selects only for the elements that are not in their rows;
- any other use of a version loads it: on the spot if its row holds it, or else where it is defined.

So the rows are only another way to pass the same values, lane by lane, and nothing is assumed of
how the array is used. An index beyond it still reaches the same registers as before.
The function is left as it is unless the accesses that this takes are fewer than the selects.
"""

from __future__ import annotations

from collections import Counter

from softwave.backends.cpu.array_versions import (
    FEWEST_ELEMENTS,
    Array,
    Held,
    Row,
    Versions,
    Write,
    in_one_array,
    is_element,
)
from softwave.backends.cpu.host import Host
from softwave.backends.cpu.regions import FREE, list_as_scheduled
from softwave.ir.analyses.register_arrays import array_reads, case_of
from softwave.ir.attributes import Space
from softwave.ir.builder import Builder
from softwave.ir.flow import loops
from softwave.ir.graph import Access, Block, Function, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.dead_code import eliminate_dead_code
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT1, INT32, INT64, VOID

_ITERATIONS = 8  # a guess for any loop


class _Rewriter:
    """Makes each block's new `nodes`, and the old nodes' new `args`. It changes nothing itself."""

    def __init__(self, function: Function, versions: Versions) -> None:
        self._versions = versions
        self._builder = Builder(function, Block(0))
        self._held: Held = {}
        self._defined: dict[Node, Node] = {}  # what stands for a version or a read
        self._loaded: dict[Node, Node] = {}  # the versions that this block has loaded
        self.args: dict[Node, tuple[Node, ...]] = {}
        self.nodes: dict[Block, list[Node]] = {}
        nodes = list(function.nodes())
        uses = Counter(arg for node in nodes for arg in node.args)
        reads = array_reads(nodes, uses, is_element, varying=True)
        self._reads = {x.result: x for x in reads if len(x.registers) >= FEWEST_ELEMENTS}
        leaving: dict[tuple[Node, Block], Node] = {}
        for block, held in versions.held_on_entry(function).items():
            leaving |= self._rewrite(block, dict(held))
        for phi, block in function.phis().items():
            if phi not in versions.rows:
                self.args[phi] = tuple(leaving[phi, source] for source in block.predecessors)

    def _access(self, op: Op, array: Array, row: Node, lanes: Node | None, *data: Node) -> Node:
        b, size = self._builder, array.type.bits // 8
        offset = b.binary(Op.MUL, row, size * b.function.wave_size)
        address = b.binary(Op.ADD, offset, self._versions.starts[array])
        access = Access(Space.SCRATCH, size, b.block.pc, in_frame=True)
        active = lanes or b.const(INT1, 1)
        node = b.effect(op, VOID, address, active, *data, attr=access, varying=op is Op.LOAD)
        return b.make(Op.PART, array.type, node, attr=0) if op is Op.LOAD else node

    def _load(self, row: Row) -> Node:
        return self._access(Op.LOAD, row.array, self._builder.const(INT32, row.number), None)

    def _value(self, node: Node) -> Node:
        row = self._versions.rows.get(node)
        if row and node not in self._loaded and self._held.get(row) is node:
            self._loaded[node] = self._load(row)
        return self._loaded.get(node) or self._defined.get(node, node)

    def _fill(self, wanted: Held) -> None:
        missing = {row: self._value(x) for row, x in wanted.items() if self._held.get(row) is not x}
        for row, value in missing.items():
            self._access(Op.STORE, row.array, self._builder.const(INT32, row.number), None, value)
        self._held |= wanted

    def _locate(self, index: Node, rows: dict[int, Row]) -> tuple[Array, Node, Node]:
        """Returns a row between the first and the last, and whether the index reaches that."""
        b, first, span = self._builder, min(rows), max(rows) - min(rows)
        distance = b.binary(Op.ADD, self._value(index), -first)
        clamped = b.binary(Op.UMIN, distance, span)
        is_reached = b.test(Op.EQ, clamped, distance)
        if len(rows) <= span:
            present = b.const(INT64, sum(1 << case - first for case in rows))
            bits = b.binary(Op.LSHR, present, b.make(Op.ZEXT, INT64, clamped))
            is_reached = b.binary(Op.AND, is_reached, b.make(Op.TRUNC, INT1, bits))
        return rows[first].array, b.binary(Op.ADD, clamped, rows[first].number), is_reached

    def _write(self, write: Write) -> None:
        lanes, b = write.lanes, self._builder
        rows = {case: self._versions.rows[result] for case, result in write.results.items()}
        array, row, is_reached = self._locate(write.index, rows)
        value = self._value(write.value)
        self._fill({rows[case]: old for case, old in write.elements.items()})
        active = b.binary(Op.AND, lanes, is_reached) if lanes else is_reached
        self._access(Op.STORE, array, row, active, value)
        for case, result in write.results.items():
            self._held[rows[case]], self._defined[result] = result, self._load(rows[case])

    def _read(self, node: Node) -> Node | None:
        _, index, otherwise, elements = self._reads[node]
        b, all_rows = self._builder, self._versions.rows
        there = {
            k: x for k, x in elements.items() if x in all_rows and self._held.get(all_rows[x]) is x
        }
        if len(rows := in_one_array(there, all_rows)) < FEWEST_ELEMENTS:
            return None
        if (default := all_rows.get(otherwise)) and self._held.get(default) is otherwise:
            first = min(rows)  # the default mostly is the element before the first case
            is_free = first > 0 and first - 1 not in elements
            if is_free and default == (rows[first].array, rows[first].number - 1):
                rows[first - 1] = default
        rest = self._value(otherwise)
        for case in (each for each in elements if each not in rows):
            is_chosen = b.test(Op.EQ, self._value(index), case)
            rest = b.select(is_chosen, self._value(elements[case]), rest)
        array, row, is_reached = self._locate(index, rows)
        return b.select(is_reached, self._access(Op.LOAD, array, row, None), rest)

    def _rewrite(self, block: Block, held: Held) -> dict[tuple[Node, Block], Node]:
        """Returns what the successors' other phis take from the block."""
        rows, writes = self._versions.rows, self._versions.writes
        self._builder.block = made = Block(block.pc)
        self._held, self._loaded, self.nodes[block] = held, {}, made.nodes
        self._defined |= {phi: self._load(rows[phi]) for phi in block.phis if phi in rows}
        for node in block.nodes:
            if node in writes:
                self._write(writes[node])
            if node in self._reads and node not in rows and (read := self._read(node)):
                self._defined[node] = read
            elif node not in rows:
                self.args[node] = tuple(map(self._value, node.args))
                made.nodes.append(node)
        phis = ((x, phi) for x in block.successors for phi in x.phis if phi not in rows)
        leaving = {(phi, block): self._value(x.incoming(phi, block)) for x, phi in phis}
        self._fill(self._versions.wanted_after(block))
        return leaving


def _cost(function: Function, depth: Counter[Block], host: Host) -> int:
    """Estimates the function's operations on vectors. Nodes must be listed where computed."""

    def cost_of(node: Node) -> int:
        if node.op in ACCESSES and node.access.in_frame:
            return 4 + host.vector_bits // 16 if node.address.varying else 1
        return node.varying and node.op not in FREE

    weights = ((block, int(_ITERATIONS ** depth[block])) for block in function.blocks)
    return sum(weight * sum(map(cost_of, [*x.phis, *x.nodes])) for x, weight in weights)


@ir_pass("demote-arrays")
def demote_arrays(function: Function, host: Host) -> None:
    """No loop may poll. It simplifies nothing, so votes stay isolated and independent."""
    if not any(case_of(node, is_element, varying=True) for node in function.nodes()):
        return
    listed = {block: (block.phis, block.nodes) for block in function.blocks}
    list_as_scheduled(function)
    depth = Counter(x for body in loops(function.blocks).values() for x in body if not x.is_cold)
    versions, before = Versions(function, depth), _cost(function, depth, host)
    if versions.writes:
        rewriter = _Rewriter(function, versions)
        old_args = {node: node.args for node in rewriter.args}
        for node, args in rewriter.args.items():
            node.args = args
        for block, nodes in rewriter.nodes.items():
            block.nodes = nodes
        eliminate_dead_code(function)
        if _cost(function, depth, host) < before:
            # A loop that tests what it has loaded from a row would look as if it might poll.
            function.array_bytes, function.may_poll = versions.frame_bytes, False
            return
        for node, args in old_args.items():
            node.args = args
    for block in function.blocks:
        block.phis, block.nodes = listed[block]
