"""Demotes arrays of registers that a loop writes to rows of the wave's frame.

Machine code indexes such an array by a select for each element. In memory that is one access.

The array's *versions* are the results of those writes, and the phis that merge them. Each version
belongs to a row, which has an element for every lane. A forward must-analysis finds which value
each row holds at each point. Then:

- a write becomes one store. Before it, and on the edges into a version's phi, the rows are stored
  that do not hold what they must;
- a read becomes one load, with selects only for the elements that are not in their rows;
- any other use of a version loads it: on the spot if its row holds it, or else where it is defined.

So the rows are only another way to pass the same values, lane by lane, and nothing is assumed of
how the array is used. An index beyond it keeps its selects, and still reaches the same registers.
The function is left as it is unless the accesses that this takes are fewer than the selects.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from softwave.arithmetic import align_up
from softwave.backends.cpu.host import Host
from softwave.backends.cpu.regions import FREE, list_as_scheduled
from softwave.backends.cpu.waves import ROW_ALIGNMENT
from softwave.ir.analyses.register_arrays import array_reads, case_of, register_writes
from softwave.ir.attributes import Space
from softwave.ir.builder import Builder
from softwave.ir.flow import loops
from softwave.ir.graph import Access, Block, Function, Node
from softwave.ir.ops import ACCESSES, Op
from softwave.ir.passes.dead_code import eliminate_dead_code
from softwave.ir.passes.manager import ir_pass
from softwave.ir.types import INT1, INT32, INT64, VOID, Type

_FEWEST_ELEMENTS = 6
_MOST_ELEMENTS = 64  # of one access, so that a 64-bit word has a bit for each
_ITERATIONS = 8  # a guess for any loop


class _Array(NamedTuple):
    number: int
    type: Type


class _Row(NamedTuple):
    array: _Array
    number: int


_Held = dict[_Row, Node]


@dataclass
class _Indexing:
    """A read or a write. Its elements are by the index that reaches them."""

    index: Node
    elements: dict[int, Node] = field(default_factory=dict)  # before a write
    results: dict[int, Node] = field(default_factory=dict)  # after it
    data: tuple[Node | None, Node] | None = None  # its lanes, if not all, and its value
    late: set[Node] = field(default_factory=set)  # the elements that follow its first result


def _is_element(node: Node) -> bool:
    return node.varying and node.type is not INT1 and not node.type.is_float


def _writes_in(nodes: list[Node]) -> dict[Node, _Indexing]:
    """Returns the writes of a block, each by its first result."""
    groups: dict[tuple[Node | None, ...], _Indexing] = {}
    for result, index, case, lanes, new, old in register_writes(nodes, _is_element, varying=True):
        write = groups.setdefault((index, lanes, new), _Indexing(index, data=(lanes, new)))
        if case < _MOST_ELEMENTS:
            write.elements[case], write.results[case] = old, result
    position = {node: at for at, node in enumerate(nodes)}
    found = {}
    for write in groups.values():
        first = min(write.results.values(), key=position.__getitem__, default=None)
        if first and len(write.results) >= _FEWEST_ELEMENTS:
            write.late = {
                x for x in write.elements.values() if position.get(x, -1) > position[first]
            }
            found[first] = write
    return found


class _Versions:
    """Finds the writes, and gives each version its row. The innermost loops choose first."""

    def __init__(self, function: Function, depth: Counter[Block]) -> None:
        self.rows: dict[Node, _Row] = {}
        self.writes: dict[Node, _Indexing] = {}  # by the node that it is to precede
        self.starts: dict[_Array, int] = {}  # in the frame, of the row 0, which may not exist
        self.frame_bytes = 0
        self._numbers: dict[_Array, set[int]] = defaultdict(set)  # of its rows
        self._home = function.phis()
        self._taken: set[tuple[Block, _Row]] = set()
        self._merging: dict[Node, list[Node]] = defaultdict(list)
        for phi in self._home:
            for arg in phi.args:
                self._merging[arg].append(phi)
        for block in sorted(depth, key=lambda each: (-depth[each], each.index)):
            found = _writes_in(block.nodes)
            for node in (each for each in block.nodes if each in found):
                if self._place(found[node]):
                    self.writes[node] = found[node]
        for block in function.blocks:
            self._settle_edges(block)
        self._lay_out(function.wave_size)

    def _assign(self, version: Node, row: _Row) -> None:
        pending = [version]
        for node in pending:
            if node.op is Op.PHI:
                if node in self.rows or (self._home[node], row) in self._taken:
                    continue
                self._taken.add((self._home[node], row))
            self.rows[node] = row
            pending += self._merging[node]

    def _place(self, write: _Indexing) -> bool:
        """Joins the array that a write's elements are versions of, or else starts one."""
        for case, old in list(write.elements.items()):
            if old in write.late and old not in self.rows:  # versions are there from their write on
                del write.elements[case], write.results[case]
        olds = write.elements
        if len(known := _in_one_array(olds, self.rows)) >= _FEWEST_ELEMENTS:
            case, (array, number) = known.popitem()
        elif sum(x.op is Op.PHI and x not in self.rows for x in olds.values()) >= _FEWEST_ELEMENTS:
            case = number = min(olds)
            array = _Array(len(self._numbers), olds[case].type)
        else:
            return False
        for each, old in olds.items():
            row = _Row(array, each + number - case)
            self._numbers[array].add(row.number)
            if old.op is Op.PHI:
                self._assign(old, row)
            self._assign(write.results[each], row)
        return True

    def _lay_out(self, lanes: int) -> None:
        for array, numbers in self._numbers.items():
            pitch = lanes * array.type.bits // 8
            self.starts[array] = start = self.frame_bytes - min(numbers) * pitch
            self.frame_bytes = align_up(start + (max(numbers) + 1) * pitch, ROW_ALIGNMENT)

    def _settle_edges(self, block: Block) -> None:
        """Takes the row from a phi if an earlier successor wants another value in it."""
        wanted: _Held = {}
        for successor in sorted(block.successors, key=lambda each: each.index):
            for phi in (each for each in successor.phis if each in self.rows):
                value = successor.incoming(phi, block)
                if (
                    value.op is not Op.UNDEF
                    and wanted.setdefault(self.rows[phi], value) is not value
                ):
                    del self.rows[phi]

    def wanted_after(self, block: Block) -> _Held:
        """Returns what the rows must hold at a block's end."""
        return {
            self.rows[phi]: successor.incoming(phi, block)
            for successor in block.successors
            for phi in successor.phis
            if phi in self.rows and successor.incoming(phi, block).op is not Op.UNDEF
        }

    def held_on_entry(self, function: Function) -> dict[Block, _Held]:
        """Solves the must-analysis, optimistically."""
        made: dict[Block, _Held] = {}
        for block in function.blocks:
            writes = (self.writes[node] for node in block.nodes if node in self.writes)
            results = (result for write in writes for result in write.results.values())
            made[block] = {self.rows[x]: x for x in results} | self.wanted_after(block)
        entering: dict[Block, _Held] = {}
        is_settled = False
        while not is_settled:
            is_settled = True
            for block in function.blocks:
                known = [entering[x] | made[x] for x in block.predecessors if x in entering]
                first, *others = known or [{}]
                held = {r: x for r, x in first.items() if all(y.get(r) is x for y in others)}
                held |= {self.rows[phi]: phi for phi in block.phis if phi in self.rows}
                is_settled &= entering.get(block) == held
                entering[block] = held
        return entering


def _in_one_array(elements: dict[int, Node], rows: dict[Node, _Row]) -> dict[int, _Row]:
    """Returns the rows of as many elements as lie in one array, in the order of their indices."""
    known = {case: rows[x] for case, x in elements.items() if x in rows and case < _MOST_ELEMENTS}
    shifts = {case: (row.array, row.number - case) for case, row in known.items()}
    best = max(Counter(shifts.values()).items(), key=lambda pair: pair[1], default=(None, 0))[0]
    return {case: row for case, row in known.items() if shifts[case] == best}


class _Rewriter:
    """Makes the function's new nodes, and leaves the old ones as they are until `commit`."""

    def __init__(self, function: Function, versions: _Versions) -> None:
        self._function, self._versions = function, versions
        self._builder = Builder(function, Block(0))
        self._held: _Held = {}
        self._defined: dict[Node, Node] = {}  # what stands for a version or a read
        self._loaded: dict[Node, Node] = {}  # the versions that this block has loaded
        self.args: dict[Node, tuple[Node, ...]] = {}
        self.nodes: dict[Block, list[Node]] = {}
        nodes = list(function.nodes())
        uses = Counter(arg for node in nodes for arg in node.args)
        reads = array_reads(nodes, uses, _is_element, varying=True)
        self._reads = {x.result: x for x in reads if len(x.registers) >= _FEWEST_ELEMENTS}
        leaving: dict[tuple[Node, Block], Node] = {}
        for block, held in versions.held_on_entry(function).items():
            leaving |= self._rewrite(block, dict(held))
        for phi, block in function.phis().items():
            if phi not in versions.rows:
                self.args[phi] = tuple(leaving[phi, source] for source in block.predecessors)

    def _access(self, op: Op, array: _Array, row: Node, lanes: Node | None, *data: Node) -> Node:
        b, size = self._builder, array.type.bits // 8
        offset = b.binary(Op.MUL, row, size * b.function.wave_size)
        address = b.binary(Op.ADD, offset, self._versions.starts[array])
        access = Access(Space.SCRATCH, size, b.block.pc, in_frame=True)
        active = lanes or b.const(INT1, 1)
        node = b.effect(op, VOID, address, active, *data, attr=access, varying=op is Op.LOAD)
        return b.make(Op.PART, array.type, node, attr=0) if op is Op.LOAD else node

    def _load(self, row: _Row) -> Node:
        return self._access(Op.LOAD, row.array, self._builder.const(INT32, row.number), None)

    def _value(self, node: Node) -> Node:
        row = self._versions.rows.get(node)
        if row and node not in self._loaded and self._held.get(row) is node:
            self._loaded[node] = self._load(row)
        return self._loaded.get(node) or self._defined.get(node, node)

    def _fill(self, wanted: _Held) -> None:
        missing = {row: self._value(x) for row, x in wanted.items() if self._held.get(row) is not x}
        for row, value in missing.items():
            self._access(Op.STORE, row.array, self._builder.const(INT32, row.number), None, value)
        self._held |= wanted

    def _locate(self, index: Node, rows: dict[int, _Row]) -> tuple[_Array, Node, Node]:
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

    def _write(self, write: _Indexing) -> None:
        assert write.data
        (lanes, value), b = write.data, self._builder
        rows = {case: self._versions.rows[result] for case, result in write.results.items()}
        array, row, is_reached = self._locate(write.index, rows)
        value = self._value(value)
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
        if len(rows := _in_one_array(there, all_rows)) < _FEWEST_ELEMENTS:
            return None
        if (default := all_rows.get(otherwise)) and self._held.get(default) is otherwise:
            first = min(rows)  # the default mostly is the element before the first case
            if default == (rows[first].array, rows[first].number - 1) and first - 1 not in elements:
                rows[first - 1] = default
        rest = self._value(otherwise)
        for case in (each for each in elements if each not in rows):
            is_chosen = b.test(Op.EQ, self._value(index), case)
            rest = b.select(is_chosen, self._value(elements[case]), rest)
        array, row, is_reached = self._locate(index, rows)
        return b.select(is_reached, self._access(Op.LOAD, array, row, None), rest)

    def _rewrite(self, block: Block, held: _Held) -> dict[tuple[Node, Block], Node]:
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
    if (
        sum(bool(case_of(x, _is_element, varying=True)) for x in function.nodes())
        < _FEWEST_ELEMENTS
    ):
        return
    listed = {block: (block.phis, block.nodes) for block in function.blocks}
    list_as_scheduled(function)
    depth = Counter(x for body in loops(function.blocks).values() for x in body if not x.is_cold)
    versions, before = _Versions(function, depth), _cost(function, depth, host)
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
