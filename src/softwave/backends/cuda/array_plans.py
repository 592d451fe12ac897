"""Plans the loads and stores by which an array of registers can live in a thread's memory.

An array is a row of *cells*. An indexed access needs each of its elements in a certain cell, and a
write leaves its results there. Storing all elements before each access, and loading all results
after it, would be right for any code. A plan is that, less the moves that change nothing:

1. Backward data flow finds what each cell is *wanted* to hold at each join, as in partial
   redundancy elimination. A phi that is wanted in a cell is *resident*, as a write's results are:
   it has no register.
2. A forward walk follows what each cell holds. It stores whatever an access or a join lacks, and
   loads a resident value where ordinary code uses it. One that has been overwritten by then is
   loaded where it is defined.

Only the second step bears on results. The first is a guess, and `costs` says how good it was.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from softwave.backends.cuda.register_arrays import Indexed
from softwave.ir.analyses.thread_facts import vote_of
from softwave.ir.graph import Block, Node
from softwave.ir.ops import EFFECTS

Cells = dict[int, Node]  # what each holds


class ArrayAccess:
    """The cases of an indexed access that go to memory. The others keep their selects."""

    def __init__(self, indexed: Indexed, base: int, kept: set[int]) -> None:
        """Takes the cell of case 0, and those that the array has."""
        self.indexed, self.base = indexed, base
        elements = indexed.elements()
        common = indexed.common_values()
        self.needs: Cells = {
            base + k: x for k, x in elements.items() if base + k in kept and x not in common
        }
        self.length = max(self.needs, default=base) - base + 1  # higher indices touch no cell
        self.results: Cells = {}
        self.changes: set[int] = set()
        self.others: dict[int, Node] = {}  # a read's other cases
        self.default_case: int | None = None  # whose cell holds what a wild index reads
        if indexed.is_write:
            self.results = {cell: indexed.cases[cell - base][0] for cell in self.needs}
            self.changes = {base + case for case in indexed.possible_cases(self.length)}
            [self.new] = {value for _, value in indexed.cases.values()}
            self.operands = [indexed.index, self.new, *filter(None, [indexed.lanes])]
        else:
            [(self.result, self.default)] = indexed.otherwise.items()
            self.others = {k: x for k, x in elements.items() if base + k not in self.needs}
            holders = (cell - base for cell, x in self.needs.items() if x is self.default)
            self.default_case = next(holders, None)
            self.operands = [indexed.index]


class Load(NamedTuple):
    """Serves the uses of a resident value in the rest of its block."""

    cell: int
    value: Node


class Store(NamedTuple):
    cell: int
    value: Node


Step = Node | ArrayAccess | Load | Store


def is_join(block: Block) -> bool:
    return bool(block.phis or block.predecessors[1:])


class Plan:
    """One array's moves. An edge into a join must leave a block that has no other successor."""

    def __init__(self, placed: dict[Block, list[Node]], accesses: list[ArrayAccess]) -> None:
        self.accesses = accesses
        self.resident: dict[Node, int] = {}  # the cell of each
        self.loaded_at_once: set[Node] = set()
        self._operands: dict[Node, Iterable[Node]] = {}  # where they are not the node's own
        self._order = self._live_steps(placed, accesses)
        self._wanted: dict[Block, Cells] = {block: {} for block in placed}
        self._find_wants()
        for block, wanted in self._wanted.items():
            self.resident |= {x: cell for cell, x in wanted.items() if x in block.phis}
        self._find_wants()  # so that the cells keep resident values for ordinary code too
        self.steps: dict[Block, list[Step]] = {}
        at_exit: dict[Block, Cells] = {}
        for block in placed:
            source = None if is_join(block) else next(iter(block.predecessors), None)
            at_exit[block] = dict(at_exit[source] if source else self._wanted[block])
            self._walk(block, at_exit[block])

    def _uses(self, step: Node | ArrayAccess) -> Iterable[Node]:
        if isinstance(step, ArrayAccess):
            return step.operands
        return self._operands.get(step, step.args)

    def _live_steps(
        self, placed: dict[Block, list[Node]], accesses: list[ArrayAccess]
    ) -> dict[Block, list[Node | ArrayAccess]]:
        """Puts each write before its first result, and each read as early as its block allows."""
        starts: dict[Node, list[ArrayAccess]] = defaultdict(list)
        feeds: dict[Node, list[Node]] = {}  # what a result needs of its access
        for access in accesses:
            for cell, result in access.results.items():
                self.resident[result], self._operands[result] = cell, ()
            if not access.indexed.is_write:
                default = [access.default] if access.default_case is None else []
                self._operands[access.result] = *access.operands, *access.others.values(), *default
            first = next(iter(access.indexed.otherwise))
            starts[first].append(access)
            feeds[first] = [*access.operands, *access.needs.values()]
        pending = [node for nodes in placed.values() for node in nodes if node.op in EFFECTS]
        pending += (x for each in feeds.values() for x in each)
        pending += (vote_of(block) or block.condition for block in placed if block.condition)
        self.live: set[Node] = set()
        while pending:
            if (node := pending.pop()) not in self.live:
                self.live.add(node)
                pending += self._uses(node)
        return {block: self._in_order(nodes, starts) for block, nodes in placed.items()}

    def _in_order(
        self, nodes: list[Node], starts: dict[Node, list[ArrayAccess]]
    ) -> list[Node | ArrayAccess]:
        places: dict[Node | ArrayAccess, tuple[int, int]] = {}
        for at, node in enumerate(nodes):
            for access in starts.get(node, ()):
                if access.indexed.is_write:
                    places[access] = at, 0
                    places |= dict.fromkeys(access.results.values(), (at, 1))
                else:
                    operands = (*access.operands, *access.needs.values())
                    places[access] = max(places.get(x, (-1, 0))[0] for x in operands), 3
            places.setdefault(node, (at, 2))
        live = (x for x in places if isinstance(x, ArrayAccess) or x in self.live)
        return sorted(live, key=places.__getitem__)

    def _wanted_after(self, block: Block) -> Cells:
        wanted: Cells = {}
        for successor in block.successors:
            incoming = {phi: successor.incoming(phi, block) for phi in successor.phis}
            for cell, value in self._wanted[successor].items():
                wanted.setdefault(cell, incoming.get(value, value))
        return wanted

    def _used_at_exit(self, block: Block) -> list[Node]:
        phis = ((x, phi) for x in block.successors for phi in x.phis if phi not in self.resident)
        used = [x.incoming(phi, block) for x, phi in phis if phi in self.live]
        return used + list(filter(None, [vote_of(block) or block.condition]))

    def _find_wants(self) -> None:
        settled = False
        while not settled:
            settled = True
            for block, steps in reversed(self._order.items()):
                wanted = self._wanted_after(block)
                self._want_residents(wanted, self._used_at_exit(block))
                for step in reversed(steps):
                    if isinstance(step, ArrayAccess):
                        kept = {k: x for k, x in wanted.items() if k not in step.changes}
                        wanted = kept | step.needs
                    self._want_residents(wanted, self._uses(step))
                defined = set(steps)
                for cell, value in wanted.items():
                    if cell not in self._wanted[block] and value not in defined:
                        self._wanted[block][cell] = value
                        settled = False

    def _want_residents(self, wanted: Cells, used: Iterable[Node]) -> None:
        for value in used:
            if value in self.resident:
                wanted.setdefault(self.resident[value], value)

    def _walk(self, block: Block, held: Cells) -> None:
        steps = self.steps[block] = []
        loaded: set[Node] = set()

        def use(values: Iterable[Node]) -> None:
            for value in values:
                if value in self.resident and value not in loaded:
                    if held.get(self.resident[value]) is value:
                        steps.append(Load(self.resident[value], value))
                        loaded.add(value)
                    else:
                        self.loaded_at_once.add(value)

        def hold(cells: Cells) -> None:
            stores = [Store(cell, x) for cell, x in cells.items() if held.get(cell) is not x]
            use(store.value for store in stores)  # all first, as one may overwrite another's
            steps.extend(stores)
            held.update(cells)

        for step in self._order[block]:
            use(self._uses(step))
            if isinstance(step, ArrayAccess):
                hold(step.needs)
                for cell in step.changes:
                    held.pop(cell, None)
                held.update(step.results)
            steps.append(step)
        use(self._used_at_exit(block))
        if any(map(is_join, block.successors)):
            hold(self._wanted_after(block))

    def costs(self, weights: dict[Block, float]) -> dict[int, float]:
        """Returns about how often each cell is loaded or stored, beside the indexed accesses."""
        moves: dict[int, float] = defaultdict(float)
        for block, steps in self.steps.items():
            for step in (*block.phis, *steps):
                if isinstance(step, Load | Store):
                    moves[step.cell] += weights[block]
                elif step in self.loaded_at_once:
                    moves[self.resident[step]] += weights[block]
        return moves
