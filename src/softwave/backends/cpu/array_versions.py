"""Finds the arrays of registers that loops write, and plans rows of memory for them.

A write is a select for each element. The *versions* are the results of those, and the phis that
merge them. Each version belongs to a row, which has an element for every lane, and is there from
its definition until another takes its place. No two phis of a block share a row, and no block's
successors want two values in one. A forward must-analysis finds what each row holds.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from softwave.arithmetic import align_up
from softwave.backends.cpu.waves import ROW_ALIGNMENT
from softwave.ir.analyses.register_arrays import register_writes
from softwave.ir.graph import Block, Function, Node
from softwave.ir.ops import Op
from softwave.ir.types import INT1, Type

FEWEST_ELEMENTS = 6
_MOST_ELEMENTS = 64  # of one access, so that a 64-bit word has a bit for each


class Array(NamedTuple):
    number: int
    type: Type


class Row(NamedTuple):
    array: Array
    number: int


Held = dict[Row, Node]


@dataclass
class Write:
    """The selects of one write. Elements are by the index that reaches them."""

    index: Node
    lanes: Node | None  # if not all
    value: Node
    elements: dict[int, Node] = field(default_factory=dict)  # before it
    results: dict[int, Node] = field(default_factory=dict)  # after it
    late: set[Node] = field(default_factory=set)  # the elements from its first result on


def is_element(node: Node) -> bool:
    return node.varying and node.type is not INT1 and not node.type.is_float


def _may_be_version(old: Node) -> bool:
    """A uniform phi, like a counter that is copied into an element, must stay uniform."""
    return old.op is Op.PHI and old.varying


def _writes_in(nodes: list[Node]) -> dict[Node, Write]:
    """Returns the writes of a block, each by its first result."""
    groups: dict[tuple[Node | None, ...], Write] = {}
    for result, index, case, lanes, new, old in register_writes(nodes, is_element, varying=True):
        write = groups.setdefault((index, lanes, new), Write(index, lanes, new))
        if case < _MOST_ELEMENTS:
            write.elements[case], write.results[case] = old, result
    position = {node: at for at, node in enumerate(nodes)}
    found = {}
    for write in groups.values():
        first = min(write.results.values(), key=position.__getitem__, default=None)
        if first and len(write.results) >= FEWEST_ELEMENTS:
            write.late = {
                x for x in write.elements.values() if position.get(x, -1) >= position[first]
            }
            found[first] = write
    return found


class Versions:
    """Finds the writes, and gives each version its row. The innermost loops choose first."""

    def __init__(self, function: Function, depth: Counter[Block]) -> None:
        self.rows: dict[Node, Row] = {}
        self.writes: dict[Node, Write] = {}  # by the node that it is to precede
        self.starts: dict[Array, int] = {}  # in the frame, of the row 0, which may not exist
        self.frame_bytes = 0
        self._numbers: dict[Array, set[int]] = defaultdict(set)  # of its rows
        self._home = function.phis()
        self._taken: set[tuple[Block, Row]] = set()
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

    def _assign(self, version: Node, row: Row) -> None:
        pending = [version]
        for node in pending:
            if node.op is Op.PHI:
                if node in self.rows or (self._home[node], row) in self._taken:
                    continue
                self._taken.add((self._home[node], row))
            self.rows[node] = row
            pending += self._merging[node]

    def _place(self, write: Write) -> bool:
        """Joins the array that a write's elements are versions of, or else starts one."""
        for case, old in list(write.elements.items()):
            if old in write.late and old not in self.rows:  # versions are there from their write on
                del write.elements[case], write.results[case]
        olds = write.elements
        phis = [x for x in olds.values() if _may_be_version(x) and x not in self.rows]
        if len(known := in_one_array(olds, self.rows)) >= FEWEST_ELEMENTS:
            case, (array, number) = known.popitem()
        elif len(phis) >= FEWEST_ELEMENTS:
            case = number = min(olds)
            array = Array(len(self._numbers), olds[case].type)
        else:
            return False
        for each, old in olds.items():
            row = Row(array, each + number - case)
            self._numbers[array].add(row.number)
            if _may_be_version(old):
                self._assign(old, row)
            self._assign(write.results[each], row)
        return True

    def _lay_out(self, lanes: int) -> None:
        for array, numbers in self._numbers.items():
            pitch = lanes * array.type.bits // 8
            self.starts[array] = start = self.frame_bytes - min(numbers) * pitch
            self.frame_bytes = align_up(start + (max(numbers) + 1) * pitch, ROW_ALIGNMENT)

    def _leaving(self, block: Block) -> list[tuple[Node, Node]]:
        """Returns the successors' versions, each with what it takes from the block.

        Whatever a row holds will do for an undefined value, unless bits of that are known.
        """
        return [
            (phi, value)
            for successor in sorted(block.successors, key=lambda each: each.index)
            for phi in successor.phis
            for value in [successor.incoming(phi, block)]
            if phi in self.rows and (value.op is not Op.UNDEF or phi.bits != phi.type.mask)
        ]

    def _settle_edges(self, block: Block) -> None:
        """Takes the row from a phi if an earlier successor wants another value in it."""
        wanted: Held = {}
        for phi, value in self._leaving(block):
            if wanted.setdefault(self.rows[phi], value) is not value:
                del self.rows[phi]

    def wanted_after(self, block: Block) -> Held:
        """Returns what the rows must hold at a block's end."""
        return {self.rows[phi]: value for phi, value in self._leaving(block)}

    def held_on_entry(self, function: Function) -> dict[Block, Held]:
        """Solves the must-analysis, optimistically."""
        made: dict[Block, Held] = {}
        for block in function.blocks:
            writes = (self.writes[node] for node in block.nodes if node in self.writes)
            results = (result for write in writes for result in write.results.values())
            made[block] = {self.rows[x]: x for x in results} | self.wanted_after(block)
        entering: dict[Block, Held] = {}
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


def in_one_array(elements: dict[int, Node], rows: dict[Node, Row]) -> dict[int, Row]:
    """Returns the rows of as many elements as lie in one array, in the order of their indices."""
    known = {case: rows[x] for case, x in elements.items() if x in rows and case < _MOST_ELEMENTS}
    shifts = {case: (row.array, row.number - case) for case, row in known.items()}
    best = max(Counter(shifts.values()).items(), key=lambda pair: pair[1], default=(None, 0))[0]
    return {case: row for case, row in known.items() if shifts[case] == best}
